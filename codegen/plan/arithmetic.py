"""The floating-point types that kernels compute in, and the constants of their functions."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Real:
    dtype: str
    prefix: str  # of its operations in templates/simd
    c_type: str
    bits: int
    exp_degree: int  # the series' remainder at ln 2 / 2 is a few units in the last place

    log2_e = math.log2(math.e)
    ln_2 = math.log(2)

    @property
    def bytes(self) -> int:
        return self.bits // 8

    @property
    def fraction_bits(self) -> int:
        return int(np.finfo(self.dtype).nmant)

    @property
    def rounder(self) -> float:
        """The middle of the range in which numbers are one apart."""
        return 1.5 * 2.0**self.fraction_bits

    @property
    def exp_series(self) -> list[float]:
        """Of (e^r - 1) / r, highest power first."""
        return [1 / math.factorial(power) for power in range(self.exp_degree, 0, -1)]

    @property
    def exp_overflow(self) -> int:
        """An x whose nearest power of two to e^x is the first that is infinite."""
        return round(int(np.finfo(self.dtype).maxexp) * self.ln_2)


REALS = {
    "float32": Real("float32", "f32", "float", 32, exp_degree=6),
    "float64": Real("float64", "f64", "double", 64, exp_degree=12),
}
