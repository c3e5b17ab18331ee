"""Generated C, of this version or an earlier one, as a shared library.

All that `bench` assumes of that C is here: the header and the functions of docs/c.md.
"""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import BuildError, Error
from ..runtime.memory import CACHE_LINE
from ..runtime.signature import Port, Signature
from ..runtime.weights import Array
from ..toolchain import cache as store
from ..toolchain.compiler import find_compiler, threaded

_NOT_DECLARATIONS = re.compile(r"^#ifdef __cplusplus$.*?^#endif$|^#.*?$", re.MULTILINE | re.DOTALL)
_PORT = r"\* (?i:{})_?(\w*): +(\w+), (\w+) \[(.*)\]"
_ALIGNMENT = 64 * CACHE_LINE


class Incomparable(Error):
    """Why some C can't be timed on the work at hand."""


class Library:
    def __init__(self, name: str, sources: Mapping[str, str]) -> None:
        import cffi

        self._name = name
        self._ffi: Any = cffi.FFI()
        header = sources.get(f"{name}.h", "")
        self._signature = _signature(name, header)
        path = _shared_object(name, sources)
        try:
            self._ffi.cdef(_NOT_DECLARATIONS.sub("", header))
            # It stays loaded, as unloading libgomp crashes.
            self._library: Any = self._ffi.dlopen(str(path), os.RTLD_NOW | os.RTLD_NODELETE)
        except (cffi.CDefError, OSError) as error:
            raise BuildError(f"can't load the C of {name}: {error}") from None

    @property
    def weights_dtype(self) -> np.dtype[np.void]:
        """The struct NAME_weights."""
        fields = self._ffi.typeof(f"{self._name}_weights").fields
        return np.dtype([(name, _dtype(field.type)) for name, field in fields], align=True)

    @property
    def inputs_text(self) -> str:
        """What it takes, less the sizes that a call gives."""
        return " and ".join(
            f"{dict(zip(port.layout, port.sizes, strict=True)).get('C', 1)}-channel "
            f"{port.dtype} in {port.layout}"
            for port in self._signature.inputs
        )

    def buffer_bytes(self, inputs: Sequence[Array], threads: int) -> list[int]:
        """Of the workspace, and then of each output."""
        extents, ports = self._extents(inputs), self._signature.outputs
        sizes = self._ffi.new("int64_t[]", self._signature.output_extent_count)
        self._check(self._entry("output_size")(*extents, *(sizes + i for i in range(len(sizes)))))
        outputs = zip(ports, self._signature.output_shapes(extents, sizes), strict=True)
        return [
            self._entry("workspace_bytes")(*extents, threads),
            *(math.prod(shape) * np.dtype(port.dtype).itemsize for port, shape in outputs),
        ]

    def caller(
        self, weights: Array, inputs: Sequence[Array], buffers: Sequence[Array], threads: int
    ) -> Callable[[], int]:
        """Packs `weights`, and gives a function that runs the kernel.

        `buffers` are in the order of `buffer_bytes`, and may be larger and more.
        """
        packed = aligned_bytes(self._entry("packed_bytes")())
        self._check(self._entry("pack")(*self._pointers("pack", weights, packed)))
        workspace, *outputs = buffers
        ports = [*inputs, *outputs[: len(self._signature.outputs)]]
        pointers, pitches = self._pointers("run", packed, *ports, workspace), [0] * len(ports)
        call = partial(self._entry("run"), *pointers, *self._extents(inputs), threads, *pitches)
        self._check(call())
        return call

    def time_stages(self, seconds: Array) -> None:
        """For C with templates/host/stopwatch.h. The next call adds to `seconds`."""
        self._library.cg_time_stages(self._ffi.from_buffer("double[]", seconds))

    def _entry(self, function: str) -> Any:
        return getattr(self._library, f"{self._name}_{function}")

    def _pointers(self, function: str, *arrays: Array) -> list[Any]:
        """As the first arguments of `function`. Each keeps its array alive."""
        kinds = self._ffi.typeof(self._entry(function)).args
        return [self._ffi.from_buffer(k, array) for k, array in zip(kinds, arrays, strict=False)]

    def _extents(self, inputs: Sequence[Array]) -> list[int]:
        """The C can't see an input that is smaller than it expects, so that is checked here."""
        try:
            return self._signature.extents([x.shape for x in inputs])
        except ValueError as error:
            raise Incomparable(str(error)) from None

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


def _signature(name: str, header: str) -> Signature:
    """Only its arguments and its ports."""
    roles = "[Ii]nput", "[Oo]utput"
    inputs, outputs = (re.findall(_PORT.format(role), header) for role in roles)
    declaration = re.search(rf"{name}_workspace_bytes\((int64_t[^)]*)", header)
    if not (inputs and outputs and declaration):
        raise BuildError(f"{name}.h is missing, or does not describe the inputs and outputs")
    arguments = tuple(re.findall(r"int64_t (\w+)", declaration[1]))
    # The first input's batch and extents are the first arguments, even where the spec fixes them.
    axes = "N" + re.sub("[NC]", "", inputs[0][2])
    first = _port(inputs[0], dict(zip(axes, arguments, strict=False)))
    others = (_port(line, {}) for line in inputs[1:])
    found = dict.fromkeys(axes) | {"N": arguments[0]}
    results = tuple(_port(line, found) for line in outputs)
    return Signature(name, (), arguments, (first, *others), results, (), ())


def _port(line: Sequence[str], given: Mapping[str, str | None]) -> Port:
    """`given` are the sizes of some axes, in place of the header's."""
    name, dtype, layout, text = line
    words = text.split(", ")
    written = dict(zip(layout, words, strict=False))
    if layout.endswith("C"):  # an output's extents may hold commas
        written["C"] = words[-1]
    sizes = {axis: int(word) if word.isdigit() else word for axis, word in written.items()}
    shape = tuple(given.get(axis, sizes[axis]) for axis in layout)
    return Port(name, layout, dtype, shape, f"[{text}]")


def _dtype(c_type: Any) -> np.dtype[Any]:
    shape = []
    while c_type.kind == "array":
        shape.append(c_type.length)
        c_type = c_type.item
    element = {"float": "float32", "char": "int8"}.get(c_type.cname, c_type.cname)
    return np.dtype((element.removesuffix("_t"), tuple(shape)))
