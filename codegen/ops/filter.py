"""filter2d and its kin, with the fixed point that stands for fractions on an integer image."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from ..expression import ceil_div
from ..graph.fixed_factors import for_factors
from ..graph.nodes import Border, Footprint, ImageAxes, Node, Sides, Tensor, picked
from ..graph.resolving import Site
from ..graph.weights import declare, listed_array
from ..plan.fft import filter_stages
from ..plan.filter import lower_filter
from ..plan.filter.geometry import Depth
from ..plan.filter.volumes import passes
from ..plan.lowering import Lowering
from ..plan.pva import lower_pva
from ..plan.stage import Stage
from ..runtime.axes import KINDS, LETTERS
from ..runtime.fixed_point import WIDEST_PVA_KERNEL, Reals, for_filter, with_right_sum
from ..runtime.weights import Weight, too_large
from ..spec import fields as f
from ..spec import limits
from ..spec.kernels import Factors, FilterSize, FilterWeight
from ..spec.models import FLOATS
from ..spec.origin import Origin
from .convolution import kernel_conflicts, kernel_size
from .fixed_point import FIXED_POINT, MOST_QBITS, FixedPointOp
from .pad import check_border_value

_MOST_SHOWN_TAPS = 49
_MOST_TAPS_AT_ONCE = 125  # of a volume: up to here, one pass in integers beats three in floats


class FilterOp(FixedPointOp):
    """Filters every channel alike, in fixed point or in floats."""

    kinds = ("filter2d", "filter1d", "filter3d")
    kernel: FilterSize | None = None
    weight: FilterWeight = True
    stride: f.Steps = f.on_each_axis(1)
    border: f.Border = "constant"
    border_value: f.Number = 0.0
    algorithm: f.FilterAlgorithm = "auto"

    @classmethod
    def conflicts(cls, entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
        return iter(()) if isinstance(entry.get("weight"), dict) else kernel_conflicts(entry)

    def resolve(self, site: Site) -> Node:
        site.require_dtype((*FIXED_POINT, *FLOATS))
        source, origin = site.source, site.origin
        kernel, floats = self._size(origin), source.dtype in FLOATS
        self.check_dtypes(source.dtype, origin)
        check_border_value(self.border, self.border_value, site)
        if site.backend == "pva" and source.rank != 2:
            problem = f"the PVA filters images, not {KINDS[source.rank]}s; use `backend: openmp`"
            raise origin.error("op", problem)
        if self.algorithm == "fft" and site.backend == "pva":
            raise origin.error("algorithm", "the PVA has no fft; use auto, or `backend: openmp`")
        node = site.node(
            Filter,
            self.likely_output(source),
            weight=Weight(f"{self.name}.weight", kernel, source.dtype, axes=LETTERS[source.rank]),
            qbits=self.qbits,
            stride=self.stride,
            border=self.border,
            algorithm=self.algorithm,
            border_value=self.border_value if floats else int(self.border_value),
        )
        if isinstance(self.weight, Factors):
            return _with_factors(self, node, site.backend)
        _check_dense_size(kernel, origin)
        if floats:
            return replace(node, weight=declare(node.weight, self.weight, origin))
        return _with_fixed_weights(self, node, site.backend)

    def likely_output(self, source: Tensor) -> Tensor:
        extents = tuple(map(ceil_div, source.extents, self.stride))
        dtype = self.output_dtype or source.dtype
        return replace(source, name=self.name, dtype=dtype, extents=extents)

    def _size(self, origin: Origin) -> Sides:
        if isinstance(self.weight, Factors):
            if self.kernel not in (None, sides := self.weight.shape):
                size = "x".join(map(str, sides))
                raise origin.error(
                    "kernel", f"the {self.weight.kind} weights are {size}; leave this out"
                )
            return sides
        shape = () if self.weight is True else listed_array(self.weight, origin).shape
        return self.kernel or kernel_size(shape, len(self.stride), origin)


@dataclass(frozen=True, kw_only=True)
class Filter(Node):
    """On an integer image the weights are integers, unless they are data with `weight.pixels`."""

    weight: Weight  # its shape is the kernel's
    qbits: int
    stride: Sides
    border: Border
    border_value: float
    algorithm: f.FilterAlgorithm
    row_qbits: int = 0  # of factored weights: the sums across are rounded by these bits first
    slice_qbits: int = 0  # and in a volume, the sums down by these
    depth: Depth | None = None  # where the planner has stacked a volume's kernel into rows
    divisor: int = 1  # of a box's sum, where no shift will do
    error_steps: float | None = None  # the most that a result is off, if the spec lists fractions

    @property
    def weights(self) -> tuple[Weight, ...]:
        return (self.weight,)

    @property
    def parts(self) -> tuple[Node, ...]:
        return passes(self) if self.weight.factored and len(self.stride) == 3 else (self,)

    @property
    def is_separable(self) -> bool:  # type: ignore[override]
        """Whether it filters a volume along the depth alone."""
        return self.weight.shape[1:] == self.stride[1:] == (1, 1)

    def along(self, axes: ImageAxes) -> Self:
        (height, width), (down, across) = (
            picked(s, axes, 1) for s in (self.weight.shape, self.stride)
        )
        weight, depth = self.weight, None
        if len(self.stride) == 3 and not self.is_separable:
            depth = Depth(weight.shape[0], self.stride[0])
            height, down = height * depth.taps, down * depth.taps
        if weight.factored and weight.values:
            lists = picked(list(map(tuple, weight.factors)), axes, (1,))
            weight = replace(weight, values=tuple(np.concatenate(lists).tolist()))
        return replace(
            self,
            weight=replace(weight, shape=(height, width), axes=LETTERS[2]),
            stride=(down, across),
            depth=None if depth == (1, 1) else depth,
            error_steps=None,  # which `describe` shows
        )

    def describe(self, batch: int | None) -> dict[str, object]:
        """An image's integers are shown by its stage, which may have factored them."""
        if self.error_steps is None or self.output.rank == 2:
            return {}
        shown: dict[str, object] = {"qbits": self.qbits, "error_steps": self.error_steps}
        if not self.weight.factored:
            return shown | {"weights": self.weight.listed.astype(int).tolist()}
        deep, down, across = (each.astype(int).tolist() for each in self.weight.factors)
        return shown | {
            "row_weights": across,
            "column_weights": down,
            "depth_weights": deep,
            "row_qbits": self.row_qbits,
            "slice_qbits": self.slice_qbits,
        }

    @property
    def products(self) -> tuple[int, Tensor]:
        taps = (sum if self.weight.factored else math.prod)(self.weight.shape)
        return self.output.channels * taps, self.output

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        side = self.weight.shape[axis]
        if self.border == "wrap" and side > 1:
            return None
        return Footprint(self.stride[axis], -(side // 2), (side - 1) // 2)

    def lower(self, lowering: Lowering) -> list[Stage]:
        planar, graph = lowering.view(self.output).planar, lowering.graph
        if graph.backend == "pva":
            return [lower_pva(self, planar, graph, lowering.target)]
        return filter_stages(self, lowering, lambda: [lower_filter(self, planar, lowering.target)])


def _with_fixed_weights(op: FilterOp, node: Filter, backend: str) -> Filter:
    pixels, origin = node.sources[0].dtype, node.origin
    if backend == "pva":
        _check_fractions_for_pva(op, node)
    fixed = op.fixed_weights(node.weight, pixels, origin)
    return replace(node, weight=fixed.weight, qbits=fixed.qbits, error_steps=fixed.error_steps)


def _with_factors(op: FilterOp, node: Filter, backend: str) -> Filter:
    pixels, origin, rank = node.sources[0].dtype, node.origin, node.output.rank
    lists = list(map(np.array, op.weight.lists))
    # Each factor fits the type, but so must the largest of their products.
    largest = math.prod(float(np.abs(each).max()) for each in lists)
    declare(
        Weight(node.weight.name, (1,), pixels if pixels in FLOATS else "float64"), largest, origin
    )
    if pixels in FLOATS and rank == 1:
        return replace(node, weight=declare(node.weight, lists[0], origin))
    if pixels in FLOATS:
        return replace(node, weight=_factored(node, lists, pixels))
    area = math.prod(node.weight.shape)
    has_mean = op.weight.kind == "box" and not op.qbits
    needs_taps = backend == "pva" or op.weight_dtype in FIXED_POINT
    needs_taps |= op.algorithm == "fft" and rank < 3
    if has_mean and not needs_taps:
        ones = _factored(node, list(map(np.ones_like, lists)), "uint8")
        if area.bit_count() == 1:
            return replace(node, weight=ones, qbits=area.bit_length() - 1)
        return replace(node, weight=ones, divisor=area)
    # Where the PVA can take a kernel, the host is to give the same picture.
    suits_pva = rank == 2 and max(node.weight.shape) <= WIDEST_PVA_KERNEL
    if suits_pva or needs_taps or rank == 1 or (rank == 3 and area <= _MOST_TAPS_AT_ONCE):
        _check_dense_size(node.weight.shape, origin)
        listed = op.model_copy(update={"weight": reduce(np.multiply.outer, lists)})
        return _with_fixed_weights(listed, node, backend)
    whole = op.are_whole(np.concatenate(lists), origin)
    chosen = for_factors(lists, pixels)
    if not chosen:
        raise origin.error("weight", str(too_large(node.weight.name, pixels)))
    return replace(
        node,
        weight=_factored(node, chosen.lists, "int64"),
        qbits=op.qbits + chosen.qbits[0],
        row_qbits=chosen.qbits[-1],
        slice_qbits=chosen.qbits[1] if rank == 3 else 0,
        error_steps=None if whole else chosen.error_steps,
    )


def _factored(node: Filter, lists: Sequence[Reals], dtype: str) -> Weight:
    joined = Weight(node.weight.name, (sum(map(len, lists)),), dtype)
    values = declare(joined, np.concatenate(lists), node.origin).values
    return replace(node.weight, dtype=dtype, values=values, factored=True)


def _check_dense_size(kernel: Sides, origin: Origin) -> None:
    if len(kernel) == 3 and kernel[0] * kernel[1] > limits.FFT_SPAN:
        raise origin.error(
            "kernel",
            f"its depth times its height is over {limits.FFT_SPAN:,}, which only a gaussian, box "
            "or separable `weight` with no integer `weight_dtype` may be",
        )


def _check_fractions_for_pva(op: FilterOp, node: Filter) -> None:
    pixels, origin = node.sources[0].dtype, node.origin
    if op.weight is True:
        if op.weight_dtype in FLOATS:
            raise origin.error(
                "weight_dtype",
                "the PVA's shift is fixed before the data comes, so it can't be fractions; list "
                "the weights in the spec, or use `backend: openmp`",
            )
        return
    exact = declare(replace(node.weight, dtype="float64"), op.weight, origin)
    bits = np.iinfo(pixels).bits
    dtypes = (op.weight_dtype,) if op.weight_dtype in FIXED_POINT else (f"uint{bits}", f"int{bits}")
    chosen = None if op.are_whole(exact.listed, origin) else for_filter(exact.listed, pixels)
    if chosen and not any(map(chosen.fits, dtypes)):
        raise origin.error("weight", _too_fine_for_pva(exact.listed.ravel(), exact, pixels, dtypes))


def _too_fine_for_pva(weights: Reals, weight: Weight, pixels: str, dtypes: tuple[str, ...]) -> str:
    problem = (
        f"the PVA's {' or '.join(dtypes)} weights can't keep these fractions' results within "
        "one step; use `backend: openmp`"
    )
    if weights.size > _MOST_SHOWN_TAPS:
        return problem
    candidates = (with_right_sum(weights, qbits) for qbits in range(MOST_QBITS + 1))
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
