"""Finds the pixel shuffles that are written as reshapes and a Transpose."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, product

import numpy as np

from .moves import shuffled, shuffled_shape
from .node import Node, as_step, checked_axes
from .sizes import Shape, Size, at_round_sizes, plain, ratio
from .steps import Parameter, Tensor, UnsupportedError, View

_ORDERS = {"crd": "ncijhw", "dcr": "nijchw"}  # of the axes, while the blocks are in channels


def reshape(node: Node) -> Tensor:
    before, shape = node.shape(), np.ravel(node.formula(1)).tolist()
    if not node.attribute("allowzero"):
        shape = [
            before[axis] if size == 0 and before[axis:] else size for axis, size in enumerate(shape)
        ]
    if -1 in shape:
        shape[shape.index(-1)] = ratio(math.prod(before), -math.prod(shape))
    if at_round_sizes(math.prod(shape) - math.prod(before)) != 0:
        raise UnsupportedError("its shape does not fit every size; export with a fixed size")
    return _viewed(node, _view(node), tuple(shape))


def flatten(node: Node) -> Tensor:
    before, axis = node.shape(), node.attribute("axis")
    return _viewed(node, _view(node), (math.prod(before[:axis]), math.prod(before[axis:])))


def squeeze(node: Node) -> Tensor:
    before, axes = node.shape(), node.constant(1, "axes")
    if axes is None:
        axes = [axis for axis, size in enumerate(before) if node.fixed("its rank", size) == 1]
    axes = checked_axes(axes, len(before))
    if any(node.fixed("an axis that it drops", before[axis]) != 1 for axis in axes):
        raise UnsupportedError("it drops an axis whose size is not 1")
    return _viewed(node, _view(node), tuple(np.delete(np.array(before, object), axes)))


def unsqueeze(node: Node) -> Tensor:
    shape, axes = list(node.shape()), np.ravel(node.constant(1, "axes"))
    for axis in sorted(checked_axes(axes, len(shape) + len(axes))):
        shape.insert(axis, 1)
    if isinstance(node.inputs[0].value, Parameter):
        return node.result(node.inputs[0].value, tuple(shape))
    return _viewed(node, _view(node), tuple(shape))


def transpose(node: Node) -> Tensor:
    before, view = node.shape(), _view(node)
    order = tuple(node.attribute("perm", range(len(before))[::-1]))
    if sorted(order) != list(range(len(before))):
        raise UnsupportedError("its perm must name each axis once")
    source = _image_between(node, view) if view.transposed else view.source
    return _viewed(node, View(source, before, order), tuple(before[axis] for axis in order))


def _view(node: Node) -> View:
    tensor = node.inputs[0]
    if isinstance(tensor.value, View):
        return tensor.value
    return View(replace(tensor, value=node.source()))


def _viewed(node: Node, view: View, shape: Shape) -> Tensor:
    """An image if the view has become one again."""
    return (len(shape) == 4 and _as_image(node, view, shape)) or node.result(view, shape)


def _image_between(node: Node, view: View) -> Tensor:
    """The image between two shuffles, whose reshapes an optimiser has made into one."""
    sides = sorted({1, *(size for size in map(plain, view.transposed) if isinstance(size, int))})
    for op, scale in product(("pixel_shuffle", "pixel_unshuffle"), product(sides, sides)):
        if image := _as_image(node, view, shuffled_shape(view.source.shape, op, scale)):
            return image
    raise UnsupportedError("it follows another Transpose that is no pixel shuffle")


def _as_image(node: Node, view: View, after: Shape) -> Tensor | None:
    """The shuffle that orders the elements as the view does, and gives them this shape."""
    before = view.source.shape
    assert before
    growth: list[Size] = [at_round_sizes(ratio(after[axis], before[axis])) for axis in (2, 3)]
    if not all(growth):
        return None
    inverse = min(growth) < 1
    op = "pixel_unshuffle" if inverse else "pixel_shuffle"
    scale = tuple(plain(ratio(1, factor) if inverse else factor) for factor in growth)
    if not all(isinstance(side, int) for side in scale):
        return None
    expected = shuffled_shape(before, op, scale)
    small, large = (expected, before) if inverse else (before, expected)
    sizes = dict(zip("nchwij", (*large[:2], *small[2:], *scale), strict=True))
    for mode, stacked in _ORDERS.items():
        start, end = ("nchiwj", stacked) if inverse else (stacked, "nchiwj")
        proof = _Proof()
        actual = proof.walk(view.transposed or before, view.permutation or range(4))
        wanted = proof.walk([sizes[axis] for axis in start], [start.index(axis) for axis in end])
        if len(actual) == len(wanted) and all(
            map(proof.equal, chain(after, *actual), chain(expected, *wanted))
        ):
            source = as_step(view.source, node.sizes)
            if scale == (1, 1):
                image = node.result(source, before)
            else:
                image = shuffled(node, source, before, op, scale, mode)
            for difference in proof.differences:  # once the unshuffle's own checks are known
                node.fixed("its shape", difference)
            return image
    return None


class _Proof:
    """Compares sizes as they are at round ones, and keeps what must then hold at all."""

    def __init__(self) -> None:
        self.differences: list[Size] = []

    def equal(self, a: Size, b: Size) -> bool:
        if at_round_sizes(a - b) != 0:
            return False
        self.differences.append(a - b)
        return True

    def walk(self, shape: Sequence[Size], permutation: Sequence[int]) -> list[tuple[Size, Size]]:
        """The fewest nested loops, as (count, stride), that read a transposed array in order."""
        loops: list[tuple[Size, Size]] = []
        for axis in permutation:
            count, stride = shape[axis], math.prod(shape[axis + 1 :])
            if not self.equal(count, 1):
                if loops and self.equal(loops[-1][1], count * stride):
                    count *= loops.pop()[0]
                loops.append((count, stride))
        return loops
