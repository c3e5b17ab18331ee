"""Exact sums of integers: the instructions that can make them, and how they become the numbers
that a store takes. See templates/rescaling.c.j2."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ..c_text import Constants, c_float
from ..runtime.fixed_point import MOST_BITS
from ..runtime.weights import Weight, sum_terms, sums_of
from ..spec.models import Quantize
from ..targets import Target
from .arithmetic import (
    WHOLE_FLOAT32,
    Arithmetic,
    Span,
    integer_arithmetics,
    integer_headers,
    sum_span,
)
from .steps import sum_step

if TYPE_CHECKING:
    from ..ops.convolution import Conv


NARROW_QBITS = 24  # the most, of fractions that are data and are taken to fit int16
MOST_QUANTIZED_TERMS = 2**15  # their sum stays under 2^30, which leaves as much for a bias


@dataclass(frozen=True)
class Scales:
    """Of a quantised layer."""

    source: Quantize
    output_step: float


@dataclass(frozen=True)
class Rescaling:
    """In fixed point a result is ((sum + start) >> qbits) + lift, where the lift is a bias's whole
    steps. Quantised, it is (sum + start) * factor + rest, in float32 and in steps of the output.

    The start holds the other part of the bias, and what the samples' offset took from the sum.
    So no bias is rounded, and none overflows a sum.
    """

    arithmetic: Arithmetic
    offset: int  # taken from each pixel to make it a sample
    weight_dtype: str
    weight_count: int
    qbits: int | None  # None for fractions that are data, where packing finds it
    bias_dtype: str | None
    bias_qbits: int
    output_bits: int
    headers: tuple[str, ...]
    scales: Scales | None = None

    @property
    def zero(self) -> int:
        """The pixel that stands for 0."""
        return self.scales.source.zero_point if self.scales else 0

    @property
    def terms(self) -> tuple[str, ...]:
        """What is packed for each filter."""
        if self.scales:
            start = "float_start" if self.arithmetic.is_float else "start"
            return (start, "factor", "rest") if self.bias_dtype else (start, "factor")
        wanted = {"start": True, "shift": self.qbits is None, "lift": self.bias_dtype is not None}
        return tuple(term for term in wanted if wanted[term])

    @property
    def weights(self) -> int:
        """How many arrays packing reads for it, from the first on."""
        return 1 + (self.bias_dtype is not None) + (self.scales is not None)

    @property
    def most_lift(self) -> int:
        """A larger one is cut down to this, since it saturates every result either way."""
        return 1 << min(self.arithmetic.sum_bits - 2, MOST_BITS - 1)

    def is_exact_for(self, weights: Span, sums: Span, unsigned: bool = False) -> bool:
        """Narrowing takes the top bit for a sign, so `unsigned` sums need a shift."""
        arithmetic = self.arithmetic
        if self.scales:
            fits = arithmetic.weights.holds(weights) and arithmetic.whole_sums.holds(sums)
            return fits and arithmetic.sum_bits == 32
        if arithmetic.accumulator == "int64":
            return True
        least, most = (0, NARROW_QBITS) if self.qbits is None else (self.qbits, self.qbits)
        if most >= arithmetic.sum_bits or not arithmetic.weights.holds(weights):
            return False
        reach = max(-sums.low, sums.high) / 2**least + 2 ** (self.output_bits + 1)
        if self.bias_dtype and reach > self.most_lift:
            return False
        room = (
            Span.of(f"u{arithmetic.accumulator}") if unsigned and least else arithmetic.whole_sums
        )
        start = (3 if self.bias_dtype else 1) * 2**most // 2
        return room.holds(Span(sums.low, sums.high + start))

    @property
    def constants(self) -> Constants:
        values: dict[str, int | str] = {
            "QBITS": self.qbits or 0,
            "BIAS_QBITS": self.bias_qbits,
            "MOST_BITS": MOST_BITS,
            "MOST_LIFT": self.most_lift,
            "GIVEN_WEIGHTS": self.weight_count,
            "SAMPLE_OFFSET": self.offset,
        }
        if self.scales:
            values["ZERO_POINT"] = self.zero
            values["SOURCE_SCALE"] = c_float(self.scales.source.scale, "float32")
            values["OUTPUT_SCALE"] = c_float(self.scales.output_step, "float32")
        return {"The fixed point. A sample is a pixel less the offset.": values}


def rescaling_for(node: "Conv", arithmetic: Arithmetic, target: Target) -> Rescaling | None:
    """None if its samples can't hold the pixels."""
    fixed, source = node.fixed, node.sources[0]
    offset = arithmetic.offset_for(source.dtype)
    if offset is None:
        return None
    if source.quantize and arithmetic.is_float:  # padding then adds nothing, and can be skipped
        offset = source.quantize.zero_point
    step = sum_step(node.activation, node.output)
    return Rescaling(
        arithmetic=arithmetic,
        offset=offset,
        weight_dtype=node.weight.dtype,
        weight_count=math.prod(node.weight.shape),
        qbits=None if node.weight.pixels else fixed.qbits if fixed else 0,
        bias_dtype=node.bias.dtype if node.bias else None,
        bias_qbits=fixed.qbits if fixed and fixed.error_steps is None else 0,
        output_bits=8 * node.output.element_bytes,
        headers=integer_headers(target),
        scales=Scales(source.quantize, step) if source.quantize else None,
    )


def tile_rescalings(node: "Conv", target: Target) -> list[Rescaling]:
    """For the register tile: the fastest that is exact, and the fastest of one tap to a lane."""
    arithmetics = (WHOLE_FLOAT32, *integer_arithmetics(target))
    usable = (rescaling_for(node, each, target) for each in arithmetics if each.fills_lanes)
    exact = [each for each in usable if each and is_exact(node, each)]
    exact.sort(key=lambda each: each.arithmetic.cost * each.arithmetic.sample_bytes)
    return list(dict.fromkeys((exact[0], next(e for e in exact if e.arithmetic.taps == 1))))


def is_exact(node: "Conv", rescaling: Rescaling) -> bool:
    """For all of the node's sums, and any pixels."""
    pixels = Span.of(node.sources[0].dtype)
    if rescaling.scales:
        pixels = Span(pixels.low - rescaling.offset, pixels.high - rescaling.offset)
    return rescaling.is_exact_for(*_spans(node.weight, pixels))


@lru_cache(maxsize=2)  # each instruction asks
def _spans(weight: Weight, pixels: Span) -> tuple[Span, Span]:
    """Of the weights, and of all sums and parts of sums."""
    if weight.values is not None:
        rows = np.array(weight.values, np.float64)[sums_of(weight)]
        return Span(rows.min(), rows.max()), sum_span(rows, pixels)
    weights = data_span(weight)
    terms = sum_terms(weight)
    return weights, sum_span(np.array([[weights.low], [weights.high]], float) * terms, pixels)


def data_span(weight: Weight) -> Span:
    """The integers that it may hold, or that its fractions may become."""
    return Span.of("int64" if weight.dtype == "float64" else weight.dtype)
