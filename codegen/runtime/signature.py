"""What a kernel takes and gives, and the checks on users' arrays."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import axes
from .losses import bare_numbers, writable_numbers
from .weights import Array, Weight

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    layout: str
    dtype: str
    # For each axis: a number, the name of an argument, or None for one that the C works out.
    sizes: tuple[int | str | None, ...]
    shape_text: str = ""  # an input's, as the spec gives it

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape_text}".strip()

    def pitch_of(self, array: Array) -> int | None:
        """Bytes from row to row for the C: 0 if dense, and None if it can't use the array."""
        if array.dtype != self.dtype or not array.flags.aligned:
            return None
        if array.flags.c_contiguous:
            return 0
        if "W" not in self.layout:
            return None
        pitch, step = 0, array.itemsize
        for axis in reversed(range(array.ndim)):
            size, stride = array.shape[axis], array.strides[axis]
            if size > 1 and not pitch and axis < self.layout.index("W"):
                pitch = step = max(step, stride - stride % array.itemsize)
            if size > 1 and stride != step:
                return None
            step *= size
        return pitch


@dataclass(frozen=True)
class Signature:
    name: str
    targets: tuple[str, ...]  # best first
    arguments: tuple[str, ...]  # the sizes that the C takes
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    ops: tuple[str, ...]
    weights: tuple[Weight, ...]
    kinds: tuple[str, ...] = ()  # of the ops, as in "conv2d"

    def extents(self, shapes: Sequence[Sequence[int]]) -> list[int]:
        """The arguments' values for inputs of these shapes. The C checks them."""
        values: dict[str, int] = {}
        for port, shape in zip(self.inputs, shapes, strict=True):
            whose = f" of {port.name}" if self.inputs[1:] else ""
            if len(shape) != len(port.layout):
                subject = port.name if whose else "it"
                raise self.shape_error(shapes, f"{subject} must have {len(port.layout)} axes")
            given = map(operator.index, shape)
            for axis, size, wanted in zip(port.layout, given, port.sizes, strict=True):
                if abs(size) >= 2**63:
                    raise self.shape_error(shapes, "a size is out of range")
                wanted = values.setdefault(wanted, size) if isinstance(wanted, str) else wanted
                if size != wanted:
                    name = axes.name_of(axis, port.layout)
                    raise self.shape_error(shapes, f"the {name}{whose} must be {wanted}")
        return [values.get(name, 1) for name in self.arguments]

    @property
    def spatial_axes(self) -> str:
        return axes.spatial(self.inputs[0].layout)

    @property
    def output_extent_count(self) -> int:
        """How many sizes the C works out: the extents of each output, flat ones too."""
        return len(self.spatial_axes) * len(self.outputs)

    def output_shapes(self, extents: Sequence[int], found: Iterable[int]) -> tuple[Shape, ...]:
        """`found` are the sizes that the C worked out, in order."""
        values, rest = dict(zip(self.arguments, extents, strict=True)), iter(found)
        return tuple(
            tuple(
                own[axis] if size is None else size if isinstance(size, int) else values[size]
                for axis, size in zip(port.layout, port.sizes, strict=True)
            )
            for port in self.outputs
            for own in [{axis: next(rest) for axis in self.spatial_axes}]
        )

    def shape_error(self, shapes: Sequence[Sequence[int]], reason: str) -> ValueError:
        wanted = " and ".join(
            f"{port.name if self.inputs[1:] else 'an input'} of shape {port.shape_text}"
            for port in self.inputs
        )
        given = " and ".join(str([int(size) for size in shape]) for shape in shapes)
        return ValueError(f"{self.name} expects {wanted}, and can't take {given}: {reason}")


def input_array(x: Any, dtype: str, what: str = "an input") -> Array:
    """`x` as an array that casts to `dtype` without loss. Only a list is copied."""
    array = np.asarray(bare_numbers(x, "the input"))
    if isinstance(x, list | tuple) and array.dtype.kind in "biuf":
        # A list has no dtype of its own, so its values decide.
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        rounds = converted.dtype.kind in "fc"
        changed = np.isinf(converted) != np.isinf(array) if rounds else converted != array
        if changed.any():
            raise ValueError(f"expected values that {dtype} can hold, not {array[changed][0]}")
        return converted
    if array.dtype.kind not in "biufc":
        raise TypeError(f"expected an array of {dtype}, not {type(x).__name__} of {array.dtype}")
    if not np.can_cast(array.dtype, dtype):
        raise TypeError(
            f"expected {what} of {dtype}; this {array.dtype.name} one could lose values, so "
            f"convert it with .astype('{dtype}')"
        )
    return array


def check_out(given: object, shape: Shape, port: Port, others: Iterable[Array]) -> Array:
    """The array that `given` is, or that shares its memory."""
    out = writable_numbers(given)
    if out.dtype != port.dtype:
        raise TypeError(f"out must have the dtype {port.dtype}, not {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have the shape {list(shape)}, not {list(out.shape)}")
    if not out.flags.writeable:
        raise ValueError("out must be writable")
    if port.pitch_of(out) is None:
        raise ValueError("out must be aligned, and C-contiguous but for any padding after each row")
    if any(np.shares_memory(out, other) for other in others):
        raise ValueError("out must not overlap the input, or another output")
    return out
