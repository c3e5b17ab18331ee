"""Arrays that are seldom read, and wait in a file so that they take none of the process's memory.

The file has no name, so nothing can change it, and it goes when its last array does.
"""

import mmap
import os
import tempfile
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

_LEAST_BYTES = 1 << 20
_MOST_FILES = 64  # each takes one of the process's descriptors
_ON_DISK = "/var/tmp"  # /tmp is often memory

_mappings: WeakSet[mmap.mmap] = WeakSet()


def zeros(dtype: np.dtype[Any]) -> NDArray[Any]:
    """One element. It is in memory if it is small, or if no file can be had."""
    size = dtype.itemsize
    if size >= _LEAST_BYTES and len(_mappings) < _MOST_FILES and hasattr(os, "posix_fallocate"):
        folder = os.environ.get("TMPDIR") or _ON_DISK
        with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, size)  # a full disk would later end the process
            _mappings.add(mapping := mmap.mmap(file.fileno(), size))
            return np.ndarray((), dtype, mapping)
    return np.zeros((), dtype)


def mapping_of(array: object) -> mmap.mmap | None:
    """That of its file, if `zeros` gave it one."""
    base = array.base if isinstance(array, np.ndarray) else None
    return base if isinstance(base, mmap.mmap) and base in _mappings else None


def put_away(array: object) -> None:
    """Frees its memory, if it has such a file. Its values come back as they are read."""
    if mapping := mapping_of(array):
        with suppress(OSError):  # the process has locked its memory
            mapping.madvise(mmap.MADV_DONTNEED)
