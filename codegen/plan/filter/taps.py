"""What the planner works out from a kernel's weights: bounds, factors and stacks of taps.

templates/filter works out bounds and factors too. Listed weights need them before there is any C,
and data needs them in C programs, which have no Python.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from ...expression import ceil_div
from ..arithmetic import Arithmetic, Span

Taps = NDArray[np.float64]  # holds every type of weight exactly

# Rounding an outer product moves each weight's last bit, and its factors with it.
FACTOR_TOLERANCES = {"float32": 2.0**-20, "float64": 2.0**-48}
_LONGEST_STACK = 8  # words; the code for a stack is unrolled


@dataclass(frozen=True)
class Stack:
    """Words one below the other, `count` times side by side.

    Each vector loaded for a stack serves several output rows.
    """

    row: int
    column: int
    words: int
    count: int = 1


def factors(taps: Taps, pixels: str) -> tuple[Taps, Taps] | None:
    """A row and a column whose product is the kernel. cg_factor finds the same ones in C."""
    integers = pixels not in FACTOR_TOLERANCES
    y, x = np.unravel_index(np.abs(taps).argmax(), taps.shape)
    if taps[y, x] == 0:
        return None
    # Floats that are multiples of 1/256 count exactly, so their factors must be exact too.
    unit = 1 if integers else 256
    whole = _counts_exactly(taps, unit)
    total = np.abs(taps[y]).sum()
    scale = np.gcd.reduce((taps[y] * unit).astype(np.int64)) / unit if whole else total
    while not integers and scale < 2 * total:  # so that not even rounding overflows the first pass
        scale *= 2
    # A column that adds up to more than 0 takes no negations where its weights are constants.
    sign = np.sign(taps[y, x]) * (-1 if taps[:, x].sum() < 0 else 1)
    row = taps[y : y + 1] / (scale * sign)
    column = taps[:, x : x + 1] / row[0, x]
    if integers:
        column = np.trunc(column)
    tolerance = 0 if whole else FACTOR_TOLERANCES.get(pixels, 0)
    return (
        (row, column) if (np.abs(column * row - taps) <= tolerance * np.abs(taps)).all() else None
    )


def float_factors(taps: Taps, dtype: str) -> list[tuple[float, ...]]:
    """The row and the column, if there are such that the type holds. The row is summed first."""
    split, limits = factors(taps, dtype) or (), np.finfo(dtype)
    sizes = (np.abs(each[each != 0]) for each in split)
    fit = all(
        float(limits.tiny) <= each.min() and each.max() <= float(limits.max) for each in sizes
    )
    return [tuple(each.ravel().tolist()) for each in split] if fit else []


def rank(taps: Taps, pixels: str, most: int) -> int | None:
    """How many products of a column and a row add up to a float kernel. See filter/factors.h."""
    # Half of what packing allows, so that it agrees however its arithmetic rounds.
    sizes, tolerance = np.abs(taps), FACTOR_TOLERANCES[pixels] / 2
    if not taps.all() or _counts_exactly(taps, 256):
        return None
    for terms in range(1, most + 1):
        y, x = np.unravel_index(np.abs(taps).argmax(), taps.shape)
        taps = taps - np.outer(taps[:, x] / taps[y, x], taps[y])
        rest = np.abs(taps)
        if rest.max() <= tolerance * sizes.max() and rest.sum() <= tolerance * sizes.sum():
            return terms
    return None


def _counts_exactly(taps: Taps, unit: int) -> bool:
    return bool(np.abs(taps).max() < 2**53 / unit and not (taps * unit % 1).any())


def parts(taps: Taps, split: int) -> tuple[Taps, Taps]:
    """Whole weights as high * 2^split + low, where the low part is as small as can be."""
    high = np.floor(taps / 2**split + 0.5)
    return high, taps - high * 2**split


def _words(taps: Taps, across: int, shifts: int) -> Taps:
    """The kernel cut into words, as [row, column, shift, tap]."""
    right = (1 - taps.shape[1] - shifts) % across + shifts - 1
    padded = np.pad(taps, ((0, 0), (0, right)))
    moved = [np.roll(padded, shift, axis=1) for shift in range(shifts)]
    return np.stack([each.reshape(len(taps), -1, across) for each in moved], axis=2)


def _phases(taps: Taps, phases: int) -> Iterator[tuple[int, Taps]]:
    """Every `phases`-th column from each phase's first tap on, and where that is."""
    for phase in range(phases):
        left = phase + phases * int(taps[:, phase::phases].any(axis=0).argmax())
        yield left, taps[:, left::phases]


def takes_weights(arithmetic: Arithmetic, taps: Taps, shifts: int, phases: int) -> bool:
    if not arithmetic.weights.holds(Span(taps.min(), taps.max())):
        return False
    return arithmetic.word_limit is None or all(
        side.clip(min=0).sum(axis=3).max() <= arithmetic.word_limit
        for _, own in _phases(taps, phases)
        for words in [_words(own, arithmetic.taps, shifts)]
        for side in (words, -words)
    )


def find_stacks(taps: Taps, across: int, shifts: int = 1, phases: int = 1) -> tuple[Stack, ...]:
    """Stacks that cover the words which are not all zero, longest first."""
    stacks = []
    for left, own in _phases(taps != 0, phases):
        columns = np.asarray(_words(own, across, shifts).any(axis=(2, 3))).T
        for _, alike in groupby(range(len(columns)), key=lambda n: columns[n].tobytes()):
            first, *others = alike
            column = left + first * across * phases
            stacks += [Stack(a, column, b - a, 1 + len(others)) for a, b in _runs(columns[first])]
    # A kernel of zeros is a kernel like any other.
    return tuple(sorted(stacks, key=lambda stack: -stack.words)) or (Stack(0, 0, 1),)


def find_stacks_of_pairs(column: Taps, shifts: int) -> tuple[Stack, ...]:
    """The same of one column, whose words hold an even row's tap and the next one's."""
    runs = _runs(np.asarray(_words(column.T, 2, shifts).any(axis=(0, 2, 3))))
    stacks = (Stack(2 * begin, 0, end - begin) for begin, end in runs)
    return tuple(sorted(stacks, key=lambda stack: -stack.words)) or (Stack(0, 0, 1),)


def _runs(used: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(used, prepend=False, append=False))
    for begin, end in edges.reshape(-1, 2).tolist():
        pieces = ceil_div(end - begin, _LONGEST_STACK)
        yield from pairwise(begin + (end - begin) * piece // pieces for piece in range(pieces + 1))
