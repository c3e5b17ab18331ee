"""How a line of column sums becomes sums of whole windows: in passes, each of which adds a few
shifted copies of the lines before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, product
from math import gcd
from operator import mul

_RADICES = range(2, 7)
_MOST_LEVELS = 4
_STORE_LOADS = 2  # what a pass costs beside its loads
_JUMP_RADIX = 4


@dataclass(frozen=True)
class Term:
    line: int
    pixel: int  # right of the one that it is added to


@dataclass(frozen=True)
class Sums:
    """A pass that adds up `width` neighbouring columns.

    With a `jump`, only the first sums are made of their terms. Each later one is the sum that many
    pixels to its left, with the terms that enter the window and without those that leave it.
    """

    width: int
    terms: tuple[Term, ...]
    jump: int = 0
    entering: tuple[Term, ...] = ()
    leaving: tuple[Term, ...] = ()

    @property
    def loads(self) -> int:
        return len(self.entering + self.leaving if self.jump else self.terms)


def cost(passes: tuple[Sums, ...]) -> int:
    return sum(each.loads + _STORE_LOADS for each in passes)


def without_subtracting(width: int) -> tuple[Sums, ...]:
    """For floats: a NaN or an outlier reaches only the sums whose window holds it."""
    return min(_by_radices(width), key=cost)


def running(width: int, step: int, lanes: int) -> tuple[Sums, ...]:
    """For integers. The jump is a whole number of vectors, so no lane needs its neighbour's sum."""
    jump = lanes // gcd(lanes, step)
    radix = min(jump, _JUMP_RADIX)
    *first, whole = _passes(width, (radix,) if radix > 1 else ())
    leaving = tuple(Term(len(first), pixel) for pixel in range(0, jump, radix))
    entering = tuple(Term(term.line, term.pixel + width) for term in leaving)
    jumping = (*first, Sums(width, whole.terms, jump, entering, leaving))
    return min(without_subtracting(width), jumping, key=cost)


def _by_radices(width: int) -> Iterator[tuple[Sums, ...]]:
    is_long = width > _RADICES[-1] ** (_MOST_LEVELS + 1)  # as only a signal's window is
    for levels in range(_MOST_LEVELS + is_long + 1):
        for radices in product(_RADICES, repeat=levels):
            if _widths(radices)[-1] <= width and _widths(radices)[-1] * _RADICES.stop**2 > width:
                yield _passes(width, radices)


def _widths(radices: tuple[int, ...]) -> list[int]:
    return list(accumulate(radices, mul, initial=1))


def _passes(width: int, radices: tuple[int, ...]) -> tuple[Sums, ...]:
    """Each line sums `radix` of the last one's sums. The window takes the widest that fit."""
    widths, terms, covered = _widths(radices), [], 0
    for line, own in reversed(list(enumerate(widths))):
        starts = range(covered, width - own + 1, own)
        terms += [Term(line, pixel) for pixel in starts]
        covered += len(starts) * own
    levels = (
        Sums(wider, tuple(Term(line, pixel) for pixel in range(0, wider, widths[line])))
        for line, wider in enumerate(widths[1:])
    )
    return *levels, Sums(width, tuple(terms))
