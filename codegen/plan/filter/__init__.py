"""filter2d on the host's own vector instructions."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...c_text import Constants, c_identifiers
from ...graph.nodes import Border
from ...graph.requirements import Requirement
from ...runtime.fixed_point import MOST_BITS
from ...targets import Target
from ..arithmetic import FLOAT_HEADERS, Span, integer_headers, size_of
from ..memory import Arena
from ..stage import Core, Grain, Reach, Source, Stage, streaming_grain
from .box import box_core
from .choose import for_data, for_listed
from .geometry import Geometry
from .methods import Method
from .taps import FACTOR_TOLERANCES, Taps, factors
from .turned import turned_core

if TYPE_CHECKING:
    from ...ops.filter import Filter

_PACKED_HEAD_BYTES = 16  # cg_packed_filter
_LONGEST_SHOWN_SIDE = 9  # a longer kernel is shown as its factors, if it has any
_DEAREST_TAP = 32  # in the time of the cheapest


@dataclass(frozen=True)
class FilterCore(Core):
    template: ClassVar[str] = "filter/filter.c.j2"
    most_bits: ClassVar[int] = MOST_BITS

    methods: tuple[Method, ...]
    weight_dtype: str
    factored: bool  # the weights come as a column and a row
    border: Border
    border_value: float
    fixed_point: dict[str, object] = field(compare=False)  # for `explain`; the code is shared

    @property
    def geometry(self) -> Geometry:
        return self.methods[0].geometry

    @property
    def pixels(self) -> Span:
        return Span.of(self.geometry.input)

    @property
    def factor_tolerance(self) -> float:
        return FACTOR_TOLERANCES.get(self.geometry.input, 0)

    @property
    def headers(self) -> tuple[str, ...]:
        integers = integer_headers(self.methods[0].target)
        return (
            *FLOAT_HEADERS,
            *integers,
            *(
                f"filter/{part}.h"
                for part in ("weights", "factors", "packing", "stacking", "sweep")
            ),
        )

    @property
    def method_names(self) -> list[str]:
        return c_identifiers(method.name for method in self.methods)

    @property
    def constants(self) -> Constants:
        geometry = self.geometry
        return {
            "The kernel, and the elements from one pixel to the next.": {
                **geometry.constants,
                "ADVANCE": geometry.advance,
                "ROW_QBITS": geometry.row_qbits,
                "QBITS": geometry.qbits,
                "MOST_BITS": self.most_bits,
            },
            "In bytes.": self.packed.starts("PACKED", 1),
        }

    @property
    def packed_bytes(self) -> int:
        return self.packed.bytes

    @property
    def packed(self) -> Arena:
        geometry, terms = self.geometry, max(m.terms * m.separable for m in self.methods)
        return Arena(
            {
                "passes": _PACKED_HEAD_BYTES + max(method.packed_bytes for method in self.methods),
                "factors": terms * (geometry.height + geometry.width) * size_of("float64"),
                "taps": self.dense_taps_bytes,
            }
        )

    @property
    def dense_taps_bytes(self) -> int:
        """A sum of several terms needs the kernel itself, for windows that hold an infinity."""
        geometry, in_terms = self.geometry, any(method.terms > 1 for method in self.methods)
        return in_terms * geometry.height * geometry.width * size_of(geometry.input)

    @property
    def scratch_bytes(self) -> int:
        return max(method.scratch.bytes for method in self.methods)

    @property
    def grain(self) -> Grain:
        geometry, rows = self.geometry, max(method.rows for method in self.methods)
        grain = streaming_grain(geometry.step * size_of(geometry.input), geometry.planes, rows)
        return replace(grain, extra_rows=geometry.height / 2 / geometry.advance)

    @property
    def step_cycles(self) -> float:
        fastest_dense = next((m for m in self.methods if not m.separable), self.methods[0])
        return fastest_dense.cycles * self.geometry.planes * self.geometry.step

    def describe(self) -> dict[str, object]:
        first, *others = (method.describe() for method in self.methods)
        return {"algorithm": "filter", **first, **self.fixed_point} | (
            {"fallbacks": others} if others else {}
        )


def filter_source(node: "Filter") -> Source:
    (height, width), (down, across) = node.weight.shape, node.stride
    slices, deep = node.depth or (1, 1)
    axes = (height // slices, down // slices), (width, across), (slices, deep)
    reaches = (Reach(stride, -(side // 2), (side - 1) // 2, node.border) for side, stride in axes)
    return Source(node.sources[0], *reaches)


def filter_stage(node: "Filter", core: Core, rules: tuple[Requirement, ...] = ()) -> Stage:
    return Stage(
        ops=(node.name,),
        core=core,
        sources=(filter_source(node),),
        output=node.output,
        weights=(node.weight,),
        requirements=rules,
    )


def lower_filter(node: "Filter", planar: bool, target: Target) -> Stage:
    geometry = _geometry(node, planar)
    planners = () if node.depth else (box_core, turned_core)
    unpacked = (plan(node, geometry, target) for plan in planners)
    stages = [replace(filter_stage(node, core), weights=()) for core in unpacked if core]
    if node.divisor == 1:
        stages.append(filter_stage(node, _direct_core(node, geometry, target)))
    return min(stages, key=lambda stage: stage.core.step_cycles)


def _geometry(node: "Filter", planar: bool) -> Geometry:
    source, weight = node.sources[0], node.weight
    return Geometry(
        height=weight.shape[0],
        width=weight.shape[1],
        planes=source.channels if planar else 1,
        step=1 if planar else source.channels,
        input=source.dtype,
        output=node.output.dtype,
        qbits=node.qbits,
        output_width=node.output.width,
        output_height=node.output.height,
        stride=node.stride,
        row_qbits=node.row_qbits,
        fractions=weight.pixels is not None,
        depth=node.depth,
        is_signal=weight.shape[0] == node.output.height == 1,
    )


def _direct_core(node: "Filter", geometry: Geometry, target: Target) -> FilterCore:
    weight = node.weight
    shown: dict[str, object] = {}
    if weight.values is None:
        methods = for_data(geometry, weight.dtype, target)
    else:
        kernels = _listed_kernels(node)
        methods = (for_listed(geometry, kernels, target),)
        if node.error_steps is not None:
            shown = _integers(node, kernels)
    return FilterCore(methods, weight.dtype, weight.factored, node.border, node.border_value, shown)


def _listed_kernels(node: "Filter") -> list[tuple[Taps, ...]]:
    """The taps, and a row and a column, as far as each is worth a thought."""
    if node.row_qbits:
        column, row = (factor.astype(np.float64) for factor in node.weight.factors)
        return [(row[None, :], column[:, None])]
    taps = node.weight.listed.astype(np.float64)
    if node.depth:
        taps = taps.reshape(node.depth.taps, -1, taps.shape[1]).swapaxes(0, 1).reshape(taps.shape)
    split = factors(taps, node.sources[0].dtype)
    if not split:
        return [(taps,)]
    is_large = np.count_nonzero(taps) > _DEAREST_TAP * sum(map(np.count_nonzero, split))
    return [split] if is_large else [(taps,), split]


def _integers(node: "Filter", kernels: list[tuple[Taps, ...]]) -> dict[str, object]:
    shown: dict[str, object] = {"qbits": node.qbits, "error_steps": node.error_steps}
    if len(kernels[-1]) == 1 or (
        len(kernels) == 2 and max(node.weight.shape) <= _LONGEST_SHOWN_SIDE
    ):
        return shown | {"weights": kernels[0][0].astype(np.int64).tolist()}
    row, column = (factor.astype(np.int64).ravel().tolist() for factor in kernels[-1])
    return shown | {"row_weights": row, "row_qbits": node.row_qbits, "column_weights": column}
