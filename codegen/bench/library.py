"""Generated C, of this version or an earlier one, as a shared library.

All that `bench` assumes of that C is here: the header and the functions of docs/c.md.
"""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import BuildError, Error
from ..runtime.memory import CACHE_LINE
from ..runtime.signature import Shape
from ..runtime.weights import Array
from ..toolchain import cache as store
from ..toolchain.compiler import find_compiler, threaded

_NOT_DECLARATIONS = re.compile(r"^#ifdef __cplusplus$.*?^#endif$|^#.*?$", re.MULTILINE | re.DOTALL)
_PORT = r"\* {}: +(\w+), (\w+) \[(.*)\]"
_ALIGNMENT = 64 * CACHE_LINE


class Incomparable(Error):
    """Why some C can't be timed on the work at hand."""


@dataclass(frozen=True)
class Port:
    """An input or output, less the sizes that a call gives."""

    dtype: str
    layout: str
    channels: int

    def __str__(self) -> str:
        return f"{self.channels}-channel {self.dtype} in {self.layout}"


class Library:
    def __init__(self, name: str, sources: Mapping[str, str]) -> None:
        import cffi

        self._name = name
        self._ffi: Any = cffi.FFI()
        header = sources.get(f"{name}.h", "")
        self.input, self.output = _port(name, header, "Input"), _port(name, header, "Output")
        path = _shared_object(name, sources)
        try:
            self._ffi.cdef(_NOT_DECLARATIONS.sub("", header))
            # It stays loaded, as unloading libgomp crashes.
            self._library = self._ffi.dlopen(str(path), os.RTLD_NOW | os.RTLD_NODELETE)
        except (cffi.CDefError, OSError) as error:
            raise BuildError(f"can't load the C of {name}: {error}") from None

    @property
    def weights_dtype(self) -> np.dtype[np.void]:
        """The struct NAME_weights."""
        fields = self._ffi.typeof(f"{self._name}_weights").fields
        return np.dtype([(name, _dtype(field.type)) for name, field in fields], align=True)

    def buffer_bytes(self, shape: Shape, threads: int) -> tuple[int, int]:
        """Of the output and the workspace, for an input of this shape."""
        extents, size = self._extents(shape), self._ffi.new("int64_t[2]")
        self._check(self._entry("output_size")(*extents, size, size + 1))
        pixel_bytes = self.output.channels * np.dtype(self.output.dtype).itemsize
        workspace_bytes = self._entry("workspace_bytes")(*extents, threads)
        return extents[0] * math.prod(size) * pixel_bytes, workspace_bytes

    def caller(
        self, weights: Array, x: Array, output: Array, workspace: Array, threads: int
    ) -> Callable[[], int]:
        """Packs `weights`, and gives a function that runs the kernel on these buffers."""
        packed = aligned_bytes(self._entry("packed_bytes")())
        self._check(self._entry("pack")(*self._pointers("pack", weights, packed)))
        buffers = self._pointers("run", packed, x, output, workspace)
        call = partial(self._entry("run"), *buffers, *self._extents(x.shape), threads, 0, 0)
        self._check(call())
        return call

    def _entry(self, function: str) -> Any:
        return getattr(self._library, f"{self._name}_{function}")

    def _pointers(self, function: str, *arrays: Array) -> list[Any]:
        """As the first arguments of `function`. Each keeps its array alive."""
        kinds = self._ffi.typeof(self._entry(function)).args
        return [self._ffi.from_buffer(k, array) for k, array in zip(kinds, arrays, strict=False)]

    def _extents(self, shape: Shape) -> tuple[int, int, int]:
        sizes = dict(zip(self.input.layout, shape, strict=True))
        return sizes.get("N", 1), sizes["H"], sizes["W"]

    def _check(self, status: int) -> None:
        if status:
            raise Incomparable(str(self._ffi.string(self._entry("status_text")(status)), "utf-8"))


def aligned_bytes(size: int) -> Array:
    """On a page boundary, so that where a buffer happens to start favours no kernel."""
    block = np.zeros(size + _ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % _ALIGNMENT :][:size]


def _shared_object(name: str, sources: Mapping[str, str]) -> Path:
    compiler = threaded(find_compiler()).with_flags("-fvisibility=default")
    kernel = compiler.compile(f"{name}.c", sources)

    def make(folder: Path, output: str) -> None:
        compiler.link(folder, [kernel], output, "-shared")

    return store.fetch(repr((compiler, kernel)), name, ".library", make)


def _port(name: str, header: str, role: str) -> Port:
    match = re.search(_PORT.format(role), header)
    if not match:
        raise BuildError(f"{name}.h is missing, or does not describe the {role.lower()}")
    dtype, layout, sizes = match.groups()
    return Port(dtype, layout, int(dict(zip(layout, sizes.split(","), strict=True)).get("C", 1)))


def _dtype(c_type: Any) -> np.dtype[Any]:
    shape = []
    while c_type.kind == "array":
        shape.append(c_type.length)
        c_type = c_type.item
    element = {"float": "float32", "char": "int8"}.get(c_type.cname, c_type.cname)
    return np.dtype((element.removesuffix("_t"), tuple(shape)))
