"""The ops that change each element alone."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..ops.activation import Activated, ActivationOp
from ..ops.affine import AffineOp
from ..ops.cast import CastOp
from ..runtime.weights import Array
from ..spec.models import Op
from .tensors import Tensor, Weights, pixelwise


def _leaky(x: Array, slope: Any) -> Array:
    return np.where(x < 0, x * slope, x)


def _each(function: Callable[[float], float], x: Array) -> Array:
    """For the functions that NumPy lacks."""
    return np.fromiter(map(function, x.flat), np.float64, x.size).reshape(x.shape)


def _gated(x: Array, gate: Array) -> Array:
    """A gate that is shut gives 0, for an infinity too."""
    return np.where(gate == 0, 0.0, x * gate)


def _ramp(x: Array, line: tuple[float, float] | None) -> Array:
    return np.clip(line[0] * x + line[1] if line else (x + 3) / 6, 0, 1)


def _gelu_tanh(x: Array, _: None) -> Array:
    # (1 + tanh u) / 2, in a form that keeps its precision below zero.
    return _gated(x, 1 / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))


def _power(x: Array, exponent: float) -> Array:
    return np.sqrt(x) ** (2 * exponent) if abs(exponent) == 0.5 else np.power(x, exponent)


# Each takes the values, and the activation's argument or slopes.
ACTIVATIONS: dict[str, Callable[[Array, Any], Array]] = {
    "relu": lambda x, _: np.where(x < 0, 0.0, x),
    "relu6": lambda x, _: np.clip(x, 0, 6),
    "clip": lambda x, bounds: np.clip(x, *bounds),
    "leaky_relu": _leaky,
    "prelu": _leaky,
    "tanh": lambda x, _: np.tanh(x),
    "sigmoid": lambda x, _: 1 / (1 + np.exp(-x)),
    "silu": lambda x, _: x / (1 + np.exp(-x)),
    "hardsigmoid": _ramp,
    "hardswish": lambda x, _: _gated(x, _ramp(x, None)),
    "gelu": lambda x, _: _gated(x, _each(math.erfc, -x / math.sqrt(2)) / 2),
    "gelu_tanh": _gelu_tanh,
    "elu": lambda x, alpha: np.where(x < 0, (1 if alpha is None else alpha) * np.expm1(x), x),
    "mish": lambda x, _: _gated(x, np.tanh(np.logaddexp(0, x))),
    "softplus": lambda x, _: np.logaddexp(0, x),
    "abs": lambda x, _: np.abs(x),
    "sqrt": lambda x, _: np.sqrt(x),
    "exp": lambda x, _: np.exp(x),
    "log": lambda x, _: np.log(x),
    "erf": lambda x, _: _each(math.erf, x),
    "power": _power,
    "isnan": lambda x, _: np.isnan(x).astype(np.float64),
    "replace_nan": lambda x, value: np.where(np.isnan(x), value, x),
}


def activated(op: Op, weights: Weights, tensor: Tensor) -> Tensor:
    """`tensor` after the op's activation, if it has one."""
    if not isinstance(op, Activated) or not op.activation:
        return tensor
    function = ACTIVATIONS[op.activation.kind]
    argument = weights.get("slope", op.activation.argument)
    if np.dtype(tensor.dtype).kind != "f":
        return tensor.then(lambda x: saturate(function(x.astype(float), argument), tensor.dtype))
    return tensor.then(lambda x: function(x, argument))


def activation(op: ActivationOp, weights: Weights, source: Tensor) -> Tensor:
    """What its activation is then applied to."""
    return pixelwise(lambda x: x.astype(np.float64), source)


def arithmetic(combine: np.ufunc, op: Op, weights: Weights, *sources: Tensor) -> Tensor:
    dtype = sources[0].dtype

    def from_left_to_right(y: Array, *others: Array) -> Array:
        for other in others:
            # float64 is exact for every 32-bit result that does not saturate.
            y = combine(y, other, dtype=np.float64)
            y = y if np.dtype(dtype).kind == "f" else saturate(y, dtype)
        return y

    return pixelwise(from_left_to_right, *sources)


def affine(op: AffineOp, weights: Weights, source: Tensor) -> Tensor:
    weight, bias = weights.get("weight", 1.0), weights.get("bias", -0.0)
    return pixelwise(lambda x: x.astype(np.float64) * weight + bias, source)


def cast(op: CastOp, weights: Weights, source: Tensor) -> Tensor:
    dtype = str(op.dtype)

    def convert(x: Array) -> Array:
        y = x.astype(np.float64) * op.scale
        return y.astype(dtype) if np.dtype(dtype).kind == "f" else saturate(y, dtype)

    return replace(pixelwise(convert, source), dtype=dtype)


def saturate(x: Array, dtype: str) -> Array:
    """Rounds to an integer dtype: ties go to even, and NaN to 0."""
    limits = np.iinfo(dtype)
    rounded = np.rint(np.nan_to_num(x)) if x.dtype.kind == "f" else x
    return np.asarray(np.clip(rounded, limits.min, limits.max), dtype)
