"""Translates the nodes that add pixels around an image."""

from typing import Any

import numpy as np

from .layouts import arranged, channel_map, fits, letters_of, mapped, picked
from .likeness import step_of_size
from .node import Node
from .sizes import Shape, largest, maximum
from .slicing import OPEN_END, position, sliced
from .steps import Step, Tensor, UnsupportedError, View, no_padding, pairs
from .windows import Sliding, spans_of

_BORDERS = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "wrap"}


def pad_pixels(node: Node, view: View, sides: Any, border: dict[str, Any]) -> View:
    """`sides` has the formulas of what comes before and after, on each spatial axis."""
    step = _by_size(node, view.step, sides, border)
    varies = None in map(node.sizes.always, sides.flat)
    if step is None and varies and fits(view, view.step.layout) and _only_windows_read(node):
        source = picked(view.step, channel_map(view))
        size = np.array(source.size, object) + sides.sum(1)
        step = source.then("pad", {"padding": sides, **border}, size)
        step.is_open = True
        return arranged(step)
    step = step or _by_numbers(node, view.step, sides, border)
    return mapped(step, letters_of(view), channel_map(view))


def _only_windows_read(node: Node) -> bool:
    value = node.onnx.outputs[0]
    kinds = {(reader.domain, reader.op_type, index) for reader, index in value.uses()}
    return not value.is_graph_output() and kinds <= {("", "Conv", 0), ("", "MaxPool", 0)}


def _by_numbers(node: Node, source: Step, sides: Any, border: dict[str, Any]) -> Step:
    numbers = [[node.fixed("its padding", amount) for amount in side] for side in sides]
    return padded(source, np.array(numbers), border)


def window_input(
    sliding: Sliding, fields: dict[str, Any], fill: float
) -> tuple[Step, Any, str | None]:
    """What a window slides over, and its padding as `Sliding` gives it.

    Ports of TensorFlow's models compute `same` from the size, in a Pad of the window's own `fill`.
    """
    node, image, (sides, same) = sliding.node, sliding.image, sliding.padding
    if not (image.op == "pad" and image.is_open):
        return image, sides, same
    source, border = image.sources[0], dict(image.fields)
    computed = border.pop("padding")
    is_filled = (border["border"], border.get("border_value", 0)) == ("constant", fill)
    is_same = is_filled and not (same or np.any(sides))
    axes = zip(source.size, fields["stride"], spans_of(fields), computed, strict=True)
    for size, stride, span, (before, after) in axes:
        total = maximum((size - 1) // stride * stride + span - size, 0)
        gaps = before - total // 2, before + after - total
        is_same = is_same and all(node.sizes.always(gap) == 0 for gap in gaps)
    if is_same:
        return source, sides, "same"
    return _by_numbers(node, source, computed, border), sides, same


def border_of(node: Node) -> dict[str, Any]:
    if (border := _BORDERS.get(node.attribute("mode"))) is None:
        raise UnsupportedError(f"its mode {node.attribute('mode')!r} is not known")
    value = np.ravel(node.constant(2, "value", 0.0))
    if border != "constant" or not value.any():
        return {"border": border}
    if value.size != 1 or np.isnan(value[0]) or value[0].item() != float(value[0]):
        raise UnsupportedError(f"its value must be one number, not {value.tolist()}")
    return {"border": border, "border_value": node.dtype.type(value[0]).item()}


def padded(source: Step, sides: Any, border: dict[str, Any]) -> Step:
    """A negative side crops."""
    cuts = zip(source.letters, np.maximum(-sides, 0).tolist(), strict=True)
    source = sliced(source, {axis: slice(start, -end or None, 1) for axis, (start, end) in cuts})
    if not (sides := np.maximum(sides, 0)).any():
        return source
    size = np.array(source.size, object) + sides.sum(1)
    return source.then("pad", {"padding": pairs(sides), **border}, size)


def _by_size(node: Node, source: Step, sides: Any, border: dict[str, Any]) -> Step | None:
    """For pads at the ends that vary: up to a multiple, or to another tensor's size."""
    always = node.sizes.always
    starts, ends = sides.T
    if None not in map(always, ends) or any(always(start) != 0 for start in starts):
        return None
    most: Any = tuple(map(largest, ends))
    if None in most or min(most) < 0:
        return None
    size: Shape = tuple(side + end for side, end in zip(source.size, ends, strict=True))
    rounded = [(side + n) // (n + 1) * (n + 1) for side, n in zip(source.size, most, strict=True)]
    if all(always(a - b) == 0 for a, b in zip(size, rounded, strict=True)):
        return source.then("pad", {"to_multiple": tuple(n + 1 for n in most), **border}, rounded)
    if like := step_of_size(size, node.earlier_steps(), node.sizes):
        widest = padded(source, np.array([(0, n) for n in most]), border)
        return Step("slice", [widest], shape=(*source.shape[:2], *like.size), like=like)
    return None


def bordered(pixel: Step, keeps_pixel: bool) -> Step:
    """Gives a tensor of one pixel a second, of zeros, and then takes one of the two."""
    sides = np.array(no_padding(pixel.rank))
    sides[0, int(keeps_pixel)] = 1
    return sliced(padded(pixel, sides, {"border": "constant"}), {pixel.letters[0]: slice(0, 1, 1)})


def padding_before(step: Step) -> tuple[Step, Any, str]:
    """The source, sides and border of a step that a window could do as its own padding."""
    if step.op == "pad" and step.fields.keys() == {"padding", "border"}:
        return step.sources[0], step.fields["padding"], step.fields["border"]
    return step, no_padding(step.rank), "constant"


def circular_pad(node: Node) -> Tensor:
    image, axis = node.source(), node.attribute("axis") - 2
    source, earlier, border = padding_before(image)
    if border != "wrap" or any(earlier[axis]):
        source, earlier = image, no_padding(image.rank)
    size, sides = image.size[axis], np.array(earlier)
    sides[axis] = node.attribute("before"), node.attribute("after")
    beyond_tail = size - position(node.attribute("tail_end", OPEN_END), size)
    if node.fixed("the end of its first part", maximum(beyond_tail, 0)):
        raise UnsupportedError("only channels can be joined")
    step, shortfall = padded(source, sides, {"border": "wrap"}), list(image.shortfall)
    shortfall[axis] = sum(maximum(side - size, 0) for side in sides[axis].tolist())
    step.shortfall = tuple(shortfall)
    node.require_zero(shortfall[axis], "its circular padding is wider than the image")
    return node.result(step)
