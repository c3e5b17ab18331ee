"""affine: a product and a sum with values for each channel."""

from dataclasses import dataclass, replace

from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..graph.weights import declare_optional
from ..plan.chain import Chain
from ..plan.formula import ARGUMENT, VALUE
from ..plan.pointwise import Pointwise
from ..runtime.weights import Weight
from ..spec import fields as f
from ..spec.models import FLOATS
from .quantized import Quantizable


class ScaledOp(Quantizable):
    weight: f.WeightSource = False
    bias: f.WeightSource = False

    def terms(self, site: Site) -> tuple[Weight | None, Weight | None]:
        """The weight and the bias."""
        weight, bias = (
            declare_optional(self._term(field, site.source), getattr(self, field), site.origin)
            for field in ("weight", "bias")
        )
        return weight, bias

    def _term(self, field: str, source: Tensor, default: float | None = None) -> Weight:
        return Weight(f"{self.name}.{field}", (source.channels,), source.dtype, default=default)

    def likely_output(self, source: Tensor) -> Tensor:
        return source.as_floats(self.name)


class AffineOp(ScaledOp):
    """x * weight + bias, each a scalar or one value for each channel."""

    kinds = ("affine",)

    def resolve(self, site: Site) -> Node:
        site.require_dtype(FLOATS)
        source, (weight, bias) = site.source, self.terms(site)
        if not self.model_fields_set & {"weight", "bias"}:  # a bare affine is there to take data
            weight, bias = self._term("weight", source, 1.0), self._term("bias", source, 0.0)
        return site.node(Affine, replace(source, name=self.name), weight=weight, bias=bias)


@dataclass(frozen=True, kw_only=True)
class Scaled(Node):
    """Ends with a weight and a bias for each channel. None is a weight of 1, or a bias of 0."""

    weight: Weight | None
    bias: Weight | None

    @property
    def weights(self) -> tuple[Weight, ...]:
        return tuple(filter(None, (self.weight, self.bias)))

    def scale(self, chain: Chain) -> Chain:
        chain = chain.with_parameter("multiply", VALUE * ARGUMENT, self.weight)
        return chain.with_parameter("add", VALUE + ARGUMENT, self.bias)


@dataclass(frozen=True, kw_only=True)
class Affine(Scaled, Pointwise):
    def extend_chain(self, chain: Chain, value: Tensor) -> Chain:
        return self.scale(chain)
