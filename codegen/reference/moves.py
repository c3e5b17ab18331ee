"""The ops that only move elements."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..runtime.weights import Array
from ..spec import models
from .tensors import Indices, Read, Tensor, Weights, pixelwise


def pixel_shuffle(op: models.PixelShuffle, weights: Weights, source: Tensor) -> Tensor:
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


def pixel_unshuffle(op: models.PixelShuffle, weights: Weights, source: Tensor) -> Tensor:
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


def upsample(op: models.Upsample, weights: Weights, source: Tensor) -> Tensor:
    channels, height, width = source.shape
    down, across = op.scale

    def compute(rows: Indices, read: Read) -> Array:
        return read(rows // down).repeat(across, axis=3)

    shape = channels, height * down, width * across
    return Tensor(shape, source.dtype, (source,), compute, lambda rows: [rows // down])


def concat(op: models.Join, weights: Weights, *sources: Tensor) -> Tensor:
    joined = pixelwise(lambda *parts: np.concatenate(parts, axis=1), *sources)
    return replace(joined, shape=(sum(source.shape[0] for source in sources), *joined.shape[1:]))
