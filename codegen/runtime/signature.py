"""What a kernel takes and gives, and the checks on users' arrays."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .losses import bare_numbers, refuse_masked
from .weights import Array, Weight

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Signature:
    name: str
    target: str
    layout: str
    input_shape: tuple[int | str | None, ...]  # a name or None where the call decides
    input_dtype: str
    output_channels: int
    output_dtype: str
    ops: tuple[str, ...]
    weights: tuple[Weight, ...]

    @property
    def input_text(self) -> str:
        sizes = ", ".join("any" if size is None else str(size) for size in self.input_shape)
        return f"[{sizes}] ({self.layout})"

    def extents(self, shape: Sequence[int]) -> tuple[int, int, int]:
        """The batch, height and width of an input. The C checks their values."""
        sizes = dict(zip(self.layout, map(operator.index, shape), strict=False))
        declared = dict(zip(self.layout, self.input_shape, strict=True))
        if len(shape) != len(self.layout):
            raise self.shape_error(shape, f"it must have {len(self.layout)} axes")
        if sizes.get("C") != declared.get("C"):
            raise self.shape_error(shape, f"the channels must be {declared['C']}")
        if any(abs(size) >= 2**63 for size in sizes.values()):
            raise self.shape_error(shape, "a size is out of range")
        return sizes.get("N", 1), sizes["H"], sizes["W"]

    def output_shape(self, batch: int, height: int, width: int) -> Shape:
        sizes = {"N": batch, "C": self.output_channels, "H": height, "W": width}
        return tuple(sizes[axis] for axis in self.layout)

    def shape_error(self, shape: Sequence[int], reason: str) -> ValueError:
        return ValueError(
            f"{self.name} expects an input of shape {self.input_text}, "
            f"and can't take {[int(size) for size in shape]}: {reason}"
        )


def input_array(x: Any, dtype: str) -> Array:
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
            f"expected an input of {dtype}; this {array.dtype.name} one could lose values, so "
            f"convert it with .astype('{dtype}')"
        )
    return array


def check_out(out: object, shape: Shape, dtype: str, x: Array) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    refuse_masked(out, "out")
    if out.dtype != dtype:
        raise TypeError(f"out must have the dtype {dtype}, not {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have the shape {list(shape)}, not {list(out.shape)}")
    if not out.flags.writeable:
        raise ValueError("out must be writable")
    if not (out.flags.c_contiguous and out.flags.aligned):
        raise ValueError("out must be C-contiguous and aligned")
    if np.shares_memory(out, x):
        raise ValueError("out must not overlap the input")
