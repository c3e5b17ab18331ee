"""Cuts the stages into segments: the runs of stages that bands of rows can pass through together.

A stage that needs all of a source starts a later segment than the one that writes it. Only the
tensors that cross from one segment to another are then kept whole.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..expression import slope
from ..graph.nodes import Tensor
from .stage import Reach, Stage
from .views import Buffer, View

_TYPICAL_SIZE = 1000  # stands in for a named extent


@dataclass(frozen=True)
class Link:
    """One stage reads what another wrote. Both are indices."""

    writer: int
    reader: int
    reach: Reach


def find_links(stages: Sequence[Stage], views: Mapping[str, View]) -> list[Link]:
    writers: dict[Buffer, list[int]] = defaultdict(list)
    links = []
    for index, stage in enumerate(stages):
        for source in stage.sources:
            read = views[source.tensor.name]
            links += [
                Link(writer, index, stage.reach_of(source))
                for writer in writers[read.buffer]
                if read.overlaps(views[stages[writer].output.name])
            ]
        writers[views[stage.output.name].buffer].append(index)
    return links


def cut_segments(stages: Sequence[Stage], views: Mapping[str, View]) -> list[list[Stage]]:
    """In the order that they run."""
    links = find_links(stages, views)
    levels = _levels(stages, links)
    members = {index: [index] for index in range(len(stages))}
    for link in links:
        first, second = members[link.writer], members[link.reader]
        if levels[link.writer] == levels[link.reader] and first is not second:
            first += second
            members.update(dict.fromkeys(second, first))
    segments = {id(indices): sorted(indices) for indices in members.values()}.values()
    ordered = sorted(segments, key=lambda indices: (levels[indices[0]], indices[0]))
    return [[stages[index] for index in indices] for indices in ordered]


def _levels(stages: Sequence[Stage], links: Sequence[Link]) -> list[int]:
    """How many whole tensors each stage waits for, one after the other."""
    inward: dict[int, list[Link]] = defaultdict(list)
    outward: dict[int, list[Link]] = defaultdict(list)
    levels = [0] * len(stages)
    for link in links:
        inward[link.reader].append(link)
        outward[link.writer].append(link)
        levels[link.reader] = max(levels[link.reader], levels[link.writer] + link.reach.is_whole)

    def is_banded(writer: int) -> bool:
        return all(levels[link.reader] == levels[writer] for link in outward[writer])

    # A stage may as well wait for its readers, where less is then kept whole.
    for index in reversed(range(len(stages))):
        later = {levels[link.reader] for link in outward[index]}
        if len(later) == 1 and not any(link.reach.is_whole for link in outward[index]):
            writers = (link.writer for link in inward[index] if is_banded(link.writer))
            exposed = {stages[writer].output for writer in writers}
            if sum(map(typical_bytes, exposed)) <= typical_bytes(stages[index].output):
                levels[index] = later.pop()
    return levels


def typical_bytes(tensor: Tensor) -> float:
    sizes = (e if isinstance(e, int) else slope(e) * _TYPICAL_SIZE for e in tensor.extents)
    return float(tensor.channels * tensor.element_bytes * math.prod(sizes))
