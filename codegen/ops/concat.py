"""concat: tensors joined along their channels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate

from ..graph.nodes import Footprint, Node
from ..graph.resolving import Site
from ..plan.lowering import Lowering
from ..plan.move.concat import lower_concat
from ..plan.stage import Stage
from .quantized import Moving


class ConcatOp(Moving):
    """Joins the tensors named in `from` along their channels."""

    kinds = ("concat",)
    joins = True

    def resolve(self, site: Site) -> Node:
        site.require_one_dtype()
        channels = sum(source.channels for source in site.sources)
        output = replace(site.source, name=self.name, channels=channels)
        return site.node(Concat, output, requirements=site.require_alike(site.sources))


@dataclass(frozen=True, kw_only=True)
class Concat(Node):
    takes_views = True

    @property
    def first_channels(self) -> tuple[int, ...]:
        return tuple(accumulate((source.channels for source in self.sources[:-1]), initial=0))

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        return Footprint()

    def lower(self, lowering: Lowering) -> list[Stage]:
        return lower_concat(self, self.first_channels, lowering)
