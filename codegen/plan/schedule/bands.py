"""How bands of rows pass through the stages of one segment: their rates and lags.

After band b, a stage has done (b + 1) * band steps - lag steps. Every stage runs as late as it
can, so that few rows wait. The C picks the band's height from the width; all else is fixed here.
Rows are those of the first axis: a signal's are its columns, and a volume's its slices.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from ...expression import ceil_div
from ..segments import Link, find_links
from ..stage import Stage
from ..views import Buffer, View

_MOST_PREFERRED_UNIT = 24  # rows; past this, tiles of the cheaper stages may be partly empty


@dataclass(frozen=True)
class Banding:
    """What bands are like, along the first axis of tensors of some rank."""

    most_held_rows: int  # past this, a band or its kept rows are most tensors whole
    dwarfs_tiles: bool  # so a partly empty tile costs little
    # Its rows are the columns that cores see. So the kept ones are copied in front of each band,
    # and a call can't ask for a range of them.
    counts_columns: bool


_OF_SIGNALS = Banding(most_held_rows=2**20, dwarfs_tiles=True, counts_columns=True)
_OF_OTHERS = Banding(most_held_rows=4096, dwarfs_tiles=False, counts_columns=False)


def banding_of(stage: Stage) -> Banding:
    return _OF_SIGNALS if stage.face == "signals" else _OF_OTHERS


@dataclass(frozen=True)
class Pace:
    """Of a stage, in steps, or of a buffer, in rows."""

    each_unit: int = 0
    lag: int = 0
    kept: int = 0  # a buffer's rows that later bands still need


@dataclass(frozen=True)
class Bands:
    """Its rows are those of the first stage's output."""

    unit_rows: int  # a band is a multiple of this
    stages: tuple[Pace, ...]
    buffers: Mapping[Buffer, Pace]  # those written at one rate


def plan_bands(stages: Sequence[Stage], views: Mapping[str, View]) -> Bands | None:
    """None where all tensors are to be whole."""
    links = find_links(stages, views)
    if not links or not (rates := _rates(stages, links)):
        return None
    whole_steps = math.lcm(*(rate.denominator for rate in rates))
    most_held = banding_of(stages[0]).most_held_rows
    if whole_steps > most_held:
        return None
    unit = _unit_rows(stages, rates, whole_steps)
    unit_steps = [int(unit * rate) for rate in rates]
    overruns = list(map(_overrun, stages, unit_steps))
    leads = _leads(stages, links, overruns)
    ahead = zip(leads, overruns, rates, strict=True)
    delay = whole_steps * max(math.ceil((a + b) / rate / whole_steps) for a, b, rate in ahead)

    newest: dict[Buffer, list[int]] = defaultdict(list)  # rows ahead of the band's end
    oldest: dict[Buffer, list[int]] = defaultdict(list)  # the next band's first row, likewise
    row_rates: dict[Buffer, set[Fraction]] = defaultdict(set)
    for stage, rate, lead, overrun in zip(stages, rates, leads, overruns, strict=True):
        buffer, rows = views[stage.output.name].buffer, stage.banded
        row_rates[buffer].add(rate * rows.scale)
        newest[buffer].append((lead + overrun) * rows.scale - rows.crop)
        oldest[buffer].append(lead * rows.scale - rows.crop)
    for link in links:
        first_read = leads[link.reader] * link.reach.stride + link.reach.span[0]
        oldest[views[stages[link.writer].output.name].buffer].append(first_read)
    buffers = {}
    for buffer, (rate, *others) in row_rates.items():
        front = max(newest[buffer])
        if front - min(oldest[buffer]) > most_held * rate:
            return None
        if not others:
            lag = int(delay * rate) - front
            buffers[buffer] = Pace(int(unit * rate), lag, front - min(oldest[buffer]))
    paces = zip(unit_steps, rates, leads, strict=True)
    return Bands(unit, tuple(Pace(n, int(delay * rate) - lead) for n, rate, lead in paces), buffers)


def _overrun(stage: Stage, unit_steps: int) -> int:
    """Where a band ends within an anchored tile, the stage runs on to the end of that."""
    if not stage.core.grain.anchored:
        return 0
    return stage.tile - (math.gcd(stage.tile, unit_steps) if _is_in_step(stage) else 1)


def _is_in_step(stage: Stage) -> bool:
    """Rows of tiles are anchored at the first band; columns and slices at the tensor's start."""
    return stage.core.grain.anchored and stage.face in ("images", "sideways")


def _rows_overtaken(writer: Stage, reader: Stage, stride: int, overrun: int) -> int:
    """The most rows of the tensor between them by which the reader runs on further than the writer.

    Where both are in step, each rounds the band's end up to a multiple of its own tile.
    """
    if not (_is_in_step(writer) and _is_in_step(reader)):
        return overrun * stride
    written, read = writer.tile * writer.banded.scale, reader.tile * stride
    return min(overrun * stride, read - math.gcd(read, written))


def _rates(stages: Sequence[Stage], links: Sequence[Link]) -> list[Fraction]:
    """Each stage's steps for one row. Empty if sizes agree only by chance of the numbers."""
    neighbours: dict[int, list[tuple[int, Fraction]]] = defaultdict(list)
    for link in links:
        ratio = Fraction(stages[link.writer].banded.scale, link.reach.stride)
        neighbours[link.writer].append((link.reader, ratio))
        neighbours[link.reader].append((link.writer, 1 / ratio))
    rates = {0: Fraction(1, stages[0].banded.scale)}
    pending = [0]
    while pending:
        index = pending.pop()
        for other, ratio in neighbours[index]:
            if other not in rates:
                pending.append(other)
            if rates.setdefault(other, rates[index] * ratio) != rates[index] * ratio:
                return []
    return [rates[index] for index in range(len(stages))]


def _unit_rows(stages: Sequence[Stage], rates: Sequence[Fraction], unit: int) -> int:
    by_cost = sorted(
        zip(stages, rates, strict=True), key=lambda s: -s[0].core.step_cycles * s[1] ** s[0].rank
    )
    for place, (stage, rate) in enumerate(by_cost):
        wider = math.lcm(unit, (rate / stage.tile).denominator)
        must_fit = not place and not banding_of(stage).dwarfs_tiles
        if must_fit or wider <= _MOST_PREFERRED_UNIT:
            unit = wider
    return unit


def _leads(stages: Sequence[Stage], links: Sequence[Link], overruns: Sequence[int]) -> list[int]:
    """How many steps each stage is ahead of the band."""
    needs: dict[int, int] = {}

    def rows_read(link: Link, lead: int) -> int:
        writer, reader, stride = stages[link.writer], stages[link.reader], link.reach.stride
        overtaken = _rows_overtaken(writer, reader, stride, overruns[link.reader])
        return (lead - 1) * stride + link.reach.span[1] + 1 + overtaken

    for link in reversed(links):
        rows = stages[link.writer].banded
        steps = ceil_div(rows_read(link, needs.get(link.reader, 0)) + rows.crop, rows.scale)
        needs[link.writer] = max(needs.get(link.writer, steps), steps)
    # What no stage here reads runs as early as it can instead, so that its sources keep less.
    early: dict[int, int] = {}
    for link in links:
        if link.reader not in needs:
            rows = stages[link.writer].banded
            spare = needs[link.writer] * rows.scale - rows.crop - rows_read(link, 0)
            lead = spare // link.reach.stride
            early[link.reader] = min(early.get(link.reader, lead), lead)
    return [lead for _, lead in sorted((needs | early).items())]
