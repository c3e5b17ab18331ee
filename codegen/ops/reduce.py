"""reduce: the mean, sum, maximum or minimum over space, channels or both."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from ..graph.nodes import Footprint, Node, Tensor
from ..graph.resolving import Site
from ..plan.chain import Chain
from ..plan.lowering import Lowering
from ..plan.stage import Stage
from ..plan.sums.channels import lower_over_channels
from ..plan.sums.core import Kind
from ..plan.sums.space import lower_reduce
from ..spec import fields as f
from ..spec.models import FLOATS
from .quantized import Quantizable

Over = Literal["space", "channels", "both"]
_WORD = f.choice(*get_args(Over))


def _parse(value: Any) -> str:
    words = set(map(_WORD.parse, value if isinstance(value, list) and value else [value]))
    return "both" if len(words) > 1 else str(words.pop())


class ReduceOp(Quantizable):
    """The mean, sum, max or min over space, channels or both. Reduced axes keep size 1."""

    kinds = ("reduce",)
    dequantizes = True
    kind: Annotated[Kind, f.Words()] = "mean"
    over: Annotated[Over, f.Kind(_parse, f.any_of(_WORD.schema, f.array_of(_WORD.schema)))] = (
        "space"
    )

    def resolve(self, site: Site) -> Node:
        site.require_dtype(FLOATS)
        source = site.source
        channels = source.channels if self.over == "space" else 1
        extents = source.extents if self.over == "channels" else (1,) * len(source.extents)
        output = Tensor(self.name, source.dtype, channels, extents)
        return site.node(Reduce, output, kind=self.kind, over=self.over)


@dataclass(frozen=True, kw_only=True)
class Reduce(Node):
    takes_views = True

    kind: Kind
    over: Over

    @property
    def same_layout(self) -> tuple[Tensor, ...]:
        """Over space it reads and writes either layout, but one channel only as a plane."""
        return self.sources if self.output.channels == 1 else ()

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        return Footprint() if self.over == "channels" else None

    def lower(self, lowering: Lowering) -> list[Stage]:
        if self.over == "channels":
            return lower_over_channels(self, self.kind, lowering, Chain())
        return lower_reduce(self, self.kind, lowering)
