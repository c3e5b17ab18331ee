"""Exact sums of integers: the instructions that can make them, and how they become the numbers
that a store takes. See templates/rescaling.c.j2."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..c_text import Constants
from ..runtime.fixed_point import MOST_BITS
from ..runtime.weights import Weight, sums_of
from ..targets import Target
from .arithmetic import (
    WHOLE_FLOAT32,
    Arithmetic,
    Span,
    integer_arithmetics,
    integer_headers,
    sum_span,
)

if TYPE_CHECKING:
    from ..ops.convolution import Conv


@dataclass(frozen=True)
class Rescaling:
    """A result is ((sum + start) >> qbits) + lift.

    The lift is a bias's whole steps. The start holds the rest of it, the rounding, and what the
    samples' offset took from the sum. So no bias is rounded, and none overflows a sum.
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

    @property
    def terms(self) -> tuple[str, ...]:
        """What is packed for each filter."""
        wanted = {"start": True, "shift": self.qbits is None, "lift": self.bias_dtype is not None}
        return tuple(term for term in wanted if wanted[term])

    @property
    def weights(self) -> int:
        """How many arrays packing reads for it, from the first on."""
        return 1 + (self.bias_dtype is not None)

    @property
    def most_lift(self) -> int:
        """A larger one is cut down to this, since it saturates every result either way."""
        return 1 << min(self.arithmetic.sum_bits - 2, MOST_BITS - 1)

    def is_exact_for(self, weights: Span, sums: Span, unsigned: bool = False) -> bool:
        """Narrowing takes the top bit for a sign, so `unsigned` sums need a shift."""
        arithmetic, unit = self.arithmetic, 1 << (self.qbits or 0)
        if arithmetic.accumulator == "int64":
            return True
        if self.qbits is None or not arithmetic.weights.holds(weights):
            return False
        reach = max(-sums.low, sums.high) / unit + 2 ** (self.output_bits + 1)
        if self.qbits >= arithmetic.sum_bits or (self.bias_dtype and reach > self.most_lift):
            return False
        room = (
            Span.of(f"u{arithmetic.accumulator}")
            if unsigned and unit > 1
            else arithmetic.whole_sums
        )
        start = 3 * unit // 2 if self.bias_dtype else unit // 2
        return room.holds(Span(sums.low, sums.high + start))

    @property
    def constants(self) -> Constants:
        values = {
            "QBITS": self.qbits or 0,
            "BIAS_QBITS": self.bias_qbits,
            "MOST_BITS": MOST_BITS,
            "MOST_LIFT": self.most_lift,
            "GIVEN_WEIGHTS": self.weight_count,
            "SAMPLE_OFFSET": self.offset,
        }
        return {"The fixed point. A sample is a pixel less the offset.": values}


def rescaling_for(node: "Conv", arithmetic: Arithmetic, target: Target) -> Rescaling | None:
    """None if its samples can't hold the pixels."""
    assert node.fixed
    offset = arithmetic.offset_for(node.sources[0].dtype)
    if offset is None:
        return None
    return Rescaling(
        arithmetic=arithmetic,
        offset=offset,
        weight_dtype=node.weight.dtype,
        weight_count=math.prod(node.weight.shape),
        qbits=None if node.weight.pixels else node.fixed.qbits,
        bias_dtype=node.bias.dtype if node.bias else None,
        bias_qbits=node.fixed.qbits if node.fixed.error_steps is None else 0,
        output_bits=8 * node.output.element_bytes,
        headers=integer_headers(target),
    )


def tile_rescalings(node: "Conv", target: Target) -> list[Rescaling]:
    """For the register tile: the fastest that is exact, and the fastest of one tap to a lane."""
    weights, sums = _spans(node.weight, Span.of(node.sources[0].dtype))
    arithmetics = (WHOLE_FLOAT32, *integer_arithmetics(target))
    usable = (rescaling_for(node, each, target) for each in arithmetics if each.fills_lanes)
    exact = [each for each in usable if each and each.is_exact_for(weights, sums)]
    exact.sort(key=lambda each: each.arithmetic.cost * each.arithmetic.sample_bytes)
    return list(dict.fromkeys((exact[0], next(e for e in exact if e.arithmetic.taps == 1))))


def _spans(weight: Weight, pixels: Span) -> tuple[Span, Span]:
    """Of the weights, and of all sums and parts of sums."""
    if weight.values is not None:
        rows = np.array(weight.values, np.float64)[sums_of(weight)]
        return Span(rows.min(), rows.max()), sum_span(rows, pixels)
    weights = Span.of("int64" if weight.pixels else weight.dtype)
    terms = sums_of(weight).shape[-1]
    return weights, sum_span(np.array([[weights.low], [weights.high]], float) * terms, pixels)
