"""Sizes as formulas of the input's, and proofs that a formula is constant.

A model may compute a padding or a scale that the kernel holds as a number. The two must agree at
every size that the kernel accepts, so the kernel is narrowed to the sizes at which they do.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import sympy

Size = Any  # an int, or a sympy expression
Shape = tuple[Size, ...]

BATCH = "N"
_LARGEST_MULTIPLE = 4096


class UnknownShapeError(Exception):
    """A node can't be judged, as it comes after one whose result is unknown."""


class Positive(sympy.Function):  # type: ignore[misc]
    """1 above zero, else 0. Comparisons, signs and clamps are all written with it."""

    is_integer = True
    is_nonnegative = True

    @classmethod
    def eval(cls, size: Size) -> Size:
        return 1 if size.is_positive else 0 if size.is_nonpositive else None


def maximum(a: Size, b: Size) -> Size:
    return b + (a - b) * Positive(a - b)


def minimum(a: Size, b: Size) -> Size:
    return a + b - maximum(a, b)


def ratio(a: Size, b: Size) -> Size:
    return sympy.sympify(a) / b


def plain(size: Size) -> Size:
    """As an int, if it is one."""
    return int(size) if sympy.sympify(size).is_Integer else size


def extent(size: int | str) -> Size:
    """One of an input's, as the spec has it."""
    return size if isinstance(size, int) else sympy.Symbol(size, integer=True, positive=True)


def unknown_size() -> Size:
    return sympy.Dummy(integer=True, positive=True)


class Accepted(NamedTuple):
    """The values that one extent may have. The names are those of an input's fields."""

    multiple_of: int = 1
    at_least: int = 1


class Sizes:
    """The input sizes that the kernel accepts, as far as it has been translated."""

    def __init__(self) -> None:
        self._accepted = defaultdict[Size, Accepted](Accepted)
        self._checks: set[Size] = set()  # no size matters at which one is not 0

    def accepted(self, size: Size) -> Accepted:
        multiple, least = self._accepted[size]
        return Accepted(multiple, least if least > multiple else 1)

    def assume_zero(self, size: Size) -> None:
        """Later proofs may rely on it: an op checks it, or else the model has no result."""
        self._checks.add(sympy.sympify(size))

    def assume_positive(self, size: Size) -> None:
        self.assume_zero(1 - Positive(size))

    def always(self, size: Size) -> Size | None:
        """The one value of `size` at all accepted sizes, if it has one with nothing narrowed."""
        size = sympy.sympify(size)
        value, period = _settled(size)
        periods = self._periods(size, period)
        accepted = {axis: self._accepted[axis] for axis in periods}
        if value is None or not self._is_zero(size - value, accepted, periods):
            return None
        return plain(value)

    def constant(self, size: Size) -> Size | None:
        """The one value of `size` at all accepted sizes, which are narrowed if that gives one."""
        size = sympy.sympify(size)
        value, period = _settled(size)
        if value is not None and size.free_symbols:
            self._narrow(size - value, period)
        return value

    def _narrow(self, difference: Size, period: int) -> None:
        """Keeps the most sizes at which `difference` is 0, as it is at multiples of `period`."""
        periods = self._periods(difference, period)
        accepted = {axis: Accepted(periods[axis]) for axis in periods}
        for axis in periods:
            accepted[axis] = self._widest(difference, axis, accepted, periods)
        self._accepted |= accepted

    def _widest(
        self, difference: Size, axis: Size, accepted: dict[Size, Accepted], periods: dict[Size, int]
    ) -> Accepted:
        """The least multiple that does for large sizes, and then the size from which it does."""

        def does(multiple: int, least: int) -> bool:
            return self._is_zero(difference, accepted | {axis: Accepted(multiple, least)}, periods)

        before, period = self._accepted[axis], periods[axis]
        multiples = (each for each in sympy.divisors(period) if each % before.multiple_of == 0)
        multiple = next(each for each in multiples if does(each, period))
        sizes = range(multiple, period + 1, multiple)
        least = sizes[bisect_left(sizes, True, key=lambda size: does(multiple, size))]
        return Accepted(multiple, max(least, before.at_least))

    def _periods(self, size: Size, period: int) -> dict[Size, int]:
        return {axis: math.lcm(period, self._accepted[axis].multiple_of) for axis in _axes(size)}

    def _is_zero(
        self, difference: Size, accepted: dict[Size, Accepted], periods: dict[Size, int]
    ) -> bool:
        @cache  # most cases of the height leave the same formula of the width
        def vanishes(size: Size, *axes: Size) -> bool:
            if size == 0 or not axes:
                return bool(size == 0)
            cases = _cases(axes[0], accepted[axes[0]], periods[axes[0]])
            return all(vanishes(_at(size, (c,)), *axes[1:]) or self._refuses(c) for c in cases)

        are_round = all(accepted[axis].multiple_of == periods[axis] for axis in periods)
        return are_round or vanishes(difference, *accepted)

    def _refuses(self, extent: tuple[Size, Size]) -> bool:
        return any(_at(check, (extent,)).is_nonzero for check in self._checks)


