"""Nearest-neighbour upsampling."""

from dataclasses import dataclass

from ...graph.nodes import Upsample
from ...targets import Target
from ..stage import Source, Stage
from .core import Move
from .weave import Pattern, Weave, copies_well, fits, plan_weaves


@dataclass(frozen=True, kw_only=True)
class Upsampling(Move):
    template = "move/upsample.c.j2"

    rows: int
    columns: int
    planes: int
    pixel_bytes: int  # in one plane


def lower_upsample(node: Upsample, planar: bool, target: Target) -> Stage:
    source, (rows, columns) = node.sources[0], node.scale
    pixel = 1 if planar else source.channels
    pixel_bytes = pixel * source.element_bytes
    weaves: tuple[Weave, ...] = ()
    if fits(columns * pixel_bytes, target) and not copies_well(pixel_bytes, target):
        order = [*range(pixel)] * columns
        pattern = Pattern.of(source.element_bytes, [pixel], [len(order)], order)
        weaves = plan_weaves(pattern, source.width, target)
    core = Upsampling(
        planar=planar,
        element_bytes=source.element_bytes,
        output_channels=source.channels,
        weaves=weaves,
        rows=rows,
        columns=columns,
        planes=source.channels // pixel,
        pixel_bytes=pixel_bytes,
    )
    sources = (Source(source),)
    return Stage(
        ops=(node.name,), core=core, sources=sources, output=node.output, rows_per_step=rows
    )
