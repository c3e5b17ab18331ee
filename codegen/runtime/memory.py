"""Memory that is aligned for the kernels' vectors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .weights import Array

CACHE_LINE = 64
_SMALL_OUTPUT_BYTES = 64 << 10  # below this, aligning an output takes longer than it saves


def aligned_empty(module: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like numpy.empty, which aligns to 16 bytes only, so that wide stores straddle lines."""
    block = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    offset = module.lib.cg_bytes_to_boundary(module.ffi.from_buffer(block), CACHE_LINE)
    return np.ndarray(shape, dtype, block, offset)


def maker(module: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
    """Of outputs."""
    if math.prod(shape) * dtype.itemsize < _SMALL_OUTPUT_BYTES:
        return partial(np.empty, shape, dtype)
    return partial(aligned_empty, module, shape, dtype)


def reserve(module: Any, size: int) -> Any:
    """A cffi array of `size` bytes, for packed weights or a workspace."""
    return module.ffi.from_buffer(aligned_empty(module, (size,), np.dtype(np.uint8)))
