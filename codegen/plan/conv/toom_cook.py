"""Winograd's transforms F(outputs, taps) along one axis, derived from interpolation points.

With the finite points p and one at infinity, outputs = A^T [(G taps) * (B^T inputs)], where
A^T[i][p] = p^i, G[p][k] = p^k / product of (p - q), and B^T[p] holds the coefficients of the
product of (x - q), both products over the other points q. Points come in pairs p and -p, whose
rows share their even and odd halves.

With a stride s, every s-th tap meets every s-th input. Each such phase is transformed by itself,
and the phases' outputs are added. Or all take the same points and are *merged*: their products are
added, as those of channels are. That takes more products, but transforms fewer of them back.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from ..formula import Formula, fma

# Along an axis. Past these, float32 loses too many bits.
LARGEST_TILE = 8  # inputs of a phase
MOST_OUTPUTS = 6
LARGEST_ROW_TILE = 12  # where the other axis adds no error

# The positive points, by how many finite points there are; an odd count adds 0. Among short binary
# fractions, which keep A and B exact or nearly so, these magnify rounding errors about the least.
_PAIRS = {
    1: "",
    2: "1",
    3: "1",
    4: "5/8 3/2",
    5: "5/8 3/2",
    6: "5/16 7/8 13/8",
    7: "9/16 1 7/4",
    8: "1/4 11/16 9/8 33/16",
    9: "7/16 13/16 5/4 35/16",
    11: "3/8 3/4 1 11/8 5/2",
}
_ZERO = ((0.0, "in[0]"),)  # as a sum's terms


@dataclass(frozen=True)
class Sum:
    """name = the sum of factor * variable. A factor of 1 comes first, if there is one."""

    name: str
    terms: tuple[tuple[float, str], ...]

    @property
    def is_result(self) -> bool:
        return self.name.startswith("out")

    @property
    def formula(self) -> Formula:
        (factor, name), *others = self.terms
        total = Formula(name) if factor == 1 else Formula(name) * factor
        for factor, name in others:
            if abs(factor) == 1:
                total = total + Formula(name) if factor > 0 else total - Formula(name)
            else:
                total = fma(factor, Formula(name), total)
        return total


@dataclass(frozen=True)
class Transform:
    outputs: int
    taps: int
    weight_sums: tuple[Sum, ...]  # from in[i] to out[i]
    input_sums: tuple[Sum, ...]
    output_sums: tuple[Sum, ...]
    weight_of: tuple[int, ...]  # for each position, which of the transformed weights it meets
    stride: int = 1
    merged: int = 1  # phases; the transformed inputs and weights hold one after the other

    @property
    def inputs(self) -> int:
        return (self.outputs - 1) * self.stride + self.taps

    @property
    def positions(self) -> int:
        return len(self.weight_of)

    @property
    def weights(self) -> int:
        return self.weight_of[-1] + 1

    @cached_property
    def error_gains(self) -> tuple[float, ...]:
        """How much each output magnifies rounding errors, on random data."""
        inward = np.square(_matrix(self.input_sums, self.inputs)).sum(axis=1)
        weights = np.square(_matrix(self.weight_sums, self.taps)).sum(axis=1)
        met = weights.reshape(self.merged, -1)[:, list(self.weight_of)]
        products = (met * inward.reshape(self.merged, -1)).sum(axis=0)
        outward = _matrix(self.output_sums, self.positions)
        return tuple(np.sqrt(np.square(outward) @ products / self.taps).tolist())


def error_gain(*axes: Transform) -> float:
    """Of a tile's worst output."""
    return math.prod(max(axis.error_gains) for axis in axes)


def largest_error_gain() -> float:
    """That of an image's largest tile, which no other may pass."""
    return error_gain(transform(MOST_OUTPUTS, LARGEST_TILE + 1 - MOST_OUTPUTS)) ** 2


