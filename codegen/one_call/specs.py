"""The spec of one call: all that its arrays tell, but for their sizes and values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..ops import OPS
from ..ops.convolution import ConvolutionOp
from ..ops.fixed_point import FIXED_POINT
from ..runtime.axes import LETTERS, padded
from ..runtime.weights import USUAL_LAYOUTS, Array
from ..spec.fields import weight_layout
from ..spec.loading import rank_in


class _Reading(NamedTuple):
    """What a convolution's weights are, if they are in one layout. These are fields of the op."""

    weight_layout: str
    filters: int
    kernel: tuple[int, ...]

    @property
    def is_square(self) -> bool:
        return len(set(self.kernel)) == 1

    def suits(self, fields: Mapping[str, Any]) -> bool:
        is_same_kernel = np.all(np.equal(fields.get("kernel", self.kernel), self.kernel))
        return bool(is_same_kernel and fields.get("filters", self.filters) == self.filters)


def axes_of(op: str, shape: tuple[int, ...], layout: str | None) -> tuple[str, int]:
    """The layout of an input, and its channels."""
    axes = _bare_layout(op, shape) if layout is None else str(layout).upper()
    if len(axes) != len(shape):
        raise ValueError(f"{op}: an input of shape {list(shape)} is not in the layout {layout}")
    return axes, shape[axes.index("C")] if "C" in axes else 1


def _bare_layout(op: str, shape: tuple[int, ...]) -> str:
    """With no batch and no channels. A shuffle's third axis may be anything."""
    letters = LETTERS[rank_in(op) or (1 if len(shape) == 1 else 2)]
    if not (others := len(shape) - len(letters)):
        return letters
    examples = {1: '"{0}C" or "C{0}"', 2: '"NC{0}" or "N{0}C"'}
    if others not in examples and (rank_in(op) or others != 3):
        raise ValueError(f"{op} can't take an input of shape {list(shape)}")
    hint = examples[others].format(letters) if others in examples else examples[2].format("DHW")
    raise TypeError(f"{op} needs `layout` for an input of shape {list(shape)}: {hint}")


def spec_of(
    op: str,
    dtype: str,
    layout: str,
    channels: int,
    arrays: Mapping[str, Array],
    given: Mapping[str, Any],
) -> dict[str, Any]:
    """`arrays` are the weights, which are left to `bind`. `given` are the other fields."""
    fields = {name: value for name, value in given.items() if value is not None}
    fields |= dict.fromkeys(arrays, True)
    is_channels_first = "C" in layout[:-1]
    if "weight" in arrays:
        if issubclass(OPS[op], ConvolutionOp):
            fields |= _reading(op, arrays, channels, is_channels_first, fields)._asdict()
        else:
            fields.setdefault("kernel", padded(arrays["weight"].shape, rank_in(op)))
        if dtype in FIXED_POINT:
            fields.setdefault("weight_dtype", _weight_dtype(arrays, dtype, fields.get("qbits", 0)))
    elif "mode" in given and is_channels_first:
        fields.setdefault("mode", "pytorch")
    sizes = [channels if axis == "C" else axis for axis in layout]
    return {
        "name": op,
        "input": {"shape": sizes, "layout": layout, "dtype": dtype},
        "ops": [{"op": op, "name": op, **fields}],
    }


def _weight_dtype(arrays: Mapping[str, Array], pixels: str, qbits: int) -> str:
    """Narrow integers are the quickest. float64 stands for any weights, within one step."""
    is_whole = qbits or all(array.dtype.kind != "f" for array in arrays.values())
    narrow = (pixels.removeprefix("u"), "int16", "uint16") if is_whole else ()
    return next((dtype for dtype in narrow if _fits(arrays["weight"], dtype)), "float64")


def _fits(weight: Array, dtype: str) -> bool:
    return bool(((np.iinfo(dtype).min <= weight) & (weight <= np.iinfo(dtype).max)).all())


def _reading(
    op: str,
    arrays: Mapping[str, Array],
    channels: int,
    is_channels_first: bool,
    fields: Mapping[str, Any],
) -> _Reading:
    """The input's own layout tells whose conventions the caller is likely to follow."""
    rank = rank_in(op)
    axes = ("IO" if "transpose" in op else "OI") + LETTERS[rank]
    shape = arrays["weight"].shape
    layouts: tuple[str, ...] = USUAL_LAYOUTS[axes]
    subject = f"{op}: a weight of shape {list(shape)}"
    if "weight_layout" in fields:
        try:
            layouts = (weight_layout(fields["weight_layout"], rank),)
        except ValueError as error:
            raise ValueError(f"{op}: weight_layout: {error}") from None
    if len(shape) <= rank:  # the taps of one filter, for one channel
        shape, layouts = padded(shape, len(axes)), (axes,)
    readings = [
        reading
        for layout in layouts
        if len(layout) == len(shape)
        if (reading := _read_as(layout, axes, shape, channels, fields.get("groups", 1)))
        if reading.suits(fields)
    ]
    stated = ", ".join(f"{k}={fields[k]}" for k in ("groups", "filters", "kernel") if k in fields)
    misfit = f"does not suit {channels} input channels and {stated}"
    if not readings:
        raise ValueError(f"{subject}, as {' or '.join(layouts)}, {misfit}")
    if readings[1:]:
        pytorchs, tensorflows = readings
        if is_channels_first:
            return pytorchs
        if tensorflows.is_square and not pytorchs.is_square:
            return tensorflows
        choices = " or ".join(f'weight_layout="{layout}"' for layout in layouts)
        raise ValueError(f"{subject} may be PyTorch's or TensorFlow's; give {choices}")
    # With 3 channels, a 3x3 kernel of the wrong channels or groups often fits the other layout.
    likely, only = layouts[0 if is_channels_first else -1], readings[0]
    likely_sides = {shape[likely.index(axis)] for axis in axes[2:]}
    is_suspect = len(likely_sides) == 1 and (is_channels_first or not only.is_square)
    if only.weight_layout != likely and is_suspect and "kernel" not in fields:
        raise ValueError(
            f"{subject}, as {likely}, {misfit}; if it is {only.weight_layout}, give "
            f'weight_layout="{only.weight_layout}"'
        )
    return only


def _read_as(
    layout: str, axes: str, shape: tuple[int, ...], channels: int, groups: int
) -> _Reading | None:
    sizes = dict(zip(layout, shape, strict=True))
    inputs, outputs, kernel = sizes["I"], sizes["O"], tuple(sizes[axis] for axis in axes[2:])
    if axes[0] == "I":
        return _Reading(layout, outputs * groups, kernel) if inputs == channels else None
    if inputs * groups == channels:
        return _Reading(layout, outputs, kernel)
    if layout.endswith("IO") and inputs == groups == channels:  # TensorFlow's depthwise form
        return _Reading(layout, outputs * groups, kernel)
    return None
