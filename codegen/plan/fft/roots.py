"""Roots of unity, worked out in integers so that a spec gives the same C on every machine."""

from fractions import Fraction
from functools import cache
from itertools import count

_ONE = 1 << 96
_TWO_PI = int(Fraction("6.28318530717958647692528676655900577") * _ONE)


@cache
def root_of_unity(turns: Fraction) -> complex:
    """exp(2 pi i turns), with each part correctly rounded."""
    quarters, rest = divmod(turns, Fraction(1, 4))
    angle, term, sums = int(rest * _TWO_PI), _ONE, [0, 0, 0, 0]  # of the powers of i
    for power in count():
        if not term:
            break
        sums[(power + quarters) % 4] += term
        term = term * angle // (_ONE * (power + 1))
    return complex((sums[0] - sums[2]) / _ONE, (sums[1] - sums[3]) / _ONE)
