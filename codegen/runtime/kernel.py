"""A compiled kernel as a Python callable."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from . import memory, spill
from .locality import AxisLocality, Locality
from .signature import Port, Shape, Signature, check_out, input_array
from .threads import checked_threads, default_threads
from .weights import Array, accept, brief, missing, struct_array

_REMEMBERED_SHAPES = 256


@dataclass(frozen=True, slots=True)
class _Call:
    """All that follows from the inputs' shapes and the thread count."""

    arguments: Any  # a cg_arguments
    output_shapes: tuple[Shape, ...]
    workspace_bytes: int
    new_outputs: tuple[Callable[[], Array], ...]
    is_empty: bool  # no output has an element


class Kernel:
    """Call it with an array for each input. Calls release the GIL, and may run at the same time."""

    def __init__(
        self,
        module: Any,
        signature: Signature,
        arrays: Mapping[str, Array],
        reopen: Callable[[Mapping[str, Array]], "Kernel"],
        find_locality: Callable[[], Locality],
    ) -> None:
        """`reopen` can be pickled, and makes this kernel from its arrays in another process."""
        self.signature = signature
        self._module = module
        self._arrays = dict(arrays)
        self._reopen = reopen
        self._find_locality = find_locality
        is_plain = len(signature.inputs) == len(signature.outputs) == 1
        self._input_dtypes = [np.dtype(port.dtype) for port in signature.inputs]
        self._input_dtype = self._input_dtypes[0] if is_plain else None
        self._output_dtype = np.dtype(signature.outputs[0].dtype)
        self._from_buffer = module.ffi.from_buffer
        self._bytes = module.ffi.typeof("char[]")
        self._run = module.lib.cg_run_pair
        self._calls: dict[tuple[Shape | int | None, ...], _Call] = {}
        self._idle_workspaces: list[Any] = []
        self._packed = None if self.missing_weights else self._pack()

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def target(self) -> str:
        """The one that runs: the best of the kernel's that this CPU supports."""
        return str(self._module.ffi.string(self._module.lib.cg_entry_target()), "ascii")

    @property
    def missing_weights(self) -> list[str]:
        """Those that `bind` must give before the kernel can be called."""
        return missing(self.signature.weights, self._arrays)

    @cached_property
    def threads(self) -> int:
        """The most that a call uses, unless it says otherwise."""
        return default_threads(self._module.lib.cg_processors())

    @cached_property
    def locality(self) -> Mapping[str, AxisLocality]:
        """How tiles of an image give the whole image's result, by the letter of each axis."""
        if isinstance(found := self._find_locality(), str):
            raise ValueError(f"{self.name} can't work on tiles: {found}")
        return found

    @property
    def margin(self) -> tuple[int, ...]:
        """The context that a tile needs on each side, for each axis of the first input."""
        local, layout = self.locality, self.signature.inputs[0].layout
        return tuple(local[axis].margin if axis in local else 0 for axis in layout)

    def __call__(
        self, x: ArrayLike, *more: Any, out: Any = None, threads: int | None = None
    ) -> Any:
        """The output, or a tuple of them if the spec lists several; `out` is likewise."""
        if more and len(more) <= 2 and len(self.signature.inputs) == 1:  # kernel(x, out, threads)
            out, threads, more = more[0], more[1] if more[1:] else threads, ()
        # The quick way, for one array that needs no conversion and a shape that was seen before.
        if type(x) is ndarray and x.dtype is self._input_dtype and not more:
            call = self._calls.get((x.shape, threads))
            if call is not None and (
                out is None
                or (
                    type(out) is ndarray
                    and out.dtype is self._output_dtype
                    and out.shape == call.output_shapes[0]
                )
            ):
                y = call.new_outputs[0]() if out is None else out
                try:
                    source = self._from_buffer(self._bytes, x)
                    result = self._from_buffer(self._bytes, y, True)
                    workspace = self._idle_workspaces.pop()
                except (ValueError, IndexError):  # strided, read-only, or all are in use
                    pass
                else:
                    status = self._run(call.arguments, source, result, workspace, len(workspace))
                    self._idle_workspaces.append(workspace)
                    if not status:
                        return y
        return self._convert_and_call((x, *more), out, threads)

    def bind(self, weights: Mapping[str, Any] | None = None, /, **named: Any) -> "Kernel":
        """A new kernel with these weights, on top of those that this one has."""
        accepted, ops = partial(accept, self.signature.weights), self.signature.ops
        arrays = self._arrays | accepted(ops, {} if weights is None else weights)
        arrays |= accepted((*ops, *named), named)  # unlike a model's state, all must be used
        return Kernel(self._module, self.signature, arrays, self._reopen, self._find_locality)

    def output_shape(self, input_shape: Sequence[int], *more: Sequence[int]) -> Any:
        """For a shape of each input. A tuple of shapes if there are several outputs."""
        return _one_or_all(self._output_shapes((input_shape, *more)))

    def workspace_bytes(
        self, input_shape: Sequence[int], *more: Any, threads: int | None = None
    ) -> int:
        """The memory that a call needs beside its inputs, its outputs and the packed weights."""
        if len(more) == len(self.signature.inputs) == 1:
            threads, more = more[0], ()
        self._output_shapes((input_shape, *more))
        extents = self.signature.extents((input_shape, *more))
        return int(self._module.lib.cg_entry_workspace_bytes(extents, self._team(threads)))

    @property
    def packed_bytes(self) -> int:
        return int(self._module.lib.cg_entry_packed_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, (self._arrays,)

    def __repr__(self) -> str:
        takes = ", ".join(map(str, self.signature.inputs))
        gives = ", ".join(map(str, self.signature.outputs))
        counts = Counter(self.signature.kinds).items()
        ops = ", ".join(kind + f" x{count}" * (count > 1) for kind, count in counts)
        lacks = f"; missing weights: {brief(names)}" if (names := self.missing_weights) else ""
        return (
            f"<Kernel {self.name} for {self.target}: {takes} -> {gives}; {ops or 'no ops'}{lacks}>"
        )

    def _check_count(self, given: Sequence[object]) -> None:
        names = [port.name for port in self.signature.inputs]
        if len(given) != len(names):
            raise TypeError(
                f"{self.name} takes {len(names)} input{'s' * (len(names) > 1)} "
                f"({', '.join(names)}), not {len(given)}"
            )

    def _output_shapes(self, shapes: Sequence[Sequence[int]]) -> tuple[Shape, ...]:
        self._check_count(shapes)
        extents = self.signature.extents(shapes)
        found = self._module.ffi.new("int64_t[]", self.signature.output_extent_count)
        if status := self._module.lib.cg_entry_output_size(extents, found):
            raise self.signature.shape_error(shapes, self._status_text(status))
        return self.signature.output_shapes(extents, found)

    def _convert_and_call(self, given: Sequence[Any], out: Any, threads: int | None) -> Any:
        ports, inputs = self.signature.inputs, given
        is_ready = len(given) == len(ports) and all(map(_is_dense, given, self._input_dtypes))
        if not is_ready:
            self._check_count(given)
            inputs = [
                input_array(x, port.dtype, port.name if ports[1:] else "an input")
                for x, port in zip(given, ports, strict=True)
            ]
        shapes = [x.shape for x in inputs]
        count = None if threads is None else checked_threads(threads)
        call = self._calls.get((*shapes, count)) or self._prepare(shapes, count)
        outputs = self._outputs(call, out, inputs)
        if is_ready and out is None:
            arrays = [*inputs, *outputs]
            self._run_arrays(call, arrays, [0] * len(arrays))
        else:
            arrays = [*map(_in_place, inputs, ports), *outputs]
            pitches = list(map(Port.pitch_of, (*ports, *self.signature.outputs), arrays))
            self._run_arrays(call, arrays, pitches)
        if out is None:
            return _one_or_all(outputs)
        return tuple(out) if outputs[1:] else out

    def _run_arrays(self, call: _Call, arrays: list[Array], pitches: Sequence[int | None]) -> None:
        if call.is_empty:
            return
        pointers = list(map(self._pointer, arrays))
        workspace = self._workspace(call.workspace_bytes)
        status = self._module.lib.cg_run_arrays(call.arguments, pointers, pitches, workspace)
        self._idle_workspaces.append(workspace)
        if status:
            raise RuntimeError(f"{self.name} failed: {self._status_text(status)}")

    def _pointer(self, array: Array) -> Any:
        if array.flags.c_contiguous:
            return self._from_buffer(self._bytes, array)
        return self._module.ffi.cast("void *", array.ctypes.data)

    def _outputs(self, call: _Call, out: Any, inputs: Sequence[Array]) -> list[Array]:
        ports = self.signature.outputs
        if out is None:
            return [new() for new in call.new_outputs]
        given = out if ports[1:] else [out]
        if not isinstance(given, tuple | list) or len(given) != len(ports):
            names = ", ".join(port.name for port in ports)
            raise TypeError(f"out must be a tuple of {len(ports)} arrays ({names})")
        outputs: list[Array] = []
        for array, shape, port in zip(given, call.output_shapes, ports, strict=True):
            outputs.append(check_out(array, shape, port, (*inputs, *outputs)))
        return outputs

    def _workspace(self, size: int) -> Any:
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            return memory.reserve(self._module, size)
        if len(workspace) >= size:
            return workspace
        del workspace  # before its successor is allocated
        return memory.reserve(self._module, size)

    def _prepare(self, shapes: Sequence[Shape], threads: int | None) -> _Call:
        output_shapes = self._output_shapes(shapes)
        workspace_bytes = self.workspace_bytes(*shapes, threads=threads)
        arguments = {
            "extents": self.signature.extents(shapes),
            "threads": self._team(threads),
            "workspace_bytes": workspace_bytes,
            "input_alignment": np.dtype(self.signature.inputs[0].dtype).alignment,
            "output_alignment": self._output_dtype.alignment,
            "packed": self._pack() if self._packed is None else self._packed,
        }
        call = _Call(
            self._module.ffi.new("cg_arguments *", arguments),
            output_shapes,
            workspace_bytes,
            tuple(
                memory.maker(self._module, shape, np.dtype(port.dtype))
                for shape, port in zip(output_shapes, self.signature.outputs, strict=True)
            ),
            not any(map(math.prod, output_shapes)),
        )
        if len(self._calls) >= _REMEMBERED_SHAPES:
            self._calls.clear()
        self._calls[(*shapes, threads)] = call
        return call

    def _pack(self) -> Any:
        """Raises an error that names the missing weights, if there are any."""
        struct = struct_array(self.signature.weights, self._arrays)
        self._arrays = {name: struct[name] for name in self._arrays}
        packed = memory.reserve(self._module, self.packed_bytes)
        file_bytes = struct.nbytes if spill.mapping_of(struct) else 0
        if status := self._module.lib.cg_pack(self._from_buffer(struct), file_bytes, packed):
            raise RuntimeError(f"{self.name} can't pack its weights: {self._status_text(status)}")
        return packed

    def _team(self, threads: int | None) -> int:
        return self.threads if threads is None else checked_threads(threads)

    def _status_text(self, status: int) -> str:
        return str(self._module.ffi.string(self._module.lib.cg_entry_status_text(status)), "utf-8")


def _is_dense(x: object, dtype: np.dtype[Any]) -> bool:
    """Whether the C can take `x` as it is."""
    return type(x) is ndarray and x.dtype is dtype and (f := x.flags).c_contiguous and f.aligned


def _in_place(x: Array, port: Port) -> Array:
    """`x`, if the C can read it where it is, or else a copy."""
    return x.astype(port.dtype, order="C") if port.pitch_of(x) is None else x


def _one_or_all(values: Sequence[Any]) -> Any:
    return tuple(values) if values[1:] else values[0]
