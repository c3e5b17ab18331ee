"""Chains on quantised tensors. They count in steps of the output, and round once, at the end.

A vector holds a quantised tensor as its integers. Each float operation here is rounded on its
own, so all targets give the same bits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..graph.nodes import Tensor
from ..runtime.weights import Weight
from . import formula as v
from .arithmetic import REALS, Real, Span
from .chain import Chain
from .formula import ARGUMENT, VALUE, Formula
from .pointwise import Pointwise

if TYPE_CHECKING:
    from ..ops.activation import Activation

# These commute with a change of scale, and are exact in float32 or round once.
STEPWISE_ACTIVATIONS = ("relu", "relu6", "clip", "leaky_relu", "prelu", "abs")
_NOISE = 2.0**30  # adding this to a double drops what roundings left beside a tie


def step_of(tensor: Tensor) -> float:
    return tensor.quantize.scale if tensor.quantize else 1.0


def dequantized(x: Formula, tensor: Tensor) -> Formula:
    """The values that a tensor's elements stand for."""
    form = tensor.quantize
    return (x - form.zero_point) * form.scale if form else x


def sum_step(activation: "Activation | None", output: Tensor) -> float:
    """What a quantised layer's rescaled sums count."""
    return step_of(output) if is_stepwise(activation) else 1.0


def is_stepwise(activation: "Activation | None") -> bool:
    return not activation or activation.kind in STEPWISE_ACTIVATIONS


def finished_sum(activation: "Activation | None", output: Tensor) -> Chain:
    """From a quantised layer's rescaled sums to what is stored."""
    if not activation or is_stepwise(activation):
        return finished(Chain(), activation, output, REALS["float32"], is_finite=True)
    # In float32 other functions would differ among targets.
    chain = activation.extend_chain(Chain()).then("rescale", VALUE / step_of(output))
    formula = VALUE
    for op in finished(chain, None, output, REALS["float64"], is_finite=False).vector_ops:
        formula = op.formula.of(formula)
    chain = Chain().in_doubles(activation.kind, formula)
    whole = VALUE + REALS["float32"].rounder
    return chain.then("quantize", VALUE, whole) if output.quantize else chain


def finished(
    chain: Chain, activation: "Activation | None", output: Tensor, real: Real, is_finite: bool
) -> Chain:
    """From steps of the output, through the activation, to what is stored."""
    bounds = Span(-math.inf, math.inf)
    if activation and activation.bounds:
        with np.errstate(over="ignore"):
            bounds = Span(
                *(np.array(activation.bounds, "f") / np.float32(step_of(output))).tolist()
            )
    elif activation:
        chain = activation.extend_chain(chain)
    if not output.quantize:
        is_bounded = activation and activation.bounds
        return chain.then("clip", v.clip(VALUE, bounds.low, bounds.high)) if is_bounded else chain
    zero, limits = output.quantize.zero_point, Span.of(output.dtype)
    low, high = np.clip([bounds.low, bounds.high], limits.low - zero, limits.high - zero).tolist()
    steps = VALUE + _NOISE * 1.5 - _NOISE * 1.5 if real.bits == 64 else VALUE
    if not is_finite:
        whole = v.saturate(steps, low, high)
        return chain.then("quantize", whole + zero, whole + (real.rounder + zero))
    rounded = v.clip(steps, low, high) + real.rounder
    # An even zero point moves no tie, so one addition does for both.
    low_bits = rounded + zero if zero % 2 else v.clip(steps, low, high) + (real.rounder + zero)
    return chain.then("quantize", rounded - (real.rounder - zero), low_bits)


@dataclass(frozen=True, kw_only=True)
class Stepwise(Pointwise):
    """Brings its sources to the output's scale, and combines or activates them.

    With neither an operator nor an activation, it quantises, dequantises or rescales.
    """

    operator: Callable[[Formula, Formula], Formula] | None = None
    activation: "Activation | None" = None

    @property
    def weights(self) -> tuple[Weight, ...]:
        return self.activation.weights if self.activation else ()

    def takes(self, value: Tensor, real: Real) -> bool:
        return value.quantize is not None or super().takes(value, real)

    def extend_chain(self, chain: Chain, value: Tensor) -> Chain:
        held = self.sources.index(value)
        chain = chain.then("rescale", self._in_steps(VALUE, held))
        for number, source in enumerate(self.sources):
            if self.operator and number != held:
                operands = VALUE, self._in_steps(ARGUMENT, number)
                formula = self.operator(*operands[:: 1 if number > held else -1])
                chain = chain.with_operand(self.op, formula, source)
        is_finite = all(source.quantize for source in self.sources)
        return finished(chain, self.activation, self.output, self.real, is_finite)

    def _in_steps(self, x: Formula, number: int) -> Formula:
        source, step = self.sources[number], step_of(self.output)
        if not source.quantize:
            return x * (1 / step) if self.output.quantize and self.real.bits == 64 else x / step
        scale = source.quantize.scale
        if self.op == "multiply":  # the first factor takes all the scales
            scale = step if number else math.prod(map(step_of, self.sources))
        x = x - source.quantize.zero_point if source.quantize.zero_point else x
        return x if scale == step else v.rounded(x * (scale / step))
