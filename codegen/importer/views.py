"""Translates the nodes that only rearrange axes. They become steps where they spell a shuffle."""

import math
from collections.abc import Iterable
from itertools import chain

import numpy as np
import sympy

from .layouts import (
    arranged,
    as_image,
    fits,
    is_tidy,
    picked,
    places_in,
    spelling,
    unshuffled,
    without_axes,
)
from .node import Node, checked_axes
from .sizes import Shape, Sizes, at_round_sizes, is_whole, plain, ratio
from .steps import Factor, Parameter, Step, Tensor, UnsupportedError, View, layouts_of

_MISFIT = "its shape does not fit every size; export with a fixed size"


def reshape(node: Node) -> Tensor:
    before, shape = node.shape(), np.ravel(node.formula(1)).tolist()
    if not node.attribute("allowzero"):
        shape = [
            before[axis] if size == 0 and before[axis:] else size for axis, size in enumerate(shape)
        ]
    if -1 in shape:
        shape[shape.index(-1)] = ratio(math.prod(before), -math.prod(shape))
    if at_round_sizes(math.prod(shape) - math.prod(before)) != 0:
        raise UnsupportedError(_MISFIT)
    view = _regrouped(node, node.view(), tuple(shape))
    for wanted, size in zip(shape, view.shape, strict=True):
        node.require_zero(wanted - size, _MISFIT)
    return _viewed(node, view)


def _regrouped(node: Node, view: View, shape: Shape) -> View:
    """Deals the loops out to the new axes, from the innermost, and splits those that straddle."""
    loops, axes = _joined(chain(*view.axes)), []
    for size in shape[::-1]:
        axis: list[Factor] = []
        while at_round_sizes(size) != 1 and loops:
            letter, count, stride = loops.pop()
            if not is_whole(ratio(size, count)):
                if not is_whole(rest := ratio(count, size)):
                    raise UnsupportedError("its shape cuts across the image's axes")
                if (number := at_round_sizes(size)) is not None:
                    size, rest = number, ratio(count, number)
                elif (number := at_round_sizes(rest)) is not None:
                    size, rest = ratio(count, number), number
                for part in (size, rest):
                    node.require_zero(part - sympy.floor(part), _MISFIT)
                loops.append(Factor(letter, plain(rest), plain(stride * size)))
                count = plain(size)
            axis.insert(0, Factor(letter, count, stride))
            size = ratio(size, count)
        axes.append(tuple(axis))
    if loops:  # a size that is 1 only at round sizes
        raise UnsupportedError(_MISFIT)
    return View(view.step, tuple(axes[::-1]))


def _joined(factors: Iterable[Factor]) -> list[Factor]:
    """The fewest loops that do the same."""
    loops: list[Factor] = []
    for letter, size, stride in factors:
        if loops and loops[-1].letter == letter and loops[-1].stride == size * stride:
            size = plain(size * loops.pop().size)
        loops.append(Factor(letter, size, stride))
    return loops


def flatten(node: Node) -> Tensor:
    view, axis = node.view(), node.attribute("axis")
    halves = view.axes[:axis], view.axes[axis:]
    return node.result(View(view.step, tuple(tuple(_joined(chain(*half))) for half in halves)))


def squeeze(node: Node) -> Tensor:
    view, axes = node.view(), node.constant(1, "axes")
    if axes is None:
        axes = [axis for axis, size in enumerate(view.shape) if node.fixed("its rank", size) == 1]
    axes = checked_axes(axes, len(view.axes))
    if any(view.axes[axis] for axis in axes):
        raise UnsupportedError("it drops an axis whose size is not always 1")
    return _viewed(node, without_axes(view, axes))


def unsqueeze(node: Node) -> Tensor:
    shape, axes = list(node.shape()), np.ravel(node.constant(1, "axes"))
    added = sorted(checked_axes(axes, len(shape) + len(axes)))
    if isinstance(parameter := node.inputs[0].value, Parameter):
        for axis in added:
            shape.insert(axis, 1)
        return Tensor(node.name, node.inputs[0].dtype, tuple(shape), parameter)
    view = node.view()
    loops = list(view.axes)
    for axis in added:
        loops.insert(axis, ())
    return _viewed(node, View(view.step, tuple(loops)))


def transpose(node: Node) -> Tensor:
    view = node.view()
    order = tuple(node.attribute("perm", range(len(view.axes))[::-1]))
    if sorted(order) != list(range(len(view.axes))):
        raise UnsupportedError("its perm must name each axis once")
    return node.result(View(view.step, tuple(view.axes[axis] for axis in order)))


def _viewed(node: Node, view: View) -> Tensor:
    """As a new image, if it is a shuffle of channels or of pixels."""
    has_pixels = bool(set(view.step.letters) & set("".join(spelling(view))))
    for layout in layouts_of(view.step.rank):
        is_shuffle = fits(view, layout) or (has_pixels and not is_tidy(view))
        if is_shuffle and (step := as_image(view, layout, node.sizes)):
            return node.result(arranged(step, layout))
    return node.result(view)


def as_rows(view: View) -> Step | None:
    """The step of one pixel whose channels are the columns, if there is a row for each image."""
    step = view.step
    if len(view.axes) != 2 or "N" in spelling(view)[1] or spelling(view)[0] not in ("N", ""):
        return None
    if not all(isinstance(side, int) for side in step.size):
        return None
    return picked(unshuffled(step, step.size, "crd", Sizes()), places_in(step, view.axes[1]))


def as_signal(view: View, layout: str) -> Step | None:
    """The step of a signal that is in this layout but for axes of size 1, as sound often is."""
    loops = [axis for axis in view.axes if axis]
    padded = arranged(view.step, layout).axes
    return view.step if view.step.rank == 1 and loops == [axis for axis in padded if axis] else None
