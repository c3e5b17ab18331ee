"""Translates Conv, ConvTranspose and the padding before them."""

from typing import Any

import numpy as np

from .facts import Facts
from .steps import NO_PADDING, Node, Padded, Step, Strip, UnsupportedError, Value, copying

_BORDERS = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "wrap"}
_SAME = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower"}
# A constant border is made by shifting the image, which rounds it to this value's precision.
_LARGEST_BORDER_VALUE = 255


def conv(node: Node) -> Step:
    fields = _window_fields(node)
    padding = _SAME.get(node.attribute("auto_pad")) or _sides(node)
    border = "constant"
    before = node.values.get(node.inputs[0])
    if (
        isinstance(before, Padded)
        and not isinstance(padding, str)
        and (padding == NO_PADDING or before.border == "constant")
    ):
        source, border = before.source, before.border
        padding = _pairs(np.add(padding, before.sides))
    else:
        source = node.source()
    spans = _spans(fields)
    if fields["stride"] == (1, 1) and padding == tuple(((s - 1) // 2, s // 2) for s in spans):
        padding = "same" if max(spans) > 1 else padding
    return _step(node, "conv2d", source, fields | {"padding": padding, "border": border})


def conv_transpose(node: Node) -> Step:
    fields = _window_fields(node)
    crop, extra = _sides(node), np.array(node.attribute("output_padding", (0, 0)))
    auto_pad = node.attribute("auto_pad")
    if auto_pad in _SAME or node.attribute("output_shape"):

        def excess(facts: Facts) -> Any:
            sizes = np.array(node.shape(node.inputs[0], facts)[2:])
            wanted = node.attribute("output_shape", sizes * fields["stride"])[-2:]
            return (sizes - 1) * fields["stride"] + _spans(fields) + extra - wanted

        total = node.invariant("the padding that output_shape implies", excess)
        extra, total = extra + np.maximum(-total, 0), np.maximum(total, 0)
        halves = [total // 2, total - total // 2]
        crop = _pairs(np.transpose(halves if auto_pad == "SAME_UPPER" else halves[::-1]))
    fields |= {"padding": crop, "output_padding": tuple(extra.tolist())}
    return _step(node, "conv_transpose2d", node.source(), fields)


def _window_fields(node: Node) -> dict[str, Any]:
    node.require_floats()
    return {
        "filters": node.channels,
        "kernel": node.shape(node.inputs[1])[2:],
        "stride": tuple(node.attribute("strides", (1, 1))),
        "dilation": tuple(node.attribute("dilations", (1, 1))),
        "groups": node.attribute("group", 1),
    }


def _spans(fields: dict[str, Any]) -> list[int]:
    return [d * (k - 1) + 1 for k, d in zip(fields["kernel"], fields["dilation"], strict=True)]


def _sides(node: Node) -> Any:
    return _pairs(np.reshape(node.attribute("pads", [0] * 4), (2, 2)).T)


def _pairs(array: Any) -> Any:
    return tuple(map(tuple, array.tolist()))


def _step(node: Node, op: str, source: Step, fields: dict[str, Any]) -> Step:
    weights = {"weight": node.weight(1)} | ({"bias": node.weight(2)} if node.has(2) else {})
    module, _, role = node.inputs[1].rpartition(".")
    return Step(op, [source], fields, weights, name=module if role == "weight" else "")


def pad(node: Node) -> Value:
    channels = node.channels
    amounts = np.zeros((4, 2), int)
    amounts[node.constant(3, default=slice(None))] = np.reshape(node.constant(1, "pads"), (2, -1)).T
    if amounts[:2].any():
        raise UnsupportedError("only height and width can be padded")
    source = node.source()
    if amounts.any():
        node.require_floats()
    if (amounts < 0).any():
        crop = {"padding": _pairs(np.maximum(-amounts[2:], 0))}
        source = copying("conv_transpose2d", source, channels, crop)
    if not (amounts > 0).any():
        return source
    sides = _pairs(np.maximum(amounts[2:], 0))
    if (border := _BORDERS.get(node.attribute("mode", "constant"))) is None:
        raise UnsupportedError(f"its mode {node.attribute('mode')!r} is not known")
    value = np.ravel(node.constant(2, "value", 0.0))
    if border != "constant" or not value.any():
        return Padded(source, sides, border, channels)
    if not abs(value[0]) <= _LARGEST_BORDER_VALUE:
        raise UnsupportedError(f"its value, {value[0]}, is beyond +-{_LARGEST_BORDER_VALUE}")
    lowered = Step("affine", [source], weights={"bias": -value})
    padded = copying("conv2d", lowered, channels, {"padding": sides})
    padded.weights["bias"] = value.repeat(channels)
    return padded


def strip(node: Node) -> Value:
    """PyTorch's TorchScript exporter writes a circular pad as Slice and Concat."""
    starts, ends = node.constant(1, "starts"), node.constant(2, "ends")
    axes, steps = node.constant(3, "axes", range(len(starts))), node.constant(4, default=[1])
    whole, part = node.shape(node.inputs[0]), node.shape(node.output)
    if len(whole) == 4 and list(steps) == [1] and len(axes) == 1 and (axis := axes[0] % 4) >= 2:
        if starts[0] == 0 and ends[0] == part[axis]:
            return Strip(node.inputs[0], axis, part[axis], is_first=True)
        if starts[0] == -part[axis] and ends[0] >= whole[axis]:
            return Strip(node.inputs[0], axis, part[axis], is_first=False)
    raise UnsupportedError("convgen has no such op")


def wrapped(node: Node, axis: int) -> Padded | None:
    """The padding that a Concat of a tensor's end, the tensor and its start amounts to."""
    middle = [name for name in node.inputs if not isinstance(node.values.get(name), Strip)]
    if len(middle) != 1:
        return None
    at = node.inputs.index(middle[0])
    sides = np.zeros((2, 2), int)
    for is_after, names in enumerate((node.inputs[:at], node.inputs[at + 1 :])):
        for name in names:
            edge = node.values[name]
            assert isinstance(edge, Strip)
            if names[1:] or edge != Strip(middle[0], axis, edge.size, is_first=bool(is_after)):
                return None
            sides[axis - 2, is_after] = edge.size
    inner = node.values.get(middle[0])
    if isinstance(inner, Padded) and inner.border == "wrap" and not any(inner.sides[axis - 2]):
        return Padded(inner.source, _pairs(sides + inner.sides), "wrap", node.channels)
    return Padded(node.source(at), _pairs(sides), "wrap", node.channels)
