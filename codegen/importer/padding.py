"""Translates the nodes that add rows and columns."""

from typing import Any

import numpy as np

from .layouts import channel_map, letters_of, mapped
from .likeness import step_of_size
from .node import Node, checked_axes
from .sizes import Shape, largest, maximum
from .slicing import OPEN_END, position, sliced
from .steps import NO_PADDING, Step, Tensor, UnsupportedError, pairs

_BORDERS = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "wrap"}


def pad(node: Node) -> Tensor:
    view = node.view()
    letters, pads = letters_of(view), node.formula(1, "pads")
    axes = checked_axes(node.constant(3, default=range(len(letters))), len(letters))
    if np.size(pads) != 2 * len(axes):
        raise UnsupportedError("it needs two pads for each axis")
    sides: Any = np.zeros((2, 2), object)
    for axis, amounts in zip(axes, np.reshape(pads, (2, -1)).T.tolist(), strict=True):
        if letters[axis] in ("H", "W"):
            sides["HW".index(letters[axis])] = amounts
        elif any(node.fixed("its padding", amount) for amount in amounts):
            raise UnsupportedError("only height and width can be padded")
    border = _border(node)
    step = _by_size(node, view.step, sides, border)
    if step is None:
        numbers = [[node.fixed("its padding", amount) for amount in side] for side in sides]
        step = padded(view.step, np.array(numbers), border)
    return node.result(mapped(step, letters, channel_map(view)))


def _border(node: Node) -> dict[str, Any]:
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
    cuts = zip("HW", np.maximum(-sides, 0).tolist(), strict=True)
    source = sliced(source, {axis: slice(start, -end or None, 1) for axis, (start, end) in cuts})
    if not (sides := np.maximum(sides, 0)).any():
        return source
    size = np.array(source.size, object) + sides.sum(1)
    return source.then("pad", {"padding": pairs(sides), **border}, size)


def _by_size(node: Node, source: Step, sides: Any, border: dict[str, Any]) -> Step | None:
    """For pads at the bottom and right that vary: up to a multiple, or to another tensor's size."""
    always = node.sizes.always
    (top, bottom), (left, right) = sides
    if None not in (always(bottom), always(right)) or (always(top), always(left)) != (0, 0):
        return None
    most: Any = largest(bottom), largest(right)
    if None in most or min(most) < 0:
        return None
    size: Shape = source.size[0] + bottom, source.size[1] + right
    rounded = [(side + n) // (n + 1) * (n + 1) for side, n in zip(source.size, most, strict=True)]
    if all(always(a - b) == 0 for a, b in zip(size, rounded, strict=True)):
        return source.then("pad", {"to_multiple": (most[0] + 1, most[1] + 1), **border}, rounded)
    if like := step_of_size(size, node.earlier_steps(), node.sizes):
        widest = padded(source, np.array([(0, most[0]), (0, most[1])]), border)
        return Step("slice", [widest], shape=(*source.shape[:2], *like.size), like=like)
    return None


def padding_before(step: Step) -> tuple[Step, Any, str]:
    """The source, sides and border of a step that a window could do as its own padding."""
    if step.op == "pad" and step.fields.keys() == {"padding", "border"}:
        return step.sources[0], step.fields["padding"], step.fields["border"]
    return step, NO_PADDING, "constant"


def circular_pad(node: Node) -> Tensor:
    image, axis = node.source(), node.attribute("axis") - 2
    source, earlier, border = padding_before(image)
    if border != "wrap" or any(earlier[axis]):
        source, earlier = image, NO_PADDING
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
