"""Translates the nodes that pass, shuffle, join or pad whole images."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from ..runtime.axes import listed
from .layouts import (
    channel_map,
    common_letters,
    letters_of,
    mapped,
    misarranged,
    shuffled,
    unshuffled,
)
from .node import Node, checked_axes
from .padding import border_of, pad_pixels
from .sizes import Size
from .spreading import constant_image, spread
from .steps import Step, Tensor, UnsupportedError, View

TRAINING = "it is in training mode; call model.eval() before exporting"


def identity(node: Node) -> Tensor:
    return replace(node.inputs[0], name=node.name, dtype=node.inferred[0].dtype)


def dropout(node: Node) -> Tensor:
    if node.constant(2, default=False) or not node.attribute("is_test", True):
        raise UnsupportedError(TRAINING)
    node.unaffected_by("ratio", "seed")
    return identity(node)


def depth_to_space(node: Node) -> Tensor:
    return node.result(shuffled(node.source(), *_blocks(node)))


def space_to_depth(node: Node) -> Tensor:
    return node.result(unshuffled(node.source(), *_blocks(node), node.sizes))


def _blocks(node: Node) -> tuple[tuple[int, int], str]:
    if (mode := node.attribute("mode", "DCR")) not in ("DCR", "CRD"):
        raise UnsupportedError(f"its mode {mode!r} is not known")
    if node.view().step.rank != 2:
        raise misarranged(node.view())
    side = node.attribute("blocksize")
    return (side, side), mode.lower()


def concat(node: Node) -> Tensor:
    (axis,) = checked_axes(node.attribute("axis"), len(node.shape()))
    if len(node.inputs) == 1:
        return identity(node)
    images = {i: node.view(i) for i, tensor in node.inputs.items() if not tensor.is_constant}
    letters = common_letters(list(images.values()))
    if letters[axis] != "C":
        raise UnsupportedError("only channels can be joined")
    views = [images.get(i) or constant_image(node, node.constant(i), letters) for i in node.inputs]
    return node.result(_joined(node, views, letters, axis))


def pad(node: Node) -> Tensor:
    view, border = node.view(), border_of(node)
    letters, pads = letters_of(view), node.formula(1, "pads")
    axes = checked_axes(node.constant(3, default=range(len(letters))), len(letters))
    if np.size(pads) != 2 * len(axes):
        raise UnsupportedError("it needs two pads for each axis")
    spatial = list(view.step.letters)
    sides: Any = np.zeros((len(spatial), 2), object)
    for axis, amounts in zip(axes, np.reshape(pads, (2, -1)).T.tolist(), strict=True):
        if letters[axis] in spatial:
            sides[spatial.index(letters[axis])] = amounts
        elif any(counts := [node.fixed("its padding", amount) for amount in amounts]):
            if letters[axis] != "C" or min(counts) < 0 or border["border"] != "constant":
                raise UnsupportedError(
                    f"besides {listed(len(spatial))}, it can only add constant channels"
                )
            view = _with_more_channels(node, view, axis, counts, border.get("border_value", 0))
    return node.result(pad_pixels(node, view, sides, border))


def _with_more_channels(
    node: Node, view: View, axis: int, counts: Sequence[int], value: float
) -> View:
    letters, shape = letters_of(view), list(channel_map(view).shape)

    def filled(count: int) -> View:
        shape[axis] = count
        pixel = constant_image(node, np.full(shape, value), letters)
        return mapped(spread(node, pixel.step, view.step.size), letters, channel_map(pixel))

    before, after = ([filled(count)] if count else [] for count in counts)
    return _joined(node, [*before, view, *after], letters, axis)


def _joined(node: Node, views: Sequence[View], letters: Sequence[str], axis: int) -> View:
    steps = [view.step for view in views]
    for sides in zip(*(step.size for step in steps), strict=True):
        require_one_size(node, sides)
    firsts = list(accumulate((step.channels for step in steps), initial=0))
    maps = [channel_map(view) + first for view, first in zip(views, firsts, strict=False)]
    if len({np.delete(each.shape, axis).tobytes() for each in maps}) > 1:
        raise UnsupportedError("its inputs differ in shape")
    step = Step("concat", steps, shape=(steps[0].shape[0], firsts[-1], *steps[0].size))
    return mapped(step, letters, np.concatenate(maps, axis))


def require_one_size(node: Node, sides: Sequence[Size]) -> None:
    """Sizes that differ only for some inputs are left to the kernel, which refuses those."""
    for side in sides:
        difference = side - sides[0]
        if difference != 0 and node.sizes.always(difference):
            raise UnsupportedError("its inputs differ in size")
        node.sizes.assume_zero(difference)
