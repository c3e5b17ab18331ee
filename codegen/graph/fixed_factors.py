"""Integers that stand for a column and a row of fractions on an integer image.

The sums across are rounded to fewer bits before they are summed down, so that neither pass needs
wide arithmetic. That rounding and the weights' own stay under half a step together, whatever the
pixels. The choice depends on no target, so all of them give the same bits.
"""

from dataclasses import dataclass

import numpy as np

from ..runtime.fixed_point import MOST_BITS, FixedPoint, Reals, largest_sums, with_right_sum

_HALF_STEP = 0.5
_EXACT_QBITS = 8  # multiples of 1/256 are kept as they are
_MOST_QBITS = 36  # that a sum in doubles can be shifted by


@dataclass(frozen=True)
class FixedFactors:
    column: Reals
    row: Reals
    row_qbits: int  # that the sums across are shifted by
    qbits: int  # and the sums down
    error_steps: float


@dataclass(frozen=True)
class _Widths:
    """The bits of a weight's magnitude, of a rounded sum across, and of any sum."""

    weight: int
    row_sum: int
    total: int


# For pairs of 16-bit products, for doubles, and for 64-bit integers.
_WIDTHS = (_Widths(15, 16, 32), _Widths(31, 24, 52), _Widths(31, 28, 62))


def for_factors(column: Reals, row: Reals, pixels: str) -> FixedFactors | None:
    """None if 64 bits are too few."""
    if float(np.abs(column).sum()) * float(np.abs(row).sum()) >= 2.0**MOST_BITS:
        return None
    if not (column.any() and row.any()):
        return FixedFactors(np.zeros_like(column), np.zeros_like(row), 0, 0, _HALF_STEP)
    if (down := _as_it_is(column)) and (across := _as_it_is(row)):
        exact = FixedFactors(
            down.integers, across.integers, 0, down.qbits + across.qbits, _HALF_STEP
        )
        if np.abs(exact.column).sum() * np.abs(exact.row).sum() < 2.0**MOST_BITS:
            return exact
    gain = np.abs(row).sum()
    rounded = (_rounded(column * gain, row / gain, pixels, widths) for widths in _WIDTHS)
    return next(filter(None, rounded), None)


def _as_it_is(weights: Reals) -> FixedPoint | None:
    scaled = (FixedPoint(weights * 2.0**qbits, qbits) for qbits in range(_EXACT_QBITS + 1))
    return next((each for each in scaled if not (each.integers % 1).any()), None)


def _rounded(column: Reals, row: Reals, pixels: str, widths: _Widths) -> FixedFactors | None:
    """The row's magnitudes add up to 1."""
    pixel_bits = np.iinfo(pixels).bits
    spare_bits = widths.row_sum - pixel_bits  # after the point, in a rounded sum across
    across = _finest(row, widths.weight, widths.total - widths.row_sum + spare_bits, _MOST_QBITS)
    down = _finest(column, widths.weight, widths.total - widths.row_sum, _MOST_QBITS - spare_bits)
    if not across or not down:
        return None
    gain = np.abs(down.values).sum()
    rounding = gain * _HALF_STEP / 2.0**spare_bits
    error = rounding + gain * largest_sums(across.values - row, pixels)
    error += largest_sums(down.values - column, pixels)
    # Weights that were normalised in floats sum to 1 only nearly. Flat must stay flat even so.
    meant, chosen = column.sum() * row.sum(), down.values.sum() * across.values.sum()
    drift, own_drift = (abs(each - np.rint(meant)) * 2.0**pixel_bits for each in (meant, chosen))
    if error >= _HALF_STEP or drift < _HALF_STEP <= own_drift + rounding:
        return None
    return FixedFactors(
        down.integers,
        across.integers,
        row_qbits=across.qbits - spare_bits,
        qbits=down.qbits + spare_bits,
        error_steps=_HALF_STEP + float(error),
    )


def _finest(weights: Reals, each_bits: int, total_bits: int, most_qbits: int) -> FixedPoint | None:
    for qbits in range(most_qbits, -1, -1):
        candidate = with_right_sum(weights, qbits)
        sizes = np.abs(candidate.integers)
        if sizes.max() < 2.0**each_bits and sizes.sum() <= 2.0**total_bits:
            return candidate
    return None
