"""Divides whole numbers by a constant, with the cheapest multiplication that is exact."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...expression import ceil_div

_SURELY_SHORT = 1 - 2.0**-21  # by more than three roundings to float32 can make up


@dataclass(frozen=True)
class Division:
    """floor(x / divisor) is x * factor, shifted right if it is an integer and else truncated."""

    dtype: Literal["uint16", "float32", "float64"]
    factor: float
    shift: int = 0  # beside the 16 bits that a product's upper half lacks
    corrected: bool = False  # x / 2 is multiplied, and the remainder shows if that is one short


def division(divisor: int, largest: int) -> Division:
    """For numbers from 0 to `largest`, and quotients of 16 bits."""
    if largest >= 2**32:
        # Too large by more than two roundings, and by less than would reach the next quotient.
        return Division("float64", (1 + 2.0**-50) / divisor)
    # A product never falls as x grows, so it is right everywhere if it is beside each step.
    steps = np.arange(divisor, largest + 1, divisor)
    x = np.concatenate([steps - 1, steps, [largest]])
    for shift in range(16 * (largest < 2**16)):
        factor = ceil_div(1 << 16 + shift, divisor)
        if factor < 2**16 and np.array_equal(x * factor >> 16 + shift, x // divisor):
            return Division("uint16", factor, shift)
    nearest = np.float32(1 / divisor)
    for single in (nearest, np.nextafter(nearest, np.float32(1))) * (largest < 2**31):
        if np.array_equal(np.trunc(x.astype(np.float32) * single), x // divisor):
            return Division("float32", float(single))
    return Division("float32", 2 / divisor * _SURELY_SHORT, corrected=True)
