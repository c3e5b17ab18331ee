"""Depthwise convolution of a planar tensor: lanes over pixels, read in place.

Masked loads supply the zeros beside the image, and each loaded vector serves a column of taps.
"""

from dataclasses import dataclass

from ...c_text import Constants
from ...expression import ceil_div
from ..stage import Grain
from ..store import plan_store
from .core import ConvCore
from .correlation import Axis
from .layer import Layer
from .packing import plan_packing
from .tiles import Tile

_MOST_TAPS = 49  # they are unrolled for every row of the tile
_MOST_STRIDE = 2
_MOST_EXTENT = 128


@dataclass(frozen=True, kw_only=True)
class Planewise(ConvCore):
    template = "conv/planewise.c.j2"

    tile_rows: int
    block_rows: int
    block_vectors: int

    @property
    def algorithm(self) -> str:
        return "direct"

    @property
    def method(self) -> str:
        return "direct, lanes over pixels, in place"

    @property
    def own_scratch(self) -> dict[str, int]:
        return {"places": self.block_rows * self.store.place_bytes}

    @property
    def own_constants(self) -> Constants:
        down = self.conv.rows
        return {
            "Tiles, their loads in each row, and the largest block.": {
                "TILE_ROWS": self.tile_rows,
                "LOADS": len(self.loads),
                "BLOCK_ROWS": self.block_rows,
                "BLOCK_VECTORS": self.block_vectors,
                "BLOCK_SOURCE_ROWS": (self.block_rows - 1) * down.stride + down.extent,
            }
        }

    @property
    def grain(self) -> Grain:
        return Grain(self.tile_rows, self.lanes, self.conv.channels, extra_rows=2, extra_columns=16)

    @property
    def uses(self) -> dict[int, list[tuple[int, int]]]:
        return self.conv.rows.uses(self.tile_rows)

    @property
    def loads(self) -> list[int]:
        """The columns from which vectors are loaded. A strided tap picks from two of them."""
        return _loads(self.conv.columns, self.lanes)

    @property
    def column_taps(self) -> list[tuple[int, int, int]]:
        """For each, the two loads that it picks from, and the first lane that it takes."""
        axis = self.conv.columns
        places = (divmod(tap * axis.dilation, axis.stride) for tap in range(axis.taps))
        return [(at * axis.stride, at * axis.stride + self.lanes, lane) for at, lane in places]

    def tiling(self) -> dict[str, object]:
        return {"tile": f"{self.tile_rows} x {self.lanes} pixels"}


def _loads(axis: Axis, lanes: int) -> list[int]:
    starts = {tap * axis.dilation // axis.stride * axis.stride for tap in range(axis.taps)}
    return sorted({start + n * lanes for start in starts for n in range(axis.stride)})


def over_planes(layer: Layer) -> Planewise | None:
    conv, (rows, columns) = layer.conv, layer.conv.axes
    fits = (
        conv.group_channels == conv.group_filters == 1
        and not conv.rescaling
        and not conv.gathers_slices
        and layer.source.planar
        and layer.destination.is_direct(planar=True)
        and conv.border == "constant"
        and 1 < conv.taps <= _MOST_TAPS
        and max(rows.stride, columns.stride) <= _MOST_STRIDE
        and rows.extent <= _MOST_EXTENT
    )
    if not fits:
        return None
    loads = len(_loads(columns, layer.lanes))

    def cycles(tile_rows: int) -> float:
        tile = (
            max(conv.taps * tile_rows / 2, len(rows.uses(tile_rows)) * loads * 1.2)
            + 2 * tile_rows
            + 15
        )
        share = layer.padded_share(tile_rows, layer.lanes)
        return conv.channels * tile / (tile_rows * layer.lanes) * share

    tile_rows = min(range(layer.target.registers // 4 + 2, 3, -1), key=cycles)
    # A block is swept column by column, so it should stay in L1.
    vectors = min(ceil_div(layer.steps[1] or 256, layer.lanes), 16)
    row_bytes = vectors * layer.target.vector_bytes * (1 + rows.stride * columns.stride)
    tiles_down = max(min(layer.target.cpu.l1_bytes // row_bytes, 128) // tile_rows, 1)
    packing = plan_packing(layer, Tile(tile_rows, layer.lanes, 1, layer.lanes, True))
    store = plan_store(layer.destination, True, (1, 1), conv.filters, packing.slots)
    return Planewise(
        conv=conv,
        lanes=layer.lanes,
        packing=packing,
        store=store,
        cycles=cycles(tile_rows),
        tile_rows=tile_rows,
        block_rows=tiles_down * tile_rows,
        block_vectors=vectors,
    )
