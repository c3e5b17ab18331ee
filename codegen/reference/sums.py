"""The ops that take in a whole axis: reduce, norm, softmax and linear."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..ops.linear import LinearOp
from ..ops.norm import NormOp
from ..ops.reduce import ReduceOp
from ..ops.softmax import SoftmaxOp
from ..runtime.weights import Array
from .tensors import PIECE_ELEMENTS, Indices, Read, Tensor, Weights, one_pixel, pixelwise

_Fold = Callable[..., Array]
_FOLDS: dict[str, _Fold] = {"mean": np.mean, "sum": np.sum, "max": np.max, "min": np.min}
_BLOCK_PIXELS = 256


def reduced(op: ReduceOp, weights: Weights, source: Tensor) -> Tensor:
    if op.over == "channels":
        folded = pixelwise(lambda x: _along(_FOLDS[op.kind], x, 1), source)
        return replace(folded, shape=(1, *source.shape[1:]))
    return _over_space(op.kind, source, source.shape[0] if op.over == "space" else 1)


def softmax(op: SoftmaxOp, weights: Weights, source: Tensor) -> Tensor:
    def shares(x: Array) -> Array:
        powers = np.exp(x - _along(np.max, x, 1))
        return np.asarray(powers / _along(np.sum, powers, 1))

    return pixelwise(shares, source)


def norm(op: NormOp, weights: Weights, source: Tensor) -> Tensor:
    channels = source.shape[0]

    def mean(tensor: Tensor) -> Tensor:
        if op.over == "channels":
            means = pixelwise(lambda x: _along(np.mean, x, 1), tensor)
            return replace(means, shape=(1, *tensor.shape[1:]))
        groups = op.groups or channels
        spread = _over_space("mean", tensor, groups).then(
            lambda means: means.repeat(channels // groups, axis=1)
        )
        return replace(spread, shape=(channels, *spread.shape[1:]))

    def result(x: Array, centre: Array, variance: Array) -> Array:
        unit = (x - centre) / np.sqrt(variance + op.epsilon)
        return np.asarray(unit * weights.get("weight", 1.0) + weights.get("bias", 0.0))

    centres = mean(source)
    squares = pixelwise(lambda x, centre: (x - centre) ** 2, source, centres)
    return pixelwise(result, source, centres, mean(squares))


def linear(op: LinearOp, weights: Weights, source: Tensor) -> Tensor:
    weight = weights["weight"]

    def products(x: Array) -> Array:
        features = x.reshape(len(x), -1).astype(np.float64)
        blocks = np.array_split(weight, math.ceil(weight.size / PIECE_ELEMENTS))
        y = np.concatenate([features @ block.astype(np.float64).T for block in blocks], axis=1)
        return np.asarray(y.reshape(*y.shape, *[1] * source.rank) + weights.get("bias", 0.0))

    return one_pixel(products, source, op.filters)


def _over_space(kind: str, source: Tensor, groups: int) -> Tensor:
    """Each block of rows first, so that the source need not be whole."""
    (channels, height, *others), ones = source.shape, [1] * source.rank
    block = -(-_BLOCK_PIXELS // math.prod(others))
    fold = _FOLDS["sum" if kind == "mean" else kind]
    join = {"max": np.maximum, "min": np.minimum}.get(kind, np.add)

    def reads(blocks: Indices) -> list[Indices]:
        rows = np.add.outer(blocks * block, np.arange(block))
        return [rows[rows < height]]

    def of_blocks(blocks: Indices, read: Read) -> Array:
        x = read(*reads(blocks))
        rows = _along(fold, x.reshape(*x.shape[:3], -1), 3)
        joined = join.reduceat(rows, np.arange(len(blocks)) * block, axis=2)
        return joined.reshape(len(x), channels, len(blocks), *ones[1:])

    def of_all(x: Array) -> Array:
        y = _along(fold, x.reshape(len(x), groups, -1), 2).reshape(len(x), groups, *ones)
        return y / (math.prod(source.shape) // groups) if kind == "mean" else y

    shape = channels, -(-height // block), *ones[1:]
    return one_pixel(of_all, Tensor(shape, source.dtype, (source,), of_blocks, reads), groups)


def _along(fold: _Fold, x: Array, axis: int) -> Array:
    """NumPy sums in pairs, and so accurately, only along an axis that is dense."""
    return np.expand_dims(fold(np.ascontiguousarray(np.moveaxis(x, axis, -1), float), -1), axis)
