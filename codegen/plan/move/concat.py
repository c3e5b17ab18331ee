"""Joining tensors along their channels, where they were not written in their place."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...c_text import Constants
from ...graph.nodes import Node
from ..lowering import Lowering
from ..runs import Runs
from ..stage import Grain, Source, Stage
from .copy import copying
from .core import Move
from .weave import Pattern, Weave, copies_well, fits, plan_weaves

_MOST_JOINED = 32  # sources, each with a pointer of its own in the loop


@dataclass(frozen=True, kw_only=True)
class Joining(Move):
    """Writes each interleaved pixel whole."""

    template = "move/concat.c.j2"

    runs: Runs
    first_bytes: tuple[int, ...]  # where each source starts in a pixel of the output

    @property
    def constants(self) -> Constants:
        values = {"PIXEL_BYTES": self.runs.output.pixel_bytes}
        for n, (source, first) in enumerate(zip(self.runs.sources, self.first_bytes, strict=True)):
            values |= {f"SOURCE{n}_BYTES": source.pixel_bytes, f"SOURCE{n}_START": first}
        return {"A pixel of the output, and each source's share of it.": values}

    @property
    def may_feed(self) -> bool:
        return True

    @property
    def grain(self) -> Grain:
        return self.runs.grain


def lower_concat(node: Node, first_channels: Sequence[int], lowering: Lowering) -> list[Stage]:
    output, target = node.output, lowering.target
    copies = [
        (source, place)
        for source, first in zip(node.sources, first_channels, strict=True)
        for place in [lowering.slice_of(output, range(first, first + source.channels))]
        if lowering.view(source) != lowering.view(place)
    ]
    is_dense = all(lowering.access(t).is_dense(t.channels) for t in (*node.sources, output))
    at_once = len(copies) == len(node.sources) <= _MOST_JOINED and is_dense
    if lowering.view(output).planar or not at_once:
        return [
            Stage(
                ops=(node.name,),
                core=copying(
                    lowering.access(source), lowering.access(place), range(place.channels), target
                ),
                sources=(Source(source),),
                output=place,
            )
            for source, place in copies
        ]
    size, channels = output.element_bytes, [source.channels for source in node.sources]
    weaves: tuple[Weave, ...] = ()
    short_runs = not all(copies_well(count * size, target) for count in channels)
    if short_runs and fits(output.channels * size, target):
        pattern = Pattern.of(size, channels, [output.channels], range(output.channels))
        weaves = plan_weaves(pattern, None, target)  # rows that adjoin run as one
    core = Joining(
        planar=False,
        element_bytes=size,
        output_channels=output.channels,
        weaves=weaves,
        runs=Runs(tuple(map(lowering.access, node.sources)), lowering.access(output), planes=1),
        first_bytes=tuple(first * size for first in first_channels),
    )
    sources = tuple(Source(source) for source in node.sources)
    return [Stage(ops=(node.name,), core=core, sources=sources, output=output)]
