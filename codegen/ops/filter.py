"""filter2d, with the fixed point that stands for fractions on an integer image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from ..graph.nodes import Border, Node, Tensor
from ..graph.resolving import Site
from ..graph.weights import declare, listed_array
from ..plan.filter import lower_filter
from ..plan.lowering import Lowering
from ..plan.pva import lower_pva
from ..plan.stage import Stage
from ..runtime.fixed_point import Reals, with_right_sum
from ..runtime.weights import Weight, WeightError, fixed_point
from ..spec import fields as f
from ..spec.models import FLOATS, Op
from ..spec.origin import Origin
from .convolution import kernel_conflicts, plane_size
from .pad import check_border_value

FIXED_POINT = ("uint8", "int8", "uint16", "int16")
_MOST_QBITS = 31  # that a spec can ask for
_MOST_SHOWN_TAPS = 49


class FilterOp(Op):
    """Filters every channel alike, in fixed point or float32, keeping the size."""

    kinds = ("filter2d",)
    kernel: f.KernelSize | None = None
    weight: f.WeightSource = True
    weight_dtype: f.Dtype | None = None
    qbits: Annotated[int, f.integer(0, _MOST_QBITS)] = 0
    border: f.Border = "constant"
    border_value: f.Number = 0.0
    output_dtype: f.Dtype | None = None

    @classmethod
    def conflicts(cls, entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
        return kernel_conflicts(entry)

    def resolve(self, site: Site) -> Node:
        site.require_dtype((*FIXED_POINT, "float32"))
        source, origin = site.source, site.origin
        listed = None if self.weight is True else listed_array(self.weight, origin)
        kernel = self.kernel or plane_size(np.shape(self.weight), origin)
        _check_dtypes(self, source.dtype, origin)
        check_border_value(self.border, self.border_value, site)
        weight = Weight(f"{self.name}.weight", kernel, "float32", axes="HW")
        node = site.node(
            Filter,
            self.likely_output(source),
            weight=weight,
            qbits=self.qbits,
            border=self.border,
            border_value=self.border_value if source.dtype == "float32" else int(self.border_value),
        )
        if source.dtype == "float32":
            return replace(node, weight=declare(weight, self.weight, origin))
        if listed is None:
            return replace(node, weight=_data_weight(self, node, site.backend))
        return _with_listed_weights(self, node, site.backend)

    def likely_output(self, source: Tensor) -> Tensor:
        return replace(source, name=self.name, dtype=self.output_dtype or source.dtype)


@dataclass(frozen=True, kw_only=True)
class Filter(Node):
    """On an integer image the weights are integers, unless they are data with `weight.pixels`."""

    weight: Weight  # its shape is the kernel's
    qbits: int
    border: Border
    border_value: float
    error_steps: float | None = None  # the most that a result is off, if the spec lists fractions

    @property
    def weights(self) -> tuple[Weight, ...]:
        return (self.weight,)

    @property
    def products(self) -> tuple[int, Tensor]:
        return self.output.channels * math.prod(self.weight.shape), self.output

    def lower(self, lowering: Lowering) -> list[Stage]:
        planar, graph = lowering.view(self.output).planar, lowering.graph
        if graph.backend == "pva":
            return [lower_pva(self, planar, graph, lowering.target)]
        return [lower_filter(self, planar, lowering.target)]


def _data_weight(op: FilterOp, node: Filter, backend: str) -> Weight:
    pixels = node.sources[0].dtype
    if op.weight_dtype not in FLOATS:
        return replace(node.weight, dtype=op.weight_dtype or pixels.removeprefix("u"))
    if backend == "pva":
        raise node.origin.error(
            "weight_dtype",
            "the PVA's shift is fixed before the data comes, so it can't be fractions; list the "
            "weights in the spec, or use `backend: openmp`",
        )
    return replace(node.weight, dtype="float64", pixels=pixels)


def _with_listed_weights(op: FilterOp, node: Filter, backend: str) -> Filter:
    pixels, origin = node.sources[0].dtype, node.origin
    exact = declare(replace(node.weight, dtype="float64"), op.weight, origin)
    kernel = np.array(exact.values, np.float64).reshape(exact.shape)
    asked = op.weight_dtype if op.weight_dtype in FIXED_POINT else None
    whole = np.array_equal(kernel, np.rint(kernel))
    if op.qbits and not whole:
        raise origin.error(
            "qbits",
            f"divides whole weights by {2**op.qbits}, but these hold fractions; leave it out, and "
            "list each weight at its true value, such as 1/9 for a 3x3 mean",
        )
    try:
        chosen = fixed_point(exact, kernel, pixels)
    except WeightError as error:
        raise origin.error("weight", str(error)) from None
    bits = np.iinfo(pixels).bits
    dtypes = (asked,) if asked else (f"uint{bits}", f"int{bits}")
    if not whole and not any(map(chosen.fits, dtypes)):
        if backend == "pva":
            raise origin.error("weight", _too_fine_for_pva(kernel.ravel(), exact, pixels, dtypes))
        if asked:
            raise origin.error(
                "weight_dtype",
                f"{asked} can't keep these fractions' results within one step; leave it out",
            )
    wider = () if asked else ("uint16", "int16", "int32", "int64")
    dtype = next(filter(chosen.fits, (*dtypes, *wider)), dtypes[0])
    weight = declare(
        replace(node.weight, dtype=dtype), chosen.integers.reshape(exact.shape), origin
    )
    if whole:
        return replace(node, weight=weight)
    error_steps = chosen.error(kernel.ravel(), pixels)
    return replace(node, weight=weight, qbits=chosen.qbits, error_steps=error_steps)


def _too_fine_for_pva(weights: Reals, weight: Weight, pixels: str, dtypes: tuple[str, ...]) -> str:
    problem = (
        f"the PVA's {' or '.join(dtypes)} weights can't keep these fractions' results within "
        "one step; use `backend: openmp`"
    )
    if weights.size > _MOST_SHOWN_TAPS:
        return problem
    candidates = (with_right_sum(weights, qbits) for qbits in range(_MOST_QBITS + 1))
    fitting = [each for each in candidates if any(map(each.fits, dtypes))]
    if not fitting:
        return problem
    nearest = min(fitting, key=lambda each: each.error(weights, pixels))
    return (
        f"{problem}. The nearest integers with the right sum are "
        f"`weight: {nearest.integers.astype(int).reshape(weight.shape).tolist()}` with "
        f"`qbits: {nearest.qbits}`, which can be off by "
        f"{np.ceil(10 * nearest.error(weights, pixels)) / 10:.1f} steps"
    )


def _check_dtypes(op: FilterOp, pixels: str, origin: Origin) -> None:
    outputs = FIXED_POINT if pixels in FIXED_POINT else ("float32",)
    weights = (*FIXED_POINT, *FLOATS) if pixels in FIXED_POINT else outputs
    for field, dtype, family in (
        ("weight_dtype", op.weight_dtype, weights),
        ("output_dtype", op.output_dtype, outputs),
    ):
        if dtype and dtype not in family:
            raise origin.error(
                field, f"a {pixels} image takes {', '.join(family)} here; add a cast op"
            )
    if op.qbits and pixels not in FIXED_POINT:
        raise origin.error("qbits", "is for integer images; divide float weights instead")
    if op.qbits and op.weight_dtype in FLOATS:
        raise origin.error(
            "qbits",
            f"is for integer weights, not {op.weight_dtype}; leave it out, and give each weight "
            "its true value",
        )
