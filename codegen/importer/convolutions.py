"""Translates Conv and ConvTranspose."""

from typing import Any

import numpy as np

from .node import Node, require_whole
from .sizes import UnknownShapeError
from .steps import NO_PADDING, Padded, Step, Tensor, UnsupportedError, pairs

_SAME = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def conv(node: Node) -> Tensor:
    fields = _window_fields(node)
    spans, stride = _spans(fields), np.array(fields["stride"])
    sides, same = _padding(node)
    size = np.array(node.shape()[2:], object)
    starts = size if same else size + np.sum(sides, 1) - spans + 1  # of windows, at a stride of 1
    padding, border = same or sides, "constant"
    before = node.inputs[0].value
    if isinstance(before, Padded) and not same and (sides == NO_PADDING or before.border == border):
        for count in starts - before.shortfall:  # where the model itself has no result
            node.sizes.assume_positive(count)
        require_whole(before, node.sizes)
        source, border, padding = before.source, before.border, pairs(np.add(sides, before.sides))
    else:
        source = node.source()
    if max(stride) == 1 < max(spans) and padding == pairs([((s - 1) // 2, s // 2) for s in spans]):
        padding = "same"
    fields |= {"filters": node.shape(1)[0], "padding": padding, "border": border}
    step = _step(node, "conv2d", source, fields)
    return node.image(step, fields["filters"], tuple((starts + stride - 1) // stride))


def conv_transpose(node: Node) -> Tensor:
    fields = _window_fields(node)
    crop, same = _padding(node)
    size = np.array(node.shape()[2:], object)
    extra = np.array(node.attribute("output_padding", (0, 0)))
    whole = (size - 1) * fields["stride"] + _spans(fields)
    if (wanted := node.attribute("output_shape")) or same:
        excess = whole + extra - (wanted[-2:] if wanted else size * fields["stride"])
        total = np.array([node.fixed("the padding that output_shape implies", e) for e in excess])
        extra, total = extra + np.maximum(-total, 0), np.maximum(total, 0)
        # Opset 1's formula has these the other way round, against its own text and the runtimes.
        halves = [total // 2, total - total // 2]
        crop = pairs(np.transpose(halves if same == "same" else halves[::-1]))
    fields |= {"padding": crop, "output_padding": tuple(extra.tolist())}
    fields["filters"] = node.shape(1)[1] * fields["groups"]
    step = _step(node, "conv_transpose2d", node.source(), fields)
    return node.image(step, fields["filters"], tuple(whole + extra - np.sum(crop, 1)))


def _window_fields(node: Node) -> dict[str, Any]:
    node.require_floats()
    if not isinstance(node.inputs[0].value, Padded):
        node.source()  # refuses what is no image
    if not all(isinstance(size, int) for size in node.shape(1)):
        node.weight(1)  # refuses weights that come from the image
        raise UnknownShapeError
    kernel = node.shape(1)[2:]
    if len(kernel) != 2 or tuple(node.attribute("kernel_shape", kernel)) != kernel:
        raise UnsupportedError(f"its weights, {list(node.shape(1))}, don't fit its kernel_shape")
    fields = {
        "filters": None,  # keeps its place, the first, in the spec's line
        "kernel": kernel,
        "stride": tuple(node.attribute("strides", (1, 1))),
        "dilation": tuple(node.attribute("dilations", (1, 1))),
        "groups": node.attribute("group"),
    }
    if len(fields["stride"]) != 2 or len(fields["dilation"]) != 2 or min(fields["stride"]) < 1:
        raise UnsupportedError("it needs a positive stride and dilation for each of two axes")
    return fields


def _spans(fields: dict[str, Any]) -> list[int]:
    return [d * (k - 1) + 1 for k, d in zip(fields["kernel"], fields["dilation"], strict=True)]


def _padding(node: Node) -> tuple[Any, str | None]:
    """Its sides, and the spec's word for its auto_pad if it has one."""
    auto_pad, pads = node.attribute("auto_pad") or "NOTSET", node.attribute("pads", [0] * 4)
    if auto_pad not in ("NOTSET", "VALID", *_SAME):
        raise UnsupportedError(f"its auto_pad {auto_pad!r} is not known")
    if auto_pad != "NOTSET" and any(pads):
        raise UnsupportedError("it has both pads and auto_pad, which ONNX forbids")
    if len(pads) != 4:
        raise UnsupportedError("it needs four pads")
    return pairs(np.reshape(pads, (2, 2)).T), _SAME.get(auto_pad)


def _step(node: Node, op: str, source: Step, fields: dict[str, Any]) -> Step:
    weights = {"weight": node.weight(1)} | ({"bias": node.weight(2)} if 2 in node.inputs else {})
    module, _, role = node.inputs[1].name.rpartition(".")
    return Step(op, [source], fields, weights, name=module if role == "weight" else "")
