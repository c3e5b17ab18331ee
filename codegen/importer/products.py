"""Translates Gemm and MatMul by a constant: a linear layer, or a 1x1 convolution."""

from itertools import chain

import numpy as np

from ..runtime.axes import listed
from ..runtime.weights import Array
from .activations import channel_values
from .arithmetic import affine
from .layouts import misarranged, offsets, places_in
from .node import Node
from .steps import Factor, Tensor, UnsupportedError, View


def matmul(node: Node) -> Tensor:
    return node.result(_product(node, _matrix(node).T))


def gemm(node: Node) -> Tensor:
    node.unaffected_by("broadcast")
    if node.attribute("transA"):
        raise UnsupportedError("it transposes the image")
    matrix, alpha, beta = _matrix(node), node.attribute("alpha"), node.attribute("beta")
    view = _product(
        node, (matrix if node.attribute("transB") else matrix.T).astype(node.dtype) * alpha
    )
    if node.attribute("transB") and alpha == beta == 1:  # as PyTorch holds it
        view.step.name = node.module(1)
    if 2 in node.inputs:
        node.constant(2)  # refuses what is left to bind
        view = affine(node, view, bias=np.asarray(channel_values(node, view, 2), node.dtype) * beta)
    return node.result(view)


def _matrix(node: Node) -> Array:
    node.view()  # refuses a constant on the left
    if (matrix := np.asarray(node.constant(1))).ndim != 2:
        raise UnsupportedError("its constant must have two axes")
    return matrix


def _product(node: Node, weight: Array) -> View:
    """`weight` has a row for each filter."""
    node.require_floats()
    view, filters = node.view(), len(weight)
    source, (*outer, features) = view.step, view.axes
    inside, outside = ({f.letter for f in loops} for loops in (features, chain(*outer)))
    is_linear = outside <= {"N"}
    if "N" in inside or not (is_linear or (inside <= {"C"} and "C" not in outside)):
        raise misarranged(view)
    if is_linear and not all(isinstance(side, int) for side in source.size):
        raise UnsupportedError(
            f"it takes a whole image, so export with a fixed {listed(source.rank)}"
        )
    places = places_in(source, features) if is_linear else offsets(features, {"C": 1})
    if (np.diff(places) != 1).any():
        weight = weight[:, np.argsort(places)]
    if is_linear:
        step = source.then("linear", {"filters": filters}, source.ones, filters)
    else:
        fields = {"filters": filters, "kernel": source.ones, "groups": 1}
        step = source.then(f"conv{source.rank}d", fields, (), filters)
        weight = weight.reshape(*weight.shape, *source.ones)
    step.weights["weight"] = weight
    return View(step, (*outer, (Factor("C", filters),)[: filters > 1]))
