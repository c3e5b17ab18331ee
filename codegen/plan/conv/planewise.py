"""Depthwise convolution of a planar tensor: lanes over pixels, read in place.

A window slides down a column of vectors, so each row is loaded once and adds to all the sums that
it belongs to. Masked loads supply the zeros beside the image.
"""

import math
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

_MOST_TAPS = 49  # they are unrolled
_MOST_STRIDE = 2
_MOST_EXTENT = 128
_MOST_BLOCK_ROWS = 256
_BLOCK_OVER_START = 12  # a slide takes some turns to fill its sums


@dataclass(frozen=True)
class Slide:
    """Each turn takes in new rows, and finishes one output."""

    axis: Axis

    @property
    def spacing(self) -> int:
        """Between outputs that share rows. So many slides cover a block."""
        return self.axis.dilation // math.gcd(self.axis.stride, self.axis.dilation)

    @property
    def turn_taps(self) -> int:
        """That the window moves by."""
        return self.spacing * self.axis.stride // self.axis.dilation

    @property
    def sums(self) -> int:
        """Outputs that have begun at one time."""
        return ceil_div(self.axis.taps, self.turn_taps)

    @property
    def uses(self) -> list[range]:
        """For each new row, the tap that it is in each sum, from the newest."""
        taps, step = self.axis.taps, self.turn_taps
        return [range(first, taps, step) for first in range(min(step, taps))]


@dataclass(frozen=True, kw_only=True)
class Planewise(ConvCore):
    template = "conv/planewise.c.j2"

    slide: Slide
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
        down, slide = self.conv.rows, self.slide
        reach = (slide.sums * slide.turn_taps - 1) * down.dilation + 1
        return {
            "A slide, its loads in each row, and the largest block.": {
                "SLIDE_SPACING": slide.spacing,
                "SLIDE_SUMS": slide.sums,
                "SLIDE_REACH": reach,
                "LOADS": len(self.loads),
                "BLOCK_ROWS": self.block_rows,
                "BLOCK_VECTORS": self.block_vectors,
                "BLOCK_SOURCE_ROWS": (self.block_rows - 1) * down.stride + reach,
            }
        }

    @property
    def grain(self) -> Grain:
        return Grain(1, self.lanes, self.conv.channels, extra_rows=2, extra_columns=16)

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
        return {"tile": f"{self.slide.sums} x {self.lanes} pixels"}


def _loads(axis: Axis, lanes: int) -> list[int]:
    starts = {tap * axis.dilation // axis.stride * axis.stride for tap in range(axis.taps)}
    return sorted({start + n * lanes for start in starts for n in range(axis.stride)})


def over_planes(layer: Layer) -> Planewise | None:
    conv, (rows, columns) = layer.conv, layer.conv.axes
    slide = Slide(rows)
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
        and slide.sums <= layer.target.registers - 4
    )
    if not fits:
        return None
    # A block is swept column by column, so it should stay in L1.
    vectors = min(ceil_div(layer.steps[1] or 256, layer.lanes), 16)
    row_bytes = vectors * layer.target.vector_bytes * (1 + rows.stride * columns.stride)
    starting_rows = (slide.sums - 1) * slide.spacing
    block_rows = max(layer.target.cpu.l1_bytes // row_bytes, _BLOCK_OVER_START * starting_rows, 8)
    block_rows = min(block_rows, _MOST_BLOCK_ROWS)

    loads = len(slide.uses) * len(_loads(columns, layer.lanes))
    spilled = max(conv.taps + slide.sums + 2 - layer.target.registers, 0)
    turn = max(conv.taps / 2, loads * 1.2 + spilled / 2) + 2
    turns = 1 + starting_rows / min(block_rows, layer.typical_steps[0])
    packing = plan_packing(layer, Tile(1, layer.lanes, 1, layer.lanes, True))
    store = plan_store(layer.destination, True, (1, 1), conv.filters, packing.slots)
    return Planewise(
        conv=conv,
        lanes=layer.lanes,
        packing=packing,
        store=store,
        cycles=conv.channels * turn * turns / layer.lanes * layer.padded_share(1, layer.lanes),
        slide=slide,
        block_rows=block_rows,
        block_vectors=vectors,
    )
