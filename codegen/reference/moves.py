"""The ops that only move elements."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..ops.pad import PadOp
from ..ops.shuffle import ShuffleOp, UpsampleOp
from ..ops.slice import SliceOp
from ..runtime.weights import Array
from ..spec.models import Op
from .tensors import OUTSIDE, Indices, Read, Tensor, Weights, pixelwise
from .windows import BORDERS


def pixel_shuffle(op: ShuffleOp, weights: Weights, source: Tensor) -> Tensor:
    channels, height, width = source.shape
    down, across = op.scale
    kept = channels // (down * across)

    def compute(rows: Indices, read: Read) -> Array:
        needed, places = np.unique(rows // down, return_inverse=True)
        x = read(needed)
        if op.mode == "dcr":
            blocks = np.einsum("nijchw->nchiwj", x.reshape(-1, down, across, kept, *x.shape[2:]))
        else:
            blocks = np.einsum("ncijhw->nchiwj", x.reshape(-1, kept, down, across, *x.shape[2:]))
        return np.reshape(blocks[:, :, places, rows % down], (len(x), kept, len(rows), -1))

    shape = kept, height * down, width * across
    return Tensor(shape, source.dtype, (source,), compute, lambda rows: [rows // down])


def pixel_unshuffle(op: ShuffleOp, weights: Weights, source: Tensor) -> Tensor:
    channels, height, width = source.shape
    down, across = op.scale
    shape = channels * down * across, height // down, width // across

    def reads(rows: Indices) -> Iterator[Indices]:
        return (rows * down + row for row in range(down))

    def compute(rows: Indices, read: Read) -> Array:
        x = read(np.stack(list(reads(rows)), axis=1).ravel())
        blocks = x.reshape(len(x), channels, len(rows), down, shape[2], across)
        stacked = np.einsum("nchiwj->nijchw" if op.mode == "dcr" else "nchiwj->ncijhw", blocks)
        return np.reshape(stacked, (len(x), shape[0], len(rows), shape[2]))

    return Tensor(shape, source.dtype, (source,), compute, reads)


def upsample(op: UpsampleOp, weights: Weights, source: Tensor) -> Tensor:
    channels, height, width = source.shape
    down, across = op.scale

    def compute(rows: Indices, read: Read) -> Array:
        return read(rows // down).repeat(across, axis=3)

    shape = channels, height * down, width * across
    return Tensor(shape, source.dtype, (source,), compute, lambda rows: [rows // down])


def concat(op: Op, weights: Weights, *sources: Tensor) -> Tensor:
    joined = pixelwise(lambda *parts: np.concatenate(parts, axis=1), *sources)
    return replace(joined, shape=(sum(source.shape[0] for source in sources), *joined.shape[1:]))


def flattened(op: Op, weights: Weights, source: Tensor) -> Tensor:
    return pixelwise(lambda x: x, source)


def sliced(op: SliceOp, weights: Weights, source: Tensor) -> Tensor:
    parts = [op.channels, *(map(slice, weights["size"]) if op.like else (op.height, op.width))]
    channels, rows, columns = (
        np.arange(size)[part or ...] for size, part in zip(source.shape, parts, strict=True)
    )
    return _picked(source, channels, rows, columns)


def padded(op: PadOp, weights: Weights, source: Tensor) -> Tensor:
    channels, *sizes = source.shape
    multiples = zip(sizes, op.to_multiple or (1, 1), strict=True)
    margins = op.padding or [(0, -size % multiple) for size, multiple in multiples]
    rows, columns = (
        BORDERS[op.border](np.arange(-before, size + after), size)
        for size, (before, after) in zip(sizes, margins, strict=True)
    )
    return _picked(source, np.arange(channels), rows, columns, op.border_value)


def _picked(
    source: Tensor, channels: Indices, rows: Indices, columns: Indices, fill: float = 0
) -> Tensor:
    def compute(wanted: Indices, read: Read) -> Array:
        inside = rows[wanted] != OUTSIDE
        x = read(rows[wanted][inside])[:, channels][..., columns]
        y = np.full((len(x), len(channels), len(wanted), len(columns)), fill, source.dtype)
        y = y.astype(x.dtype)
        y[:, :, inside] = np.where(columns == OUTSIDE, y[:, :, inside], x)
        return y

    shape = len(channels), len(rows), len(columns)
    return Tensor(shape, source.dtype, (source,), compute, lambda wanted: [rows[wanted]])
