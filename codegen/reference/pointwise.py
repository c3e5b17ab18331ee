"""The ops that change each element alone."""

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
}


def activated(op: Op, weights: Weights, tensor: Tensor) -> Tensor:
    """`tensor` after the op's activation, if it has one."""
    if not isinstance(op, Activated) or not op.activation:
        return tensor
    function = ACTIVATIONS[op.activation.kind]
    argument = weights.get("slope", op.activation.argument)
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
    def convert(x: Array) -> Array:
        y = x.astype(np.float64) * op.scale
        return y.astype(op.dtype) if np.dtype(op.dtype).kind == "f" else saturate(y, op.dtype)

    return replace(pixelwise(convert, source), dtype=op.dtype)


def saturate(x: Array, dtype: str) -> Array:
    """Rounds to an integer dtype: ties go to even, and NaN to 0."""
    limits = np.iinfo(dtype)
    rounded = np.rint(np.nan_to_num(x)) if x.dtype.kind == "f" else x
    return np.asarray(np.clip(rounded, limits.min, limits.max), dtype)
