"""Convolutions and linear layers of quantised tensors."""

from abc import abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

from ..graph.nodes import Node
from ..graph.resolving import Site
from ..graph.weights import declare
from ..plan.rescaling import MOST_QUANTIZED_TERMS
from ..plan.steps import STEPWISE_ACTIVATIONS
from ..runtime.weights import Weight, sum_terms
from ..spec import fields as f
from .activation import Activate, Activated
from .quantized import conversion, joined, renamed, stored_as

if TYPE_CHECKING:
    from .convolution import Conv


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
        node = replace(
            node, sources=(source,), weight_scale=declare(scale, self.weight_scale, origin)
        )
        output = stored_as(node.output, self.quantize)
        if not node.activation or node.activation.kind in STEPWISE_ACTIVATIONS:
            return replace(node, output=output)
        # Other functions would differ among targets in float32.
        sums = renamed(replace(node, activation=None), "sums")
        wide = stored_as(replace(output, name=f"{self.name} (widened)"), "float64")
        activated = Activate(
            op="activation",
            sources=(wide,),
            output=replace(wide, name=f"{self.name} (unrounded)"),
            activation=node.activation,
            origin=origin,
        )
        ends = conversion(sums.output, wide, site), conversion(activated.output, output, site)
        return joined(site, [sums, ends[0], activated, ends[1]], sums)
