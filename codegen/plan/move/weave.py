"""Weaves: vector code that rearranges some contiguous streams into others.

Each stream is a sequence of units, such as pixels, and every unit is rearranged alike. A weave
does a block of units. Its loads and stores stay inside the block, overlapping where they must.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from ...expression import ceil_div
from ...targets import Target
from ..widening import widened
from .network import Element, Mix, Network

MOST_VECTORS = 64  # that a block stores: it is unrolled, and its lane indices take room in L1
_NARROWEST_VECTOR = 8
_NEAR_BEST = 1.1  # a shorter block may take this many times the accesses of the best one
_STRADDLING = 1.25  # the cost of an access in a block that leaves the next one unaligned
_FEW_UNITS = 4  # rows shorter than this are left to plain loops


@dataclass(frozen=True)
class Pattern:
    """One unit, in lanes. With the streams set end to end, output k is input `order[k]`."""

    lane_bytes: int
    inputs: tuple[int, ...]  # the lanes that a unit has in each stream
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
class Access:
    stream: int
    offset: int  # bytes


@dataclass(frozen=True)
class Step:
    """Makes `vector` by a load or a mix, or stores it."""

    vector: int
    load: Access | None = None
    mix: Mix | None = None
    store: Access | None = None


@dataclass(frozen=True)
class Weave:
    lane_bytes: int
    vector_bytes: int
    units: int  # in a block
    input_bytes: tuple[int, ...]  # of one unit, in each stream
    output_bytes: tuple[int, ...]
    steps: tuple[Step, ...]

    def describe(self) -> dict[str, object]:
        return {
            "vector_bytes": self.vector_bytes,
            "block": self.units,
            "shuffles": sum(step.mix is not None for step in self.steps),
            "stores": sum(step.store is not None for step in self.steps),
        }


def fits(unit_bytes: int, target: Target) -> bool:
    """Whether a unit is small enough to be worth spelling out as a pattern."""
    return unit_bytes <= MOST_VECTORS * target.vector_bytes


def copies_well(run_bytes: int, target: Target) -> bool:
    """Whether runs of this length, copied one by one, waste little of their vectors."""
    return run_bytes % target.vector_bytes == 0 or run_bytes >= 4 * target.vector_bytes


@cache
def plan_weaves(pattern: Pattern, count: int | None, target: Target) -> tuple[Weave, ...]:
    """The weave for `count` units, or for an unknown count several, the longest block first."""
    weaves: list[Weave] = []
    vector_bytes = _widest_shuffle(pattern.lane_bytes, target)
    while vector_bytes >= max(_NARROWEST_VECTOR, 2 * pattern.lane_bytes):
        lanes = vector_bytes // pattern.lane_bytes
        units = _block_units(pattern, lanes, count)
        if units and (not weaves or units < weaves[-1].units):
            weaves.append(_weave(pattern, lanes, units))
            if count or units <= _FEW_UNITS:
                break
        vector_bytes //= 2
    return tuple(weaves)


def _widest_shuffle(lane_bytes: int, target: Target) -> int:
    """Before AVX-512, x86 moves short lanes only within 16 bytes; bytes need VBMI as well."""
    crosses = target.vector_bytes > 32 and (lane_bytes == 2 or target.permutes_bytes)
    return target.vector_bytes if lane_bytes >= 4 or crosses else 16


def _block_units(pattern: Pattern, lanes: int, count: int | None) -> int | None:
    """The shortest block that fills its vectors well, if any is short enough."""
    sizes = pattern.inputs + pattern.outputs
    costs: dict[int, float] = {}
    for units in range(ceil_div(lanes, min(sizes)), min(lanes, count or lanes) + 1):
        if sum(ceil_div(units * size, lanes) for size in pattern.outputs) > MOST_VECTORS:
            break
        spans = [units * size for size in sizes]
        accesses = sum(ceil_div(n, lanes) * (_STRADDLING if n % lanes else 1) for n in spans)
        costs[units] = accesses * (ceil_div(count, units) if count else 1 / units)
    good_enough = _NEAR_BEST * min(costs.values(), default=0)
    return next((units for units, cost in costs.items() if cost <= good_enough), None)


def _cover(sizes: tuple[int, ...], lanes: int, units: int) -> list[tuple[int, int]]:
    """The stream and first lane of each vector of a block, all streams advancing together."""
    vectors = [
        (stream, min(start, units * size - lanes))
        for stream, size in enumerate(sizes)
        for start in range(0, units * size, lanes)
    ]
    return sorted(vectors, key=lambda vector: vector[1] / sizes[vector[0]])


def _weave(pattern: Pattern, lanes: int, units: int) -> Weave:
    loads: list[Access] = []
    inputs: list[list[Element]] = [[] for _ in pattern.inputs]
    for stream, start in _cover(pattern.inputs, lanes, units):
        inputs[stream] += [(len(loads), n) for n in range(len(inputs[stream]) - start, lanes)]
        loads.append(Access(stream, start * pattern.lane_bytes))
    by_unit: list[list[Element]] = [[] for _ in range(units)]
    for elements, size in zip(inputs, pattern.inputs, strict=True):
        for unit, found in enumerate(by_unit):
            found += elements[unit * size : (unit + 1) * size]
    outputs = [
        [found[k] for found in by_unit for k in pattern.order[begin:end]]
        for begin, end in pairwise(accumulate(pattern.outputs, initial=0))
    ]
    stores = {
        Access(stream, start * pattern.lane_bytes): tuple(outputs[stream][start : start + lanes])
        for stream, start in _cover(pattern.outputs, lanes, units)
    }
    network = Network(len(loads), lanes)
    vectors = network.make(list(stores.values()))

    # Depth first, so that few vectors are live at once.
    steps: list[Step] = []
    numbers: dict[int, int] = {}

    def emit(vector: int) -> int:
        if vector not in numbers:
            if vector < len(loads):
                steps.append(Step(len(numbers), load=loads[vector]))
            else:
                mix = network.mixes[vector - len(loads)]
                mix = Mix(emit(mix.first), emit(mix.second), mix.lanes)
                steps.append(Step(len(numbers), mix=mix))
            numbers[vector] = len(numbers)
        return numbers[vector]

    for store, want in stores.items():
        steps.append(Step(emit(vectors[want]), store=store))
    return Weave(
        lane_bytes=pattern.lane_bytes,
        vector_bytes=lanes * pattern.lane_bytes,
        units=units,
        input_bytes=tuple(size * pattern.lane_bytes for size in pattern.inputs),
        output_bytes=tuple(size * pattern.lane_bytes for size in pattern.outputs),
        steps=tuple(steps),
    )