def _matrix(sums: tuple[Sum, ...], inputs: int) -> NDArray[np.float64]:
    rows = {f"in[{i}]": row for i, row in enumerate(np.eye(inputs))}
    for each in sums:
        rows[each.name] = np.sum([factor * rows[name] for factor, name in each.terms], axis=0)
    return np.array([rows[each.name] for each in sums if each.is_result])


def operations(sums: tuple[Sum, ...]) -> int:
    return sum(len(each.terms) - (each.terms[0][0] == 1) for each in sums)


@cache
def transform(outputs: int, taps: int, stride: int = 1) -> Transform:
    """Of several outputs only if there are at least as many taps as the stride."""
    whole = _of_phase(outputs, len(range(0, taps, stride)))
    whole = replace(
        whole,
        taps=taps,
        stride=stride,
        weight_sums=_renamed(whole.weight_sums, (0, stride)),
        input_sums=_renamed(whole.input_sums, (0, stride)),
    )
    for first in range(1, min(stride, taps)):
        phase, tag = _of_phase(outputs, len(range(first, taps, stride))), f"_{first}"
        weights = _renamed(phase.weight_sums, (first, stride), whole.weights, tag)
        inputs = _renamed(phase.input_sums, (first, stride), whole.positions, tag)
        whole = replace(
            whole,
            weight_sums=whole.weight_sums + weights,
            input_sums=whole.input_sums + inputs,
            output_sums=_added(
                whole.output_sums, _renamed(phase.output_sums, (whole.positions, 1), 0, tag)
            ),
            weight_of=whole.weight_of + tuple(whole.weights + w for w in phase.weight_of),
        )
    return whole


@cache
def merged(outputs: int, taps: int, stride: int) -> Transform:
    """For more taps than the stride. A phase with a tap fewer has zeros at infinity."""
    longest = _of_phase(outputs, len(range(0, taps, stride)))
    weights: tuple[Sum, ...] = ()
    inputs: tuple[Sum, ...] = ()
    for first in range(stride):
        own_weights, own_inputs = longest.weight_sums, longest.input_sums
        if len(range(first, taps, stride)) < longest.taps:
            own_weights = tuple(_without(each, f"in[{longest.taps - 1}]") for each in own_weights)
            own_inputs = (*own_inputs[:-1], Sum(own_inputs[-1].name, _ZERO))
        place = (first, stride), first * longest.positions, f"_{first}"
        weights += _renamed(own_weights, *place)
        inputs += _renamed(own_inputs, *place)
    return replace(
        longest, taps=taps, stride=stride, merged=stride, weight_sums=weights, input_sums=inputs
    )


def _without(whole: Sum, variable: str) -> Sum:
    return Sum(whole.name, tuple(term for term in whole.terms if term[1] != variable) or _ZERO)


def _renamed(
    sums: tuple[Sum, ...], inputs: tuple[int, int], first_out: int = 0, tag: str = ""
) -> tuple[Sum, ...]:
    """`inputs` gives the first input and the step to the next."""

    def name(old: str) -> str:
        if not (port := re.fullmatch(r"(in|out)\[(\d+)]", old)):
            return old + tag
        first, step = inputs if port[1] == "in" else (first_out, 1)
        return f"{port[1]}[{first + int(port[2]) * step}]"

    return tuple(Sum(name(s.name), tuple((f, name(term)) for f, term in s.terms)) for s in sums)


def _added(first: tuple[Sum, ...], second: tuple[Sum, ...]) -> tuple[Sum, ...]:
    results = zip(*([s for s in sums if s.is_result] for sums in (first, second)), strict=True)
    shared = (s for s in first + second if not s.is_result)
    return (*shared, *(_sum(a.name, [*a.terms, *b.terms]) for a, b in results))


