"""What the planner works out from a kernel's weights: bounds, factors and stacks of taps.

filter/weights.h works out bounds and factors too. Listed weights need them before there is any C,
and data needs them in C programs, which have no Python.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...expression import ceil_div
from ..arithmetic import Arithmetic, Span

Taps = NDArray[np.float64]  # holds every type of weight exactly

# Rounding an outer product to float32 moves a weight by 2^-24 of itself, and its factors with it.
FACTOR_TOLERANCE = 2.0**-20
_LONGEST_STACK = 8  # words; the code for a stack is unrolled


@dataclass(frozen=True)
class Stack:
    """Words one below the other. Each vector loaded for a stack serves several output rows."""

    row: int
    column: int
    words: int


def sum_span(taps: Taps, pixels: Span) -> Span:
    gain, loss = float(taps[taps > 0].sum()), float(taps[taps < 0].sum())
    return Span(gain * pixels.low + loss * pixels.high, gain * pixels.high + loss * pixels.low)


def factors(taps: Taps, integers: bool) -> tuple[Taps, Taps] | None:
    """A row and a column whose product is the kernel. cg_factor finds the same ones in C."""
    y, x = np.unravel_index(np.abs(taps).argmax(), taps.shape)
    if taps[y, x] == 0:
        return None
    # Floats that are multiples of 1/256 count exactly, so their factors must be exact too.
    unit = 1 if integers else 256
    whole = np.abs(taps).max() * unit < 2**53 and not (taps * unit % 1).any()
    total = np.abs(taps[y]).sum()
    scale = np.gcd.reduce((taps[y] * unit).astype(np.int64)) / unit if whole else total
    while not integers and scale < total:  # so that the first pass can't overflow
        scale *= 2
    row = taps[y : y + 1] / (scale * np.sign(taps[y, x]))
    column = taps[:, x : x + 1] / row[0, x]
    if integers:
        column = np.trunc(column)
    tolerance = 0 if whole else FACTOR_TOLERANCE
    return (
        (row, column) if (np.abs(column * row - taps) <= tolerance * np.abs(taps)).all() else None
    )


def _words(taps: Taps, across: int, down: int, shifts: int) -> tuple[Taps, int, int]:
    """The kernel cut into words, as [row, column, shift, tap], and the first's row and column.

    A word stands at its leftmost column and its lowest row.
    """
    left = int(taps.any(axis=0).argmax())
    above, right = -taps.shape[0] % down, (left - taps.shape[1] - shifts + 1) % across + shifts - 1
    padded = np.pad(taps[:, left:], ((above, 0), (0, right)))
    rows, columns = padded.shape[0] // down, padded.shape[1] // across
    words = [
        np.roll(padded, shift, axis=1).reshape(rows, down, columns, across).swapaxes(1, 2)
        for shift in range(shifts)
    ]
    return np.stack(words, axis=2).reshape(rows, columns, shifts, -1), down - 1 - above, left


def takes_weights(arithmetic: Arithmetic, taps: Taps, across: int, down: int, shifts: int) -> bool:
    if not arithmetic.weights.holds(Span(taps.min(), taps.max())):
        return False
    if arithmetic.word_limit is None:
        return True
    words, _, _ = _words(taps, across, down, shifts)
    largest = max(side.clip(min=0).sum(axis=3).max() for side in (words, -words))
    return bool(largest <= arithmetic.word_limit)


def find_stacks(taps: Taps, across: int, down: int = 1, shifts: int = 1) -> tuple[Stack, ...]:
    """Stacks that cover the words which are not all zero, longest first."""
    words, top, left = _words(taps, across, down, shifts)
    used = np.abs(words).sum(axis=(2, 3)) > 0
    used[0, 0] |= not used.any()  # a kernel of zeros is a kernel like any other
    stacks = []
    for column in range(used.shape[1]):
        edges = np.flatnonzero(np.diff(used[:, column], prepend=False, append=False))
        for begin, end in edges.reshape(-1, 2).tolist():
            pieces = ceil_div(end - begin, _LONGEST_STACK)
            cuts = [begin + (end - begin) * piece // pieces for piece in range(pieces + 1)]
            stacks += [
                Stack(top + a * down, left + column * across, b - a) for a, b in pairwise(cuts)
            ]
    return tuple(sorted(stacks, key=lambda stack: -stack.words))
