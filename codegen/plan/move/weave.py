"""Weaves: vector code that rearranges some contiguous streams into others.

Each stream is a sequence of records, such as pixels, which are all rearranged alike. A weave does
a block of them. Its loads and stores stay inside the block, overlapping where they must. Only a
*lead* has a block shorter than a vector, and reaches into the record that comes next.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise
from typing import Literal, Self

import numpy as np

from ...expression import ceil_div
from ...targets import Target
from ..widening import widened
from .network import BlendingNetwork, Element, Mix, Network, PlacingNetwork

MOST_VECTORS = 64  # that a block stores: it is unrolled, and its lane indices take room in L1
LONG_ROW = 1024  # stands in for a size that comes with the call
_MOST_RECORD_VECTORS = 256  # the same, where a block is one record
_NARROWEST_VECTOR = 8
_NEAR_BEST = 1.1  # a shorter block may take this many times the accesses of the best one
_STRADDLING = 1.25  # the cost of an access in a block that leaves the next one unaligned
_CROWDED = 1.25  # the cost of a block whose lane indices are far too many for the registers
_FEW_RECORDS = 4  # rows shorter than this are left to plain loops


@dataclass(frozen=True)
class Pattern:
    """One record, in lanes. With the streams set end to end, output k is input `order[k]`."""

    lane_bytes: int
    inputs: tuple[int, ...]  # the lanes that a record has in each stream
    outputs: tuple[int, ...]
    order: tuple[int, ...]

    @classmethod
    def of(
        cls, element_bytes: int, inputs: Iterable[int], outputs: Iterable[int], order: Iterable[int]
    ) -> Self:
        """Elements that move together become one lane."""
        inputs, outputs = tuple(inputs), tuple(outputs)
        lane_bytes, order = widened(element_bytes, order, inputs + outputs)
        joined = lane_bytes // element_bytes
        inputs, outputs = (tuple(size // joined for size in sizes) for sizes in (inputs, outputs))
        return cls(lane_bytes, inputs, outputs, order)

    def inverse(self) -> Self:
        return self.of(self.lane_bytes, self.outputs, self.inputs, np.argsort(self.order))


@dataclass(frozen=True)
class Transfer:
    """A vector's load from an input stream, or its store to an output stream."""

    kind: Literal["load", "store"]
    vector: int
    stream: int
    offset: int  # bytes
    upper_offset: int | None = None  # of the vector's upper half, where that lies apart


@dataclass(frozen=True)
class Mixing:
    kind = "mix"

    vector: int
    mix: Mix


