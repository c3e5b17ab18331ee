"""How numbers are computed with: the multiply-accumulate instructions that sums run on, for floats
and integers alike, and the floating-point types that pointwise ops work in."""

import math
from bisect import bisect
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..runtime.fixed_point import Reals
from ..targets import Target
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


@dataclass(frozen=True)
class Span:
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float

    @classmethod
    def of(cls, dtype: str) -> "Span":
        if np.dtype(dtype).kind == "f":
            return cls(float(np.finfo(dtype).min), float(np.finfo(dtype).max))
        return cls(np.iinfo(dtype).min, np.iinfo(dtype).max)

    def holds(self, other: "Span") -> bool:
        return self.low <= other.low and other.high <= self.high


def sum_span(rows: Reals, pixels: Span) -> Span:
    """The last axis holds the weights of one sum."""
    gain, loss = rows.clip(min=0).sum(axis=-1), rows.clip(max=0).sum(axis=-1)
    lows, highs = gain * pixels.low + loss * pixels.high, gain * pixels.high + loss * pixels.low
    return Span(float(lows.min()), float(highs.max()))


WHOLE_DOUBLES = Span(1 - 2.0**53, 2.0**53 - 1)


class Spelling(NamedTuple):
    """The C for vectors of one kind of word."""

    vector: str
    zero: str
    splat: str
    load: str
    pin: str  # keeps a vector in a register; empty where compilers are left to it
    repeat: str = ""  # the words at an address, where their memory has another type


_SPELLINGS = {
    "uint32": Spelling(
        "cg_u32v", "cg_splat_word(0)", "cg_splat_word", "cg_load_vector", "", "cg_repeat_word"
    ),
    "uint64": Spelling(
        "cg_u64v",
        "cg_splat_long(0)",
        "cg_splat_long",
        "(cg_u64v)cg_load_vector",
        "",
        "cg_repeat_long",
    ),
    "float32": Spelling("f32v", "f32_zero()", "f32_splat", "f32_load", "f32_in_register"),
    "float64": Spelling("f64v", "f64_zero()", "f64_splat", "f64_load", "f64_in_register"),
}


def size_of(dtype: str) -> int:
    return np.dtype(dtype).itemsize


@dataclass(frozen=True)
class Arithmetic:
    """Adds the products of `taps` samples and a word of as many weights to each lane of a sum.

    Integer sums wrap, so only the final sum has to fit its lane.
    """

    instruction: str  # templates/arithmetic defines it
    taps: int
    sample: str
    weight: str
    accumulator: str
    operations: int = 1  # 2 where the addition is separate
    cycles: float = 0.5
    # The most that a word's positive weights, or its negative ones, may add up to.
    word_limit: int | None = None

    @property
    def is_float(self) -> bool:
        return self.accumulator.startswith("float")

    @property
    def wraps_operands(self) -> bool:
        """Operands as wide as the sum may wrap as well."""
        return not self.is_float and size_of(self.sample) == size_of(self.accumulator)

    @property
    def weights(self) -> Span:
        if size_of(self.weight) == 8:
            return WHOLE_DOUBLES
        return Span.of("int32" if self.wraps_operands else self.weight)

    @property
    def whole_sums(self) -> Span:
        """Those that it makes exactly."""
        if not self.is_float:
            return Span.of(self.accumulator)
        most = 2.0 ** (REALS[self.accumulator].fraction_bits + 1) - 1
        return Span(-most, most)

    @property
    def sample_bytes(self) -> int:
        return size_of(self.sample)

    @property
    def fills_lanes(self) -> bool:
        """Whether its words are as wide as its sums and a float, as the register tile needs."""
        return 32 <= 8 * self.taps * self.sample_bytes == self.sum_bits

    @property
    def cost(self) -> float:
        """In FMAs. On Zen 3, pmaddwd and an addition reach three quarters of their rate."""
        return 2 * self.cycles * (4 / 3 if self.operations > 1 else 1)

    @property
    def weight_bits(self) -> int:
        return 8 * size_of(self.weight)

    @property
    def sum_bits(self) -> int:
        return 8 * size_of(self.accumulator)

    @property
    def c(self) -> Spelling:
        return _SPELLINGS[self.word]

    @property
    def mac(self) -> str:
        """The C function of (sums, samples, weights)."""
        return f"cg_mac_{self.instruction}"

    @property
    def word(self) -> str:
        return self.accumulator if self.is_float else f"uint{max(self.sum_bits, 32)}"

    def offset_for(self, dtype: str) -> int | None:
        """What to subtract from pixels of `dtype` to make them samples; None if nothing will do."""
        pixels, samples = Span.of(dtype), Span.of(self.sample)
        if samples.holds(pixels):
            return 0
        return int(pixels.low - samples.low) if size_of(dtype) == size_of(self.sample) else None


def _floats(dtype: str, prefix: str = "") -> Arithmetic:
    return Arithmetic(prefix + REALS[dtype].prefix, 1, dtype, dtype, dtype)


FMA = {dtype: _floats(dtype) for dtype in REALS}
# A weight of -0 is no tap.
MARKED_FMA = {dtype: _floats(dtype, "marked_") for dtype in REALS}
# Exact for all weights of 16 bits: 255 x 255 products of 32 bits stay under 2^53.
_WHOLE_FLOAT64 = _floats("float64")
WHOLE_FLOAT32 = _floats("float32")

# pmaddubsw saturates the sum of its two products: 255 * 128 is the most that stays clear.
_BYTE_PAIRS = Arithmetic("pair_u8_s8", 2, "uint8", "int8", "int16", operations=2, word_limit=128)


def short_pairs(target: Target) -> Arithmetic:
    """Every target has it, but only x86 as an instruction."""
    pairs = Arithmetic("pair_s16", 2, "int16", "int16", "int32", 1 if target.dot_product else 2)
    if target.machine == "x86_64":
        return pairs
    return replace(pairs, operations=4, cycles=1.5 if target.machine else 4)


def integer_arithmetics(target: Target) -> tuple[Arithmetic, ...]:
    separate = 1 if target.machine == "aarch64" else 2
    found = [
        Arithmetic("s16", 1, "int16", "int16", "int16", separate),
        # Most CPUs multiply 32-bit lanes at half their usual rate.
        Arithmetic("s32", 1, "int32", "int32", "int32", separate, cycles=0.9),
        _WHOLE_FLOAT64,
        # Few CPUs multiply 64-bit lanes in one step.
        Arithmetic("s64", 1, "int64", "int64", "int64", operations=6, cycles=2),
    ]
    if target.machine == "x86_64":
        found += [_BYTE_PAIRS, short_pairs(target)]
        if target.dot_product:
            found.append(Arithmetic("dot_u8_s8", 4, "uint8", "int8", "int32"))
            found.append(Arithmetic("dot_s8_u8", 4, "int8", "uint8", "int32"))
    elif target.machine == "aarch64":
        found.append(Arithmetic("long_s16", 1, "int16", "int16", "int32"))
        if target.dot_product:
            found.append(Arithmetic("dot_u8", 4, "uint8", "uint8", "int32"))
            found.append(Arithmetic("dot_s8", 4, "int8", "int8", "int32"))
    return tuple(found)


FLOAT_HEADERS = ("arithmetic/floats.h.j2",)


def integer_headers(target: Target) -> tuple[str, ...]:
    own = {"x86_64": "x86.h.j2", "aarch64": "neon.h.j2", None: "portable.h"}[target.machine]
    return ("arithmetic/integers.h", f"arithmetic/{own}", "arithmetic/fixed_point.h")
