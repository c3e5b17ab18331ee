"""Translates the nodes that only move elements."""

import math

import numpy as np

from .convolutions import wrapped
from .facts import Facts
from .steps import Node, Step, UnsupportedError, Value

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


def identity(node: Node) -> Value:
    if node.kind == "Dropout" and node.constant(2, default=False):
        raise UnsupportedError("it is in training mode; call model.eval() before exporting")
    return node.values[node.inputs[0]]


def block_shuffle(node: Node) -> Step:
    op = "pixel_shuffle" if node.kind == "DepthToSpace" else "pixel_unshuffle"
    mode = node.attribute("mode", "DCR").lower()
    return Step(op, [node.source()], {"scale": node.attribute("blocksize"), "mode": mode})


def concat(node: Node) -> Value:
    if len(node.inputs) == 1:
        return identity(node)
    axis = node.attribute("axis") % 4
    if axis != 1:
        if padded := wrapped(node, axis):
            return padded
        raise UnsupportedError(f"it joins along axis {axis}; only channels can be joined")
    return Step("concat", [node.source(index) for index in range(len(node.inputs))])


def resize(node: Node) -> Step:
    if (mode := node.attribute("mode", "nearest")) != "nearest":
        raise UnsupportedError(f"its mode is {mode}; only nearest is supported")
    source = node.source()
    is_old = node.kind == "Upsample" or len(node.inputs) == 2  # before opset 11
    stated = np.ravel(node.constant(1 if is_old else 2, "scales", []))

    def ratios(facts: Facts) -> list[float]:
        return list(np.divide(node.shape(node.output, facts), node.shape(node.inputs[0], facts)))

    scales = node.invariant("its scale", ratios)
    if scales[:2] != [1, 1] or any(scale % 1 for scale in (*scales, *stated)):
        raise UnsupportedError("only height and width can be scaled, and by whole numbers")
    scale = int(scales[2]), int(scales[3])
    coordinates = node.attribute("coordinate_transformation_mode", "half_pixel")
    rounding = node.attribute("nearest_mode", "round_prefer_floor")
    if not is_old and not all(_repeats_pixels(coordinates, rounding, side) for side in scale):
        raise UnsupportedError(f"{coordinates} with {rounding} shifts the image")
    return Step("upsample", [source], {"scale": scale})


def _repeats_pixels(coordinates: str, rounding: str, scale: int) -> bool:
    if coordinates not in _COORDINATES or rounding not in _ROUNDINGS:
        return False
    positions = (_COORDINATES[coordinates](at, scale) for at in (0, scale - 1))
    return all(_ROUNDINGS[rounding](position) == 0 for position in positions)