@dataclass(frozen=True)
class Weave:
    lane_bytes: int
    vector_bytes: int
    records: int  # in a block
    input_bytes: tuple[int, ...]  # of one record, in each stream
    output_bytes: tuple[int, ...]
    instructions: tuple[Transfer | Mixing, ...]
    half: "Weave | None" = None  # that each half of the vectors carries out, on a block of its own
    lead: "Weave | None" = None  # does whole blocks first, and reaches one record past them
    longer: "Weave | None" = None  # that a short block stands in for, and that fills its vectors

    @property
    def mixes(self) -> list[Mix]:
        return [each.mix for each in self.instructions if isinstance(each, Mixing)]

    def cost(self, count: int, target: Target) -> int:
        """About how many machine instructions `count` records take."""
        if self.lead and (led := (count - 1) // self.lead.records * self.lead.records):
            return self.lead.cost(led, target) + self.cost(count - led, target)
        own = self.half or self
        shuffles = _shuffles(own.mixes, own.vector_bytes, target)
        transfers = (each for each in self.instructions if isinstance(each, Transfer))
        accesses = sum(1 if each.upper_offset is None else 2 for each in transfers)
        return (shuffles + accesses) * ceil_div(count, self.records)

    def describe(self) -> dict[str, object]:
        if self.lead:
            return self.lead.describe()
        return {
            "vector_bytes": self.vector_bytes,
            "block": self.records,
            "shuffles": len(self.mixes),
            "stores": sum(each.kind == "store" for each in self.instructions),
        }


def _mixes_at_once(target: Target) -> bool:
    """Before AVX-512, x86 shuffles each of two sources and then joins them."""
    return target.machine != "x86_64" or target.vector_bytes > 32


def _crosses_halves(vector_bytes: int, target: Target) -> bool:
    """On AVX2, a shuffle that does takes twice as long."""
    return vector_bytes == target.vector_bytes == 32


def _shuffles(mixes: Iterable[Mix], vector_bytes: int, target: Target) -> int:
    each = 2 if _crosses_halves(vector_bytes, target) else 1
    return sum(
        1 if _mixes_at_once(target) or mix.blends else each if mix.is_simple else 2 * each + 1
        for mix in mixes
    )


def fits(record_bytes: int, target: Target) -> bool:
    """Whether a record is small enough to be worth spelling out as a pattern."""
    return record_bytes <= MOST_VECTORS * target.vector_bytes


def copies_well(run_bytes: int, target: Target) -> bool:
    """Whether runs of this length, copied one by one, waste little of their vectors."""
    return run_bytes % target.vector_bytes == 0 or run_bytes >= 4 * target.vector_bytes


@cache
def plan_weaves(pattern: Pattern, count: int | None, target: Target) -> tuple[Weave, ...]:
    """The weave for `count` records, or several for an unknown count, the longest block first."""
    weaves: list[Weave] = []
    vector_bytes = _widest_shuffle(pattern.lane_bytes, target)
    while vector_bytes >= max(_NARROWEST_VECTOR, 2 * pattern.lane_bytes):
        lanes = vector_bytes // pattern.lane_bytes
        if records := _block_records(pattern, lanes, count):
            weaves.append(_weave(pattern, lanes, records, target))
            if (vector_bytes, target.vector_bytes) == (16, 32):
                weaves += [_doubled(weaves[-1]), *_shorter(weaves[-1], pattern, target)]
            if (count or records <= _FEW_RECORDS) and not _crosses_halves(vector_bytes, target):
                break
        vector_bytes //= 2
    fitting = (weave for weave in weaves if weave.records <= (count or weave.records))
    chosen: list[Weave] = []
    for weave in sorted(fitting, key=lambda weave: _time(weave, count or LONG_ROW, target)):
        if not chosen or (not count and chosen[-1].records > max(weave.records, _FEW_RECORDS)):
            chosen.append(weave)
    return tuple(chosen)


def plan_plane_weaves(
    element_bytes: int, channels: int, to_planes: bool, target: Target
) -> tuple[Weave, ...]:
    """From interleaved pixels to a stream for each channel, or back."""
    pattern = Pattern.of(element_bytes, [1] * channels, [channels], range(channels))
    return plan_weaves(pattern.inverse() if to_planes else pattern, None, target)


@cache
def plan_record_weave(pattern: Pattern, target: Target) -> Weave | None:
    """For one record, if that fills a vector. It touches nothing between records."""
    shortest = min(pattern.inputs + pattern.outputs)
    widest = _widest_shuffle(pattern.lane_bytes, target) // pattern.lane_bytes
    lanes = min(widest, 2 ** (shortest.bit_length() - 1))
    is_worthwhile = lanes > 1 and lanes * pattern.lane_bytes >= _NARROWEST_VECTOR
    is_short = max(pattern.inputs + pattern.outputs) <= _MOST_RECORD_VECTORS * lanes
    return _weave(pattern, lanes, 1, target) if is_worthwhile and is_short else None


def _widest_shuffle(lane_bytes: int, target: Target) -> int:
    """Before AVX-512, x86 moves short lanes only within 16 bytes; bytes need VBMI as well."""
    crosses = target.vector_bytes > 32 and (lane_bytes == 2 or target.permutes_bytes)
    return target.vector_bytes if lane_bytes >= 4 or crosses else 16


def _doubled(half: Weave) -> Weave:
    """Two blocks at once, with shuffles that stay within each half of a vector."""

    def doubled(each: Transfer | Mixing) -> Transfer | Mixing:
        if isinstance(each, Mixing):
            return replace(each, mix=each.mix.in_both_halves())
        sizes = half.input_bytes if each.kind == "load" else half.output_bytes
        apart = half.records * sizes[each.stream]
        return (
            each if apart == half.vector_bytes else replace(each, upper_offset=each.offset + apart)
        )

    return replace(
        half,
        vector_bytes=2 * half.vector_bytes,
        records=2 * half.records,
        instructions=tuple(map(doubled, half.instructions)),
        half=half,
    )


def _is_crowded(weave: Weave, target: Target) -> bool:
    """On AVX2 each shuffle or blend of short lanes has a vector of its own to load."""
    indices = {mix.lanes for mix in (weave.lead or weave).mixes}
    return not _mixes_at_once(target) and weave.lane_bytes < 4 and len(indices) > target.registers


def _time(weave: Weave, count: int, target: Target) -> float:
    is_long = not weave.longer and _is_crowded(weave, target)
    return weave.cost(count, target) * (_CROWDED if is_long else 1)


def _shorter(longer: Weave, pattern: Pattern, target: Target) -> Iterator[Weave]:
    """Blocks of about one vector, in each half. They waste lanes, but need few indices."""
    if not _is_crowded(longer, target):
        return
    lanes, shortest = (
        longer.vector_bytes // longer.lane_bytes,
        min(pattern.inputs + pattern.outputs),
    )
    most, least = max(lanes // shortest, 1), ceil_div(lanes, shortest)
    for records in range(most, min(most + 2, longer.records)):
        # A last load that lies a little further on may spare the shuffles before some blends.
        reaches = range(min(lanes // 2, shortest) if records < least else 1)
        halves = (_weave(pattern, lanes, records, target, reach) for reach in reaches)
        weave = _doubled(min(halves, key=lambda half: half.cost(records, target)))
        if records < least:
            weave = replace(_weave(pattern, lanes, least, target), lead=weave)
        yield replace(weave, longer=longer)


def _block_records(pattern: Pattern, lanes: int, count: int | None) -> int | None:
    """The shortest block that fills its vectors well, if any is short enough."""
    sizes = pattern.inputs + pattern.outputs
    costs: dict[int, float] = {}
    for records in range(ceil_div(lanes, min(sizes)), min(lanes, count or lanes) + 1):
        if sum(ceil_div(records * size, lanes) for size in pattern.outputs) > MOST_VECTORS:
            break
        spans = [records * size for size in sizes]
        accesses = sum(ceil_div(n, lanes) * (_STRADDLING if n % lanes else 1) for n in spans)
        costs[records] = accesses * (ceil_div(count, records) if count else 1 / records)
    good_enough = _NEAR_BEST * min(costs.values(), default=0)
    return next((records for records, cost in costs.items() if cost <= good_enough), None)


def _cover(
    sizes: tuple[int, ...], lanes: int, records: int, reach: int = 0
) -> list[tuple[int, int]]:
    """The stream and first lane of each vector of a block, all streams advancing together."""
    vectors = [
        (stream, max(min(start, records * size - lanes + reach), 0))
        for stream, size in enumerate(sizes)
        for start in range(0, records * size, lanes)
    ]
    return sorted(vectors, key=lambda vector: vector[1] / sizes[vector[0]])


def _weave(pattern: Pattern, lanes: int, records: int, target: Target, reach: int = 0) -> Weave:
    """Its loads may `reach` so many lanes past the block."""
    loads: list[tuple[int, int]] = []  # a stream and an offset
    inputs: list[list[Element]] = [[] for _ in pattern.inputs]
    for stream, start in _cover(pattern.inputs, lanes, records, reach):
        inputs[stream] += [(len(loads), n) for n in range(len(inputs[stream]) - start, lanes)]
        loads.append((stream, start * pattern.lane_bytes))
    by_record: list[list[Element]] = [[] for _ in range(records)]
    for elements, size in zip(inputs, pattern.inputs, strict=True):
        for record, found in enumerate(by_record):
            found += elements[record * size : (record + 1) * size]
    outputs = [
        [found[k] for found in by_record for k in pattern.order[begin:end]]
        for begin, end in pairwise(accumulate(pattern.outputs, initial=0))
    ]
    stores = {
        (stream, start * pattern.lane_bytes): tuple(outputs[stream][start : start + lanes])
        for stream, start in _cover(pattern.outputs, lanes, records)
    }
    kinds = (Network,) if _mixes_at_once(target) else (Network, BlendingNetwork, PlacingNetwork)
    networks = (kind(len(loads), lanes, list(stores.values())) for kind in kinds)
    network = min(
        networks, key=lambda each: _shuffles(each.mixes, lanes * pattern.lane_bytes, target)
    )

    # Depth first, so that few vectors are live at once.
    instructions: list[Transfer | Mixing] = []
    numbers: dict[int, int] = {}

    def emit(vector: int) -> int:
        if vector not in numbers:
            if vector < len(loads):
                instructions.append(Transfer("load", len(numbers), *loads[vector]))
            else:
                mix = network.mixes[vector - len(loads)]
                mix = Mix(emit(mix.first), emit(mix.second), mix.lanes)
                instructions.append(Mixing(len(numbers), mix))
            numbers[vector] = len(numbers)
        return numbers[vector]

    for store, want in stores.items():
        instructions.append(Transfer("store", emit(network.results[want]), *store))
    return Weave(
        lane_bytes=pattern.lane_bytes,
        vector_bytes=lanes * pattern.lane_bytes,
        records=records,
        input_bytes=tuple(size * pattern.lane_bytes for size in pattern.inputs),
        output_bytes=tuple(size * pattern.lane_bytes for size in pattern.outputs),
        instructions=tuple(instructions),
    )
