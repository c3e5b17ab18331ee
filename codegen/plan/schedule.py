"""How bands of rows pass through the stages: rates, lags, and the buffers between them.

After band b, a tensor has (b + 1) * band rows - lag rows. Every stage runs as late as it can, so
that few rows wait. The C picks the band's height from the width; all else is fixed here.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate

from ..graph.nodes import Graph, Tensor
from ..targets import Target
from .stage import Reach, Stage, ceil_div

# Starting and joining a waiting thread takes some 5,000 cycles; each stage adds a barrier.
_CYCLES_PER_THREAD = 20_000
_CYCLES_PER_BARRIER = 2_000
_MOST_BAND_ROWS = 128
_MOST_PREFERRED_UNIT = 24  # rows; past this, tiles of the cheaper stages may be partly empty
_MOST_HELD_ROWS = 4096  # of the input; past this, a band or its kept rows are most images whole


@dataclass(frozen=True)
class Buffer:
    tensor: Tensor
    planar: bool
    slot: int  # -1 for the caller's tensors
    unit_rows: int
    lag: int
    kept_rows: int

    @property
    def planes(self) -> int:
        return self.tensor.channels if self.planar else 1

    @property
    def pixel_bytes(self) -> int:
        return self.tensor.channels // self.planes * self.tensor.element_bytes


@dataclass(frozen=True)
class Schedule:
    buffers: tuple[Buffer, ...]  # the input first, the output last
    sources: tuple[int, ...]  # of all stages in turn
    first_sources: tuple[int, ...]
    slots: int
    unit_rows: int  # a band is a multiple of this many input rows; 0 if there are no bands
    band_pixels: int  # of the input
    most_units: int
    cycles_per_thread: int

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {buffer.tensor.name: index for index, buffer in enumerate(self.buffers)}

    def index(self, tensor: Tensor) -> int:
        return self._indices[tensor.name]


def plan_schedule(
    graph: Graph, stages: tuple[Stage, ...], planar: dict[str, bool], target: Target
) -> Schedule:
    tensors = list(dict.fromkeys([graph.input, *(stage.output for stage in stages)]))
    slots = _slots(stages)
    rates = _rates(graph, stages)
    unit = _unit_rows(stages, rates) if rates else 0
    lags, kept = _lags(graph, stages, rates) if unit else ({}, {})
    if any(rows > _MOST_HELD_ROWS * rates[name] for name, rows in kept.items()):
        unit, lags, kept = 0, {}, {}
    buffers = tuple(
        Buffer(
            tensor,
            planar[tensor.name],
            slots.get(tensor.name, -1),
            int(unit * rates[tensor.name]) if unit else 0,
            lags.get(tensor.name, 0),
            kept.get(tensor.name, 0),
        )
        for tensor in tensors
    )
    indices = {tensor.name: index for index, tensor in enumerate(tensors)}
    return Schedule(
        buffers=buffers,
        sources=tuple(indices[s.tensor.name] for stage in stages for s in stage.sources),
        first_sources=tuple(accumulate((len(stage.sources) for stage in stages), initial=0)),
        slots=len(set(slots.values())),
        unit_rows=unit,
        band_pixels=_band_pixels(buffers, stages, rates, target) if unit else 0,
        most_units=max(_MOST_BAND_ROWS // unit, 1) if unit else 0,
        cycles_per_thread=_CYCLES_PER_THREAD + _CYCLES_PER_BARRIER * (len(stages) - 1),
    )


def _rates(graph: Graph, stages: tuple[Stage, ...]) -> dict[str, Fraction]:
    """Rows of each tensor for a row of the input. Empty where there are to be no bands."""
    if len(stages) == 1:
        return {}
    rates = {graph.input.name: Fraction(1)}
    for stage in stages:
        steps = {rates[s.tensor.name] / s.reach.stride for s in stage.sources}
        wraps = any(s.reach.border == "wrap" and s.tensor != graph.input for s in stage.sources)
        if wraps or len(steps) > 1:
            return {}
        rates[stage.output.name] = steps.pop() * stage.rows_per_step
    return rates


def _whole_steps(stages: tuple[Stage, ...], rates: dict[str, Fraction]) -> int:
    """The fewest input rows that give every stage a whole number of steps."""
    return math.lcm(*((rates[s.output.name] / s.rows_per_step).denominator for s in stages))


def _unit_rows(stages: tuple[Stage, ...], rates: dict[str, Fraction]) -> int:
    unit = _whole_steps(stages, rates)
    if unit > _MOST_HELD_ROWS:
        return 0
    by_cost = sorted(stages, key=lambda s: -s.core.cycles_per_pixel * rates[s.output.name] ** 2)
    for stage in by_cost:
        wider = math.lcm(unit, (rates[stage.output.name] / stage.core.row_multiple).denominator)
        if stage is by_cost[0] or wider <= _MOST_PREFERRED_UNIT:
            unit = wider
    return unit


def _span(reach: Reach) -> tuple[int, int]:
    """A border that repeats the image reads as far inside it as the window reaches outside."""
    if reach.border == "constant":
        return reach.first, reach.last
    return min(reach.first, -reach.last), max(reach.last, -reach.first)


def _lags(
    graph: Graph, stages: tuple[Stage, ...], rates: dict[str, Fraction]
) -> tuple[dict[str, int], dict[str, int]]:
    """Each tensor's lag, and the rows that it keeps from band to band."""
    needed = {graph.output.name: 0}  # rows ahead of the output's band
    oldest: dict[str, int] = {}  # the first row that the next band reads, likewise
    leads: dict[str, int] = {}
    for stage in reversed(stages):
        name = stage.output.name
        steps = ceil_div(needed[name] + stage.crop, stage.rows_per_step)
        leads[name] = steps * stage.rows_per_step - stage.crop
        for source in stage.sources:
            read, stride = source.tensor.name, source.reach.stride
            first, last = _span(source.reach)
            end, start = (steps - 1) * stride + last + 1, steps * stride + first
            needed[read] = max(needed.get(read, end), end)
            oldest[read] = min(oldest.get(read, start), start)
    whole = _whole_steps(stages, rates)
    delay = whole * max(math.ceil(lead / rates[name] / whole) for name, lead in leads.items())
    lags = {name: int(delay * rates[name]) - lead for name, lead in leads.items()}
    return lags, {name: max(lead - oldest.get(name, lead), 0) for name, lead in leads.items()}


