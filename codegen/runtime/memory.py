"""Memory that is aligned for the kernels' vectors."""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np

from .weights import Array

CACHE_LINE = 64
HUGE_PAGE = 2 << 20


def aligned_empty(module: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like numpy.empty, which aligns to 16 bytes only, so that wide stores straddle lines."""
    block = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    offset = module.lib.cg_bytes_to_boundary(module.ffi.from_buffer(block), CACHE_LINE)
    return np.ndarray(shape, dtype, block, offset)


def reserve(module: Any, size: int) -> Any:
    """A cffi array of `size` bytes, for packed weights or a workspace.

    A large one is put on huge pages, where it spreads evenly over the sets of the L2 cache.
    """
    if size < HUGE_PAGE // 8 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return module.ffi.from_buffer(aligned_empty(module, (size,), np.dtype(np.uint8)))
    try:
        block = mmap.mmap(-1, (math.ceil(size / HUGE_PAGE) + 1) * HUGE_PAGE, mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError(f"can't allocate {size:,} bytes") from None
    with suppress(OSError):  # Linux may be built without them
        block.madvise(mmap.MADV_HUGEPAGE)
    offset = module.lib.cg_bytes_to_boundary(module.ffi.from_buffer(block), HUGE_PAGE)
    return module.ffi.from_buffer(memoryview(block)[offset : offset + size])
