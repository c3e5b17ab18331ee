"""pixel_shuffle, pixel_unshuffle and upsample: between channels and blocks of pixels."""

import math
from typing import Annotated, Literal

from ..graph.nodes import Node, Tensor
from ..graph.requirements import Requirement
from ..graph.resolving import Site
from ..plan.move.shuffle import Shuffle
from ..plan.resample.upsample import Upsample
from ..spec import fields as f
from ..spec.models import FLOATS
from .quantized import Moving

_Mode = Annotated[Literal["crd", "dcr"], f.Words(pytorch="crd", tensorflow="dcr")]


class ShuffleOp(Moving):
    """Moves channels into blocks of pixels; pixel_unshuffle moves them back."""

    kinds = ("pixel_shuffle", "pixel_unshuffle")
    scale: f.Steps
    mode: _Mode | None = None

    def resolve(self, site: Site) -> Node:
        source, block, inverse = site.source, math.prod(self.scale), self.op == "pixel_unshuffle"
        scale_text = "x".join(map(str, self.scale))
        requirements = []
        if inverse:
            for axis, extent, scale in zip(source.axes, source.extents, self.scale, strict=True):
                if isinstance(extent, int) and extent % scale:
                    raise site.origin.error(
                        "scale",
                        f"{scale_text} does not divide the size of {source.name}, "
                        f"{source.size_text}; pad or crop the image",
                    )
                rule = f"the {axis} of {source.name} must be a multiple of the scale, {scale}"
                requirements.append(Requirement(extent % scale, "==", 0, f"{self.name}: {rule}"))
            extents = tuple(e // s for e, s in zip(source.extents, self.scale, strict=True))
            output = Tensor(self.name, source.dtype, source.channels * block, extents)
        elif source.channels % block:
            raise site.origin.error(
                "scale",
                f"a {scale_text} shuffle needs a multiple of {block} channels, but {source.name} "
                f"has {source.channels}",
            )
        else:
            output = _enlarged(source, self.name, source.channels // block, self.scale)
        if self.mode is None and block > 1 and min(source.channels, output.channels) > 1:
            raise site.origin.error(
                "mode",
                "is required, as the two orders differ here; add `mode: pytorch` (crd) or "
                "`mode: tensorflow` (dcr)",
            )
        return site.node(
            Shuffle,
            output,
            requirements=tuple(requirements),
            scale=self.scale,
            mode=self.mode or "crd",
            inverse=inverse,
        )


class UpsampleOp(Moving):
    """Repeats each pixel (nearest neighbour)."""

    kinds = ("upsample",)
    scale: f.Steps

    def resolve(self, site: Site) -> Node:
        output = _enlarged(site.source, self.name, site.source.channels, self.scale)
        kind = Upsample if output.dtype in FLOATS else Shuffle
        return site.node(kind, output, scale=self.scale, mode="repeat", inverse=False)


def _enlarged(source: Tensor, name: str, channels: int, scale: f.Sides) -> Tensor:
    extents = tuple(extent * times for extent, times in zip(source.extents, scale, strict=True))
    return Tensor(name, source.dtype, channels, extents)
