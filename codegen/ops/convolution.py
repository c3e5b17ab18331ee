"""conv2d and conv_transpose2d, and their kin of one and three axes."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, ClassVar, Self

from ..expression import Integer
from ..graph.nodes import Footprint, ImageAxes, Node, Tensor, picked
from ..graph.resolving import Site
from ..graph.weights import declare, declare_optional
from ..graph.windows import Window, split_padding, too_wide
from ..plan.caffe import caffe_quantities
from ..plan.conv import lower_conv
from ..plan.conv.upsampled import Upsampled
from ..plan.fft import conv_stages
from ..plan.lowering import Lowering
from ..plan.stage import Stage
from ..runtime.axes import LETTERS
from ..runtime.weights import Weight
from ..spec import fields as f
from ..spec.kernels import FilterSize
from ..spec.models import FLOATS
from .activation import Activation
from .fixed_point import FIXED_POINT, FixedPointOp, FixedWeights
from .kernel_sizes import kernel_conflicts, listed_kernel
from .weighted_sum import WeightedSum, WeightedSumOp

_POINT = Window(1)


@dataclass(frozen=True, kw_only=True)
class Conv(WeightedSum):
    takes_views = True

    transposed: bool
    windows: tuple[Window, ...]
    groups: int
    border: f.TransposedBorder
    algorithm: f.Algorithm
    fixed: FixedWeights | None = None  # on an integer image
    weight_scale: Weight | None = None  # on a quantised one
    upsampled: Upsampled | None = None  # where the planner has made it transposed
    depth: Window = _POINT  # where the planner has taken it out of a volume's windows

    def along(self, axes: ImageAxes) -> Self:
        depth = self.windows[0] if len(self.windows) == 3 else self.depth
        return replace(self, windows=picked(self.windows, axes, _POINT), depth=depth)

    @property
    def weights(self) -> tuple[Weight, ...]:
        return (*super().weights, *filter(None, [self.weight_scale]))

    @property
    def is_exact(self) -> bool:
        """Whether it sums integers."""
        return bool(self.fixed or self.weight_scale)

    @property
    def products(self) -> tuple[int, Tensor]:
        return math.prod(self.weight.shape), self.sources[0] if self.transposed else self.output

    def describe(self, batch: int | None) -> dict[str, object]:
        amounts = (window.padding for window in self.windows)
        return {
            **(self.fixed.describe() if self.fixed else {}),
            "padding": [[None, None] if isinstance(p, str) else list(p) for p in amounts],
            "caffe": caffe_quantities(self, batch),
        }

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        window = self.windows[axis]
        if self.border == "wrap" and (self.transposed or window.padding != (0, 0)):
            return None
        if not self.transposed:
            return window.footprint(*self.extents_along(axis, sizes))
        assert not isinstance(window.padding, str)
        last = Fraction(window.padding[0], window.stride)
        overlap = Fraction(max(window.extent - window.stride, 0), window.stride)
        return Footprint(Fraction(1, window.stride), last - overlap, last)

    def lower(self, lowering: Lowering) -> list[Stage]:
        return conv_stages(self, lowering, lambda: lower_conv(self, lowering))


class ConvolutionOp(WeightedSumOp, FixedPointOp):
    transposed: ClassVar[bool]

    kernel: FilterSize | None = None
    stride: f.Steps = f.on_each_axis(1)
    dilation: f.Steps = f.on_each_axis(1)
    groups: f.Count = 1
    padding: f.Padding = f.on_each_axis(0)
    border: f.TransposedBorder = "constant"
    weight_layout: f.WeightLayout | None = None
    algorithm: f.Algorithm = "auto"

    @classmethod
    def conflicts(cls, entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
        return kernel_conflicts(entry)

    def resolve(self, site: Site) -> Node:
        site.require_dtype((*FLOATS, *FIXED_POINT))
        self.check_dtypes(site.source.dtype, site.origin)
        return self.as_convolution(site, site.source.dtype)

    def as_convolution(self, site: Site, weight_dtype: str) -> Conv:
        source, origin = site.source, site.origin
        if source.channels % self.groups or self.filters % self.groups:
            raise origin.error(
                "groups",
                f"{self.groups} must divide both the {source.channels} input channels and the "
                f"{self.filters} filters",
            )
        axes = ("IO" if self.transposed else "OI") + LETTERS[source.rank]
        counts = {"O": self.filters, "I": source.channels}
        channels = counts[axes[0]], counts[axes[1]] // self.groups
        weight = Weight(
            f"{self.name}.weight",
            channels,
            weight_dtype,
            axes=axes,
            layout=self.weight_layout,
            groups=self.groups,
        )
        kernel = self.kernel or listed_kernel(weight, self.weight, origin)
        weight = replace(weight, shape=(*channels, *kernel))
        bias = Weight(f"{self.name}.bias", (self.filters,), source.dtype, axes="O")
        bare = map(Window, kernel, self.stride, self.dilation)
        windows, extents = zip(*(self._axis(w, n, site) for n, w in enumerate(bare)), strict=True)
        output = Tensor(self.name, self.output_dtype or source.dtype, self.filters, extents)
        if any(isinstance(size, int) and size < 1 for size in extents):
            if self.transposed:
                raise origin.error("padding", f"crops the output to {output.size_text}; crop less")
            remedy = "use `padding: same`, or a smaller kernel"
            raise origin.error("kernel", f"{too_wide(windows, source)}; {remedy}")
        fixed = None if source.dtype in FLOATS else self.fixed_weights(weight, source.dtype, origin)
        if fixed:
            is_real = fixed.weight.pixels or fixed.error_steps is not None or self.bias is not True
            bias = replace(bias, dtype="float64" if is_real else "int32")
        return site.node(
            Conv,
            output,
            transposed=self.transposed,
            windows=windows,
            groups=self.groups,
            border=self.border,
            algorithm=self.algorithm,
            fixed=fixed,
            weight=fixed.weight if fixed else declare(weight, self.weight, origin),
            bias=declare_optional(bias, self.bias, origin),
            activation=self._clamp(output, site) if fixed else self.activation_of(output, site),
        )

    def _clamp(self, output: Tensor, site: Site) -> Activation | None:
        activation = self.activation_of(replace(output, dtype="float32"), site)
        if activation and not activation.bounds:
            raise site.origin.error(
                "activation",
                f"on integers it may be relu, relu6 or clip; for {activation.kind}, put "
                "{op: cast, dtype: float32} and an activation op after this one",
            )
        return activation

    @abstractmethod
    def _axis(self, window: Window, axis: int, site: Site) -> tuple[Window, Integer]:
        """The window with its padding, and the output's extent."""

    def likely_output(self, source: Tensor) -> Tensor:
        dtype = source.dtype if source.dtype in (*FLOATS, *FIXED_POINT) else "float32"
        output = replace(source, name=self.name, dtype=self.output_dtype or dtype)
        return replace(output, channels=self.filters).of_unknown_size()


