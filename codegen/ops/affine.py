"""affine: a product and a sum with values for each channel."""

from dataclasses import dataclass, replace
from typing import Any

from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..graph.weights import declare
from ..plan.chain import Chain
from ..plan.formula import ARGUMENT, VALUE
from ..plan.pointwise import Pointwise
from ..runtime.weights import Weight
from ..spec import fields as f
from ..spec.models import FLOATS
from .quantized import Quantizable


class AffineOp(Quantizable):
    """x * weight + bias, each a scalar or one value for each channel."""

    kinds = ("affine",)
    weight: f.WeightSource = False
    bias: f.WeightSource = False

    def resolve(self, site: Site) -> Node:
        site.require_dtype(FLOATS)
        source = site.source

        def term(field: str, given: Any, neutral: float) -> Weight | None:
            weight = Weight(f"{self.name}.{field}", (source.channels,), source.dtype)
            if not self.model_fields_set & {"weight", "bias"}:
                return replace(weight, default=neutral)  # a bare affine is there to take data
            return None if given is False else declare(weight, given, site.origin)

        weight, bias = term("weight", self.weight, 1.0), term("bias", self.bias, 0.0)
        return site.node(Affine, replace(source, name=self.name), weight=weight, bias=bias)

    def likely_output(self, source: Tensor) -> Tensor:
        return source.as_floats(self.name)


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
