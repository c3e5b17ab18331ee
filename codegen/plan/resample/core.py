"""What pools and resizes share; see templates/resample/sweep.c.j2.

The rows that an output row reads are combined into a line, in the cache, which then gets its
border. Each output pixel combines some pixels of that line. Where there are more rows to write
than to read and picking pixels is the slow part, the two steps change places.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

from ...c_text import Constants
from ...expression import ceil_div, round_up
from ...graph.nodes import Node
from ...targets import CACHE_LINE, KIB
from ..arithmetic import REALS
from ..chain import Chain, chain_cycles
from ..finish import Finish
from ..lowering import Lowering
from ..pointwise import plan_ending
from ..stage import WHOLE, Core, Grain, Reach, Source, Stage, streaming_grain
from ..views import Access

_LINES_BYTES = 16 * KIB
_MOST_LINES = 32  # made before any is read, since a load waits long for stores that it straddles
_LEAST_WINDOWS = 4  # side by side in a line, so that little of it is made twice
# Of a row, where each has its own place and weights. Tables 4 KiB apart would share cache sets.
_TABLE_ELEMENTS = 880
_POINTER_BYTES = 8
_SPREADS = ("CG_IN_ONE_VECTOR", "CG_IN_TWO_VECTORS", "CG_IN_THREE_VECTORS", "CG_IN_FOUR_VECTORS")


@dataclass(frozen=True)
class Taps:
    """What an output reads along one axis."""

    count: int
    dilation: int = 1
    weights: int = 0  # numbers that depend on the output's place

    @property
    def extent(self) -> int:
        return self.dilation * (self.count - 1) + 1


@dataclass(frozen=True, kw_only=True)
class Resample(Node):
    takes_views = True
    is_separable = True

    @abstractmethod
    def step(self, axis: int) -> tuple[int, Reach]:
        """How many rows or columns a step writes, and those that it reads."""

    @abstractmethod
    def core(self, source: Access, finish: Finish) -> "Resampling": ...

    def lower(self, lowering: Lowering) -> list[Stage]:
        (source,), (rows, down) = self.sources, self.step(0)
        columns, across = self.step(1) if lowering.rank == 1 else (1, WHOLE)
        real = REALS.get(self.output.dtype, REALS["float32"])  # which holds 16-bit integers
        ending = plan_ending(self, lowering, real, Chain())
        access = lowering.access(source) if self.output.quantize else lowering.values(source)
        core = replace(self.core(access, ending.finish), step_rows=rows, step_columns=columns)
        return [ending.stage(core, Source(source, down, across), step=(rows, columns))]


@dataclass(frozen=True, kw_only=True)
class Resampling(Core):
    repeats_edges: ClassVar[bool]  # else what lies outside the source changes no result

    source: Access
    finish: Finish
    step_rows: int = 1
    step_columns: int = 1

    @property
    @abstractmethod
    def taps(self) -> tuple[Taps, ...]:
        """Down and across."""

    @property
    @abstractmethod
    def column_stride(self) -> float:
        """About how far apart neighbouring outputs are in the source."""

    @property
    @abstractmethod
    def own_constants(self) -> Constants: ...

    @property
    def pixel_elements(self) -> int:
        return 1 if self.finish.planar else self.finish.channels

    @property
    def lanes_hold(self) -> str:
        """A pixel's `channels`; or elements of several pixels, that are `neighbours` in the line
        too, or are `picked` from it."""
        if not self.finish.planar and 2 * self.pixel_elements >= self.finish.lanes:
            return "channels"
        return "picked"

    @property
    def spreads(self) -> tuple[str, ...]:
        """That picking has code for: two narrow ones, and the one that the stride calls for."""
        lanes, elements = self.finish.lanes, self.pixel_elements
        pixels = math.ceil(ceil_div(lanes - 1, elements) * self.column_stride) + 1
        vectors = ceil_div(pixels * elements, lanes)
        return _SPREADS[:2] + _SPREADS[2 : min(vectors, lanes // 2)][-1:]

    @property
    def across_first(self) -> bool:
        return False

    @property
    def stores_directly(self) -> bool:
        finish = self.finish
        in_place = self.lanes_hold == "channels" or finish.output.is_dense(finish.channels)
        return in_place and not finish.vector_ops and finish.output.dtype == finish.real.dtype

    @property
    def _line_pixels(self) -> int:
        fitting = _LINES_BYTES // (self.pixel_elements * self.finish.real.bytes)
        return max(fitting, _LEAST_WINDOWS * self.taps[-1].extent)

    @property
    def _most_columns(self) -> int:
        if self.lanes_hold == "channels":
            return min(self._line_pixels, _TABLE_ELEMENTS)
        return _TABLE_ELEMENTS // self.pixel_elements

    @property
    def _array_lengths(self) -> dict[str, int]:
        """Of the scratch memory. Vectors are loaded and stored whole, past a line's end."""
        lanes, elements = self.finish.lanes, self.pixel_elements
        return {
            "LINES_LENGTH": round_up(self._line_pixels * elements, lanes) + len(_SPREADS) * lanes,
            "RESULTS_LENGTH": round_up(self._most_columns * elements, lanes),
            "TABLE_LENGTH": _TABLE_ELEMENTS,
        }

    @property
    def constants(self) -> Constants:
        down, across = self.taps
        return {
            **self.own_constants,
            "The taps of an output. A tensor's step is the elements from pixel to pixel.": {
                "ROW_TAPS": down.count,
                "ROW_DILATION": down.dilation,
                "COLUMN_TAPS": across.count,
                "COLUMN_DILATION": across.dilation,
                "COLUMN_SPAN": across.extent,
                "WEIGHTS": max(across.weights, 1),
                "STEP_ROWS": self.step_rows,
                "STEP_COLUMNS": self.step_columns,
                "LANES": self.finish.lanes,
                "PIXEL_ELEMENTS": self.pixel_elements,
                "SOURCE_STEP": self.source.pixel_step,
                "OUTPUT_STEP": self.finish.output.pixel_step,
            },
            "What is held at once.": {
                "MOST_LINES": _MOST_LINES,
                "MOST_COLUMNS": self._most_columns,
                "LINE_PIXELS": self._line_pixels,
                **self._array_lengths,
                "SCRATCH_BYTES": self.scratch_bytes,
            },
        }

    @property
    def headers(self) -> tuple[str, ...]:
        spreading = ["simd/rearrange.h.j2"] * self.finish.spreads
        return ("simd/math.h.j2", "resample/picking.h.j2", *spreading)

    @property
    def packed_bytes(self) -> int:
        return self.finish.packed_bytes

    @property
    def scratch_bytes(self) -> int:
        (down, across), size = self.taps, self.finish.real.bytes
        weights = max(across.weights, 1)
        tables = ((weights + 1) * size + _POINTER_BYTES) * _TABLE_ELEMENTS
        rows = _MOST_LINES * (2 * down.count + weights + 2) * _POINTER_BYTES
        swept = self.across_first * down.count * self._array_lengths["RESULTS_LENGTH"]
        arrays = (sum(self._array_lengths.values()) + swept) * size
        return round_up(arrays + tables + rows, CACHE_LINE)

    @property
    def grain(self) -> Grain:
        planes = self.finish.channels if self.finish.planar else 1
        return streaming_grain(self.finish.output.pixel_bytes, planes)

    @property
    def step_cycles(self) -> float:
        (down, across), finish = self.taps, self.finish
        vectors = finish.channels / finish.lanes
        if self.lanes_hold == "channels":
            vectors = ceil_div(finish.channels, finish.lanes)
        taps = down.count * self.column_stride + across.count
        return (
            self.step_rows
            * self.step_columns
            * vectors
            * (2 + taps + chain_cycles(finish.vector_ops))
        )

    def describe(self) -> dict[str, object]:
        return {"lanes_hold": self.lanes_hold, "steps": self.finish.steps}