class ConvOp(ConvolutionOp):
    """A convolution as in neural networks: the kernel is not flipped."""

    kinds = ("conv2d", "conv1d", "conv3d")
    transposed = False
    border: f.Border = "constant"

    def _axis(self, window: Window, axis: int, site: Site) -> tuple[Window, Integer]:
        padding = self.padding if isinstance(self.padding, str) else self.padding[axis]
        return window.slid(site.source.extents[axis], padding)


class ConvTransposeOp(ConvolutionOp):
    """The gradient of a convolution. Its padding crops the output."""

    kinds = ("conv_transpose2d", "conv_transpose1d", "conv_transpose3d")
    transposed = True
    output_padding: f.Amounts = f.on_each_axis(0)

    def _axis(self, window: Window, axis: int, site: Site) -> tuple[Window, Integer]:
        overhang = window.extent - window.stride
        if not isinstance(self.padding, str):
            crop = self.padding[axis]
            surplus = overhang - sum(crop) + self.output_padding[axis]
        elif any(self.output_padding):
            raise site.origin.error(
                "output_padding",
                f"`padding: {self.padding}` fixes the output at input x stride; leave "
                "output_padding out, or give the padding in numbers",
            )
        else:
            crop, surplus = split_padding(overhang, self.padding), 0
        extent = site.source.extents[axis] * window.stride + surplus
        return replace(window, padding=crop, surplus=surplus), extent
