"""How much of the next block's memory a core prefetches; see templates/conv/prefetch.h."""

from dataclasses import dataclass

from ...c_text import Constants
from ...expression import ceil_div
from ...targets import CACHE_LINE
from ..arithmetic import size_of
from ..memory import ADDRESS_BYTES
from ..store import Store
from ..views import Access
from .layer import Layer

_MOST_EACH_TERM = 4
_SLACK = 16  # entries past the capacity: the list is written a vector at a time, then ended


@dataclass(frozen=True)
class Footprint:
    """What a block touches of each of a tensor's pixels."""

    name: str
    access: Access
    channels: int

    @property
    def constants(self) -> dict[str, int]:
        access, name = self.access, self.name.upper()
        channels = 1 if access.channel_step == 0 else self.channels
        return {
            f"{name}_PIXEL_BYTES": access.pixel_bytes,
            f"{name}_USED_BYTES": size_of(access.dtype) * (1 if access.planar else channels),
            f"{name}_PLANES": channels if access.planar else 1,
        }


@dataclass(frozen=True)
class Lookahead:
    capacity: int  # cache lines
    each_term: int
    footprints: tuple[Footprint, ...]
    sources: tuple[int, ...]  # those that the windows read, by their numbers in the stage

    @property
    def bytes(self) -> int:
        return (self.capacity + _SLACK) * ADDRESS_BYTES

    @property
    def constants(self) -> Constants:
        values = {"AHEAD_LINES": self.capacity, "AHEAD_EACH_TERM": self.each_term}
        for footprint in self.footprints:
            values |= footprint.constants
        return {"What is prefetched for the next block.": values}


def plan_lookahead(layer: Layer, store: Store, lines: int, terms: int) -> Lookahead | None:
    """For blocks of about this many cache lines and terms. None where it would not pay."""
    conv, target = layer.conv, layer.target
    read = conv.channels * conv.rows.stride * conv.columns.stride
    if conv.rescaling and layer.in_network:  # bytes are few, and a band of them is in the cache
        return None
    # Planes have many short rows, and listing those costs more than waiting for L3.
    is_planar = layer.source.planar or layer.destination.back.planar
    is_all_known = all(layer.steps) and not layer.in_network
    near_bytes = target.cpu.l3_bytes if is_planar and is_all_known else target.cpu.l2_bytes // 2
    if not terms or layer.pixels * (read + conv.filters) * conv.real.bytes <= near_bytes:
        return None
    each_term = min(ceil_div(lines, terms), _MOST_EACH_TERM)
    streams = [stream for feeder in layer.feeders for stream in feeder.streams]
    sources = streams if layer.feeders else [(0, layer.source, conv.groups * conv.slice_channels)]
    footprints = (
        *(Footprint(f"source{n or ''}", access, channels) for n, access, channels in sources),
        *(Footprint(n, a, layer.destination.back.channels) for n, a in store.tensors.items()),
    )
    capacity = min(2 * lines, target.cpu.l2_bytes // CACHE_LINE)
    return Lookahead(capacity, each_term, footprints, tuple(n for n, *_ in sources))


def touched_lines(layer: Layer, rows: int, columns: int) -> int:
    """By a block of this many steps, in its source and its output."""
    conv, back = layer.conv, layer.destination.back
    height = min(
        (rows - 1) * conv.rows.stride + conv.rows.taps,
        rows * conv.rows.taps,
    )
    width = (columns - 1) * conv.columns.stride + conv.columns.extent
    source_planes = conv.channels if layer.source.planar else 1
    output_planes = back.channels if back.planar else 1
    tensors = 1 + len(back.operands)
    read = width * conv.channels * size_of(layer.source.dtype) // CACHE_LINE + source_planes
    written = columns * conv.filters * conv.real.bytes // CACHE_LINE + output_planes
    return height * read + rows * written * tensors
