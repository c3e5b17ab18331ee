"""How many pixels a segment's bands should have. support/workspace.h turns that into rows."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...graph.nodes import Graph, Tensor
from ...targets import Target
from ..segments import typical_bytes
from ..stage import Stage
from ..views import View
from .bands import Bands, Pace, banding_of
from .slots import Storage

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


def size_bands(
    run: Sequence[Stage],
    bands: Bands | None,
    first_stage: int,
    local: Sequence[Storage],
    views: Mapping[str, View],
    target: Target,
) -> Segment:
    """A band's buffers fill L2, or half as much as the weights that each band fetches again."""
    rank, counts_columns = run[0].rank, banding_of(run[0]).counts_columns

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
        own = stage.core.step_cycles * area(pace) / (1 if counts_columns else stage.step_pixels)
        cycles += own
        restart_cycles += own * max(stage.restart - 1, 0) / pace.each_unit
    least_units = max(round(_BAND_OVER_RESTART * restart_cycles / cycles), 1)
    # So that a narrow image does not ask for the whole budget, which is large where weights are.
    most_rows = max(_MOST_BAND_ROWS, min(2 * math.isqrt(band_pixels), _MOST_BAND_ROWS * 8))
    thread_pixels = math.ceil(_ROUND_CYCLES * len(run) / cycles)
    if counts_columns:
        # What is kept lies in the slots too, and two threads share what weights ask for.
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


def likely_band(signal: Tensor, graph: Graph, target: Target) -> int:
    """About how many of its samples a band has, before there are stages to tell."""
    weights = sum(weight.bytes for weight in graph.weights)
    budget = max(target.cpu.l2_bytes, min(weights, target.cpu.l3_bytes // 2))
    share = typical_bytes(signal) / max(map(typical_bytes, graph.tensors)) / _LIKELY_SLOTS
    return math.ceil(budget * share / (signal.channels * signal.element_bytes)) or 1
