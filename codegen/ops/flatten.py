"""flatten: one pixel's channels, as callers get them from `linear`."""

from dataclasses import dataclass, replace

from ..graph.nodes import Node
from ..graph.resolving import Site
from ..plan.move.copy import Copy
from .quantized import Moving


class FlattenOp(Moving):
    """Drops the spatial axes of a tensor of one pixel, and so gives [N, channels]."""

    kinds = ("flatten",)

    def resolve(self, site: Site) -> Node:
        source = site.source
        if not source.is_one_pixel:
            found = f"flatten takes one pixel, but {source.name} is {source.size_text}"
            raise site.origin.error("", f"{found}; put a `reduce` or a `pixel_unshuffle` before it")
        return site.node(Flatten, replace(source, name=self.name))


@dataclass(frozen=True, kw_only=True)
class Flatten(Copy):
    flattens = True
