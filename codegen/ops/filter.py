"""filter2d, and its kin of one and three axes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..expression import ceil_div
from ..graph.nodes import Border, Footprint, ImageAxes, Node, Sides, Tensor, picked
from ..graph.resolving import Site
from ..graph.weights import listed_array
from ..plan.fft import filter_stages
from ..plan.filter import lower_filter
from ..plan.filter.geometry import Depth
from ..plan.filter.volumes import passes
from ..plan.lowering import Lowering
from ..plan.pva import lower_pva
from ..plan.stage import Stage
from ..runtime.axes import KINDS, LETTERS
from ..runtime.weights import Weight
from ..spec import fields as f
from ..spec.kernels import Factors, FilterSize, FilterWeight
from ..spec.models import FLOATS
from ..spec.origin import Origin
from .filter_weights import with_weights
from .fixed_point import FIXED_POINT, FixedPointOp
from .kernel_sizes import kernel_conflicts, kernel_size
from .pad import check_border_value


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
        return with_weights(self, node, site.backend)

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
