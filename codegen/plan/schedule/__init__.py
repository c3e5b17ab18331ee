"""The order of the stages, and the memory between them: what templates/support/plan.h describes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from ...targets import Target
from ..segments import cut_segments
from ..stage import Stage
from ..views import Buffer, Placement, View
from .bands import Pace, banding_of, plan_bands
from .heights import Segment, size_bands
from .slots import Storage, share_slots

# Starting and joining a waiting thread takes some 5,000 cycles; after each stage, threads meet.
_CYCLES_PER_THREAD = 20_000
_CYCLES_PER_MEETING = 2_000


class Carry(NamedTuple):
    """The signals whose kept columns are copied before a stage; see support/faces.h."""

    saved: Buffer | None  # the stage before was its last writer
    restored: Buffer | None  # this is its first


@dataclass(frozen=True)
class Schedule:
    stages: tuple[Stage, ...]
    paces: tuple[Pace, ...]  # of each stage
    segments: tuple[Segment, ...]
    storage: tuple[Storage, ...]  # the caller's buffers, then the others by their slots
    views: Mapping[str, View]  # of the tensors that stages use
    whole_bytes: int
    cycles_per_thread: float
    cycles_per_box: float = _CYCLES_PER_MEETING

    @cached_property
    def partial_views(self) -> dict[View, str]:
        """Each with the name of a tensor that lives in it."""
        return {view: name for name, view in self.views.items() if not view.is_all}

    @cached_property
    def first_sources(self) -> list[int]:
        """Among those of all stages in turn; and last their count."""
        return list(accumulate((len(stage.sources) for stage in self.stages), initial=0))

    @cached_property
    def carries(self) -> list[Carry]:
        keeping = {each.buffer for each in self.storage if each.pace.kept}
        written = [
            buffer if banding_of(stage).counts_columns and buffer in keeping else None
            for stage in self.stages
            for buffer in [self.views[stage.output.name].buffer]
        ]
        last = {buffer: index for index, buffer in enumerate(written)}
        first = {buffer: index for index, buffer in reversed(list(enumerate(written)))}
        return [
            Carry(
                before if last.get(before) == index - 1 else None,
                own if first[own] == index else None,
            )
            for index, (before, own) in enumerate(pairwise([None, *written]))
        ]

    @property
    def scratch_bytes(self) -> int:
        return max(stage.core.scratch_bytes for stage in self.stages)

    @property
    def grows_with_height(self) -> bool:
        """Whether the workspace holds a whole tensor whose first axis is named."""
        whole = (each.buffer for each in self.storage if each.segment is None)
        inner = (buffer.tensor for buffer in whole if buffer.port is None)
        first_axis = -self.stages[0].rank  # a signal is held as an image of one row
        return any(t.channels and not isinstance(t.extents[first_axis], int) for t in inner)

    @property
    def takes_row_ranges(self) -> bool:
        """Whether some rows of the output need only some rows of what is computed before."""
        if banding_of(self.stages[0]).counts_columns:
            return False
        costly: set[Buffer] = set()  # to compute whole, which a setting of one pixel is not
        for stage in self.stages:
            read = [
                (self.views[each.tensor.name].buffer, stage.reach_of(each))
                for each in stage.sources
            ]
            reaches = [reach for buffer, reach in read if buffer in costly]
            if any(reach.is_whole for reach in reaches):
                return False
            if reaches or not all(tensor.is_one_pixel for tensor in stage.tensors):
                costly.add(self.views[stage.output.name].buffer)
        return not any(view.buffer.tensor.flat for view in self.views.values())


def plan_schedule(unordered: Sequence[Stage], placement: Placement, target: Target) -> Schedule:
    views = {t.name: placement.views[t.name] for stage in unordered for t in stage.tensors}
    runs = cut_segments(unordered, views)
    stages = tuple(stage for run in runs for stage in run)
    bands = [plan_bands(run, views) for run in runs]
    storage = share_slots(runs, bands, views)
    local: dict[int | None, list[Storage]] = defaultdict(list)
    for each in storage:
        local[each.segment].append(each)
    segments: list[Segment] = []
    paces: list[Pace] = []
    for number, (run, own) in enumerate(zip(runs, bands, strict=True)):
        segments.append(size_bands(run, own, len(paces), local[number], views, target))
        paces += own.stages if own else [Pace()] * len(run)
    return Schedule(
        stages=stages,
        paces=tuple(paces),
        segments=tuple(segments),
        storage=(
            *(Storage(placement.views[port.name].buffer) for port in placement.ports),
            *storage,
        ),
        views=views,
        whole_bytes=target.cpu.l3_bytes,
        cycles_per_thread=_CYCLES_PER_THREAD + _CYCLES_PER_MEETING * (len(stages) - 1),
    )
