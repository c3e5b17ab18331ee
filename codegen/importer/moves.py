"""Translates the nodes that only move elements."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .node import Node, checked_axes
from .sizes import at_round_sizes, ratio
from .steps import Step, Tensor, UnsupportedError

_COORDINATES = {
    "asymmetric": lambda at, scale: at / scale,
    "half_pixel": lambda at, scale: (at + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda at, scale: (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale: (at + 0.5) / scale - 0.5,
    "tf_half_pixel_for_nn": lambda at, scale: (at + 0.5) / scale,
}
_ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda at: math.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: math.floor(at + 0.5),
}
_ASPECT_POLICIES = {"not_larger": min, "not_smaller": max}
TRAINING = "it is in training mode; call model.eval() before exporting"


def identity(node: Node) -> Tensor:
    return node.result(node.inputs[0].value, node.shape())


def dropout(node: Node) -> Tensor:
    if node.constant(2, default=False) or not node.attribute("is_test", True):
        raise UnsupportedError(TRAINING)
    node.unaffected_by("ratio", "seed")
    return identity(node)


def depth_to_space(node: Node) -> Tensor:
    return _block_shuffle(node, "pixel_shuffle")


def space_to_depth(node: Node) -> Tensor:
    return _block_shuffle(node, "pixel_unshuffle")


def _block_shuffle(node: Node, op: str) -> Tensor:
    if (mode := node.attribute("mode", "DCR")) not in ("DCR", "CRD"):
        raise UnsupportedError(f"its mode {mode!r} is not known")
    side = node.attribute("blocksize")
    return shuffled(node, node.source(), node.shape(), op, (side, side), mode.lower())


def shuffled(node: Node, source: Step, before: Any, op: str, scale: Any, mode: str) -> Tensor:
    if op == "pixel_unshuffle":
        for size, side in zip(before[2:], scale, strict=True):
            node.sizes.assume_zero(size - size // side * side)
    step = Step(op, [source], {"scale": scale, "mode": mode})
    return node.result(step, shuffled_shape(before, op, scale))


def shuffled_shape(before: Any, op: str, scale: Any) -> Any:
    (batch, channels, height, width), (rows, columns) = before, scale
    if op == "pixel_unshuffle":
        return batch, channels * rows * columns, height // rows, width // columns
    return batch, channels // (rows * columns), height * rows, width * columns


def concat(node: Node) -> Tensor:
    axis = node.attribute("axis")
    if len(node.inputs) == 1:
        return identity(node)
    (axis,) = checked_axes(axis, len(node.shape()))
    if axis != 1:
        raise UnsupportedError(f"it joins along axis {axis}; only channels can be joined")
    step = Step("concat", [node.source(index) for index in node.inputs])
    require_one_size(node, (0, 2, 3))
    return node.image(step, sum(node.shape(i)[1] for i in node.inputs), node.shape()[2:])


def require_one_size(node: Node, axes: Iterable[int]) -> None:
    """Sizes that differ only for some inputs are left to the kernel, which refuses those."""
    for axis in axes:
        for index, tensor in node.inputs.items():
            difference = node.shape(index)[axis] - node.shape()[axis]
            if at_round_sizes(difference) != 0:
                raise UnsupportedError(
                    f"{node.inputs[0].name!r} and {tensor.name!r} differ in shape, and convgen "
                    "does not broadcast"
                )
            node.sizes.assume_zero(difference)


def resize(node: Node) -> Tensor:
    if (mode := node.attribute("mode")) != "nearest":
        raise UnsupportedError(f"its mode is {mode}; only nearest is supported")
    node.unaffected_by("antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value")
    source = node.source()
    scales = _scales(node)
    if scales[:2] != [1, 1] or any(scale % 1 or not scale >= 1 for scale in scales):
        raise UnsupportedError("only height and width can be scaled, and by whole numbers")
    rows, columns = map(int, scales[2:])
    # The defaults here are what the opsets before 11 do, which have neither attribute.
    coordinates = node.attribute("coordinate_transformation_mode", "asymmetric")
    rounding = node.attribute("nearest_mode", "floor")
    if not all(_repeats_pixels(coordinates, rounding, side) for side in (rows, columns)):
        raise UnsupportedError(f"{coordinates} with {rounding} shifts the image")
    _, channels, height, width = node.shape()
    step = Step("upsample", [source], {"scale": (rows, columns)})
    return node.image(step, channels, (height * rows, width * columns))


def _scales(node: Node) -> list[Any]:
    axes = checked_axes(node.attribute("axes", range(4)), 4)
    policy = node.attribute("keep_aspect_ratio_policy", "stretch")
    if policy != "stretch" and policy not in _ASPECT_POLICIES:
        raise UnsupportedError(f"its keep_aspect_ratio_policy {policy!r} is not known")
    stated = list(np.ravel(node.constant(1 if node.opset < 11 else 2, "scales", [])))
    sizes = np.ravel(node.formula(3, default=[])).tolist()
    if sorted((len(stated), len(sizes))) != [0, len(axes)]:
        raise UnsupportedError("it needs either a scale or a size for each axis")
    if sizes:
        ratios = (ratio(size, node.shape()[axis]) for axis, size in zip(axes, sizes, strict=True))
        stated = [node.fixed("its scale", scale) for scale in ratios]
        if policy in _ASPECT_POLICIES:
            stated = [_ASPECT_POLICIES[policy](stated)] * len(axes)
    by_axis = dict(zip(axes, stated, strict=True))
    return [by_axis.get(axis, 1) for axis in range(4)]


def _repeats_pixels(coordinates: str, rounding: str, scale: int) -> bool:
    if coordinates not in _COORDINATES or rounding not in _ROUNDINGS:
        return False
    positions = (_COORDINATES[coordinates](at, scale) for at in (0, scale - 1))
    return all(_ROUNDINGS[rounding](position) == 0 for position in positions)
