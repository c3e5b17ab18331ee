"""Pools and resizes, one axis after the other."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

import numpy as np

from ..ops.pool import AvgPoolOp, MaxPoolOp, PoolOp
from ..ops.resize import ResizeOp
from ..runtime.weights import Array
from .tensors import OUTSIDE, Indices, Read, Tensor, Weights, places_in
from .windows import BORDERS, same_padding

_HALF = Fraction(1, 2)

_Taps = Iterable[tuple[Indices, Array]]  # for each tap, the pixel and the weight of each output


@dataclass(frozen=True)
class _Axis:
    outputs: int
    taps: Callable[[Indices], _Taps]  # of these outputs

    @classmethod
    def of_tables(cls, pixels: Indices, weights: Array) -> "_Axis":
        """Both are by tap, and then by output."""
        return cls(pixels.shape[1], lambda own: zip(pixels[:, own], weights[:, own], strict=True))

    def all_taps(self) -> _Taps:
        return self.taps(np.arange(self.outputs))


def _resampled(source: Tensor, axes: Sequence[_Axis], join: np.ufunc, start: float) -> Tensor:
    def along(axis: int, x: Array, outputs: int, taps: _Taps) -> Array:
        x = x.swapaxes(axis, -1)
        y = np.full((*x.shape[:-1], outputs), start)
        for places, factors in taps:
            if (counts := (places != OUTSIDE) & (factors != 0)).any():
                join(y, x[..., places] * factors, out=y, where=counts)
        return y.swapaxes(axis, -1)

    def reads(rows: Indices) -> Iterator[Indices]:
        return (pixels for pixels, _ in axes[0].taps(rows))

    def compute(rows: Indices, read: Read) -> Array:
        is_read = np.zeros(source.shape[1] + 1, bool)  # the last stands for OUTSIDE
        for pixels in reads(rows):
            is_read[pixels] = True
        needed = np.flatnonzero(is_read[:-1])
        taps = ((places_in(needed, pixels), factors) for pixels, factors in axes[0].taps(rows))
        y = along(2, read(needed), len(rows), taps)
        for number, axis in enumerate(axes[1:], 3):
            y = along(number, y, axis.outputs, axis.all_taps())
        if np.dtype(source.dtype).kind == "f":
            return y
        return np.asarray(np.maximum(y, np.iinfo(source.dtype).min), source.dtype)

    shape = source.shape[0], *(axis.outputs for axis in axes)
    return Tensor(shape, source.dtype, (source,), compute, reads)


def max_pool(op: MaxPoolOp, weights: Weights, source: Tensor) -> Tensor:
    axes = [_pool_axis(op, axis, size) for axis, size in enumerate(source.shape[1:])]
    return _resampled(source, axes, np.maximum, -math.inf)


def avg_pool(op: AvgPoolOp, weights: Weights, source: Tensor) -> Tensor:
    axes = [_pool_axis(op, axis, size) for axis, size in enumerate(source.shape[1:])]
    sums = _resampled(source, axes, np.add, 0.0)

    def counts(taps: _Taps) -> Array:
        counted = (own != 0 if op.count_padding else pixels != OUTSIDE for pixels, own in taps)
        return np.asarray(sum(counted))

    def compute(rows: Indices, read: Read) -> Array:
        sides = counts(axes[0].taps(rows)), *(counts(axis.all_taps()) for axis in axes[1:])
        return np.asarray(sums.compute(rows, read) / reduce(np.multiply.outer, sides))

    return replace(sums, compute=compute)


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
    starts = starts[starts < size]

    def taps(outputs: Indices) -> _Taps:
        for places in (starts[outputs] + offset for offset in offsets):
            yield BORDERS["constant"](places, size), (places < size + after).astype(np.float64)

    return _Axis(len(starts), taps)


def resize(op: ResizeOp, weights: Weights, source: Tensor) -> Tensor:
    sizes = source.shape[1:]
    wanted = weights["size"].tolist() if op.like else op.size
    scales = op.scale or [Fraction(new, old) for new, old in zip(wanted or (), sizes, strict=True)]
    axes = [_resize_axis(op, *pair) for pair in zip(sizes, scales, strict=True)]
    return _resampled(source, axes, np.add, -0.0)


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
        nearest = _ROUNDINGS[op.rounding](places, divisor).astype(np.int64)
        return _Axis.of_tables(nearest.clip(0, size - 1)[None], np.ones((1, count)))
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
    return _Axis.of_tables(pixels.clip(0, size - 1), weights)


def _keys(d: Array, a: float) -> Array:
    """The cubic kernel, with its zero at a distance of 1 factored out."""
    return np.asarray((d - 1) * np.where(d < 1, (a + 2) * d**2 - d - 1, a * (d - 2) ** 2))
