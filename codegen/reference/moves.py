"""The ops that only move elements."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..ops.pad import PadOp
from ..ops.shuffle import ShuffleOp, UpsampleOp
from ..ops.slice import SliceOp
from ..runtime.weights import Array
from ..spec.models import Op
from .tensors import OUTSIDE, Indices, Read, Tensor, Weights, distinct, pixelwise, places_in
from .windows import BORDERS


def _subscripts(op: ShuffleOp) -> tuple[str, str]:
    """Of the tensor with more channels, and of the one with more pixels."""
    pixels, phases = "xyz"[: len(op.scale)], "ijk"[: len(op.scale)]
    channels = f"{phases}c" if op.mode == "dcr" else f"c{phases}"
    return f"n{channels}{pixels}", "nc" + "".join(map(operator.add, pixels, phases))


def pixel_shuffle(op: ShuffleOp, weights: Weights, source: Tensor) -> Tensor:
    channels, *sizes = source.shape
    down, kept, (deep, wide) = op.scale[0], channels // math.prod(op.scale), _subscripts(op)
    shape = kept, *map(operator.mul, sizes, op.scale)
    split = (*op.scale, kept) if op.mode == "dcr" else (kept, *op.scale)

    def compute(rows: Indices, read: Read) -> Array:
        needed = distinct(rows // down)
        x = read(needed)
        blocks = np.einsum(f"{deep}->{wide}", x.reshape(len(x), *split, *x.shape[2:]))
        picked = blocks[:, :, places_in(needed, rows // down), rows % down]
        return np.reshape(picked, (len(x), kept, len(rows), *shape[2:]))

    return Tensor(shape, source.dtype, (source,), compute, lambda rows: [rows // down])


def pixel_unshuffle(op: ShuffleOp, weights: Weights, source: Tensor) -> Tensor:
    channels, *sizes = source.shape
    down, (deep, wide) = op.scale[0], _subscripts(op)
    shape = channels * math.prod(op.scale), *map(operator.floordiv, sizes, op.scale)

    def reads(rows: Indices) -> Iterator[Indices]:
        yield np.add.outer(rows * down, np.arange(down)).ravel()

    def compute(rows: Indices, read: Read) -> Array:
        x, counts = read(*reads(rows)), (len(rows), *shape[2:])
        split = (size for pair in zip(counts, op.scale, strict=True) for size in pair)
        stacked = np.einsum(f"{wide}->{deep}", x.reshape(len(x), channels, *split))
        return np.reshape(stacked, (len(x), shape[0], *counts))

    return Tensor(shape, source.dtype, (source,), compute, reads)


def upsample(op: UpsampleOp, weights: Weights, source: Tensor) -> Tensor:
    channels, *sizes = source.shape
    down = op.scale[0]

    def compute(rows: Indices, read: Read) -> Array:
        y = read(rows // down)
        for axis, times in enumerate(op.scale[1:], 3):
            y = y.repeat(times, axis)
        return y

    shape = channels, *map(operator.mul, sizes, op.scale)
    return Tensor(shape, source.dtype, (source,), compute, lambda rows: [rows // down])


def concat(op: Op, weights: Weights, *sources: Tensor) -> Tensor:
    joined = pixelwise(lambda *parts: np.concatenate(parts, axis=1), *sources)
    return replace(joined, shape=(sum(source.shape[0] for source in sources), *joined.shape[1:]))


def flattened(op: Op, weights: Weights, source: Tensor) -> Tensor:
    return pixelwise(lambda x: x, source)


def sliced(op: SliceOp, weights: Weights, source: Tensor) -> Tensor:
    parts = [op.channels, *(map(slice, weights["size"]) if op.like else op.ranges(source.rank))]
    channels, *pixels = (
        np.arange(size)[part or ...] for size, part in zip(source.shape, parts, strict=True)
    )
    return _picked(source, channels, pixels)


def padded(op: PadOp, weights: Weights, source: Tensor) -> Tensor:
    channels, *sizes = source.shape
    multiples = zip(sizes, op.to_multiple or [1] * source.rank, strict=True)
    margins = op.padding or [(0, -size % multiple) for size, multiple in multiples]
    pixels = [
        BORDERS[op.border](np.arange(-before, size + after), size)
        for size, (before, after) in zip(sizes, margins, strict=True)
    ]
    return _picked(source, np.arange(channels), pixels, op.border_value)


def _picked(
    source: Tensor, channels: Indices, pixels: Sequence[Indices], fill: float = 0
) -> Tensor:
    """`pixels` has a list for each axis."""
    rows, *others = pixels
    shape = len(channels), *map(len, pixels)

    def compute(wanted: Indices, read: Read) -> Array:
        inside = rows[wanted] != OUTSIDE
        x = read(rows[wanted][inside]).take(channels, axis=1)
        border = np.full((), fill, source.dtype).astype(x.dtype)
        for axis, own in enumerate(others, 3):
            x = x.take(own, axis)
            np.moveaxis(x, axis, 0)[own == OUTSIDE] = border
        y = np.full((len(x), len(channels), len(wanted), *shape[2:]), border)
        y[:, :, inside] = x
        return y

    return Tensor(shape, source.dtype, (source,), compute, lambda wanted: [rows[wanted]])
