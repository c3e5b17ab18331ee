"""Translates the nodes that pass, shuffle or join whole images."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from .layouts import channel_map, common_letters, mapped, shuffled, unshuffled
from .node import Node, checked_axes
from .sizes import Size
from .spreading import constant_image
from .steps import Step, Tensor, UnsupportedError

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
    steps = [view.step for view in views]
    for sides in zip(*(step.size for step in steps), strict=True):
        require_one_size(node, sides)
    firsts = list(accumulate((step.channels for step in steps), initial=0))
    maps = [channel_map(view) + first for view, first in zip(views, firsts, strict=False)]
    if len({np.delete(each.shape, axis).tobytes() for each in maps}) > 1:
        raise UnsupportedError("its inputs differ in shape")
    step = Step("concat", steps, shape=(steps[0].shape[0], firsts[-1], *steps[0].size))
    return node.result(mapped(step, letters, np.concatenate(maps, axis)))


def require_one_size(node: Node, sides: Sequence[Size]) -> None:
    """Sizes that differ only for some inputs are left to the kernel, which refuses those."""
    for side in sides:
        difference = side - sides[0]
        if difference != 0 and node.sizes.always(difference):
            raise UnsupportedError("its inputs differ in height or width")
        node.sizes.assume_zero(difference)
