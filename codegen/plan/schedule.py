"""The order of the stages, and the memory between them: what templates/support/plan.h describes."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from ..graph.nodes import Graph, Tensor
from ..targets import Target
from .arithmetic import size_of
from .bands import Bands, Pace, plan_bands
from .segments import cut_segments, typical_bytes
from .stage import Stage
from .views import Buffer, Placement, View

# Starting and joining a waiting thread takes some 5,000 cycles; after each stage, threads meet.
_CYCLES_PER_THREAD = 20_000
_CYCLES_PER_MEETING = 2_000
_ROUND_CYCLES = 1_200_000  # for each thread: a meeting of 64 then costs a few per cent
_MOST_BAND_ROWS = 128
_LIKELY_SLOTS = 4
_BAND_OVER_RESTART = 8  # a filter starts anew in each band; taller ones gain less than L3 costs


@dataclass(frozen=True)
class Segment:
    """Its rows and pixels are those of its first stage's output."""

    first_stage: int
    stage_count: int
    unit_rows: int  # a band is a multiple of this; 0 if there are no bands
    most_units: int
    band_pixels: int
    thread_pixels: int
    kept_rows: int = 0  # of a band, that take as much memory as all rows kept between bands
    least_units: int = 1


@dataclass(frozen=True)
class Storage:
    buffer: Buffer
    segment: int | None = None  # the only one that uses it; None if it is whole
    slot: int = -1  # buffers of one slot share their memory
    pace: Pace = field(default_factory=Pace)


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
            buffer if stage.rank == 1 and buffer in keeping else None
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
        """Whether the workspace holds a whole tensor of named height."""
        whole = (each.buffer for each in self.storage if each.segment is None)
        inner = (buffer.tensor for buffer in whole if buffer.port is None)
        return any(tensor.channels and not isinstance(tensor.extents[0], int) for tensor in inner)

    @property
    def takes_row_ranges(self) -> bool:
        """Whether some rows of the output need only some rows of what is computed before."""
        if self.stages[0].rank == 1:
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
            if reaches or not all(tensor.is_one_pixel for tensor in _tensors_of(stage)):
                costly.add(self.views[stage.output.name].buffer)
        return not any(view.buffer.tensor.flat for view in self.views.values())


def plan_schedule(unordered: Sequence[Stage], placement: Placement, target: Target) -> Schedule:
    views = {t.name: placement.views[t.name] for stage in unordered for t in _tensors_of(stage)}
    runs = cut_segments(unordered, views)
    stages = tuple(stage for run in runs for stage in run)
    bands = [plan_bands(run, views) for run in runs]
    storage = _storage(runs, bands, views)
    local: dict[int | None, list[Storage]] = defaultdict(list)
    for each in storage:
        local[each.segment].append(each)
    segments: list[Segment] = []
    paces: list[Pace] = []
    for number, (run, own) in enumerate(zip(runs, bands, strict=True)):
        segments.append(_segment(run, own, len(paces), local[number], views, target))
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