def _slots(stages: tuple[Stage, ...]) -> dict[str, int]:
    """Tensors that are never live at once share a buffer. The one freed last is still in cache."""
    last_reader = {s.tensor.name: i for i, stage in enumerate(stages) for s in stage.sources}
    slots: dict[str, int] = {}
    free: list[int] = []
    count = 0
    for index, stage in enumerate(stages):
        name = stage.output.name
        if name in last_reader and name not in slots:
            if not free:
                free.append(count)
                count += 1
            slots[name] = free.pop()
        for read in dict.fromkeys(source.tensor.name for source in stage.sources):
            if read in slots and last_reader[read] == index:
                free.append(slots[read])
    return slots


def _band_pixels(
    buffers: tuple[Buffer, ...],
    stages: tuple[Stage, ...],
    rates: dict[str, Fraction],
    target: Target,
) -> int:
    """A band's buffers fill L2; more, up to a part of L3, where it must fetch many weights."""
    slot_bytes: dict[int, Fraction] = {}
    for buffer in buffers[1:]:
        size = buffer.planes * buffer.pixel_bytes * rates[buffer.tensor.name] ** 2
        slot_bytes[buffer.slot] = max(slot_bytes.get(buffer.slot, size), size)
    weights_bytes = sum(stage.core.packed_bytes for stage in stages)
    budget = min(max(target.l2_bytes, weights_bytes // 2), target.l3_bytes // 2)
    return math.ceil(budget / sum(slot_bytes.values()))
