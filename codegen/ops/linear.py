"""linear: a fully connected layer."""

import math
from dataclasses import dataclass, replace

from ..expression import evaluate
from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..graph.weights import declare, declare_optional, refuse_false
from ..graph.windows import Window
from ..plan.conv import lower_conv
from ..plan.lowering import Lowering
from ..plan.stage import Stage
from ..plan.sums.linear import lower_linear
from ..runtime.weights import Weight
from ..spec.models import FLOATS
from .convolution import Conv
from .weighted_sum import WeightedSum, WeightedSumOp


class LinearOp(WeightedSumOp):
    """Flattens each image in C, H, W order, and multiplies it by [filters, features] weights."""

    kinds = ("linear",)

    def resolve(self, site: Site) -> Node:
        site.require_dtype(FLOATS)
        return self._layer(site, site.source.dtype)

    def as_convolution(self, site: Site, weight_dtype: str) -> Conv:
        """Its one window is the whole source."""
        layer = self._layer(site, weight_dtype)
        return site.node(
            LinearConv,
            layer.output,
            transposed=False,
            windows=tuple(Window(evaluate(size, {})) for size in site.source.extents),
            groups=1,
            border="constant",
            algorithm="direct",
            weight=layer.weight,
            bias=layer.bias,
            activation=layer.activation,
        )

    def _layer(self, site: Site, weight_dtype: str) -> "Linear":
        source, origin = site.source, site.origin
        sizes = [size for size in source.extents if isinstance(size, int)]
        if len(sizes) < len(source.extents):
            raise origin.error(
                "",
                f"linear has a weight for each pixel, but {source.name} is {source.size_text}; "
                "give the input's size in numbers, or put {op: reduce} before it",
            )
        refuse_false(self.weight, origin)
        shape = self.filters, source.channels * math.prod(sizes)
        weight = Weight(f"{self.name}.weight", shape, weight_dtype, axes="OI")
        bias = Weight(f"{self.name}.bias", (self.filters,), source.dtype, axes="O")
        output = self.likely_output(source)
        return site.node(
            Linear,
            output,
            weight=declare(weight, self.weight, origin),
            bias=declare_optional(bias, self.bias, origin),
            activation=self.activation_of(output, site),
        )

    def likely_output(self, source: Tensor) -> Tensor:
        extents = (1,) * len(source.extents)
        return replace(source.as_floats(self.name), channels=self.filters, extents=extents)


@dataclass(frozen=True, kw_only=True)
class Linear(WeightedSum):
    takes_views = True
    flattens = True

    @property
    def products(self) -> tuple[int, Tensor]:
        return math.prod(self.weight.shape), self.output

    def lower(self, lowering: Lowering) -> list[Stage]:
        return lower_linear(self, self.weight, self.chain, lowering)


@dataclass(frozen=True, kw_only=True)
class LinearConv(Conv):
    flattens = True

    def lower(self, lowering: Lowering) -> list[Stage]:
        """Always as a direct sum, however large its window."""
        return lower_conv(self, lowering)
