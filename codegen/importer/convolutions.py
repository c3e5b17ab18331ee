"""Translates Conv and ConvTranspose."""

from typing import Any

import numpy as np

from .arithmetic import affine, combined
from .layouts import channel_map, letters_of, mapped, spelling
from .node import Node
from .padding import padding_before, window_input
from .sizes import UnknownShapeError
from .steps import NO_PADDING, Step, Tensor, UnsupportedError, pairs
from .windows import padding_of, spans_of, window_fields


def conv(node: Node) -> Tensor:
    if spelling(node.view()) in (("N", "", "C"), ("", "", "C")):
        return _along_channels(node)
    fields = _fields(node)
    spans, stride = spans_of(fields), np.array(fields["stride"])
    image, sides, same = window_input(node, fields, 0)
    size = np.array(image.size, object)
    starts = size if same else size + np.sum(sides, 1) - spans + 1  # of windows, at a stride of 1
    for count in starts - image.shortfall:  # where the model itself has no result
        node.sizes.assume_positive(count)
    source, earlier, border = padding_before(image)
    if same or (sides != NO_PADDING and border != "constant"):
        source, earlier, border = image, NO_PADDING, "constant"
    padding = same or pairs(np.add(sides, earlier))
    if max(stride) == 1 < max(spans) and padding == pairs([((s - 1) // 2, s // 2) for s in spans]):
        padding = "same"
    fields |= {"filters": node.shape(1)[0], "padding": padding, "border": border}
    return _result(node, "conv2d", source, fields, (starts + stride - 1) // stride)


def _along_channels(node: Node) -> Tensor:
    """One row of taps that slides over a pixel's channels, as in efficient channel attention."""
    view, taps = node.view(), np.asarray(node.constant(1))
    (before, after), count = node.attribute("pads", (0, 0)), view.step.channels
    node.unaffected_by("kernel_shape")
    steps = [*node.attribute("strides", [1]), *node.attribute("dilations", [1])]
    is_plain = (steps, node.attribute("group"), node.attribute("auto_pad")) == ([1, 1], 1, "NOTSET")
    if not is_plain or taps.shape != (1, 1, before + 1 + after):
        raise UnsupportedError("along channels it must have one filter, and keep their number")
    channels, terms = channel_map(view).ravel(), []
    for shift, tap in enumerate(taps.ravel(), -before):
        places = np.arange(count) + shift
        shifted = mapped(
            view.step, letters_of(view), channels.take(places, mode="clip")[None, None]
        )
        terms.append(affine(node, shifted, weight=tap * ((places >= 0) & (places < count))))
    total = combined(node, "add", terms) if terms[1:] else terms[0]
    return node.result(affine(node, total, bias=node.weight(2)) if 2 in node.inputs else total)


def conv_transpose(node: Node) -> Tensor:
    fields = _fields(node)
    crop, same = padding_of(node)
    size = np.array(node.shape()[2:], object)
    extra = np.array(node.attribute("output_padding", (0, 0)))
    whole = (size - 1) * fields["stride"] + spans_of(fields)
    if (wanted := node.attribute("output_shape")) or same:
        excess = whole + extra - (wanted[-2:] if wanted else size * fields["stride"])
        total = np.array([node.fixed("the padding that output_shape implies", e) for e in excess])
        extra, total = extra + np.maximum(-total, 0), np.maximum(total, 0)
        # Opset 1's formula has these the other way round, against its own text and the runtimes.
        halves = [total // 2, total - total // 2]
        crop = pairs(np.transpose(halves if same == "same" else halves[::-1]))
    fields |= {"padding": crop, "output_padding": tuple(extra.tolist())}
    fields["filters"] = node.shape(1)[1] * fields["groups"]
    return _result(node, "conv_transpose2d", node.source(), fields, whole + extra - np.sum(crop, 1))


def _fields(node: Node) -> dict[str, Any]:
    node.require_floats()
    node.source()  # refuses what is no image
    if not all(isinstance(size, int) for size in node.shape(1)):
        node.weight(1)  # refuses weights that come from the image
        raise UnknownShapeError
    kernel = node.shape(1)[2:]
    if len(kernel) != 2 or tuple(node.attribute("kernel_shape", kernel)) != kernel:
        raise UnsupportedError(f"its weights, {list(node.shape(1))}, don't fit its kernel_shape")
    # `filters` keeps its place, the first, in the spec's line.
    return {"filters": None, **window_fields(node, kernel), "groups": node.attribute("group")}


def _result(node: Node, op: str, source: Step, fields: dict[str, Any], size: Any) -> Tensor:
    step = source.then(op, fields, size, fields["filters"])
    step.weights = {"weight": node.weight(1)} | (
        {"bias": node.weight(2)} if 2 in node.inputs else {}
    )
    step.name = node.module(1)
    return node.result(step)
