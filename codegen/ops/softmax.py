"""softmax, over the channels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..graph.nodes import Footprint, Node, Tensor
from ..graph.resolving import Site
from ..plan.chain import Chain
from ..plan.lowering import Lowering
from ..plan.stage import Stage
from ..plan.sums.channels import lower_over_channels
from ..spec.models import FLOATS
from .quantized import Quantizable


class SoftmaxOp(Quantizable):
    """e^x, divided by its sum over the channels of the pixel."""

    kinds = ("softmax",)
    dequantizes = True

    def resolve(self, site: Site) -> Node:
        site.require_dtype(FLOATS)
        return site.node(Softmax, replace(site.source, name=self.name))

    def likely_output(self, source: Tensor) -> Tensor:
        return source.as_floats(self.name)


@dataclass(frozen=True, kw_only=True)
class Softmax(Node):
    takes_views = True

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        return Footprint()

    def lower(self, lowering: Lowering) -> list[Stage]:
        return lower_over_channels(self, "softmax", lowering, Chain())
