"""How much of the next block's memory a core prefetches; see templates/conv/prefetch.h."""

from dataclasses import dataclass

from ...expression import ceil_div, round_up
from ...targets import CACHE_LINE
from .layer import Layer

_MOST_EACH_TERM = 4
_SLACK = 16  # entries past the capacity: the list is written a vector at a time, then ended
_ADDRESS_BYTES = 8


@dataclass(frozen=True)
class Lookahead:
    capacity: int  # cache lines
    each_term: int

    @property
    def bytes(self) -> int:
        return round_up((self.capacity + _SLACK) * _ADDRESS_BYTES, CACHE_LINE)


def plan_lookahead(layer: Layer, lines: int, terms: int) -> Lookahead | None:
    """For blocks of about this many cache lines and terms. None if the tensors stay in L2."""
    conv, target = layer.conv, layer.target
    read = conv.channels * conv.rows.stride * conv.columns.stride
    if not terms or layer.pixels * (read + conv.filters) * conv.real.bytes <= target.l2_bytes // 2:
        return None
    each_term = min(ceil_div(lines, terms), _MOST_EACH_TERM)
    return Lookahead(min(2 * lines, target.l2_bytes // CACHE_LINE), each_term)


def touched_lines(layer: Layer, rows: int, columns: int) -> int:
    """By a block of this many steps, in its source and its output."""
    conv = layer.conv
    height = min(
        (rows - 1) * conv.rows.stride + conv.rows.taps,
        rows * conv.rows.taps,
    )
    width = (columns - 1) * conv.columns.stride + conv.columns.extent
    source_planes = conv.channels if layer.source.planar else 1
    output_planes = layer.output_channels if layer.output.planar else 1
    tensors = 1 + len(layer.operands)
    read = width * conv.channels * conv.real.bytes // CACHE_LINE + source_planes
    written = columns * conv.filters * conv.real.bytes // CACHE_LINE + output_planes
    return height * read + rows * written * tensors
