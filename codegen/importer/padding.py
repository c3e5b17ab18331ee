"""Translates the nodes that add or drop rows and columns."""

from typing import Any

import numpy as np

from .node import Node, checked_axes
from .sizes import Positive, Size, maximum, plain
from .steps import Padded, Step, Tensor, UnsupportedError, copying, pairs

_BORDERS = {"constant": "constant", "edge": "replicate", "reflect": "reflect", "wrap": "wrap"}
_OPEN_END = 2**31 - 1  # from here on, an index is how exporters say "to the end"


def pad(node: Node) -> Tensor:
    axes, pads = checked_axes(node.constant(3, default=range(4)), 4), node.constant(1, "pads")
    amounts = np.zeros((4, 2), int)
    if np.size(pads) != 2 * len(axes):
        raise UnsupportedError("it needs two pads for each axis")
    amounts[axes] = np.reshape(pads, (2, -1)).T
    if amounts[:2].any():
        raise UnsupportedError("only height and width can be padded")
    if (border := _BORDERS.get(node.attribute("mode"))) is None:
        raise UnsupportedError(f"its mode {node.attribute('mode')!r} is not known")
    value = np.ravel(node.constant(2, "value", 0.0))
    cropped = _cropped(node, np.maximum(-amounts[2:], 0))
    if not (sides := np.maximum(amounts[2:], 0)).any():
        return cropped
    node.require_floats()
    assert isinstance(cropped.value, Step) and cropped.shape
    _, channels, *size = cropped.shape
    padded: Step | Padded = Padded(cropped.value, pairs(sides), border)
    if border == "constant" and value.any():
        padded = _filled(cropped.value, channels, pairs(sides), value)
    return node.image(padded, channels, tuple(np.array(size, object) + sides.sum(1)))


def _filled(source: Step, channels: int, sides: Any, value: Any) -> Step:
    """Pads with zeros, and adds a frame that is 0 inside, so that no pixel is rounded."""
    if value.size != 1 or not np.isfinite(value[0]):
        raise UnsupportedError(f"its value must be one finite number, not {value.tolist()}")
    ones = Step("activation", [source], {"activation": {"clip": [1, 1]}})
    frame = copying("conv2d", ones, channels, {"padding": sides})
    bias = value.astype(np.float64).repeat(channels)
    frame.weights = {"weight": -bias.reshape(-1, 1, 1, 1), "bias": bias}
    return Step("add", [copying("conv2d", source, channels, {"padding": sides}), frame])


def crop(node: Node) -> Tensor:
    node.source()  # refuses what is no image
    starts, ends = (np.ravel(node.formula(*at)).tolist() for at in ((1, "starts"), (2, "ends")))
    axes = checked_axes(node.constant(3, "axes", range(len(starts))), 4)
    if np.any(node.constant(4, default=1) != 1):
        raise UnsupportedError("only steps of 1 are supported")
    if not len(starts) == len(ends) == len(axes):
        raise UnsupportedError("it needs one start and one end for each axis")
    amounts = np.zeros((4, 2), int)
    for axis, start, end in zip(axes, starts, ends, strict=True):
        size = node.shape()[axis]
        dropped = _position(start, size), size - _position(end, size)
        amounts[axis] = [node.fixed("what it cuts off", maximum(part, 0)) for part in dropped]
    if amounts[:2].any():
        raise UnsupportedError("only height and width can be sliced")
    return _cropped(node, amounts[2:])


def _position(index: Size, size: Size) -> Size:
    """Where a Slice's index points, which may be outside the tensor."""
    if isinstance(plain(index), int) and abs(index) >= _OPEN_END:
        return size if index > 0 else 0
    return index + size * Positive(-index)


def _cropped(node: Node, sides: Any) -> Tensor:
    step = node.source()
    _, channels, *size = node.shape()
    if sides.any():
        node.require_floats()
        step = copying("conv_transpose2d", step, channels, {"padding": pairs(sides)})
    return node.image(step, channels, tuple(np.array(size, object) - sides.sum(1)))


def circular_pad(node: Node) -> Tensor:
    node.require_floats()
    inner, axis = node.inputs[0].value, node.attribute("axis") - 2
    if not (isinstance(inner, Padded) and inner.border == "wrap" and not any(inner.sides[axis])):
        inner = Padded(node.source(), ((0, 0), (0, 0)), "wrap")
    _, channels, *size = node.shape()
    sides, shortfall = list(inner.sides), list(inner.shortfall)
    sides[axis] = node.attribute("before"), node.attribute("after")
    beyond_tail = size[axis] - _position(node.attribute("tail_end", _OPEN_END), size[axis])
    if node.fixed("the end of its first part", maximum(beyond_tail, 0)):
        raise UnsupportedError("only channels can be joined")
    shortfall[axis] = sum(maximum(side - size[axis], 0) for side in sides[axis])
    size[axis] += sum(sides[axis])
    padded = Padded(inner.source, pairs(sides), "wrap", (shortfall[0], shortfall[1]))
    return node.image(padded, channels, tuple(size))
