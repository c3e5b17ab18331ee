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
from ..stage import Core, Grain, Reach, Source, Stage, streaming_grain
from .choose import for_data, for_listed
from .methods import Geometry, Method
from .taps import FACTOR_TOLERANCE, Taps, factors

if TYPE_CHECKING:
    from ...ops.filter import Filter

_PACKED_HEAD_BYTES = 16  # cg_packed_filter
_LONGEST_SHOWN_SIDE = 9  # a longer kernel is shown as its factors, if it has any


@dataclass(frozen=True)
class FilterCore(Core):
    template: ClassVar[str] = "filter/filter.c.j2"
    most_bits: ClassVar[int] = MOST_BITS

    methods: tuple[Method, ...]
    weight_dtype: str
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
        return FACTOR_TOLERANCE if self.weight_dtype == "float32" else 0

    @property
    def headers(self) -> tuple[str, ...]:
        integers = integer_headers(self.methods[0].target)
        return (*FLOAT_HEADERS, *integers, "filter/weights.h", "filter/sweep.h")

    @property
    def method_names(self) -> list[str]:
        return c_identifiers(method.name for method in self.methods)

    @property
    def constants(self) -> Constants:
        geometry = self.geometry
        return {
            "The kernel, and the elements from one pixel to the next.": {
                "HEIGHT": geometry.height,
                "WIDTH": geometry.width,
                "LEFT": geometry.width // 2,
                "HALO": geometry.width - 1,
                "QBITS": geometry.qbits,
                "MOST_BITS": self.most_bits,
                "STEP": geometry.step,
            }
        }

    @property
    def packed_bytes(self) -> int:
        return _PACKED_HEAD_BYTES + max(
            sum(each.packed_words * size_of(each.arithmetic.word) for each in method.passes)
            for method in self.methods
        )

    @property
    def scratch_bytes(self) -> int:
        return max(method.scratch_bytes for method in self.methods)

    @property
    def grain(self) -> Grain:
        geometry, rows = self.geometry, max(method.rows for method in self.methods)
        grain = streaming_grain(geometry.step * size_of(geometry.input), geometry.planes, rows)
        return replace(grain, extra_rows=geometry.height / 2)

    @property
    def step_cycles(self) -> float:
        fastest_dense = next((m for m in self.methods if not m.separable), self.methods[0])
        return fastest_dense.cycles * self.geometry.planes * self.geometry.step

    def describe(self) -> dict[str, object]:
        first, *others = (method.describe() for method in self.methods)
        return {"algorithm": "filter", **first, **self.fixed_point} | (
            {"fallbacks": others} if others else {}
        )


def filter_stage(node: "Filter", core: Core, rules: tuple[Requirement, ...] = ()) -> Stage:
    height = node.weight.shape[0]
    reach = Reach(first=-(height // 2), last=(height - 1) // 2, border=node.border)
    return Stage(
        ops=(node.name,),
        core=core,
        sources=(Source(node.sources[0], reach),),
        output=node.output,
        weights=(node.weight,),
        requirements=rules,
    )


def lower_filter(node: "Filter", planar: bool, target: Target) -> Stage:
    source, weight = node.sources[0], node.weight
    geometry = Geometry(
        height=weight.shape[0],
        width=weight.shape[1],
        planes=source.channels if planar else 1,
        step=1 if planar else source.channels,
        input=source.dtype,
        output=node.output.dtype,
        qbits=node.qbits,
        image_width=source.width,
        fractions=weight.pixels is not None,
    )
    shown: dict[str, object] = {}
    if weight.values is None:
        methods = for_data(geometry, weight.dtype, target)
    else:
        taps = np.array(weight.values, weight.dtype).reshape(weight.shape).astype(np.float64)
        methods = (for_listed(geometry, taps, target),)
        if node.error_steps is not None:
            shown = {"qbits": node.qbits, "error_steps": node.error_steps, **_integers(taps)}
    core = FilterCore(methods, weight.dtype, node.border, node.border_value, shown)
    return filter_stage(node, core)


def _integers(taps: Taps) -> dict[str, object]:
    if max(taps.shape) > _LONGEST_SHOWN_SIDE and (split := factors(taps, integers=True)):
        row, column = (factor.astype(np.int64).ravel().tolist() for factor in split)
        return {"row_weights": row, "column_weights": column}
    return {"weights": taps.astype(np.int64).tolist()}
