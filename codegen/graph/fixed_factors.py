"""Integers that stand for a list of fractions along each axis of an integer image.

The last axis is summed first. Its sums are rounded to fewer bits before they are summed along the
next, so that no pass needs wide arithmetic. Those roundings and the weights' own stay under half a
step together, whatever the pixels. The choice depends on no target, so all give the same bits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..runtime.fixed_point import MOST_BITS, FixedPoint, Reals, largest_sums, with_right_sum

_HALF_STEP = 0.5
_EXACT_QBITS = 8  # multiples of 1/256 are kept as they are
_MOST_QBITS = 36  # that a sum in doubles can be shifted by


@dataclass(frozen=True)
class FixedFactors:
    lists: tuple[Reals, ...]
    qbits: tuple[int, ...]  # that the sums along each axis are shifted by
    error_steps: float


@dataclass(frozen=True)
class _Widths:
    """The bits of a weight's magnitude, of a rounded sum across, and of any sum."""

    weight: int
    row_sum: int
    total: int


# For pairs of 16-bit products, for doubles, and for 64-bit integers.
_WIDTHS = (_Widths(15, 16, 32), _Widths(31, 24, 52), _Widths(31, 28, 62))
# A volume's passes are in float32 or in doubles, with bits to spare for the half that rounds.
_VOLUME_WIDTHS = (_Widths(23, 11, 23), _Widths(31, 24, 51), _Widths(31, 20, 51))


def for_factors(lists: Sequence[Reals], pixels: str) -> FixedFactors | None:
    """For the lists of two or three axes. None if the widest sums are too narrow."""
    is_volume, unrounded = len(lists) == 3, (0,) * (len(lists) - 1)
    most_bits = _VOLUME_WIDTHS[-1].total - np.iinfo(pixels).bits if is_volume else MOST_BITS
    if _gain(lists) >= 2.0**most_bits:
        return None
    if not all(each.any() for each in lists):
        return FixedFactors(tuple(map(np.zeros_like, lists)), (0, *unrounded), _HALF_STEP)
    if len(kept := list(filter(None, map(_as_it_is, lists)))) == len(lists):
        integers, qbits = tuple(each.integers for each in kept), sum(each.qbits for each in kept)
        if _gain(integers) < 2.0**most_bits:
            return FixedFactors(integers, (qbits, *unrounded), _HALF_STEP)
    scaled = [lists[0] * _gain(lists[1:]), *(each / _gain([each]) for each in lists[1:])]
    rounded = (
        _rounded(scaled, pixels, each) for each in (_VOLUME_WIDTHS if is_volume else _WIDTHS)
    )
    return next(filter(None, rounded), None)


def _gain(lists: Sequence[Reals]) -> float:
    return math.prod(float(np.abs(each).sum()) for each in lists)


def _as_it_is(weights: Reals) -> FixedPoint | None:
    scaled = (FixedPoint(weights * 2.0**qbits, qbits) for qbits in range(_EXACT_QBITS + 1))
    return next((each for each in scaled if not (each.integers % 1).any()), None)


def _rounded(lists: Sequence[Reals], pixels: str, widths: _Widths) -> FixedFactors | None:
    """The magnitudes of each list but the first add up to 1."""
    pixel_bits = np.iinfo(pixels).bits
    spare_bits = widths.row_sum - pixel_bits  # after the point, in a rounded sum
    chosen: list[FixedPoint] = []
    qbits: list[int] = []
    error = rounding = 0.0
    for axis, weights in reversed(list(enumerate(lists))):
        read_bits = spare_bits if chosen else 0
        total_bits = widths.total - pixel_bits - read_bits
        if not (own := _finest(weights, widths.weight, total_bits, _MOST_QBITS - read_bits)):
            return None
        gain, kept_bits = _gain([own.values]), spare_bits if axis else 0
        error = error * gain + float(largest_sums(own.values - weights, pixels))
        rounding = rounding * gain + (_HALF_STEP / 2.0**spare_bits if axis else 0)
        chosen.insert(0, own)
        qbits.insert(0, own.qbits + read_bits - kept_bits)
    # Weights that were normalised in floats sum to 1 only nearly. Flat must stay flat even so.
    meant = math.prod(each.sum() for each in lists)
    sums = meant, math.prod(each.values.sum() for each in chosen)
    drift, own_drift = (abs(each - np.rint(meant)) * 2.0**pixel_bits for each in sums)
    if error + rounding >= _HALF_STEP or drift < _HALF_STEP <= own_drift + rounding:
        return None
    integers = tuple(each.integers for each in chosen)
    return FixedFactors(integers, tuple(qbits), _HALF_STEP + error + rounding)


def _finest(weights: Reals, each_bits: int, total_bits: int, most_qbits: int) -> FixedPoint | None:
    for qbits in range(most_qbits, -1, -1):
        candidate = with_right_sum(weights, qbits)
        sizes = np.abs(candidate.integers)
        if sizes.max() < 2.0**each_bits and sizes.sum() <= 2.0**total_bits:
            return candidate
    return None
