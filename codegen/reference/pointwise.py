"""The ops that move elements or change each alone, on NCHW arrays."""

import numpy as np

from ..runtime.weights import Array
from ..spec import models
from ..spec.fields import Function


def pixel_shuffle(op: models.PixelShuffle, x: Array) -> Array:
    batch, channels, height, width = x.shape
    rows, columns = op.scale
    kept = channels // (rows * columns)
    if op.mode == "dcr":
        blocks = np.einsum("nijchw->nchiwj", x.reshape(batch, rows, columns, kept, height, width))
    else:
        blocks = np.einsum("ncijhw->nchiwj", x.reshape(batch, kept, rows, columns, height, width))
    return np.reshape(blocks, (batch, kept, height * rows, width * columns))


def pixel_unshuffle(op: models.PixelShuffle, x: Array) -> Array:
    batch, channels, height, width = x.shape
    rows, columns = op.scale
    blocks = x.reshape(batch, channels, height // rows, rows, width // columns, columns)
    stacked = np.einsum("nchiwj->nijchw" if op.mode == "dcr" else "nchiwj->ncijhw", blocks)
    return np.reshape(stacked, (batch, channels * rows * columns, *stacked.shape[4:]))


def activate(function: Function, x: Array, slopes: Array | None) -> Array:
    match function.kind:
        case "relu":
            return np.where(x < 0, 0.0, x)
        case "relu6":
            return np.clip(x, 0, 6)
        case "clip":
            return np.asarray(np.clip(x, *function.argument))
        case "leaky_relu" | "prelu":
            return np.where(x < 0, x * (function.argument if slopes is None else slopes), x)
        case "tanh":
            return np.asarray(np.tanh(x))
        case _:
            return np.asarray((x if function.kind == "silu" else 1) / (1 + np.exp(-x)))


def saturate(x: Array, dtype: str) -> Array:
    """Rounds to an integer dtype: ties go to even, and NaN to 0."""
    limits = np.iinfo(dtype)
    rounded = np.rint(np.nan_to_num(x)) if x.dtype.kind == "f" else x
    return np.asarray(np.clip(rounded, limits.min, limits.max), dtype)
