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
from ...expression import ceil_div
from ...targets import CACHE_LINE, Target
from ..arithmetic import Span, integer_headers, size_of
from ..memory import odd_lines
from ..stage import Grain, streaming_grain
from .box_across import Sums, Term, cost, running, without_subtracting
from .division import Division, division
from .geometry import Geometry
from .lanes import OutputVector, output_vectors, packs
from .lines import LineCore

if TYPE_CHECKING:
    from ...ops.filter import Filter

_CYCLES_PER_LOAD = 0.7
_DOWN_CYCLES = {"integers": 2, "floats": 9}  # for a vector of column sums


@dataclass(frozen=True)
class BoxCore(LineCore):
    template: ClassVar[str] = "box/box.c.j2"

    weight: float  # of floats; integers give the mean

    @property
    def headers(self) -> tuple[str, ...]:
        floats = self.geometry.is_float
        return (*(("simd/math.h.j2",) if floats else integer_headers(self.target)), "box/strip.h")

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

    @property
    def _span(self) -> int:
        return int(Span.of(self.geometry.input).high) - self.least_pixel

    @cached_property
    def division(self) -> Division:
        return division(self.area, self._span * self.area + self.area // 2)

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
        return "uint32" if self.division.dtype == "float32" else self.division.dtype

    @property
    def line_dtypes(self) -> list[str]:
        """The narrowest for the column sums, and for each pass but the last."""
        geometry = self.geometry
        widths = [1, *(each.width for each in self.passes[:-1])]
        if geometry.is_float:
            return [geometry.input] * len(widths)
        # Only signed lanes become doubles fast.
        half, limit = ("uint32", 2**31) if self.sum_dtype == "float64" else ("uint16", 2**16)
        largest = (self._span * geometry.height * width for width in widths)
        fits = half == "uint32" or geometry.input.endswith("8")
        return [half if fits and each < limit else self.sum_dtype for each in largest]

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
        return prescale(self.weight)

    @property
    def cached_elements(self) -> int:
        """The lines that a row passes through stay in the first cache."""
        column_bytes = sum(map(size_of, self.line_dtypes)) * (2 if self.geometry.is_float else 1)
        return self.target.cpu.l1_bytes // column_bytes

    @property
    def spare_elements(self) -> int:
        """After a line's own, for whole blocks and for a running sum's last jump."""
        return 2 * self.vectors * self.lanes + self.carries * self.lanes + CACHE_LINE

    @property
    def line_elements(self) -> int:
        return odd_lines(self.all_elements, size_of(self.sum_dtype))

    @property
    def regions(self) -> dict[str, int]:
        geometry, line_bytes = self.geometry, self.line_elements * size_of(self.sum_dtype)
        return {
            "lines": (len(self.passes) + (geometry.stride[1] > 1)) * line_bytes,
            "down": (self.chunk_rows + self.chunks + 2) * line_bytes * geometry.is_float,
            "carries": self.carries * self.target.vector_bytes,
        }

    @property
    def constants(self) -> Constants:
        return {
            **super().constants,
            "A block of the output is VECTORS vectors of sums.": {
                "LANES": self.lanes,
                "VECTORS": self.vectors,
                "BLOCK": self.vectors * self.lanes,
                "OUTPUT_VECTORS": len(self.output_vectors),
                "CARRIES": self.carries,
            },
            "From one line to the next.": {
                "LINE_ELEMENTS": self.line_elements,
                "LINE_BYTES": self.line_elements * size_of(self.sum_dtype),
            },
            "Rows are summed in chunks, of which a window touches at most CHUNKS.": {
                "CHUNK_ROWS": self.chunk_rows,
                "CHUNKS": self.chunks,
            },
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


def prescale(weight: float) -> float:
    """A power of two, so it costs no accuracy. With it, sums overflow only if results do."""
    return 2.0 ** min(math.frexp(abs(weight))[1] - 1, 0)


def equal_weight(node: "Filter") -> float:
    """0 unless the weights are listed and all equal."""
    if node.weight.values is None:
        return 0
    parts = node.weight.factors if node.weight.factored else (node.weight.listed,)
    are_equal = not any(np.ptp(part) for part in parts)
    return math.prod(float(part.flat[0]) for part in parts) if are_equal else 0


def box_core(node: "Filter", geometry: Geometry, target: Target) -> BoxCore | None:
    """If the weights are listed and all equal, and on an integer image give the mean."""
    weight, area = equal_weight(node), geometry.height * geometry.width
    is_mean = weight == 1 and node.divisor << node.qbits == area and not node.row_qbits
    if weight and (geometry.is_float or is_mean):
        return BoxCore(geometry, target, node.border, node.border_value, weight)
    return None
