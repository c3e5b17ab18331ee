"""Convolutions of few channels: lanes hold the output's elements, in the order of its rows.

Each lane picks its own samples from the patch and has its own weights. So strides, phases,
interleaved channels and a shuffle cost no pass, and a listed integer of zero costs nothing.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

from ...c_text import Constants
from ..arithmetic import (
    size_of,
)
from ..gather import Patch
from ..memory import Arena
from ..stage import Core, Grain, streaming_grain
from .correlation import Correlation
from .picks import NO_TAP, Load, load_steps

_OPERATIONS_EACH_CYCLE = 3

_MOST_PREFETCHED_ROWS = 6


@dataclass(frozen=True)
class Filter:
    """One of the values that a step makes."""

    line: tuple[int, int]  # its row among the step's, and its plane
    element: int  # among those that a step adds to the line
    bias: int  # these two are indices into the given arrays
    weights: tuple[int, ...]
    places: tuple[int, ...]  # of their samples, in elements of the patch


@dataclass(frozen=True)
class Term:
    """Numbers of a load, a pick and a vector of weights."""

    load: int
    pick: int
    weights: int


@dataclass(frozen=True)
class Sum:
    filters: int  # the number of its lanes' filters
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class OutputVector:
    line: int
    element: int
    loads: tuple[int, ...]  # those that no earlier vector needs
    sums: tuple[Sum, ...]  # narrowed and joined, they are its elements in order


@dataclass(frozen=True)
class RowSums:
    """Sums of the patch's rows, which the filters then read; see row_sums.py."""

    terms: tuple[tuple[tuple[int, float], ...], ...]  # of each: where a row starts, and its weight
    divisor: float  # of the filters' given weights


@dataclass(frozen=True, kw_only=True)
class Outputwise(Core):
    template = "conv/outputwise.c.j2"

    conv: Correlation
    has_bias: bool
    includes: tuple[str, ...]
    unsigned_sums: bool
    output_dtype: str
    bounds: tuple[int, int] | None  # if an activation's are narrower than the type's
    patch: Patch
    block: tuple[int, int]
    tile_columns: int
    vector_bytes: int
    filters: tuple[Filter, ...]
    vectors: tuple[OutputVector, ...]
    loads: tuple[Load, ...]
    picks: tuple[tuple[int, ...], ...]
    weights: tuple[tuple[int, ...], ...]
    lane_filters: tuple[tuple[int, ...], ...]
    row_sums: RowSums | None = None

    @property
    def headers(self) -> tuple[str, ...]:
        return ("blocks.h", "conv/prefetch.h", *self.includes)

    @property
    def sum_terms(self) -> int:
        """Packed for each kind of sum. Floats only start from their bias."""
        return len(self.conv.rescaling.terms) if self.conv.rescaling else 1

    @property
    def lines(self) -> list[tuple[int, int]]:
        return sorted({each.line for each in self.filters})

    @property
    def step_elements(self) -> int:
        return len(self.filters) // len(self.lines)

    @property
    def new_rows(self) -> list[tuple[int, int]]:
        """The rows and planes of the source that a step reads, and the one above it did not."""
        down, planes = self.conv.rows, self.conv.channels if self.patch.source.access.planar else 1
        rows = range(max(down.extent - down.stride, 0), down.extent)
        return list(product(rows[:_MOST_PREFETCHED_ROWS], range(planes)))[:_MOST_PREFETCHED_ROWS]

    @property
    def filter_weights(self) -> list[list[int]]:
        most = max(len(each.weights) for each in self.filters) + 1
        return [[*each.weights, *[NO_TAP] * (most - len(each.weights))] for each in self.filters]

    @property
    def packed_bytes(self) -> int:
        vectors = len(self.weights) + self.sum_terms * len(self.lane_filters)
        return vectors * self.vector_bytes

    @property
    def scratch(self) -> Arena:
        row = self.block[1] * self.step_elements * size_of(self.output_dtype)
        summed = len(self.row_sums.terms) if self.row_sums else 0
        sums = summed * self.patch.row_step * size_of(self.output_dtype)
        return Arena({"patch": self.patch.bytes, "sums": sums, "spare": len(self.lines) * row})

    @property
    def scratch_bytes(self) -> int:
        return self.scratch.bytes

    @property
    def constants(self) -> Constants:
        rows, columns = (axis.stepping for axis in self.conv.axes)
        return {
            **self.conv.constants,
            **self.patch.constants,
            "A step adds some elements to each of some lines: rows of a plane of the output.": {
                "LINES": len(self.lines),
                "STEP_ELEMENTS": self.step_elements,
                "PIXEL_ELEMENTS": self.step_elements // columns.scale,
                "SCALE_DOWN": rows.scale,
                "FIRST_DOWN": rows.first,
                "FIRST_ACROSS": columns.first,
            },
            "The steps of a tile and of the largest block. Bytes into the scratch memory.": {
                "TILE_COLUMNS": self.tile_columns,
                "BLOCK_ROWS": self.block[0],
                "BLOCK_COLUMNS": self.block[1],
                "NEW_ROWS": len(self.new_rows),
                "SOURCE_STEP_BYTES": self.conv.columns.stride
                * self.patch.source.access.pixel_bytes,
                **self.scratch.starts("SCRATCH", 1),
            },
            "What is packed: vectors of weights, then for each kind of sum its terms.": {
                "WEIGHT_VECTORS": len(self.weights),
                "SUM_KINDS": len(self.lane_filters),
                "SUM_TERMS": self.sum_terms,
            },
        }

    @property
    def grain(self) -> Grain:
        grain = streaming_grain(self.step_elements * size_of(self.output_dtype))
        return replace(grain, columns=self.tile_columns)

    @property
    def step_cycles(self) -> float:
        sums = [each for vector in self.vectors for each in vector.sums]
        terms = [term for each in sums for term in each.terms]
        operations = (
            len(terms) * 1.5 * self.conv.arithmetic.cost
            + len({(term.load, term.pick) for term in terms})
            + sum(1 + load_steps(load) for load in self.loads)
            + 2 * len(sums)
        )
        gathering = self.patch.bytes / self.vector_bytes / math.prod(self.block)
        if self.row_sums:
            read = self.conv.columns.stride * self.conv.channels * size_of(self.output_dtype)
            gathering += sum(map(len, self.row_sums.terms)) * read / self.vector_bytes / 2
        return operations / _OPERATIONS_EACH_CYCLE / self.tile_columns + gathering

    def describe(self) -> dict[str, object]:
        return {
            "algorithm": "direct",
            "core": "direct, lanes over outputs",
            "taps": [axis.taps for axis in self.conv.axes],
            "phases": [axis.phases for axis in self.conv.axes],
            "separable": self.row_sums is not None,
            "instruction": self.conv.arithmetic.instruction,
            "tile": f"1 x {self.tile_columns} pixels x {self.conv.filters} filters",
            "block": f"{self.block[0]} x {self.block[1]} pixels",
            "scratch_bytes": self.scratch_bytes,
        }
