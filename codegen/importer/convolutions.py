"""Translates Conv and ConvTranspose."""

from typing import Any

import numpy as np

from .arithmetic import affine, combined
from .layouts import channel_map, letters_of, mapped, spelling
from .node import Node
from .padding import padding_before, window_input
from .sizes import UnknownShapeError
from .steps import Step, Tensor, UnsupportedError, no_padding, pairs
from .windows import Sliding, spans_of


def conv(node: Node) -> Tensor:
    if spelling(node.view()) in (("N", "", "C"), ("", "", "C")):
        return _along_channels(node)
    sliding = Sliding(node)
    fields = _fields(sliding)
    spans, stride = spans_of(fields), np.array(fields["stride"])
    image, sides, same = window_input(sliding, fields, 0)
    size = np.array(image.size, object)
    starts = size if same else size + np.sum(sides, 1) - spans + 1  # of windows, at a stride of 1
    for count in starts - image.shortfall:  # where the model itself has no result
        node.sizes.assume_positive(count)
    source, earlier, border = padding_before(image)
    if same or (np.any(sides) and border != "constant"):
        source, earlier, border = image, no_padding(image.rank), "constant"
    padding = same or pairs(np.add(sides, earlier))
    if max(stride) == 1 < max(spans) and padding == pairs([((s - 1) // 2, s // 2) for s in spans]):
        padding = "same"
    elif max(spans) > 1 and padding == ((spans[0] - 1, 0),):
        padding = "causal"
    fields |= {"filters": node.shape(1)[0], "padding": padding, "border": border}
    return _result(sliding, "conv", source, fields, (starts + stride - 1) // stride)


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
    sliding = Sliding(node)
    fields, (crop, same) = _fields(sliding), sliding.padding
    size = np.array(sliding.image.size, object)
    extra = np.array(sliding.each("output_padding", 0))
    whole = (size - 1) * fields["stride"] + spans_of(fields)
    if (wanted := node.attribute("output_shape")) or same:
        wanted = wanted and sliding.each("output_shape", 1, wanted[2 - len(node.shape()) :])
        excess = whole + extra - (wanted or size * fields["stride"])
        total = np.array([node.fixed("the padding that output_shape implies", e) for e in excess])
        extra, total = extra + np.maximum(-total, 0), np.maximum(total, 0)
        # Opset 1's formula has these the other way round, against its own text and the runtimes.
        halves = [total // 2, total - total // 2]
        crop = pairs(np.transpose(halves if same == "same" else halves[::-1]))
    fields |= {"padding": crop, "output_padding": tuple(extra.tolist())}
    fields["filters"] = node.shape(1)[1] * fields["groups"]
    return _result(
        sliding, "conv_transpose", sliding.image, fields, whole + extra - np.sum(crop, 1)
    )


def _fields(sliding: Sliding) -> dict[str, Any]:
    node = sliding.node
    node.require_floats()
    if not all(isinstance(size, int) for size in node.shape(1)):
        node.weight(1)  # refuses weights that come from the image
        raise UnknownShapeError
    kernel = node.shape(1)[2:]
    if (
        len(node.shape(1)) != len(node.shape())
        or tuple(node.attribute("kernel_shape", kernel)) != kernel
    ):
        raise UnsupportedError(f"its weights, {list(node.shape(1))}, don't fit its kernel_shape")
    # `filters` keeps its place, the first, in the spec's line.
    return {"filters": None, **sliding.fields(kernel), "groups": node.attribute("group")}


def _result(sliding: Sliding, op: str, source: Step, fields: dict[str, Any], size: Any) -> Tensor:
    node = sliding.node
    step = source.then(f"{op}{source.rank}d", fields, size, fields["filters"])
    shape = (*node.shape(1)[:2], *fields["kernel"])
    weight = node.weight(1) if shape == node.shape(1) else node.constant(1).reshape(shape)
    step.weights = {"weight": weight} | ({"bias": node.weight(2)} if 2 in node.inputs else {})
    step.name = node.module(1)
    return sliding.result(step)