def _of_phase(outputs: int, taps: int) -> Transform:
    if taps == 1:
        copies = tuple(_sum(f"out[{i}]", [(1, f"in[{i}]")]) for i in range(outputs))
        return Transform(outputs, taps, copies[:1], copies, copies, weight_of=(0,) * outputs)
    finite = outputs + taps - 2
    pairs = tuple(map(Fraction, _PAIRS[finite].split()))
    points = [sign * point for point in pairs for sign in (1, -1)] + [Fraction(0)] * (finite % 2)
    return Transform(
        outputs,
        taps,
        _weight_sums(points, pairs, taps),
        _input_sums(points, pairs),
        _output_sums(points, pairs, outputs),
        weight_of=tuple(range(finite + 1)),
    )


def _sum(name: str, terms: Sequence[tuple[Fraction | float, str]]) -> Sum:
    ordered = sorted((term for term in terms if term[0]), key=lambda term: term[0] != 1)
    return Sum(name, tuple((float(factor), variable) for factor, variable in ordered))


def _product(roots: list[Fraction], shift: int = 0) -> list[tuple[Fraction, str]]:
    """The polynomial with these roots, times x^shift, as factors of the inputs."""
    factors = [Fraction(1)]
    for root in roots:
        lower, higher = [*factors, Fraction(0)], [Fraction(0), *factors]
        factors = [high - root * low for low, high in zip(lower, higher, strict=True)]
    return [(factor, f"in[{power + shift}]") for power, factor in enumerate(factors)]


def _weight_sums(points: list[Fraction], pairs: tuple[Fraction, ...], taps: int) -> tuple[Sum, ...]:
    one = Fraction(1)
    scales = {p: one / math.prod(p - q for q in points if q != p) for p in points}
    sums = []
    for n, point in enumerate(pairs):
        terms = [(scales[point] * point**k, f"in[{k}]") for k in range(taps)]
        sign = scales[-point] / scales[point]
        sums += [
            _sum(f"even{n}", terms[::2]),
            _sum(f"odd{n}", terms[1::2]),
            _sum(f"out[{2 * n}]", [(one, f"even{n}"), (one, f"odd{n}")]),
            _sum(f"out[{2 * n + 1}]", [(sign, f"even{n}"), (-sign, f"odd{n}")]),
        ]
    if len(points) % 2:
        sums.append(_sum(f"out[{len(points) - 1}]", [(scales[points[-1]], "in[0]")]))
    return (*sums, _sum(f"out[{len(points)}]", [(one, f"in[{taps - 1}]")]))


def _input_sums(points: list[Fraction], pairs: tuple[Fraction, ...]) -> tuple[Sum, ...]:
    sums = []
    for n, point in enumerate(pairs):
        others = [q for q in points if abs(q) != point]
        sums += [
            _sum(f"high{n}", _product(others, shift=1)),
            _sum(f"low{n}", _product(others)),
            _sum(f"out[{2 * n}]", [(Fraction(1), f"high{n}"), (point, f"low{n}")]),
            _sum(f"out[{2 * n + 1}]", [(Fraction(1), f"high{n}"), (-point, f"low{n}")]),
        ]
    if len(points) % 2:
        sums.append(_sum(f"out[{len(points) - 1}]", _product(points[:-1])))
    return (*sums, _sum(f"out[{len(points)}]", _product(points)))


def _output_sums(
    points: list[Fraction], pairs: tuple[Fraction, ...], outputs: int
) -> tuple[Sum, ...]:
    one = Fraction(1)
    sums = [
        _sum(f"{half}{n}", [(one, f"in[{2 * n}]"), (sign * one, f"in[{2 * n + 1}]")])
        for n in range(len(pairs))
        for half, sign in (("even", 1), ("odd", -1))[:outputs]
    ]
    for i in range(outputs):
        terms = [(p**i, f"{'odd' if i % 2 else 'even'}{n}") for n, p in enumerate(pairs)]
        if i == 0 and len(points) % 2:
            terms.append((one, f"in[{len(points) - 1}]"))
        if i == outputs - 1:
            terms.append((one, f"in[{len(points)}]"))
        sums.append(_sum(f"out[{i}]", terms))
    return tuple(sums)
