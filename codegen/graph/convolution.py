"""Nodes of the ops that convolve: conv2d and conv_transpose2d."""

from typing import Literal

from ..runtime.weights import USUAL_LAYOUTS, Weight, ambiguous_layout
from ..spec import limits, models
from ..spec.origin import Origin
from .elementwise import FLOATS, activation_of, require_dtype
from .nodes import Conv, Pair, Resize, Tensor, Window
from .weights import declare, listed_array


def convolution(op: models.Convolution, source: Tensor, origin: Origin) -> Conv:
    require_dtype(op, source, FLOATS, origin)
    if source.channels % op.groups or op.filters % op.groups:
        raise origin.error(
            "groups",
            f"{op.groups} must divide both the {source.channels} input channels and the "
            f"{op.filters} filters",
        )
    transposed = isinstance(op, models.ConvTranspose2d)
    axes: Literal["IOHW", "OIHW"] = "IOHW" if transposed else "OIHW"
    whole, grouped = (source.channels, op.filters) if transposed else (op.filters, source.channels)
    channels = whole, grouped // op.groups
    kernel = op.kernel or _listed_kernel(op, axes, channels, origin)
    weight = Weight(
        f"{op.name}.weight",
        (*channels, *kernel),
        source.dtype,
        axes=axes,
        layout=op.weight_layout,
        groups=op.groups,
    )
    bias = Weight(f"{op.name}.bias", (op.filters,), source.dtype, axes="O")
    (rows, row_resize), (columns, column_resize) = (
        _transposed_axis(op, axis, kernel[axis], origin)
        if isinstance(op, models.ConvTranspose2d)
        else _axis(op, axis, kernel[axis], size)
        for axis, size in enumerate((source.height, source.width))
    )
    resize = row_resize, column_resize
    output = source.resized(op.name, op.filters, resize)
    if any(size is not None and size < 1 for size in (output.height, output.width)):
        if transposed:
            raise origin.error("padding", f"crops the output to {output.size_text}; crop less")
        raise origin.error(
            "kernel",
            f"the kernel spans {rows.extent}x{columns.extent}, more than the {source.size_text} "
            "input and its padding; use `padding: same`, or a smaller kernel",
        )
    return Conv(
        op=op.op,
        sources=(source,),
        output=output,
        resize=resize,
        origin=origin,
        transposed=transposed,
        windows=(rows, columns),
        groups=op.groups,
        border=op.border if isinstance(op, models.Conv2d) else "constant",
        algorithm=op.algorithm,
        weight=declare(weight, op.weight, origin),
        bias=None if op.bias is False else declare(bias, op.bias, origin),
        activation=activation_of(op, output, origin) if op.activation else None,
    )


def _axis(
    op: models.Convolution, axis: int, kernel: int, size: int | None
) -> tuple[Window, Resize]:
    stride, dilation = op.stride[axis], op.dilation[axis]
    extent = Window(kernel, stride, dilation).extent
    if not isinstance(op.padding, str):
        padding = op.padding[axis]
        resize = Resize(1, sum(padding) - extent + stride, stride)
        return Window(kernel, stride, dilation, padding), resize
    resize = Resize(1, stride - 1, stride)
    if size is None and stride > 1:
        return Window(kernel, stride, dilation, op.padding), resize
    size = size or 1  # with a stride of 1, every size is padded alike
    total = (resize(size) - 1) * stride + extent - size
    return Window(kernel, stride, dilation, _split(total, op.padding)), resize


def _transposed_axis(
    op: models.ConvTranspose2d, axis: int, kernel: int, origin: Origin
) -> tuple[Window, Resize]:
    stride, dilation = op.stride[axis], op.dilation[axis]
    overhang = Window(kernel, stride, dilation).extent - stride
    if not isinstance(op.padding, str):
        crop = op.padding[axis]
        resize = Resize(stride, overhang - sum(crop) + op.output_padding[axis])
        return Window(kernel, stride, dilation, crop), resize
    if any(op.output_padding):
        raise origin.error(
            "output_padding",
            f"`padding: {op.padding}` fixes the output at input x stride; leave output_padding "
            "out, or give the padding in numbers",
        )
    return Window(kernel, stride, dilation, _split(overhang, op.padding)), Resize(stride)


def _split(total: int, word: str) -> Pair:
    total = max(total, 0)
    less, more = total // 2, total - total // 2
    return (less, more) if word == "same" else (more, less)


def _listed_kernel(op: models.Convolution, axes: str, channels: Pair, origin: Origin) -> Pair:
    shape = listed_array(op.weight, origin).shape
    if len(shape) != 4:
        if channels == (1, 1):
            return plane_size(shape, origin)
        raise origin.error(
            "weight",
            f"has shape {list(shape)}; expected [{channels[0]}, {channels[1]}, height, width] "
            f"({axes}). To filter every channel alike, use filter2d",
        )
    layouts = (op.weight_layout,) if op.weight_layout else USUAL_LAYOUTS[axes]
    kernels = []
    for layout in layouts:
        whole, grouped, height, width = (shape[layout.index(axis)] for axis in axes)
        depthwise = layout == "HWIO" and grouped == op.groups and (whole * grouped, 1) == channels
        if (whole, grouped) == channels or depthwise:
            kernels.append((height, width))
    if len(set(kernels)) > 1:
        raise origin.error("weight", str(ambiguous_layout("the list", shape, layouts)))
    # Where no layout fits, the conversion of the weights will say what was expected.
    fallback = tuple(shape[layouts[0].index(axis)] for axis in "HW")
    return plane_size(kernels[0] if kernels else fallback, origin)


def plane_size(shape: tuple[int, ...], origin: Origin) -> Pair:
    if len(shape) > 2 or not all(1 <= side <= limits.KERNEL_SIDE for side in shape):
        raise origin.error(
            "weight",
            f"a kernel is a list of rows, 1 to {limits.KERNEL_SIDE} on each side, not of shape "
            f"{list(shape)}",
        )
    height, width = (1, 1, *shape)[-2:]
    return height, width
