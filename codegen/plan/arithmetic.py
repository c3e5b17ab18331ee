"""The floating-point types that kernels compute in, and the constants of their functions."""

import math
from bisect import bisect
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from .series import DOUBLE, GELU_CUBIC, GELU_LINEAR, LN_2, SINGLE, Series

_SHORT_BITS = 16  # after the point, so that products with small whole numbers are exact


@dataclass(frozen=True)
class Real:
    dtype: str
    prefix: str  # of its operations in templates/simd
    c_type: str
    bits: int
    series: Series = field(repr=False, compare=False)

    log2_e = math.log2(math.e)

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
    def exponent_bias(self) -> int:
        return int(np.finfo(self.dtype).maxexp) - 1

    @property
    def least_normal(self) -> float:
        return float(np.finfo(self.dtype).tiny)

    @property
    def exp_overflow(self) -> int:
        """An x whose nearest power of two to e^x is the first that is infinite."""
        return round((self.exponent_bias + 1) * LN_2)

    @property
    def exp_underflow(self) -> int:
        """An x whose nearest power of two to e^x has the exponent of zero."""
        return round(-self.exponent_bias * LN_2)

    @property
    def exp_limit(self) -> int:
        """Beyond this magnitude of x, e^x rounds to zero or to infinity."""
        return math.ceil((self.exponent_bias + self.fraction_bits + 1) * LN_2)

    @property
    def ln_2(self) -> tuple[float, float]:
        return _short_and_rest(LN_2, 2 * _SHORT_BITS if self.bits == 64 else _SHORT_BITS)

    @property
    def gelu_linear(self) -> tuple[float, float]:
        return _short_and_rest(GELU_LINEAR, _SHORT_BITS)

    @property
    def gelu_cubic(self) -> tuple[float, float]:
        return _short_and_rest(GELU_CUBIC, self.fraction_bits)

    @property
    def gelu_limit(self) -> float:
        """Where gelu's exponential underflows."""
        return math.sqrt(-2 * self.exp_underflow)

    @property
    def gelu_tanh_limit(self) -> float:
        """The same of gelu_tanh, in thousandths."""

        def exponent(thousandths: int) -> Fraction:
            x = Fraction(thousandths, 1000)
            return GELU_LINEAR * x + GELU_CUBIC * x**3

        return bisect(range(100_000), Fraction(-self.exp_underflow), key=exponent) / 1000


def _short_and_rest(value: Fraction, bits: int) -> tuple[float, float]:
    """Two floats whose sum is nearer to it than one can be."""
    short = Fraction(round(value * 2**bits), 2**bits)
    return float(short), float(value - short)


REALS = {
    "float32": Real("float32", "f32", "float", 32, SINGLE),
    "float64": Real("float64", "f64", "double", 64, DOUBLE),
}
