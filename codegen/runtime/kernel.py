"""A compiled kernel as a Python callable."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from . import memory
from .signature import Shape, Signature, check_out, input_array
from .threads import checked_threads, default_threads
from .weights import Array, accept, missing, struct_array

_REMEMBERED_SHAPES = 256
_SMALL_OUTPUT_BYTES = 64 << 10  # below this, aligning an output takes longer than it saves


@dataclass(frozen=True, slots=True)
class _Call:
    """All that follows from an input's shape and the thread count."""

    arguments: Any  # a cg_call
    output_shape: Shape
    workspace_bytes: int
    new_output: Callable[[], Array]


class Kernel:
    """Call it with an array. Calls release the GIL, and may run at the same time."""

    def __init__(
        self,
        module: Any,
        signature: Signature,
        arrays: Mapping[str, Array],
        reopen: Callable[[Mapping[str, Array]], "Kernel"],
    ) -> None:
        """`reopen` can be pickled, and makes this kernel from its arrays in another process."""
        self.signature = signature
        self._module = module
        self._arrays = dict(arrays)
        self._reopen = reopen
        self._input_dtype = np.dtype(signature.input_dtype)
        self._output_dtype = np.dtype(signature.output_dtype)
        self._from_buffer = module.ffi.from_buffer
        self._bytes = module.ffi.typeof("char[]")
        self._run = module.lib.cg_call_run
        self._calls: dict[tuple[Shape, int | None], _Call] = {}
        self._idle_workspaces: list[Any] = []
        self._packed = None if self.missing_weights else self._pack()

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def target(self) -> str:
        return self.signature.target

    @property
    def missing_weights(self) -> list[str]:
        """Those that `bind` must give before the kernel can be called."""
        return missing(self.signature.weights, self._arrays)

    @cached_property
    def threads(self) -> int:
        """The most that a call uses, unless it says otherwise."""
        return default_threads(self._module.lib.cg_processors())

    def __call__(self, x: ArrayLike, out: Array | None = None, threads: int | None = None) -> Array:
        # The quick way, for arrays that need no conversion and a shape that was seen before.
        if type(x) is ndarray and x.dtype is self._input_dtype:
            call = self._calls.get((x.shape, threads))
            if call is not None and (
                out is None
                or (
                    type(out) is ndarray
                    and out.dtype is self._output_dtype
                    and out.shape == call.output_shape
                )
            ):
                y = call.new_output() if out is None else out
                if self._launch(call, x, y) == 0:
                    return y
        return self._convert_and_call(x, out, threads)

    def bind(self, weights: Mapping[str, Any] | None = None, /, **named: Any) -> "Kernel":
        """A new kernel with these weights, on top of those that this one has."""
        accepted, ops = partial(accept, self.signature.weights), self.signature.ops
        arrays = self._arrays | accepted(ops, {} if weights is None else weights)
        arrays |= accepted((*ops, *named), named)  # unlike a model's state, all must be used
        return Kernel(self._module, self.signature, arrays, self._reopen)

    def output_shape(self, input_shape: Sequence[int]) -> Shape:
        batch, height, width = self.signature.extents(input_shape)
        size = self._module.ffi.new("int64_t[2]")
        if status := self._module.lib.cg_entry_output_size(batch, height, width, size, size + 1):
            raise self.signature.shape_error(input_shape, self._status_text(status))
        return self.signature.output_shape(batch, size[0], size[1])

    def workspace_bytes(self, input_shape: Sequence[int], threads: int | None = None) -> int:
        """The memory that a call needs beside its input, its output and the packed weights."""
        self.output_shape(input_shape)
        extents = self.signature.extents(input_shape)
        return int(self._module.lib.cg_entry_workspace_bytes(*extents, self._team(threads)))

    @property
    def packed_bytes(self) -> int:
        return int(self._module.lib.cg_entry_packed_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, (self._arrays,)

    def __repr__(self) -> str:
        signature = self.signature
        takes = f"{signature.input_dtype} {signature.input_text}"
        return f"<Kernel {self.name} for {self.target}: {takes} -> {signature.output_dtype}>"

    def _launch(self, call: _Call, x: Array, y: Array) -> int:
        try:
            source = self._from_buffer(self._bytes, x)
            result = self._from_buffer(self._bytes, y, True)
        except ValueError:  # strided, or read-only
            return int(self._module.lib.CG_UNFIT)
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = b""
        if len(workspace) < call.workspace_bytes:
            del workspace  # before its successor is allocated
            workspace = memory.reserve(self._module, call.workspace_bytes)
        status: int = self._run(call.arguments, source, result, workspace)
        self._idle_workspaces.append(workspace)
        return status

    def _convert_and_call(self, x: ArrayLike, out: Array | None, threads: int | None) -> Array:
        array = input_array(x, self.signature.input_dtype)
        count = None if threads is None else checked_threads(threads)
        call = self._calls.get((array.shape, count)) or self._prepare(array.shape, count)
        if out is None:
            out = call.new_output()
        else:
            check_out(out, call.output_shape, self.signature.output_dtype, array)
        array = array.astype(self._input_dtype, order="C", copy=not array.flags.aligned)
        if array.size and (status := self._launch(call, array, out)):
            raise RuntimeError(f"{self.name} failed: {self._status_text(status)}")
        return out

    def _prepare(self, shape: Shape, threads: int | None) -> _Call:
        output_shape = self.output_shape(shape)
        output_bytes = math.prod(output_shape) * self._output_dtype.itemsize
        batch, height, width = self.signature.extents(shape)
        arguments = {
            "batch": batch,
            "height": height,
            "width": width,
            "threads": self._team(threads),
            "input_bytes": math.prod(shape) * self._input_dtype.itemsize,
            "output_bytes": output_bytes,
            "input_alignment": self._input_dtype.alignment,
            "output_alignment": self._output_dtype.alignment,
            "packed": self._pack() if self._packed is None else self._packed,
        }
        call = _Call(
            self._module.ffi.new("cg_call *", arguments),
            output_shape,
            self.workspace_bytes(shape, threads),
            partial(np.empty, output_shape, self._output_dtype)
            if output_bytes < _SMALL_OUTPUT_BYTES
            else partial(memory.aligned_empty, self._module, output_shape, self._output_dtype),
        )
        if len(self._calls) >= _REMEMBERED_SHAPES:
            self._calls.clear()
        self._calls[shape, threads] = call
        return call

    def _pack(self) -> Any:
        """Raises an error that names the missing weights, if there are any."""
        struct = struct_array(self.signature.weights, self._arrays)
        packed = memory.reserve(self._module, self.packed_bytes)
        if status := self._module.lib.cg_entry_pack(self._from_buffer(struct), packed):
            raise RuntimeError(f"{self.name} can't pack its weights: {self._status_text(status)}")
        return packed

    def _team(self, threads: int | None) -> int:
        return self.threads if threads is None else checked_threads(threads)

    def _status_text(self, status: int) -> str:
        return str(self._module.ffi.string(self._module.lib.cg_entry_status_text(status)), "utf-8")
