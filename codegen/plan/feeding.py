"""Has resizes, and the copies of a concatenation, write into the patch of the convolution that
reads them. The tensor between them is then never stored. See templates/feeding.c.j2."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..graph.nodes import Node, Tensor, readers_of
from ..targets import Target
from .coarse import Coarse, coarse_reach
from .gather import Feeder
from .joining import join_stages
from .move.core import Move
from .segments import typical_bytes
from .stage import Reach, Source, Stage, Stepping, traffic_cycles
from .views import Buffer, View

_MOST_STEP_ROWS = 8  # a band is a multiple of them
_MEMORY_ALLOWANCE = 1.15  # of a layer's time, for a long skip connection to take half the memory


def copied_sources(
    nodes: Sequence[Node], planar: Mapping[str, bool], target: Target
) -> dict[str, set[str]]:
    """The concatenations that a gather might do, each with the sources that it would copy.

    A skip connection's rows wait long for the other source. Were it written in its place in the
    concatenation, the other's empty channels would wait with them.
    """
    resized = {node.name for node in nodes if node.op in ("resize", "upsample")}
    readers = readers_of(nodes)

    def may_feed(source: Tensor) -> bool:
        return source.name in resized and len(readers[source.name]) == 1

    def is_long_skip(source: Tensor) -> bool:
        goes_down = any(each.output.extents != source.extents for each in readers[source.name])
        return goes_down and _is_large(source, target)

    return {
        node.name: {source.name for source in node.sources if not may_feed(source)}
        for node in nodes
        if node.op == "concat" and not planar[node.name]
        if [reader.op for reader in readers[node.name]] == ["conv2d"]
        if any(may_feed(source) or is_long_skip(source) for source in node.sources)
    }


def _is_large(tensor: Tensor, target: Target) -> bool:
    return typical_bytes(tensor) > target.cpu.l3_bytes


def fuse_feeders(
    stages: Sequence[Stage], views: dict[str, View], target: Target
) -> tuple[Stage, ...]:
    return join_stages(stages, views, partial(_fused, views=views, target=target))


def _fused(
    writers: Sequence[Stage], reader: Stage, views: dict[str, View], target: Target
) -> Stage | None:
    """None where the reader has no gather for them, or would take too long."""
    first, *operands = reader.sources
    if first.reach.is_whole or reader.rows != Stepping() or reader.rank != 2:
        return None
    if views[first.tensor.name].planar:
        return None
    stride = first.reach.stride
    rows = math.lcm(stride, *(writer.rows.scale for writer in writers)) // stride
    if rows > _MOST_STEP_ROWS or not all(writer.core.may_feed for writer in writers):
        return None
    # From this tensor without channels, the core learns the size of the one that is not stored.
    outline = replace(first.tensor, name=f"{first.tensor.name} (size)", channels=0)
    sources = [Source.whole(outline)]
    sources += (Source(each.tensor, coarse_reach(each.reach, rows)) for each in operands)
    feeders, window = [], coarse_reach(first.reach, rows)
    for writer in writers:
        feeders.append(_feeder(writer, len(sources), views))
        sources += (_through(window, writer.rows.scale, each) for each in writer.sources)
    core = reader.core.with_feeders(tuple(feeders))
    if not core or core.step_cycles > _allowed_cycles(writers, reader, target):
        return None
    views[outline.name] = Buffer(outline, planar=False).whole
    return replace(
        reader,
        ops=(*dict.fromkeys(name for writer in writers for name in writer.ops), *reader.ops),
        core=Coarse(core, rows, 1, writes_each=True) if rows > 1 else core,
        sources=tuple(sources),
        rows=Stepping(scale=rows, phases=rows),
    )


def _feeder(writer: Stage, first_source: int, views: Mapping[str, View]) -> Feeder:
    output = writer.output
    tensors = enumerate((source.tensor for source in writer.sources), first_source)
    return Feeder(
        core=writer.core,
        first_byte=views[output.name].first_byte,
        first_source=first_source,
        step_rows=writer.rows.scale,
        streams=tuple(
            (number, views[tensor.name].access(tensor, output), tensor.channels)
            for number, tensor in tensors
            if tensor.extents == output.extents
        ),
    )


def _through(window: Reach, step_rows: int, source: Source) -> Source:
    """What a feeder reads of its source, in making the rows of a window."""
    if source.reach.is_whole:
        return source
    (first, last), stride = source.reach.span, source.reach.stride
    top, bottom = window.first // step_rows, window.last // step_rows
    reach = Reach(window.stride // step_rows * stride, top * stride + first, bottom * stride + last)
    return Source(source.tensor, reach)


def _allowed_cycles(writers: Sequence[Stage], reader: Stage, target: Target) -> float:
    """For a step. Copies count for nothing, since their sources could be written in place."""
    copies = [writer for writer in writers if isinstance(writer.core, Move)]
    saved = sum(
        writer.core.step_cycles / writer.rows.scale + traffic_cycles(writer.output, target)
        for writer in writers
        if writer not in copies
    )
    saves_memory = any(_is_large(copy.output, target) for copy in copies)
    own = reader.core.step_cycles * (_MEMORY_ALLOWANCE if saves_memory else 1)
    return own + saved * reader.sources[0].reach.stride ** 2
