"""Depthwise convolution of an interleaved tensor: lanes over channels, read in place."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from ...c_text import Constants
from ...expression import ceil_div
from ...graph.nodes import Pair
from ...targets import CACHE_LINE
from ..arithmetic import Span, size_of
from ..stage import Grain
from ..store import plan_store
from ..views import Access
from .core import ConvCore
from .layer import Layer
from .microkernel import LONGEST_SUM
from .packing import plan_packing
from .tiles import FMA_LATENCY, Tile, crowds_l1

_MOST_UNROLLED_PRODUCTS = 256
_TALL_ROWS, _MOST_TALL_COLUMNS = 4, 4  # more inputs at once would crowd L1
_UNIT_BYTES = 128  # of a pixel: two cache lines, which the hardware fetches together
# Of one row of a block: so few that the rows above it are still in L1, where the next are
# prefetched; else enough for the hardware to follow.
_NARROW_BLOCK_BYTES, _WIDE_BLOCK_BYTES = 5 * 1024, 16 * 1024


@dataclass(frozen=True, kw_only=True)
class Depthwise(ConvCore):
    template = "conv/depthwise.c.j2"

    tile_rows: int
    tile_columns: int
    block: tuple[int, int]
    unit_channels: int
    block_units: int
    source: Access
    prefetches: bool

    @property
    def algorithm(self) -> str:
        return "direct"

    @property
    def method(self) -> str:
        return "direct, lanes over channels"

    @property
    def headers(self) -> tuple[str, ...]:
        return (*super().headers, *["conv/stacking.h.j2"] * self.conv.stacks_rows)

    @property
    def stacks(self) -> list[range]:
        """The rows of taps in each word."""
        rows, each = range(self.conv.rows.taps), self.conv.arithmetic.taps
        return [rows[first : first + each] for first in rows[::each]]

    def word_of(self, sample: int) -> int:
        """With that byte as each of its samples."""
        return sum(sample % 256 << bit for bit in range(0, 32, 32 // self.conv.arithmetic.taps))

    @property
    def own_constants(self) -> Constants:
        return {
            "Tiles, the rows and columns that one reads, and the largest block.": {
                "TILE_ROWS": self.tile_rows,
                "TILE_COLUMNS": self.tile_columns,
                "INPUT_ROWS": self.conv.slices.taps * len(self.row_uses),
                "TILE_INPUTS": len(self.uses),
                "TILE_LAST_INPUT": max(self.uses),
                "BLOCK_ROWS": self.block[0],
                "BLOCK_COLUMNS": self.block[1],
                "UNIT_CHANNELS": self.unit_channels,
                "BLOCK_UNITS": self.block_units,
                "PREFETCH_STEP": self.prefetch_step,
                "SOURCE_PIXEL_STEP": self.source.pixel_step,
            }
        }

    @property
    def prefetch_step(self) -> int:
        """Channels from one cache line of a pixel to the next. Floats fill one soon enough."""
        return CACHE_LINE // size_of(self.source.dtype) if self.conv.rescaling else self.lanes

    @property
    def new_rows(self) -> range:
        """The rows of taps whose inputs the tile above did not read."""
        down = self.conv.rows
        return range(max(down.taps - down.stride, 0), down.taps)

    @property
    def grain(self) -> Grain:
        return Grain(
            rows=self.tile_rows,
            columns=self.tile_columns,
            units=ceil_div(self.conv.channels, self.unit_channels),
            repeated=0.5,  # the layers around it share rows, so channels lie in others' caches
            extra_rows=1,
            extra_columns=6,
        )

    @property
    def uses(self) -> dict[int, list[tuple[int, int]]]:
        return self.conv.columns.uses(self.tile_columns)

    @property
    def row_uses(self) -> dict[int, list[tuple[int, int]]]:
        return self.conv.rows.uses(self.tile_rows)

    def tiling(self) -> dict[str, object]:
        return {"tile": f"{self.tile_rows} x {self.tile_columns} pixels x {self.lanes} channels"}


def _stacking(layer: Layer) -> Layer:
    """With words of several rows, where the target can make them; see conv/stacking.h.j2."""
    conv, source = layer.conv, layer.source
    is_quick = conv.arithmetic.taps == 4 or (conv.arithmetic.taps == 2 and layer.lanes == 8)
    if not (conv.rescaling and is_quick and size_of(source.dtype) == 1):
        return layer
    offset = conv.rescaling.offset if conv.arithmetic.taps == 4 else Span.of(source.dtype).low
    rescaling = replace(conv.rescaling, offset=int(offset))
    return replace(layer, conv=replace(conv, rescaling=rescaling, stacks_rows=True))


def _stacks(layer: Layer) -> int:
    """The rows of taps, where those that share a word count as one."""
    return layer.conv.slices.taps * ceil_div(layer.conv.rows.taps, layer.conv.arithmetic.taps)


def _tall_tiles(layer: Layer) -> Iterator[Pair]:
    """Tiles whose rows share inputs, with all weights and the unfinished rows in registers."""
    conv, down = layer.conv, layer.conv.rows
    if conv.rescaling or conv.slices_apart or down.dilation > 1 or down.taps <= down.stride:
        return
    most = (layer.target.registers - 1 - conv.taps) // ceil_div(down.taps, down.stride)
    yield from product([_TALL_ROWS], range(min(most, _MOST_TALL_COLUMNS), 1, -1))


def _cycles(layer: Layer, rows: int, columns: int) -> float:
    """For each pixel."""
    conv, taps = layer.conv, layer.conv.columns.taps
    inputs = len(conv.columns.uses(columns))
    each_load = 2 if crowds_l1(conv.rows.taps * inputs, layer.source.pixel_bytes) else 1.2
    converting = inputs * 0.75 if conv.rescaling else 0
    products = taps * columns / 2 * conv.arithmetic.cost
    if rows == 1:
        sums = _stacks(layer) * max(
            products + converting, inputs * each_load + taps, taps * FMA_LATENCY
        )
    else:
        loads = len(conv.rows.uses(rows)) * inputs * each_load + conv.taps
        sums = max(rows * conv.rows.taps * products, loads)
    tile = ceil_div(conv.channels, layer.lanes) * (sums + 1.5 * rows * columns) + 20
    return tile / (rows * columns) * layer.padded_share(1, columns)  # missing rows are skipped


def over_channels(layer: Layer) -> Depthwise | None:
    if layer.conv.gathers_slices and not layer.conv.rescaling:
        layer = replace(layer, conv=layer.conv.with_slices_apart())
    layer = _stacking(layer)
    conv, taps = layer.conv, layer.conv.columns.taps
    depthwise = conv.groups > 1 and conv.group_channels == conv.group_filters == 1
    most = min(
        layer.target.registers - (3 if conv.rescaling else 2) - taps,
        _MOST_UNROLLED_PRODUCTS // max(taps * (_stacks(layer) if conv.stacks_rows else 1), 1),
        max(8, 3 * taps - 1),
    )
    if not depthwise or layer.source.planar or not 0 < conv.taps <= LONGEST_SUM or most < 4:
        return None
    if conv.gathers_slices or conv.columns.scale > 1 or conv.rows.scale > 1:
        return None
    if not (conv.arithmetic.is_float or conv.stacks_rows):
        return None
    vectors = ceil_div(conv.channels, layer.lanes)

    size = size_of(layer.source.dtype)
    unit = _UNIT_BYTES // size if layer.destination.is_direct(False) else conv.channels
    read = conv.rows.stride * conv.columns.stride
    traffic = layer.pixels * (read + 1) * conv.channels * size
    prefetches = not (layer.in_network or conv.slices_apart) and traffic > layer.target.cpu.l3_bytes
    tiles = [*product([1], range(most, 1, -1)), *(() if prefetches else _tall_tiles(layer))]
    rows, pixels = min(tiles, key=lambda tile: _cycles(layer, *tile))
    row_bytes = _NARROW_BLOCK_BYTES if prefetches else _WIDE_BLOCK_BYTES
    block_units = max(row_bytes // (unit * size * pixels * conv.columns.stride), 1)
    across = max(row_bytes // (conv.channels * size * pixels), 1)
    if width := conv.columns.steps:
        across = min(across, ceil_div(width, pixels))
    tile = Tile(1, pixels, layer.lanes, layer.lanes, stacked=conv.arithmetic.taps)
    packing = plan_packing(layer, tile, across_groups=True)
    store = plan_store(
        layer.destination, False, (rows, across * pixels), conv.filters, packing.slots
    )
    return Depthwise(
        conv=conv,
        lanes=layer.lanes,
        packing=packing,
        store=store,
        cycles=_cycles(layer, rows, pixels)
        + (3 * vectors if conv.rescaling else 0)
        + store.staging_cycles(conv.filters, across * pixels),
        tile_rows=rows,
        tile_columns=pixels,
        block=(64, across * pixels),
        unit_channels=unit,
        block_units=block_units,
        source=layer.source,
        prefetches=prefetches,
    )
