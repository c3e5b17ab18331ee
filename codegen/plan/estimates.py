"""The time and the memory that a plan will take, worked out without a compiler."""

import math
from collections import defaultdict
from collections.abc import Mapping

from ..expression import evaluate
from ..graph.nodes import Pair, Tensor
from .planning import Plan
from .schedule.bands import Pace, banding_of


def estimated_cycles(plan: Plan, sizes: Mapping[str, int]) -> list[float]:
    """Of each stage, on one thread. `sizes` are the values of the graph's arguments."""
    batch = evaluate(plan.graph.batch, sizes)
    return [
        stage.core.step_cycles
        * batch
        * math.prod(evaluate(extent, sizes) for extent in stage.output.extents)
        / (stage.rows.scale * stage.columns.scale * stage.slices.scale)
        for stage in plan.stages
    ]


def estimated_workspace(plan: Plan, sizes: Mapping[str, int]) -> tuple[int, int]:
    """About the bytes of one image on one thread; and of its inner tensors, were they all whole.

    support/workspace.h has the exact sum, which takes a compiler.
    """
    schedule, slots, kept, whole = plan.schedule, defaultdict[int, int](int), 0, 0
    for each in (each for each in schedule.storage if each.buffer.port is None):
        height, width = _rows_and_their_pixels(plan, each.buffer.tensor, sizes)
        row_bytes, rows = each.buffer.planes * width * each.buffer.pixel_bytes, height
        if each.segment is not None and (units := _band_units(plan, each.segment, sizes)):
            rows, ring_rows = _rows_in_slot_and_ring(plan, units, each.pace)
            kept += ring_rows * row_bytes
        slots[each.slot] = max(slots[each.slot], rows * row_bytes)
        whole += height * row_bytes
    return sum(slots.values()) + kept + schedule.scratch_bytes, whole


def _rows_in_slot_and_ring(plan: Plan, units: int, pace: Pace) -> Pair:
    band = units * pace.each_unit
    if banding_of(plan.stages[0]).counts_columns:
        return pace.kept + band, pace.kept
    carried = min(pace.kept, band)
    return band - carried, pace.kept + carried


def _rows_and_their_pixels(plan: Plan, tensor: Tensor, sizes: Mapping[str, int]) -> Pair:
    """As bands count them."""
    first, *others = (evaluate(extent, sizes) for extent in tensor.extents[-plan.graph.rank :])
    return first, math.prod(others)


def _band_units(plan: Plan, index: int, sizes: Mapping[str, int]) -> int:
    """0 where the image goes through the segment whole."""
    segment = plan.schedule.segments[index]
    if not segment.unit_rows:
        return 0
    height, width = _rows_and_their_pixels(plan, plan.stages[segment.first_stage].output, sizes)
    fitting = round(segment.band_pixels / (segment.unit_rows * width))
    units = min(max(fitting, segment.least_units), segment.most_units)
    return units if units * segment.unit_rows + segment.kept_rows < height else 0
