"""Pools and resizes, one axis after the other."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..ops.pool import AvgPoolOp, MaxPoolOp, PoolOp
from ..ops.resize import ResizeOp
from ..runtime.weights import Array
from .tensors import OUTSIDE, Indices, Read, Tensor, Weights
from .windows import same_padding

_HALF = Fraction(1, 2)


@dataclass(frozen=True)
class _Axis:
    """Both are by tap, and then by output."""

    pixels: Indices
    weights: Array


def _resampled(source: Tensor, down: _Axis, across: _Axis, join: np.ufunc, start: float) -> Tensor:
    def along_last(x: Array, pixels: Indices, weights: Array) -> Array:
        y = np.full((*x.shape[:-1], pixels.shape[1]), start)
        for places, factors in zip(pixels, weights, strict=True):
            if (taps := (places != OUTSIDE) & (factors != 0)).any():
                join(y, x[..., places] * factors, out=y, where=taps)
        return y

    def compute(rows: Indices, read: Read) -> Array:
        pixels = down.pixels[:, rows]
        needed = np.unique(pixels[pixels != OUTSIDE])
        places = np.where(pixels == OUTSIDE, OUTSIDE, np.searchsorted(needed, pixels))
        lines = along_last(read(needed).swapaxes(2, 3), places, down.weights[:, rows])
        y = along_last(lines.swapaxes(2, 3), across.pixels, across.weights)
        if np.dtype(source.dtype).kind == "f":
            return y
        return np.asarray(np.maximum(y, np.iinfo(source.dtype).min), source.dtype)

    shape = source.shape[0], down.pixels.shape[1], across.pixels.shape[1]
    return Tensor(shape, source.dtype, (source,), compute, lambda rows: down.pixels[:, rows])


def max_pool(op: MaxPoolOp, weights: Weights, source: Tensor) -> Tensor:
    down, across = (_pool_axis(op, axis, size) for axis, size in enumerate(source.shape[1:]))
    return _resampled(source, down, across, np.maximum, -math.inf)


def avg_pool(op: AvgPoolOp, weights: Weights, source: Tensor) -> Tensor:
    down, across = (_pool_axis(op, axis, size) for axis, size in enumerate(source.shape[1:]))
    sums = _resampled(source, down, across, np.add, 0.0)
    heights, widths = (
        np.count_nonzero(axis.weights if op.count_padding else axis.pixels != OUTSIDE, axis=0)
        for axis in (down, across)
    )

    def compute(rows: Indices, read: Read) -> Array:
        return np.asarray(sums.compute(rows, read) / np.outer(heights[rows], widths))

    return Tensor(sums.shape, sums.dtype, sums.sources, compute, sums.reads)


def _pool_axis(op: PoolOp, axis: int, size: int) -> _Axis:
    """A tap weighs 1 within the padding, and 0 beyond it."""
    stride, offsets = (op.stride or op.kernel)[axis], np.arange(op.kernel[axis]) * op.dilation[axis]
    span = int(offsets[-1]) + 1
    if isinstance(op.padding, str):
        before, after = same_padding(size, stride, span, op.padding)
        rounded: Callable[[Fraction], int] = math.floor
    else:
        before, after = op.padding[axis]
        rounded = math.ceil if op.ceil_mode else math.floor
    starts = (
        np.arange(rounded(Fraction(before + size + after - span, stride)) + 1) * stride - before
    )
    places = offsets[:, None] + starts[starts < size]
    pixels = np.where((places >= 0) & (places < size), places, OUTSIDE)
    return _Axis(pixels, (places < size + after).astype(np.float64))


def resize(op: ResizeOp, weights: Weights, source: Tensor) -> Tensor:
    sizes = source.shape[1:]
    wanted = weights["size"].tolist() if op.like else op.size
    scales = op.scale or [Fraction(new, old) for new, old in zip(wanted or (), sizes, strict=True)]
    down, across = (_resize_axis(op, *pair) for pair in zip(sizes, scales, strict=True))
    return _resampled(source, down, across, np.add, -0.0)


def _half_pixel(i: int, scale: Fraction) -> Fraction:
    return (i + _HALF) / scale - _HALF


# Where output i lies in the source, given the scale, the source's size and the output's.
_COORDINATES: dict[str, Callable[[int, Fraction, int, int], Fraction]] = {
    "half_pixel": lambda i, scale, old, new: _half_pixel(i, scale),
    "pytorch_half_pixel": lambda i, scale, old, new: _half_pixel(i, scale) * (new > 1),
    "half_pixel_symmetric": lambda i, scale, old, new: (
        _half_pixel(i, scale) + (old - new / scale) / 2
    ),
    "align_corners": lambda i, scale, old, new: Fraction(i * (old - 1), max(new - 1, 1)),
    "asymmetric": lambda i, scale, old, new: i / scale,
    "tf_half_pixel_for_nn": lambda i, scale, old, new: (i + _HALF) / scale,
}
# Of places that are so many parts of a pixel, whose number is even.
_ROUNDINGS: dict[str, Callable[[Array, int], Array]] = {
    "floor": lambda places, parts: places // parts,
    "ceil": lambda places, parts: -(-places // parts),
    "round_prefer_floor": lambda places, parts: -((parts // 2 - places) // parts),
    "round_prefer_ceil": lambda places, parts: (places + parts // 2) // parts,
}


def _resize_axis(op: ResizeOp, size: int, scale: Fraction) -> _Axis:
    count = math.floor(size * scale)
    # Two places fix the line, and whole numbers over one divisor are far quicker than fractions.
    first, second = (_COORDINATES[op.coordinates](i, scale, size, count) for i in (0, 1))
    divisor = 2 * math.lcm(first.denominator, second.denominator)
    places = np.arange(count, dtype=object) * int((second - first) * divisor) + int(first * divisor)
    if op.mode == "nearest" or size == 1:
        nearest = _ROUNDINGS[op.rounding](places, divisor)
        return _Axis(nearest.astype(np.int64).clip(0, size - 1)[None], np.ones((1, count)))
    if op.mode == "linear":
        places, taps = places.clip(0, (size - 1) * divisor), np.arange(2)[:, None]
    else:
        taps = np.arange(-1, 3)[:, None]
    pixels = (places // divisor).astype(np.int64) + taps
    distances = np.abs(taps - (places % divisor / divisor).astype(np.float64))
    weights = 1 - distances if op.mode == "linear" else _keys(distances, op.cubic_coefficient)
    if op.exclude_outside:
        weights *= (pixels >= 0) & (pixels < size)
        weights /= weights.sum(axis=0)
    return _Axis(pixels.clip(0, size - 1), weights)


def _keys(d: Array, a: float) -> Array:
    """The cubic kernel, with its zero at a distance of 1 factored out."""
    return np.asarray((d - 1) * np.where(d < 1, (a + 2) * d**2 - d - 1, a * (d - 2) ** 2))
