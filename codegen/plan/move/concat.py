"""Joining tensors along their channels."""

from dataclasses import dataclass
from itertools import accumulate

from ...graph.nodes import Concat
from ...targets import Target
from ..stage import Source, Stage
from .core import Move
from .weave import Pattern, Weave, copies_well, fits, plan_weaves


@dataclass(frozen=True, kw_only=True)
class Joining(Move):
    template = "move/concat.c.j2"

    channels: tuple[int, ...]  # of each source

    @property
    def first_channels(self) -> list[int]:
        """Where each source starts in the output."""
        return list(accumulate(self.channels[:-1], initial=0))

    @property
    def pixel_bytes(self) -> list[int]:
        """Of each source and then of the output, interleaved."""
        return [count * self.element_bytes for count in (*self.channels, self.output_channels)]


def lower_concat(node: Concat, planar: bool, target: Target) -> Stage:
    size, total = node.output.element_bytes, node.output.channels
    channels = tuple(source.channels for source in node.sources)
    weaves: tuple[Weave, ...] = ()
    short_runs = not all(copies_well(count * size, target) for count in channels)
    if not planar and short_runs and fits(total * size, target):
        pattern = Pattern.of(size, channels, [total], range(total))
        weaves = plan_weaves(pattern, None, target)  # rows that adjoin run as one
    core = Joining(
        planar=planar, element_bytes=size, output_channels=total, weaves=weaves, channels=channels
    )
    sources = tuple(Source(source) for source in node.sources)
    return Stage(ops=(node.name,), core=core, sources=sources, output=node.output)