def likely_band(signal: Tensor, graph: Graph, target: Target) -> int:
    """About how many of its samples a band has, before there are stages to tell."""
    weights = sum(math.prod(weight.shape) * size_of(weight.dtype) for weight in graph.weights)
    budget = max(target.cpu.l2_bytes, min(weights, target.cpu.l3_bytes // 2))
    share = typical_bytes(signal) / max(map(typical_bytes, graph.tensors)) / _LIKELY_SLOTS
    return math.ceil(budget * share / (signal.channels * signal.element_bytes)) or 1


def _tensors_of(stage: Stage) -> list[Tensor]:
    return [*(source.tensor for source in stage.sources), stage.output]


def _storage(
    runs: Sequence[Sequence[Stage]], bands: Sequence[Bands | None], views: Mapping[str, View]
) -> list[Storage]:
    """Buffers that are never live at once share a slot."""
    uses: dict[Buffer, list[tuple[int, int]]] = defaultdict(list)  # segment, and stage in it
    for number, run in enumerate(runs):
        for index, stage in enumerate(run):
            for tensor in _tensors_of(stage):
                if (buffer := views[tensor.name].buffer).port is None:
                    uses[buffer].append((number, index))
    segment_of: dict[Buffer, int | None] = {}
    events = []
    for order, (buffer, (first, *others)) in enumerate(uses.items()):
        last, own = max([first, *others]), bands[first[0]]
        is_local = first[0] == last[0] and (own is None or buffer in own.buffers)
        segment_of[buffer] = first[0] if is_local else None
        if not is_local:  # every band of its first and last segment uses it
            first, last = (first[0], -1), (last[0], len(runs[last[0]]))
        events += [(first, False, order, buffer), (last, True, order, buffer)]
    slots: dict[Buffer, int] = {}
    free: dict[bool, list[int]] = defaultdict(list)  # whole buffers keep to slots of their own
    sizes: list[float] = []  # of each slot
    for _, is_end, _, buffer in sorted(events):
        pool = free[segment_of[buffer] is None]
        if is_end:
            pool.append(slots[buffer])
            continue
        size = typical_bytes(buffer.tensor)
        if not pool:
            pool.append(len(sizes))
            sizes.append(size)
        # The least that holds it, or else the largest. Of like ones, the last freed is in cache.
        slot = min(reversed(pool), key=lambda slot: (sizes[slot] < size, abs(sizes[slot] - size)))
        pool.remove(slot)
        slots[buffer], sizes[slot] = slot, max(sizes[slot], size)

    def storage_of(buffer: Buffer) -> Storage:
        segment = segment_of[buffer]
        own = None if segment is None else bands[segment]
        return Storage(buffer, segment, slots[buffer], own.buffers[buffer] if own else Pace())

    return [storage_of(buffer) for buffer in sorted(uses, key=slots.__getitem__)]


def _segment(
    run: Sequence[Stage],
    bands: Bands | None,
    first_stage: int,
    local: Sequence[Storage],
    views: Mapping[str, View],
    target: Target,
) -> Segment:
    """A band's buffers fill L2, or half as much as the weights that each band fetches again."""
    rank = run[0].rank

    def area(pace: Pace, axes: int = rank) -> float:
        """Its pixels for one of the first stage, if all axes shrink and grow as the first does."""
        return (pace.each_unit / bands.unit_rows) ** axes if bands else 1

    images = [stage.output for stage in run if stage.step_pixels == 1] or [run[-1].output]
    last = views[images[-1].name].buffer
    slot_bytes: dict[int, float] = defaultdict(float)
    for each in (*local, Storage(last, pace=bands.buffers.get(last, Pace()) if bands else Pace())):
        size = each.buffer.planes * each.buffer.pixel_bytes * area(each.pace)
        slot_bytes[each.slot] = max(slot_bytes[each.slot], size)
    fetched = min(sum(stage.core.fetched_bytes for stage in run), target.cpu.l3_bytes)
    budget = max(
        target.cpu.l2_bytes, fetched // 2, sum(stage.core.packed_bytes for stage in run) // 2
    )
    pixel_bytes = max(sum(slot_bytes.values()), 1e-6)
    band_pixels = math.ceil(budget / pixel_bytes)
    if not bands:
        return Segment(first_stage, len(run), 0, 0, band_pixels, 0)
    kept_bytes = sum(
        each.pace.kept * each.buffer.planes * each.buffer.pixel_bytes * area(each.pace, rank - 1)
        for each in local
    )
    cycles = restart_cycles = 0.0
    for stage, pace in zip(run, bands.stages, strict=True):
        own = stage.core.step_cycles * area(pace) / (stage.step_pixels if rank > 1 else 1)
        cycles += own
        restart_cycles += own * max(stage.restart - 1, 0) / pace.each_unit
    least_units = max(round(_BAND_OVER_RESTART * restart_cycles / cycles), 1)
    # So that a narrow image does not ask for the whole budget, which is large where weights are.
    most_rows = max(_MOST_BAND_ROWS, min(2 * math.isqrt(band_pixels), _MOST_BAND_ROWS * 8))
    thread_pixels = math.ceil(_ROUND_CYCLES * len(run) / cycles)
    if rank == 1:  # what is kept lies in the slots too, and two threads share what weights ask for
        least_pixels = math.ceil(target.cpu.l2_bytes / pixel_bytes)
        band_pixels = max(band_pixels - int(kept_bytes / pixel_bytes), least_pixels)
        thread_pixels = min(thread_pixels, max(band_pixels // 2, least_pixels))
        most_rows = 2 * band_pixels
    return Segment(
        first_stage=first_stage,
        stage_count=len(run),
        unit_rows=bands.unit_rows,
        most_units=max(most_rows // bands.unit_rows, least_units),
        band_pixels=band_pixels,
        thread_pixels=thread_pixels,
        kept_rows=int(kept_bytes / pixel_bytes),
        least_units=least_units,
    )
