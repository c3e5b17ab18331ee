"""Filters whose weights are all equal, in a time that hardly depends on their size.

For each row of the output, a line holds each column's sum over the window's rows. Passes along
that line then sum the windows.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...c_text import Constants
from ...expression import ceil_div, round_up
from ...graph.nodes import Border
from ...targets import CACHE_LINE, Target
from ..arithmetic import REALS, Real, Span, integer_headers, size_of
from ..memory import Arena, odd_lines
from ..stage import Core, Grain, streaming_grain
from .box_across import Sums, Term, cost, running, without_subtracting
from .division import Division, division
from .geometry import Geometry
from .lanes import OutputVector, output_vectors, packs

if TYPE_CHECKING:
    from ...ops.filter import Filter

_LEAST_STRIP_WINDOWS = 6  # the columns beside a strip are summed again for the next
_CYCLES_PER_LOAD = 0.7
_DOWN_CYCLES = {"integers": 2, "floats": 9}  # for a vector of column sums


@dataclass(frozen=True)
class BoxCore(Core):
    template: ClassVar[str] = "box/box.c.j2"

    geometry: Geometry
    target: Target
    weight: float  # of floats; integers give the mean
    border: Border
    border_value: float

    @property
    def headers(self) -> tuple[str, ...]:
        floats = self.geometry.is_float
        return (*(("simd/math.h.j2",) if floats else integer_headers(self.target)), "box/strip.h")

    @property
    def real(self) -> Real:
        return REALS[self.geometry.input]

    @property
    def constant_column(self) -> float:
        """The sum down a column of the border's constant."""
        if self.geometry.is_float:
            return self.border_value * self.prescale * self.geometry.height
        return (self.border_value - self.least_pixel) * self.geometry.height

    @property
    def area(self) -> int:
        return self.geometry.height * self.geometry.width

    @property
    def least_pixel(self) -> int:
        """Sums count from that of a window of these, so they have no sign."""
        return int(Span.of(self.geometry.input).low)

    @cached_property
    def division(self) -> Division:
        return division(self.area, largest_mean_sum(self.geometry.input, self.area))

    @cached_property
    def passes(self) -> tuple[Sums, ...]:
        geometry = self.geometry
        if geometry.is_float:
            return without_subtracting(geometry.width)
        return running(geometry.width, geometry.step, self.lanes)

    @property
    def sum_dtype(self) -> str:
        if self.geometry.is_float:
            return self.geometry.input
        return "uint16" if self.division.dtype == "uint16" else "uint32"

    @property
    def line_dtypes(self) -> list[str]:
        """The narrowest for the column sums, and for each pass but the last."""
        geometry = self.geometry
        widths = [1, *(each.width for each in self.passes[:-1])]
        short = geometry.input.endswith("8")
        return [
            "uint16" if short and 255 * geometry.height * width < 2**16 else self.sum_dtype
            for width in widths
        ]

    @property
    def lanes(self) -> int:
        return self.target.lanes(size_of(self.sum_dtype))

    @property
    def vectors(self) -> int:
        """Of sums, for a block of whole output vectors."""
        return max(size_of(self.sum_dtype) // size_of(self.geometry.output), 2)

    @property
    def packs(self) -> tuple[str, ...]:
        return packs(size_of(self.sum_dtype), self.geometry.output)

    @property
    def output_vectors(self) -> tuple[OutputVector, ...]:
        held = [tuple(range(n * self.lanes, (n + 1) * self.lanes)) for n in range(self.vectors)]
        return output_vectors(held, size_of(self.sum_dtype), size_of(self.geometry.output))

    @property
    def carries(self) -> int:
        """The vectors that one jump of a running sum spans."""
        return self.passes[-1].jump * self.geometry.step // self.lanes

    @property
    def first_sums(self) -> list[tuple[Term, int, int]]:
        """A running sum's first terms as loops: the first of each, its turns, its pixels a turn."""
        by_line = (list(own) for _, own in groupby(self.passes[-1].terms, attrgetter("line")))
        return [
            (own[0], len(own), own[1].pixel - own[0].pixel if own[1:] else 0) for own in by_line
        ]

    @property
    def chunk_rows(self) -> int:
        """Of floats. So many balance the suffixes of a chunk against the totals of a window."""
        return min(math.isqrt(2 * self.geometry.height), self.geometry.height)

    @property
    def chunks(self) -> int:
        return ceil_div(self.geometry.height, self.chunk_rows) + 1

    @property
    def prescale(self) -> float:
        """A power of two, so it costs no accuracy. With it, sums overflow only if results do."""
        return 2.0 ** min(math.frexp(abs(self.weight))[1] - 1, 0)

    @cached_property
    def strip_pixels(self) -> int:
        """Of the output. The lines that a row passes through stay in the first cache."""
        geometry = self.geometry
        column_bytes = sum(map(size_of, self.line_dtypes)) * (2 if geometry.is_float else 1)
        fitting = self.target.cpu.l1_bytes // column_bytes // geometry.step
        pixels = ceil_div(max(fitting, _LEAST_STRIP_WINDOWS * geometry.width), geometry.stride[1])
        return min(pixels, geometry.output_width or pixels)

    @property
    def spare_elements(self) -> int:
        """After a line's own, for whole blocks and for a running sum's last jump."""
        return 2 * self.vectors * self.lanes + self.carries * self.lanes + CACHE_LINE

    @property
    def side_elements(self) -> int:
        """For the columns that one side's border repeats, where the strip lacks them."""
        return round_up(self.geometry.width // 2 * self.geometry.step, CACHE_LINE) + CACHE_LINE

    @property
    def own_elements(self) -> int:
        geometry = self.geometry
        pixels = (self.strip_pixels - 1) * geometry.stride[1] + geometry.width
        return round_up(pixels * geometry.step + 2 * self.spare_elements, CACHE_LINE)

    @property
    def line_elements(self) -> int:
        return odd_lines(self.own_elements + 2 * self.side_elements, size_of(self.sum_dtype))

    @property
    def scratch(self) -> Arena:
        geometry, line_bytes = self.geometry, self.line_elements * size_of(self.sum_dtype)
        return Arena(
            {
                "lines": (len(self.passes) + (geometry.stride[1] > 1)) * line_bytes,
                "down": (self.chunk_rows + self.chunks + 2) * line_bytes * geometry.is_float,
                "constant": self.line_elements * size_of(geometry.input),
                "border": geometry.width * size_of("int64"),
                "carries": self.carries * self.target.vector_bytes,
            }
        )

    @property
    def scratch_bytes(self) -> int:
        return self.scratch.bytes

    @property
    def constants(self) -> Constants:
        geometry = self.geometry
        return {
            "The window, and the elements from one pixel to the next.": {
                "HEIGHT": geometry.height,
                "WIDTH": geometry.width,
                "STRIDE_DOWN": geometry.stride[0],
                "STRIDE_ACROSS": geometry.stride[1],
                "STEP": geometry.step,
            },
            "A block of the output is VECTORS vectors of sums.": {
                "LANES": self.lanes,
                "VECTORS": self.vectors,
                "BLOCK": self.vectors * self.lanes,
                "OUTPUT_VECTORS": len(self.output_vectors),
                "CARRIES": self.carries,
            },
            "A line holds a strip's columns, and then those of each side's border.": {
                "STRIP_PIXELS": self.strip_pixels,
                "SPARE_ELEMENTS": self.spare_elements,
                "OWN_ELEMENTS": self.own_elements,
                "SIDE_ELEMENTS": self.side_elements,
                "LINE_ELEMENTS": self.line_elements,
                "LINE_BYTES": self.line_elements * size_of(self.sum_dtype),
            },
            "Rows are summed in chunks, of which a window touches at most CHUNKS.": {
                "CHUNK_ROWS": self.chunk_rows,
                "CHUNKS": self.chunks,
            },
            "In bytes.": self.scratch.starts("SCRATCH", 1),
        }

    @property
    def grain(self) -> Grain:
        geometry = self.geometry
        grain = streaming_grain(geometry.step * size_of(geometry.input), geometry.planes)
        # Starting takes only the sums down, which are about a quarter of a row's work.
        return Grain(
            columns=grain.columns,
            units=grain.units,
            extra_rows=geometry.height / geometry.advance / 4,
            extra_columns=grain.extra_columns + geometry.width / geometry.stride[1],
        )

    @property
    def step_cycles(self) -> float:
        geometry = self.geometry
        down = _DOWN_CYCLES["floats" if geometry.is_float else "integers"] * geometry.advance
        vector = (down + _CYCLES_PER_LOAD * cost(self.passes)) * geometry.stride[1]
        picking = geometry.stride[1] > 1
        return geometry.planes * (vector / self.lanes * geometry.step + picking)

    def describe(self) -> dict[str, object]:
        return {
            "algorithm": "box",
            "accumulator": self.sum_dtype,
            "passes_across": len(self.passes),
            "strip_pixels": self.strip_pixels,
        }


def largest_mean_sum(pixels: str, area: int) -> int:
    """Counted from the least, and with the half that rounds it."""
    span = Span.of(pixels)
    return int(span.high - span.low) * area + area // 2


def box_core(node: "Filter", geometry: Geometry, target: Target) -> BoxCore | None:
    """If the weights are listed and all equal, and on an integer image give the mean."""
    if node.weight.values is None:
        return None
    parts = node.weight.factors if node.weight.factored else (node.weight.listed,)
    weight = math.prod(float(part.flat[0]) for part in parts)
    if not weight or any(np.ptp(part) for part in parts):
        return None
    area = geometry.height * geometry.width
    is_mean = weight == 1 and node.divisor << node.qbits == area and not node.row_qbits
    if geometry.is_float or (is_mean and largest_mean_sum(geometry.input, area) < 2**32):
        return BoxCore(geometry, target, weight, node.border, node.border_value)
    return None
