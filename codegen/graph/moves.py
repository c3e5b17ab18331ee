"""Nodes of the ops that only move elements."""

from dataclasses import replace

from ..spec import models
from ..spec.origin import Origin
from .elementwise import require_alike
from .nodes import Concat, Resize, Shuffle, Tensor, Upsample


def shuffle(op: models.PixelShuffle, source: Tensor, origin: Origin) -> Shuffle:
    rows, columns = op.scale
    block = rows * columns
    inverse = op.op == "pixel_unshuffle"
    if inverse:
        if (source.height or 0) % rows or (source.width or 0) % columns:
            raise origin.error(
                "scale",
                f"{rows}x{columns} does not divide the size of {source.name}, {source.size_text}; "
                "pad or crop the image",
            )
        resize = Resize(divisor=rows), Resize(divisor=columns)
        output = source.resized(op.name, source.channels * block, resize)
    else:
        if source.channels % block:
            raise origin.error(
                "scale",
                f"a {rows}x{columns} shuffle needs a multiple of {block} channels, but "
                f"{source.name} has {source.channels}",
            )
        resize = Resize(rows), Resize(columns)
        output = source.resized(op.name, source.channels // block, resize)
    if op.mode is None and block > 1 and min(source.channels, output.channels) > 1:
        raise origin.error(
            "mode",
            "is required, as the two orders differ here; add `mode: pytorch` (crd) or "
            "`mode: tensorflow` (dcr)",
        )
    return Shuffle(
        op=op.op,
        sources=(source,),
        output=output,
        resize=resize,
        origin=origin,
        scale=op.scale,
        mode=op.mode or "crd",
        inverse=inverse,
    )


def upsample(op: models.Upsample, source: Tensor, origin: Origin) -> Upsample:
    resize = Resize(op.scale[0]), Resize(op.scale[1])
    output = source.resized(op.name, source.channels, resize)
    return Upsample(
        op=op.op, sources=(source,), output=output, resize=resize, origin=origin, scale=op.scale
    )


def concat(op: models.Join, sources: tuple[Tensor, ...], origin: Origin) -> Concat:
    require_alike(op, sources, origin)
    output = replace(sources[0], name=op.name, channels=sum(s.channels for s in sources))
    return Concat(op=op.op, sources=sources, output=output, origin=origin)
