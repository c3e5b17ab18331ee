"""Works out how much of the input a stretch of a kernel's outputs depends on."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from ..expression import divisions, evaluate, round_up, slope, symbols_of
from ..runtime.locality import AxisLocality, Locality
from .nodes import Footprint, Graph

_MANY_PERIODS = 1 << 24  # past any crop or padding
_LONGEST_PERIOD = 4096


class _NotLocal(Exception):
    pass


class _Needs(NamedTuple):
    """At one size of the image. Lengths count pixels of the input."""

    scales: Mapping[str, Fraction]  # of each tensor: its pixels for one of the input
    before: Fraction
    after: Fraction
    growths: Mapping[str, Fraction]  # by how much each tensor is longer than the input


def find_locality(graph: Graph) -> Locality:
    letters = [letter for letter in graph.inputs[0].layout if letter not in "NC"]
    try:
        return {letter: _along(graph, axis) for axis, letter in enumerate(letters)}
    except _NotLocal as reason:
        return str(reason)


def _along(graph: Graph, axis: int) -> AxisLocality:
    """Paddings and resizes may differ with the size's remainder, so each one is tried."""
    names = symbols_of(graph.inputs[0].tensor.extents[axis])
    everything = (*graph.requirements, *(r for node in graph.nodes for r in node.requirements))
    rules = [rule for rule in everything if rule.symbols and rule.symbols <= names]
    divisors = (
        (slope(dividend) / divisor).denominator
        for value in (*(t.extents[axis] for t in graph.tensors), *(r.left for r in rules))
        for dividend, divisor in divisions(value)
    )
    period = _period(*divisors)
    found: dict[int, _Needs] = {}
    reason = _NotLocal("it takes no large image")
    for remainder in range(period):
        small, large = (
            {each.name: times * _MANY_PERIODS * period + remainder for each in graph.arguments}
            for times in (1, 2)
        )
        try:
            if all(rule.holds(small) for rule in rules):
                found[remainder] = _needs(graph, axis, small, large)
        except _NotLocal as error:
            reason = error
    if not found:
        raise reason
    return _joined(graph, period, found)


def _period(*divisors: int) -> int:
    if (period := math.lcm(*divisors)) > _LONGEST_PERIOD:
        raise _NotLocal(f"its strides and scales repeat only every {period:,} pixels")
    return period


def _needs(graph: Graph, axis: int, sizes: Mapping[str, int], others: Mapping[str, int]) -> _Needs:
    """`others` are sizes with the same remainder, at which all must be alike."""
    extent = graph.inputs[0].tensor.extents[axis]
    scales = {
        port.name: Fraction(1) for port in graph.inputs if port.tensor.extents[axis] == extent
    }
    growths = dict.fromkeys(scales, Fraction(0))
    footprints: dict[str, Footprint] = {}
    for node in graph.nodes:
        # The other sources are settings, such as a gain for each channel.
        if not (own := {scales[each.name] for each in node.sources if each.name in scales}):
            continue
        if any(each.name not in scales and not each.is_one_pixel for each in node.sources):
            raise _NotLocal(f"{node.name} joins images whose sizes are not related")
        footprint = None if node.output.flat else node.footprint(axis, sizes)
        if not footprint or not footprint.pitch or len(own) > 1:
            raise _NotLocal(f"{node.name} ({node.op}) reads the whole image")
        scale = own.pop() / footprint.pitch
        growth, other_growth = (
            evaluate(node.output.extents[axis], each) / scale - evaluate(extent, each)
            for each in (sizes, others)
        )
        if growth != other_growth or footprint != node.footprint(axis, others):
            raise _NotLocal(f"{node.name} ({node.op}) depends on the image's size")
        scales[node.name], growths[node.name], footprints[node.name] = scale, growth, footprint
    if unrelated := [port.name for port in graph.outputs if port.name not in scales]:
        raise _NotLocal(f"the size of {unrelated[0]} does not follow the first input's")

    # From the outputs back: the first index that a stretch needs, counted from its start in
    # that tensor, and the last, counted from its end.
    spans = {port.name: (0, -1) for port in graph.outputs}
    for node in reversed(graph.nodes):
        if node.name in spans:
            (low, high), (pitch, first, last) = spans[node.name], footprints[node.name]
            low, high = math.floor(low * pitch + first), math.floor(high * pitch + last)
            for name in scales.keys() & {source.name for source in node.sources}:
                lowest, highest = spans.get(name, (low, high))
                spans[name] = min(low, lowest), max(high, highest)
    # All of those must exist in the tile's own tensors.
    before = max(-low / scales[name] for name, (low, _) in spans.items())
    after = max((high + 1) / scales[name] - growths[name] for name, (_, high) in spans.items())
    return _Needs(scales, before, after, growths)


def _joined(graph: Graph, repeat: int, found: Mapping[int, _Needs]) -> AxisLocality:
    """`found` has the needs at each remainder that will do, of sizes divided by `repeat`."""
    scales, outputs = found[min(found)].scales, [port.name for port in graph.outputs]
    found = {remainder: needs for remainder, needs in found.items() if needs.scales == scales}
    period = _period(repeat, *(scale.denominator for scale in scales.values()))
    before = max(needs.before for needs in found.values())
    after = max(Fraction(0), max(needs.after for needs in found.values()))
    growth = max(abs(each) for needs in found.values() for each in needs.growths.values())
    margin = max(
        max(needs.before - half, needs.after + half)
        for needs in found.values()
        for half in (needs.growths[name] / 2 for name in outputs)
    )

    def in_periods(length: Fraction) -> int:
        return round_up(math.ceil(length), period)

    return AxisLocality(
        period=period,
        output_periods=tuple(int(period * scales[name]) for name in outputs),
        before=in_periods(before),
        after=math.ceil(after),
        margin=in_periods(margin),
        least=in_periods(before + after + growth + period),
        remainders=tuple(
            sorted(start + each for start in range(0, period, repeat) for each in found)
        ),
    )