def at_round_sizes(size: Size) -> Size | None:
    """The value that `Sizes.constant` would give, with nothing narrowed."""
    return _settled(sympy.sympify(size))[0]


def is_whole(size: Size) -> bool:
    """At round sizes."""
    return bool(_at_multiples(sympy.sympify(size))[0].is_integer)


def as_line(size: Size, other: Size) -> tuple[Size, Size] | None:
    """The numbers by which `size` is `scale * other + shift` at every size."""
    size, other = sympy.expand(size), sympy.expand(other)
    if other.is_number:
        return None
    scale = sympy.cancel(size.as_coeff_Add()[1] / other.as_coeff_Add()[1])
    return (scale, sympy.expand(size - scale * other)) if scale.is_Rational else None


def largest(size: Size) -> int | None:
    """The most that a formula of one extent can be, if it repeats itself."""
    size = sympy.sympify(size)
    value, period = _settled(size)
    if value is None or len(axes := _axes(size)) > 1:
        return None
    cases = (case for axis in axes for case in _cases(axis, Accepted(), period))
    values = [value, *(_at(size, (case,)) for case in cases)]
    return int(max(values)) if all(each.is_Integer for each in values) else None


def _axes(size: Size) -> list[Size]:
    """The spatial extents that it depends on."""
    if size.has(sympy.Dummy):
        raise UnknownShapeError
    return sorted(size.free_symbols - {extent(BATCH)}, key=str)


@cache
def _count(axis: Size) -> Size:
    """Stands for 1, 2, 3 and so on, in a form whose sign sympy can see past an offset."""
    return sympy.Dummy(integer=True, nonnegative=True) + 1


def _settled(size: Size) -> tuple[Size | None, int]:
    """The value of `size` at all multiples of some number, if it has one, and that number."""
    value, period = _at_multiples(size)
    return (value if value.is_Rational else None), period


def _at_multiples(size: Size) -> tuple[Size, int]:
    if not size.free_symbols:
        return size, 1
    axes, value, period = _axes(size), size, _period(size)
    while period <= _LARGEST_MULTIPLE:
        value = _at(size, tuple((axis, period * _count(axis)) for axis in axes))
        if not value.has(Positive):
            break
        period *= 2  # until the least multiple is past every comparison's threshold
    return value, period


def _period(size: Size) -> int:
    """A step of the extents that changes each rounded quotient in `size` by a whole number."""
    factor, rest = size.as_coeff_Mul()
    return int(factor.q) * math.lcm(*map(_period, rest.args))


def _cases(axis: Size, accepted: Accepted, period: int) -> Iterator[tuple[Size, Size]]:
    """Covers the accepted sizes: each below `period`, and the others by their remainder."""
    for remainder in range(0, period, accepted.multiple_of):
        yield axis, period * _count(axis) + remainder
        if remainder >= accepted.at_least:
            yield axis, sympy.Integer(remainder)


@lru_cache(2**14)
def _at(size: Size, extents: tuple[tuple[Size, Size], ...]) -> Size:
    """`size` with extents put in, where rounding then has nothing left to do."""
    value = size.xreplace(dict(extents))
    if value.is_number:
        return value
    return sympy.cancel(value.replace(sympy.floor, lambda part: sympy.floor(sympy.cancel(part))))
