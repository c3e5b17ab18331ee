"""Translates the functions of one value."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.weights import Array
from .layouts import per_channel
from .node import Node
from .steps import Parameter, Step, Tensor, UnsupportedError, View


def applied(
    node: Node, view: View, op: str, fields: dict[str, Any], **weights: Array | Parameter
) -> View:
    """With a step that keeps each value in its place."""
    node.require_floats()
    return View(Step(op, [view.step], fields, weights), view.axes)


def activated(node: Node, view: View, function: Any, **weights: Array | Parameter) -> View:
    return applied(node, view, "activation", {"activation": function}, **weights)


def activation(function: Any) -> Callable[[Node], Tensor]:
    return lambda node: node.result(activated(node, node.view(), function))


def channel_values(
    node: Node, view: View, index: int, axis: int | None = None
) -> Array | Parameter:
    """`axis` is that of the image at which the input's axes start; by default they end alike."""
    weight, shape = node.weight(index), node.shape(index)
    aligned = shape + (1,) * (0 if axis is None else len(view.axes) - axis - len(shape))
    if not isinstance(weight, Parameter):
        if (values := per_channel(view, weight.reshape(aligned))) is not None:
            return values
    elif all(isinstance(size, int) for size in shape):
        places = np.arange(math.prod(shape))
        if np.array_equal(per_channel(view, places.reshape(aligned)), places):  # type: ignore[arg-type]
            return weight
    raise UnsupportedError(
        f"its input of shape {list(shape)} is neither a scalar nor a value for each channel"
    )


def leaky_relu(node: Node) -> Tensor:
    return activation({"leaky_relu": node.number("alpha")})(node)


def elu(node: Node) -> Tensor:
    alpha = node.number("alpha")
    return activation("elu" if alpha == 1 else {"elu": alpha})(node)


def selu(node: Node) -> Tensor:
    view = activated(node, node.view(), {"elu": node.number("alpha")})
    return node.result(_scaled(node, view, node.number("gamma")))


def celu(node: Node) -> Tensor:
    if not (alpha := node.number("alpha")) > 0:
        raise UnsupportedError("its alpha must be positive")
    view = activated(node, _scaled(node, node.view(), 1 / alpha), "elu")
    return node.result(_scaled(node, view, alpha))


def _scaled(node: Node, view: View, scale: Any) -> View:
    return view if scale == 1 else applied(node, view, "affine", {}, weight=np.array([scale]))


def hard_sigmoid(node: Node) -> Tensor:
    line = [node.number("alpha"), node.number("beta")]
    function = "hardsigmoid" if line == [np.float32(1 / 6), 0.5] else {"hardsigmoid": line}
    return activation(function)(node)


def gelu(node: Node) -> Tensor:
    functions = {"none": "gelu", "tanh": "gelu_tanh"}
    if (form := node.attribute("approximate")) not in functions:
        raise UnsupportedError(f"its approximation {form!r} is not known")
    return activation(functions[form])(node)


def prelu(node: Node) -> Tensor:
    view = node.view()
    # Before opset 7 a list of slopes ran along the channels, and not along the last axis.
    axis = 1 if node.opset < 7 and len(node.shape(1)) == 1 else None
    return node.result(activated(node, view, "prelu", slope=channel_values(node, view, 1, axis)))


def swish(node: Node) -> Tensor:
    if node.attribute("alpha") != 1:
        raise UnsupportedError("its alpha is not 1")
    return activation("silu")(node)


def power(node: Node) -> Tensor:
    view = node.view()
    exponent = per_channel(view, node.constant(1))
    if exponent is None or exponent.size != 1 or not np.isfinite(exponent[0]):
        raise UnsupportedError("its exponent must be one finite number")
    function = "sqrt" if exponent[0] == 0.5 else {"power": node.dtype.type(exponent[0])}
    return activation(function)(node)


def clip(node: Node) -> Tensor:
    bounds = node.constant(1, "min", -math.inf), node.constant(2, "max", math.inf)
    return node.result(clipped(node, node.view(), *bounds))


def clipped(node: Node, view: View, *bounds: Any) -> View:
    node.require_floats()
    if any(np.size(b) != 1 or np.ndim(b) > len(view.axes) or np.isnan(b) for b in bounds):
        raise UnsupportedError("its bounds must be single numbers")
    low, high = (node.dtype.type(np.ravel(bound)[0]) for bound in bounds)
    named: dict[Any, str] = {(0, math.inf): "relu", (0, 6): "relu6"}
    return activated(node, view, named.get((low, high), {"clip": [min(low, high), high]}))
