"""The Fourier transform along one axis; see templates/fft/transform.c.j2.

The points are a polynomial modulo x^n - c. A pass cuts each block of them into `radix` blocks, its
remainders modulo the factors of that. So a block has one set of twiddles, and all is in place.
Frequencies end up in no useful order, which products don't mind.

With c = 1, a product of spectra is a cyclic convolution. With c = i the transform is *folded*:
it takes 2n real values, the first half as real parts and the second as imaginary ones, and a
product is their convolution modulo x^2n + 1. So real data costs no pass of its own.

A *twisted* transform has another c in each lane, and so a vector for each twiddle. It goes on
where the transform down a signal's tile has left each row as a polynomial modulo x^n - c.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

from .butterflies import RADICES, Step, butterfly
from .roots import root_of_unity

_STEPS_PER_CYCLE = 4.5  # loads, arithmetic and stores together


@dataclass(frozen=True)
class Pass:
    radix: int
    block: int  # points
    first_twiddle: int  # in the table, whose parts count singly

    @property
    def leg(self) -> int:
        """Points from one input of a butterfly to the next."""
        return self.block // self.radix

    @property
    def block_twiddles(self) -> int:
        return 2 * (self.radix - 1)


@dataclass(frozen=True)
class Transform:
    points: int
    folded: bool = False
    twisted: bool = False

    @cached_property
    def passes(self) -> tuple[Pass, ...]:
        passes, block = [], self.points
        for radix in _radices(self.points):
            passes.append(Pass(radix, block, 2 * (self.points // block - 1)))
            block //= radix
        return tuple(passes)

    @property
    def twiddles(self) -> list[float]:
        """For each pass, block and leg but the first: a real and an imaginary part."""
        roots = map(root_of_unity, self._turns(Fraction(self.folded, 4))[0])
        return [part for root in roots for part in (root.real, root.imag)]

    @property
    def frequencies(self) -> list[int]:
        """Of each point afterwards, in quarters of a turn over all the points."""
        return [int(4 * self.points * c) for c in self._turns(Fraction(self.folded, 4))[1]]

    @property
    def twists(self) -> list[int]:
        """Two numbers for each twiddle: where c is t turns, it is (a + b * t) / points turns."""
        pairs = zip(self._turns(Fraction(0))[0], self._turns(Fraction(1))[0], strict=True)
        return [int(self.points * part) for a, b in pairs for part in (a, b - a)]

    def _turns(self, first: Fraction) -> tuple[list[Fraction], list[Fraction]]:
        """Of the twiddles, and of each point's c in the end, if that of the whole is `first`."""
        twiddles, blocks = [], [first]
        for each in self.passes:
            legs = range(each.radix)
            twiddles += [c * leg / each.radix for c in blocks for leg in legs[1:]]
            blocks = [(c + leg) / each.radix for c in blocks for leg in legs]
        return twiddles, blocks

    @property
    def butterflies(self) -> dict[tuple[int, bool], tuple[Step, ...]]:
        return butterflies_of(self)

    @property
    def cycles(self) -> float:
        """For one point, which is a complex vector, in one direction."""
        return sum(_pass_cycles(each.radix) for each in self.passes)


def butterflies_of(*transforms: Transform) -> dict[tuple[int, bool], tuple[Step, ...]]:
    """By their radix, and whether they are the inverse."""
    radices = sorted({each.radix for transform in transforms for each in transform.passes})
    return {(r, inverse): butterfly(r, inverse) for r in radices for inverse in (False, True)}


def lengths(multiple: int, most: int) -> list[int]:
    """That a transform can have."""
    found = {multiple}
    for prime in (2, 3, 5):
        found = {n * prime**power for n in found for power in range(most.bit_length())}
        found = {n for n in found if n <= most}
    return sorted(found)


def _pass_cycles(radix: int) -> float:
    return len(butterfly(radix, False)) / radix / _STEPS_PER_CYCLE + 0.5


@cache
def _radices(points: int) -> tuple[int, ...]:
    """The largest come first, where the data is furthest from the registers."""
    if points == 1:
        return ()
    choices = ((r, *_radices(points // r)) for r in RADICES if points % r == 0)
    return tuple(sorted(min(choices, key=lambda rs: sum(map(_pass_cycles, rs))), reverse=True))
