"""The ops that slide a kernel, tap by tap, on NCHW arrays."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..runtime.weights import Array
from ..spec import models


def conv2d(op: models.Conv2d, x: Array, weight: Array) -> Array:
    spans = _spans(op, weight)
    padding = op.padding
    if isinstance(padding, str):
        # Windows start at every stride-th pixel; the padding is what the last one sticks out by.
        rows, columns = (
            _halves(range(0, size, stride)[-1] + span - size, padding)
            for size, stride, span in zip(x.shape[2:], op.stride, spans, strict=True)
        )
        padding = rows, columns
    windows = sliding_window_view(_padded(x, padding, op.border, 0), spans, axis=(2, 3))
    windows = windows[:, :, :: op.stride[0], :: op.stride[1], :: op.dilation[0], :: op.dilation[1]]
    grouped = weight.reshape(op.groups, -1, *weight.shape[1:])
    y = np.zeros((len(x), op.filters, *windows.shape[2:4]))
    for row, column in np.ndindex(weight.shape[2:]):
        y += _mix_channels(grouped[..., row, column], windows[..., row, column])
    return y


def conv_transpose2d(op: models.ConvTranspose2d, x: Array, weight: Array) -> Array:
    """Every input pixel stamps the kernel on a canvas, from which the output is cut."""
    reaches, canvas_size, kept = [], [], []
    for axis, (size, span) in enumerate(zip(x.shape[2:], _spans(op, weight), strict=True)):
        stamps = range(0, size * op.stride[axis], op.stride[axis])
        painted = stamps[-1] + span
        if isinstance(op.padding, str):
            start = _halves(painted - stamps.stop, op.padding)[0]
            stop = start + stamps.stop
        else:
            start, end_crop = op.padding[axis]
            stop = painted + op.output_padding[axis] - end_crop
        reaches.append(stamps[-1] + 1)
        canvas_size.append(max(painted, stop))
        kept.append(slice(start, stop))
    canvas = np.zeros((len(x), op.filters, *canvas_size))
    grouped = weight.reshape(op.groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    for row, column in np.ndindex(weight.shape[2:]):
        shifted = canvas[:, :, row * op.dilation[0] :, column * op.dilation[1] :]
        stamped = shifted[:, :, : reaches[0] : op.stride[0], : reaches[1] : op.stride[1]]
        stamped += _mix_channels(grouped[..., row, column], x)
    return canvas[:, :, kept[0], kept[1]]


def filter_sums(op: models.Filter2d, x: Array, weight: Array, border_value: float) -> Array:
    """The weighted sums, in the dtype of `x`, before any shift."""
    padding = [(side // 2, (side - 1) // 2) for side in weight.shape]
    padded = _padded(x, padding, op.border, border_value)
    windows = sliding_window_view(padded, weight.shape, axis=(2, 3))
    sums = np.zeros_like(x)
    for (row, column), tap in np.ndenumerate(weight):
        sums += windows[..., row, column] * tap
    return sums


def _spans(op: models.Convolution, weight: Array) -> list[int]:
    taps = zip(weight.shape[2:], op.dilation, strict=True)
    return [range(0, count * gap, gap)[-1] + 1 for count, gap in taps]


def _halves(excess: int, word: str) -> tuple[int, int]:
    half, odd = divmod(max(excess, 0), 2)
    return (half + odd, half) if word == "same_lower" else (half, half + odd)


def _padded(x: Array, padding: Any, border: str, value: float) -> Array:
    widths = [(0, 0), (0, 0), *padding]
    if border == "constant":
        return np.pad(x, widths, constant_values=value)
    mode: Any = "edge" if border == "replicate" else border
    return np.pad(x, widths, mode)


def _mix_channels(matrices: Array, x: Array) -> Array:
    """Applies a matrix of [outputs, inputs] to each group of channels, at every pixel."""
    groups, outputs, inputs = matrices.shape
    batch, _, height, width = x.shape
    pixels = x.reshape(batch, groups, inputs, height * width)
    mixed = matrices * pixels if inputs == 1 else np.ascontiguousarray(matrices) @ pixels
    return mixed.reshape(batch, groups * outputs, height, width)
