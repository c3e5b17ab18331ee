"""The multiply-accumulate instructions that a filter can run on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...targets import Target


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


WHOLE_DOUBLES = Span(1 - 2.0**53, 2.0**53 - 1)


class _WordInC(NamedTuple):
    vector: str
    splat: str
    kind: str


_WORDS = {
    "uint32": _WordInC("cg_u32v", "cg_splat_word", "CG_INTEGER_WORDS"),
    "uint64": _WordInC("cg_u64v", "cg_splat_long", "CG_LONG_WORDS"),
    "float32": _WordInC("f32v", "f32_splat", "CG_FLOAT_WORDS"),
    "float64": _WordInC("f64v", "f64_splat", "CG_DOUBLE_WORDS"),
}


def size_of(dtype: str) -> int:
    return np.dtype(dtype).itemsize


@dataclass(frozen=True)
class Multiplier:
    """Adds the products of `taps` samples and a word of as many weights to each lane of a sum.

    Integer sums wrap, so only the final sum has to fit its lane.
    """

    name: str  # templates/filter defines cg_mac_NAME
    taps: int
    sample: str
    weight: str
    total: str
    instructions: int = 1  # 2 where the addition is separate
    cycles: float = 0.5
    # The most that a word's positive weights, or its negative ones, may add up to.
    word_limit: int | None = None
    takes_zeros: bool = True  # a zero is no tap, but 0 times a NaN or an infinity is NaN

    @property
    def is_float(self) -> bool:
        return self.total.startswith("float")

    @property
    def wraps_operands(self) -> bool:
        """Operands as wide as the sum may wrap as well."""
        return not self.is_float and size_of(self.sample) == size_of(self.total)

    @property
    def weights(self) -> Span:
        if size_of(self.weight) == 8:
            return WHOLE_DOUBLES
        return Span.of("int32" if self.wraps_operands else self.weight)

    @property
    def weight_bits(self) -> int:
        return 8 * size_of(self.weight)

    @property
    def sum_bits(self) -> int:
        return 8 * size_of(self.total)

    @property
    def most_qbits(self) -> int:
        """cg_floor_doubles adds whole numbers of 17 bits to the shifted sum, exactly."""
        return 53 - 17 if self.total == "float64" else self.sum_bits - 1

    @property
    def vector(self) -> str:
        return _WORDS[self.word].vector

    @property
    def splat(self) -> str:
        return _WORDS[self.word].splat

    @property
    def word_kind(self) -> str:
        return _WORDS[self.word].kind

    @property
    def word(self) -> str:
        return self.total if self.is_float else f"uint{max(self.sum_bits, 32)}"

    def offset_for(self, dtype: str) -> int | None:
        """What to subtract from pixels of `dtype` to make them samples; None if nothing will do."""
        pixels, samples = Span.of(dtype), Span.of(self.sample)
        if samples.holds(pixels):
            return 0
        return int(pixels.low - samples.low) if size_of(dtype) == size_of(self.sample) else None


FLOAT_MULTIPLIERS = (
    Multiplier("f32", 1, "float32", "float32", "float32", takes_zeros=False),
    Multiplier("masked_f32", 1, "float32", "float32", "float32", instructions=2, cycles=0.7),
)
# Exact for all weights of 16 bits: 255 x 255 products of 32 bits stay under 2^53.
_FLOAT64 = Multiplier("f64", 1, "float64", "float64", "float64")

# pmaddubsw saturates the sum of its two products: 255 * 128 is the most that stays clear.
_BYTE_PAIRS = Multiplier("pair_u8_s8", 2, "uint8", "int8", "int16", instructions=2, word_limit=128)


def integer_multipliers(target: Target) -> tuple[Multiplier, ...]:
    separate = 1 if target.machine == "aarch64" else 2
    found = [
        Multiplier("s16", 1, "int16", "int16", "int16", separate),
        # Most CPUs multiply 32-bit lanes at half their usual rate.
        Multiplier("s32", 1, "int32", "int32", "int32", separate, cycles=0.9),
        _FLOAT64,
        # Few CPUs multiply 64-bit lanes in one step.
        Multiplier("s64", 1, "int64", "int64", "int64", instructions=6, cycles=2),
    ]
    if target.machine == "x86_64":
        fused = 1 if target.dot_product else 2
        found += [_BYTE_PAIRS, Multiplier("pair_s16", 2, "int16", "int16", "int32", fused)]
        if target.dot_product:
            found.append(Multiplier("dot_u8_s8", 4, "uint8", "int8", "int32"))
            found.append(Multiplier("dot_s8_u8", 4, "int8", "uint8", "int32"))
    elif target.machine == "aarch64":
        found.append(Multiplier("long_s16", 1, "int16", "int16", "int32"))
        if target.dot_product:
            found.append(Multiplier("dot_u8", 4, "uint8", "uint8", "int32"))
            found.append(Multiplier("dot_s8", 4, "int8", "int8", "int32"))
    return tuple(found)
