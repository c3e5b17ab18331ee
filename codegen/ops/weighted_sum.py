"""What convolutions and linear layers share, and how they take quantised tensors."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..graph.weights import declare
from ..plan.chain import Chain
from ..plan.formula import ARGUMENT, VALUE
from ..plan.rescaling import MOST_QUANTIZED_TERMS
from ..runtime.weights import Weight, sum_terms
from ..spec import fields as f
from .activation import Activated, Activation
from .quantized import stored_as

if TYPE_CHECKING:
    from .convolution import Conv


@dataclass(frozen=True, kw_only=True)
class WeightedSum(Node):
    """A convolution or a linear layer: sums of products, then a bias and an activation."""

    weight: Weight
    bias: Weight | None
    activation: Activation | None

    @property
    def weights(self) -> tuple[Weight, ...]:
        slopes = self.activation.weights if self.activation else ()
        return (self.weight, *filter(None, [self.bias]), *slopes)

    @property
    def same_layout(self) -> tuple[Tensor, ...]:
        return ()

    @property
    def chain(self) -> Chain:
        """What its store does to the sums."""
        chain = Chain().with_parameter("add", VALUE + ARGUMENT, self.bias)
        return self.activation.extend_chain(chain) if self.activation else chain


class WeightedSumOp(Activated):
    filters: f.Count
    weight: f.WeightSource = True
    weight_scale: f.WeightSource = True
    bias: f.WeightSource = False

    @abstractmethod
    def as_convolution(self, site: Site, weight_dtype: str) -> "Conv":
        """Of floats, but for its weights."""

    def node_at(self, site: Site) -> Node:
        if self.weight_scale is False or not (self.weight_scale is True or site.source.quantize):
            raise site.origin.error(
                "weight_scale", "lists the scales of a quantised source's weights; leave it out"
            )
        return super().node_at(site)

    def resolve_quantized(self, site: Site) -> Node:
        source, origin = site.source, site.origin
        if not source.quantize:
            return self.through_floats(site)
        for field in self.model_fields_set & {"qbits", "output_dtype", "weight_dtype"}:
            raise origin.error(field, f"is not for a quantised source, as {source.name} is")
        floats = replace(site, earlier={**site.earlier, source.name: stored_as(source, None)})
        node = self.as_convolution(floats, "int8")
        if (terms := sum_terms(node.weight)) > MOST_QUANTIZED_TERMS:
            raise origin.error(
                "",
                f"each output sums {terms:,} products, and quantised sums take at most "
                f"{MOST_QUANTIZED_TERMS:,}; cast {source.name} to float32",
            )
        scale = Weight(f"{self.name}.weight_scale", (self.filters,), "float32", is_scale=True)
        return replace(
            node,
            sources=(source,),
            output=stored_as(node.output, self.quantize),
            weight_scale=declare(scale, self.weight_scale, origin),
        )
