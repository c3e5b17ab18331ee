"""Translates the Reduce ops, the global pools, the softmaxes and the norms."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..spec import limits
from .activations import activated, applied, channel_values
from .arithmetic import affine, combined
from .layouts import arranged, channel_map, letters_of, misarranged, offsets, picked, without_axes
from .node import Node, checked_axes
from .steps import Factor, Step, Tensor, UnsupportedError, View

_COMBINATIONS = {"mean": "add", "sum": "add", "max": "maximum", "min": "minimum"}
_POOLS = {"mean": "avg_pool", "sum": "avg_pool", "max": "max_pool"}
_MOST_PARTS = 64  # of the channels, that are combined one by one


def reduce(kind: str, before: Any = None, after: Any = None) -> Callable[[Node], Tensor]:
    """`before` and `after` are activations."""

    def translate(node: Node) -> Tensor:
        view, axes = node.view(), node.constant(1, "axes", [])
        if not (node.attribute("noop_with_empty_axes") or np.size(axes)):
            axes = range(len(view.axes))
        axes = checked_axes(axes, len(view.axes))
        view = _reduced(node, activated(node, view, before) if before else view, axes, kind)
        view = activated(node, view, after) if after else view
        return node.result(view if node.attribute("keepdims") else without_axes(view, axes))

    return translate


def global_pool(kind: str) -> Callable[[Node], Tensor]:
    return lambda node: node.result(_reduced(node, node.view(), range(2, len(node.shape())), kind))


def _loops(view: View, axes: Sequence[int]) -> tuple[list[Factor], set[str]]:
    """Those over channels in these axes, and the other letters there, each of them whole."""
    inside = list(chain(*(view.axes[axis] for axis in axes)))
    letters = {factor.letter for factor in inside} - {"C"}
    if "N" in letters:
        raise UnsupportedError("it works across the images of a batch")
    if any(factor.letter in letters for factor in chain(*without_axes(view, axes).axes)):
        raise misarranged(view)
    return [factor for factor in inside if factor.letter == "C"], letters


def _space(step: Step) -> set[str]:
    return {letter for letter, size in zip(step.letters, step.size, strict=True) if size != 1}


def _count(loops: Sequence[Factor]) -> int:
    return int(math.prod(factor.size for factor in loops))


def _reduced(node: Node, view: View, axes: Sequence[int], kind: str) -> View:
    """The axes keep size 1."""
    node.require_floats()
    step, (channels, space) = view.step, _loops(view, axes)
    kept = tuple(() if axis in axes else loops for axis, loops in enumerate(view.axes))
    if channels and _count(channels) < step.channels:
        within = [axis for axis in axes if letters_of(view)[axis] == "C"]
        rest = [axis for axis in axes if axis not in within]
        return _reduced(node, _parts_combined(node, view, within, kind), rest, kind)
    source = step.sources[0] if space and step.is_open and step.fields == {"kind": kind} else step
    if space and space != _space(step):
        source = step = _along(node, source, _space(step) - space, kind)
        space = set()
    if space or channels:
        over = "both" if space and channels else "space" if space else "channels"
        size = step.ones if space else ()
        step = source.then("reduce", {"kind": kind, "over": over}, size, bool(channels) * 1)
    return View(step, kept)


def _parts_combined(node: Node, view: View, axes: Sequence[int], kind: str) -> View:
    """Over some of the axes that the channels have been split into."""
    channels = channel_map(view)
    shape = [1 if axis in axes else count for axis, count in enumerate(channels.shape)]
    parts = np.moveaxis(channels, axes, range(len(axes))).reshape(-1, math.prod(shape))
    if len(parts) > _MOST_PARTS:
        raise UnsupportedError(f"it works on groups of more than {_MOST_PARTS} channels")
    step = Step(_COMBINATIONS[kind], [picked(view.step, part) for part in parts])
    view = arranged(step, letters_of(view), shape)
    return affine(node, view, weight=np.array([1 / len(parts)])) if kind == "mean" else view


def _along(node: Node, source: Step, kept: set[str], kind: str) -> Step:
    """Over some spatial axes alone. That takes a pool, unless the others follow."""
    sides = list(zip(source.letters, source.size, strict=True))
    size = [side if letter in kept else 1 for letter, side in sides]
    kernel = tuple(1 if letter in kept else side for letter, side in sides)
    step = source.then("reduce", {"kind": kind}, size)
    step.is_open = True

    def settle() -> None:
        fits = all(isinstance(side, int) and side <= limits.KERNEL_SIDE for side in kernel)
        if not fits or kind not in _POOLS:
            raise UnsupportedError(
                "some spatial axes alone can only be averaged, summed or maximised, at a fixed "
                f"size of up to {limits.KERNEL_SIDE}"
            )
        step.op, step.fields = _POOLS[kind], {"kernel": kernel}
        if kind == "sum":
            step.sources = [source.then(step.op, step.fields, size)]
            step.op, step.fields = "affine", {}
            step.weights = {"weight": np.array([float(math.prod(kernel))])}

    node.later(settle, step)
    return step


def softmax(node: Node) -> Tensor:
    view, axes = node.view(), _softmax_axes(node)
    channels, space = _loops(view, axes)
    if not space and _count(channels) == view.step.channels:
        return node.result(applied(node, view, "softmax", {}))
    _, powers, total = _exponentials(node, view, axes)
    return node.result(combined(node, "divide", [powers, total]))


def log_softmax(node: Node) -> Tensor:
    shifted, _, total = _exponentials(node, node.view(), _softmax_axes(node))
    return node.result(combined(node, "subtract", [shifted, activated(node, total, "log")]))


def _softmax_axes(node: Node) -> Sequence[int]:
    (axis,) = checked_axes(node.attribute("axis"), len(node.shape()))
    return [axis] if node.opset >= 13 else range(axis, len(node.shape()))


def _exponentials(node: Node, view: View, axes: Sequence[int]) -> tuple[View, View, View]:
    """The values less their maximum, the exponentials of those, and their sum."""
    shifted = combined(node, "subtract", [view, _reduced(node, view, axes, "max")])
    powers = activated(node, shifted, "exp")
    return shifted, powers, _reduced(node, powers, axes, "sum")


def instance_norm(node: Node) -> Tensor:
    view = _normalised(node, node.view(), range(2, len(node.shape())))
    return node.result(_scaled_and_shifted(node, view, 1))


def layer_norm(node: Node) -> Tensor:
    rank = len(node.shape())
    (axis,) = checked_axes(node.attribute("axis"), rank)
    view = _normalised(node, node.view(), range(axis, rank))
    return node.result(_scaled_and_shifted(node, view, None))


def group_norm(node: Node) -> Tensor:
    step, groups = node.source(), node.attribute("num_groups")
    if groups < 1 or step.channels % groups:
        raise UnsupportedError(f"{step.channels} channels don't make {groups} groups")
    counts = (1, groups, step.channels // groups, *step.ones)
    grouped = _normalised(node, arranged(step, f"NCC{step.letters}", counts), range(2, len(counts)))
    if node.opset < 21:  # a scale and a bias for each group
        return node.result(_scaled_and_shifted(node, grouped, 1).step)
    return node.result(_scaled_and_shifted(node, arranged(grouped.step), 1))


def _normalised(node: Node, view: View, axes: Sequence[int]) -> View:
    node.unaffected_by("stash_type")  # the kernel's sums are at least as accurate
    step, (channels, space) = view.step, _loops(view, axes)
    count, fields = _count(channels), {"epsilon": node.number("epsilon")}
    if not space and count == step.channels:
        return applied(node, view, "norm", {"over": "channels", **fields})
    if space != _space(step) or offsets(channels, {"C": 1}).max() >= count:
        raise UnsupportedError(
            "it must work on each pixel's channels, or on all pixels of neighbouring channels"
        )
    groups = {"groups": step.channels // count} if count > 1 else {}
    return applied(node, view, "norm", groups | fields)


def _scaled_and_shifted(node: Node, view: View, axis: int | None) -> View:
    roles = {1: "weight", 2: "bias"}
    terms = {roles[i]: channel_values(node, view, i, axis) for i in roles if i in node.inputs}
    view.step.name = node.module(1)
    return affine(node, view, **terms)
