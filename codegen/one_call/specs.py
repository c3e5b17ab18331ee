"""The spec of one call: all that its arrays tell, but for their sizes and values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..ops import OPS
from ..ops.convolution import ConvolutionOp
from ..ops.filter import FilterOp
from ..runtime.weights import USUAL_LAYOUTS, Array

_BARE_LAYOUTS = {2: "HW"}  # by the number of axes: no batch and no channels


class _Reading(NamedTuple):
    """What a convolution's weights are, if they are in one layout. These are fields of the op."""

    weight_layout: str
    filters: int
    kernel: tuple[int, ...]

    @property
    def is_square(self) -> bool:
        return len(set(self.kernel)) == 1


def axes_of(op: str, shape: tuple[int, ...], layout: str | None) -> tuple[str, int]:
    """The layout of an input, and its channels."""
    if layout is None and len(shape) not in _BARE_LAYOUTS:
        examples = {3: '"HWC" or "CHW"', 4: '"NCHW" or "NHWC"'}
        if len(shape) not in examples:
            raise ValueError(f"{op} can't take an input of shape {list(shape)}")
        raise TypeError(
            f"{op} needs `layout` for an input of shape {list(shape)}: {examples[len(shape)]}"
        )
    axes = _BARE_LAYOUTS[len(shape)] if layout is None else str(layout).upper()
    if len(axes) != len(shape):
        raise ValueError(f"{op}: an input of shape {list(shape)} is not in the layout {layout}")
    return axes, shape[axes.index("C")] if "C" in axes else 1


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
    fields |= {k: np.dtype(v).name for k, v in fields.items() if k.endswith("dtype")}
    is_channels_first = "C" in layout[:-1]
    if "weight" in arrays and issubclass(OPS[op], ConvolutionOp):
        fields |= _reading(op, arrays, channels, is_channels_first, fields)._asdict()
    elif "weight" in arrays and issubclass(OPS[op], FilterOp):
        fields = _filter_fields(arrays["weight"], dtype, layout, fields) | fields
    elif "mode" in given and is_channels_first:
        fields.setdefault("mode", "pytorch")
    shape = [channels if axis == "C" else axis for axis in layout]
    return {
        "name": op,
        "input": {"shape": shape, "layout": layout, "dtype": dtype},
        "ops": [{"op": op, "name": op, **fields}],
    }


def _filter_fields(
    weight: Array, pixels: str, layout: str, fields: Mapping[str, Any]
) -> dict[str, Any]:
    spatial = layout.replace("N", "").replace("C", "")
    kernel = {"kernel": (1,) * (len(spatial) - weight.ndim) + weight.shape}
    if np.dtype(pixels).kind == "f" or not weight.size:
        return kernel
    # Narrow integers are the quickest. float64 stands for any weights, within one step.
    if weight.dtype.kind != "f" or fields.get("qbits"):
        for dtype in (pixels.removeprefix("u"), "int16", "uint16"):
            if np.can_cast(dtype, "int32") and _fits(weight, dtype):
                return kernel | {"weight_dtype": dtype}
    return kernel | {"weight_dtype": "float64"}


def _fits(weight: Array, dtype: str) -> bool:
    return bool(np.iinfo(dtype).min <= weight.min() and weight.max() <= np.iinfo(dtype).max)


def _reading(
    op: str,
    arrays: Mapping[str, Array],
    channels: int,
    is_channels_first: bool,
    fields: Mapping[str, Any],
) -> _Reading:
    """Where both usual layouts fit, a tensor's own tells whose conventions the caller follows."""
    axes = "IOHW" if "transpose" in op else "OIHW"
    shape, groups = arrays["weight"].shape, fields["groups"]
    named = fields.get("weight_layout")
    layouts = (str(named).upper(),) if named else USUAL_LAYOUTS[axes]
    if len(shape) <= len(axes) - 2:  # the taps of one filter, for one channel
        shape, layouts = (1,) * (len(axes) - len(shape)) + shape, (axes,)
    readings = [
        reading
        for layout in layouts
        if sorted(layout) == sorted(axes) and len(layout) == len(shape)
        if (reading := _read_as(layout, axes, shape, channels, groups))
        if fields.get("filters", reading.filters) == reading.filters
        if np.all(np.equal(fields.get("kernel", reading.kernel), reading.kernel))
    ]
    subject = f"{op}: a weight of shape {list(arrays['weight'].shape)}"
    if not readings:
        stated = (f"{k}={fields[k]}" for k in ("groups", "filters", "kernel") if k in fields)
        raise ValueError(
            f"{subject}, as {' or '.join(layouts)}, does not suit {channels} input channels and "
            + ", ".join(stated)
        )
    if is_channels_first or not readings[1:]:
        return readings[0]
    pytorchs, tensorflows = readings
    if tensorflows.is_square and not pytorchs.is_square:
        return tensorflows
    raise ValueError(
        f"{subject} may be PyTorch's or TensorFlow's; give "
        f'weight_layout="{pytorchs.weight_layout}" or weight_layout="{tensorflows.weight_layout}"'
    )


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
