"""Translates the nodes that repeat values, and broadcasts where the spec's ops do not."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..runtime.weights import Array
from .layouts import arranged, channel_map, letters_of, mapped, picked, with_rank
from .likeness import step_of_size
from .node import Node
from .padding import bordered, padded
from .sizes import Shape, Size, as_line, at_round_sizes, plain
from .steps import Step, Tensor, UnsupportedError, View


def expand(node: Node) -> Tensor:
    wanted = [plain(size) for size in np.ravel(node.formula(1)).tolist()]
    before = (1,) * (len(wanted) - len(node.shape())) + node.shape()
    wanted = [1] * (len(before) - len(wanted)) + wanted
    for size, other in zip(before, wanted, strict=True):
        if 1 not in (size, other):
            node.require_zero(size - other, "its shape does not fit every size")
    return _repeated(node, [b if a == 1 else 1 for a, b in zip(before, wanted, strict=True)])


def tile(node: Node) -> Tensor:
    counts = [plain(size) for size in np.ravel(node.formula(1)).tolist()]
    if len(counts) != len(node.shape()):
        raise UnsupportedError("it needs a count for each axis")
    return _repeated(node, counts)


def constant_of_shape(node: Node) -> Tensor:
    value = node.attribute("value")
    pixel = np.reshape(value.numpy() if value else 0.0, ())
    return node.result(_tiled(node, constant_image(node, pixel), node.formula(0).tolist(), True))


def _repeated(node: Node, counts: Sequence[Size]) -> Tensor:
    is_constant = node.inputs[0].is_constant
    if is_constant and node.shape()[: -1 - node.first_input.rank] not in ((), (1,)):
        raise UnsupportedError("it repeats a constant for several images")
    view = constant_image(node, node.constant(0)) if is_constant else node.view()
    return node.result(_tiled(node, with_rank(view, len(counts)), counts, is_constant))


def _tiled(node: Node, view: View, counts: Sequence[Size], is_constant: bool) -> View:
    """A constant's view already has a copy for each image of the batch."""
    letters, step, channels = letters_of(view), view.step, channel_map(view)
    size = dict(zip(step.letters, step.size, strict=True))
    for axis, (letter, count) in enumerate(zip(letters, counts, strict=True)):
        if letter == "C":
            channels = np.concatenate([channels] * node.fixed("its count", count), axis)
        elif letter in size and size[letter] == 1:
            size[letter] = count
        elif letter in size and isinstance(length := size[letter], int):
            size[letter] *= node.fixed("its count", count)
            sides = [(0, size[letter] - length if other == letter else 0) for other in size]
            step = padded(step, np.array(sides), {"border": "wrap"})
        elif node.sizes.constant(count - (step.shape[0] if is_constant else 1)) != 0:
            raise UnsupportedError("only channels, and a spatial axis of fixed size, can repeat")
    return mapped(spread(node, step, tuple(size.values())), letters, channels)


def spread(node: Node, step: Step, size: Shape) -> Step:
    """Repeats the pixels of an axis of size 1, so that the step gets this size."""
    scale = tuple(1 if have == want else want for have, want in zip(step.size, size, strict=True))
    if scale == step.ones:
        return step
    if not all(isinstance(factor, int) for factor in scale):
        if like := step_of_size(size, node.earlier_steps(), node.sizes):
            node.require_floats()
            return replace(step.then("resize", {}, like.size), like=like)
        scale = tuple(node.fixed("its size", factor) for factor in scale)
    return step.then("upsample", {"scale": scale}, size)


def unspread(step: Step) -> Step:
    """The one pixel that it repeats, if that is all it does."""
    is_spread = step.op in ("resize", "upsample") and step.sources[0].is_one_pixel
    return step.sources[0] if is_spread else step


def pixel_count(node: Node, formula: Size) -> Step | None:
    """As a tensor of one value, if it is `scale * pixels + shift` for an earlier step's pixels."""
    if at_round_sizes(formula) is not None:
        return None
    for size in dict.fromkeys(step.size for step in reversed(node.earlier_steps())):
        if line := as_line(formula, math.prod(size)):
            ones = spread(node, constant_image(node, np.ones(1)).step, size)
            step = ones.then("reduce", {"kind": "sum", "over": "space"}, ones.ones).then(
                "affine", {}
            )
            step.weights["weight"], step.weights["bias"] = np.array(line, node.dtype)[:, None]
            return step
    return None


def constant_image(node: Node, values: Array, letters: Sequence[str] = "") -> View:
    """For each image of the batch, a constant that varies only with the channel."""
    node.require_floats()
    image = node.first_input
    letters = letters or image.layout
    values = values.reshape((1,) * (len(letters) - values.ndim) + values.shape)
    pixel = values[tuple(slice(None if letter == "C" else 1) for letter in letters)]
    if values.ndim != len(letters) or not values.size or (values != pixel).any():
        raise UnsupportedError("its constant differs from pixel to pixel")
    # A spec has no constant tensors, but the border of any tensor is zero.
    first = next(tensor for tensor in node.tensors.values() if tensor.is_image)
    if first.dtype != node.dtype:
        image = image.then("cast", {"dtype": node.dtype.name})
    any_pixel = picked(image.then("resize", {"size": image.ones}, image.ones), np.zeros(1, int))
    zero = bordered(any_pixel, keeps_pixel=False)
    step = picked(zero, np.zeros(pixel.size, int)).then("affine", {})
    step.weights["bias"] = pixel.ravel().astype(node.dtype)
    sizes = dict(zip(letters, values.shape, strict=True))
    step = spread(node, step, tuple(sizes.get(letter, 1) for letter in step.letters))
    return arranged(step, letters, pixel.shape)
