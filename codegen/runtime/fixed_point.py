"""Integers and a shift that stand for fractional weights on an integer image.

Whatever the pixels, their sum is under half a step from the exact one. Rounding it adds at most
another half. The choice depends on no target, so all of them give the same bits.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]

# With no more qbits, and magnitudes that add up to fewer bits, 16-bit pixels give 64-bit sums.
MOST_BITS = 47
_HALF_STEP = 0.5
WIDEST_PVA_KERNEL = 7
# What a row that peaks at 1 may be multiplied by: each small number, for rows such as 1 4 6 4 1.
_ROW_SCALES = np.concatenate(
    [np.arange(1.0, 64), *(np.arange(64.0, 128) * 2**n for n in range(24))]
)
_ROWS_TRIED = 32  # some round luckily, which saves a bit or two


@dataclass(frozen=True)
class FixedPoint:
    """Weights of integers / 2^qbits. The last axis holds the taps of one sum."""

    integers: Reals
    qbits: int

    @property
    def values(self) -> Reals:
        return self.integers / 2.0**self.qbits

    def fits(self, dtype: str) -> bool:
        limits = np.iinfo(dtype)
        return bool(limits.min <= self.integers.min() and self.integers.max() <= limits.max)

    def fits_width_of(self, dtype: str) -> bool:
        return any(self.fits(f"{sign}int{np.iinfo(dtype).bits}") for sign in ("u", ""))

    def error(self, weights: Reals, pixels: str) -> float:
        """The most, in steps, that a result can be off once it is rounded."""
        return _HALF_STEP + float(largest_sums(self.values - weights, pixels).max())


def narrowest(weights: Reals, pixels: str) -> FixedPoint | None:
    """For sums that share a shift, as a convolution's filters do. None if 64 bits are too few."""
    limits = np.iinfo(pixels)
    for qbits in _possible_qbits(weights):
        rounded = FixedPoint(np.rint(weights * 2.0**qbits), qbits)
        # No integers are nearer than these, so most qbits are ruled out without a sort.
        least = np.abs(rounded.values - weights).sum(axis=-1).max() * (limits.max - limits.min) / 2
        if least < _HALF_STEP:
            for candidate in (rounded, with_right_sum(weights, qbits)):
                if _is_faithful(candidate, weights, pixels):
                    return candidate
    return None


def with_right_sum(weights: Reals, qbits: int) -> FixedPoint:
    """The nearest integers among those whose sum is the nearest, so that brightness is kept."""
    scaled = weights * 2.0**qbits
    floors = np.floor(scaled)
    lacking = np.rint((scaled - floors).sum(axis=-1, keepdims=True))
    ranks = np.argsort(floors - scaled, kind="stable").argsort(kind="stable")
    return FixedPoint(floors + (ranks < lacking), qbits)


def for_convolution(rows: Reals, pixels: str) -> FixedPoint | None:
    """The narrowest. Packing judges the bits of fractions by all filters' magnitudes together."""
    chosen = narrowest(rows, pixels)
    return chosen if chosen and np.abs(chosen.integers).sum() < 2.0**MOST_BITS else None


def for_filter(kernel: Reals, pixels: str) -> FixedPoint | None:
    """The narrowest, or a column times a row where that is faster. The integers are flat."""
    dense = narrowest(kernel.ravel(), pixels)
    if dense is None or kernel.ndim != 2 or np.array_equal(dense.values, kernel.ravel()):
        return dense
    product = _outer_product(kernel, pixels)
    if product is None:
        return dense
    # Where the PVA can take a kernel, the host is to give the same picture.
    suits_pva = max(kernel.shape) <= WIDEST_PVA_KERNEL and dense.fits_width_of(pixels)
    if suits_pva and not product.fits_width_of(pixels):
        return dense
    # A second pass multiplies whole sums, at about twice the cost of narrow pixels.
    tap_cost = _tap_cost(product, pixels)
    cost = min(tap_cost * kernel.size, max(tap_cost, 2) * sum(kernel.shape))
    return product if cost <= _tap_cost(dense, pixels) * kernel.size else dense


def _outer_product(kernel: Reals, pixels: str) -> FixedPoint | None:
    y, x = np.unravel_index(np.abs(kernel).argmax(), kernel.shape)
    row, column, weights = kernel[y] / kernel[y, x], kernel[:, x], kernel.ravel()
    if largest_sums(np.outer(column, row).ravel() - weights, pixels) >= _HALF_STEP:
        return None
    rows = np.rint(np.outer(_ROW_SCALES, row))
    errors = largest_sums(rows / _ROW_SCALES[:, None] - row, pixels) * np.abs(column).sum()
    # The less of the error a row leaves, the finer the column must be.
    promising = np.argsort((errors - _HALF_STEP) / _ROW_SCALES, kind="stable")[:_ROWS_TRIED]
    scales, rows = _ROW_SCALES[promising, None], rows[promising]
    for qbits in _possible_qbits(weights):
        columns = np.rint(column * 2.0**qbits / scales)
        errors = largest_sums(columns * scales / 2.0**qbits - column, pixels) * np.abs(row).sum()
        for index in np.flatnonzero(errors < _HALF_STEP):
            candidate = FixedPoint(np.outer(columns[index], rows[index]).ravel(), qbits)
            if _is_faithful(candidate, weights, pixels):
                return candidate
    return None


def _possible_qbits(weights: Reals) -> Iterator[int]:
    peak = float(np.abs(weights).max())
    return (qbits for qbits in range(MOST_BITS + 1) if peak * 2.0**qbits < 2.0**MOST_BITS)


def _is_faithful(candidate: FixedPoint, weights: Reals, pixels: str) -> bool:
    if np.abs(candidate.integers).sum(axis=-1).max() >= 2.0**MOST_BITS:
        return False
    # Weights that were normalised in floats sum to 1 only nearly. Flat must stay flat even so.
    gains = weights.sum(axis=-1, keepdims=True)
    meant, chosen = (
        largest_sums(each - np.rint(gains), pixels) < _HALF_STEP
        for each in (gains, candidate.values.sum(axis=-1, keepdims=True))
    )
    return candidate.error(weights, pixels) < 1 and bool(np.all(chosen | ~meant))


def largest_sums(weights: Reals, pixels: str) -> Reals:
    """The largest magnitude that any pixels give each sum."""
    limits = np.iinfo(pixels)
    gain, loss = weights.clip(min=0).sum(axis=-1), (-weights).clip(min=0).sum(axis=-1)
    near, far = sorted((-limits.min, limits.max))  # from zero
    return np.asarray(np.maximum(gain, loss) * far + np.minimum(gain, loss) * near)


def _tap_cost(candidate: FixedPoint, pixels: str) -> int:
    """Roughly, on any CPU: in pairs of 16 bits, in 32 bits or doubles, or in 64 bits."""
    span = np.abs(candidate.integers).sum() * 2.0 ** np.iinfo(pixels).bits
    if span <= 2.0**32 and candidate.fits("int16"):
        return 1
    return 4 if span < 2.0**53 else 12
