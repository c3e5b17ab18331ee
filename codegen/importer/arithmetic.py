"""Translates activations, arithmetic, batch normalisation and casts."""

import math
from typing import Any

import numpy as np

from ..runtime.weights import Array
from .steps import Node, Parameter, Step, UnsupportedError, Value

_JOINS = {"Add": "add", "Sum": "add", "Sub": "subtract", "Mul": "multiply"}


def activation(node: Node) -> Step:
    node.require_floats()
    function: Any = node.kind.lower()
    source = node.source(0 if node.is_image(0) or node.kind not in ("Max", "Min") else 1)
    weights = {}
    match node.kind:
        case "LeakyRelu":
            function = {"leaky_relu": np.float32(node.attribute("alpha", 0.01))}
        case "PRelu":
            weights["slope"] = _per_channel(node, 1)
        case "Swish":
            if node.attribute("alpha", 1.0) != 1:
                raise UnsupportedError("its alpha is not 1")
            function = "silu"
        case "Clip":
            function = _clip(node.constant(1, "min", -math.inf), node.constant(2, "max", math.inf))
        case "Max" | "Min":
            bound = node.constant(int(node.is_image(0))) if len(node.inputs) == 2 else []
            function = _clip(bound, math.inf) if node.kind == "Max" else _clip(-math.inf, bound)
    return Step("activation", [source], {"activation": function}, weights)


def _clip(low: Any, high: Any) -> Any:
    if np.size(low) != 1 or np.size(high) != 1:
        raise UnsupportedError("its bounds must be single numbers")
    low, high = np.ravel(low)[0], np.ravel(high)[0]
    return {(0, math.inf): "relu", (0, 6): "relu6"}.get(
        (low, high), {"clip": [min(low, high), high]}
    )


def binary(node: Node) -> Step:
    node.require_floats()
    images = [index for index in range(len(node.inputs)) if node.is_image(index)]
    for index in images:
        name = node.inputs[index]
        if any(node.shape(name, facts) != node.shape(node.output, facts) for facts in node.facts):
            raise UnsupportedError(f"it broadcasts {name!r}; tensors must have one shape")
    if len(images) == len(node.inputs):
        if node.kind == "Div":
            raise UnsupportedError("only division by a constant is supported")
        sources = [node.source(index) for index in images]
        return Step(_JOINS[node.kind], sources) if sources[1:] else sources[0]
    if len(images) != 1 or len(node.inputs) != 2:
        raise UnsupportedError("it needs the image as one of two operands")
    operand = _per_channel(node, 1 - images[0])
    return Step("affine", [node.source(images[0])], weights=_terms(node.kind, images[0], operand))


def _terms(kind: str, image: int, operand: Array | Parameter) -> dict[str, Array | Parameter]:
    if kind in ("Add", "Sum"):
        return {"bias": operand}
    if kind == "Mul":
        return {"weight": operand}
    if kind == "Sub" and image == 1:
        return {"weight": np.array([-1.0]), "bias": operand}
    if isinstance(operand, Parameter) or image == 1:
        raise UnsupportedError("its second operand must be a constant")
    return {"bias": -operand} if kind == "Sub" else {"weight": 1 / operand.astype(np.float64)}


def negation(node: Node) -> Step:
    node.require_floats()
    return Step("affine", [node.source()], weights={"weight": np.array([-1.0])})


def _per_channel(node: Node, index: int) -> Array | Parameter:
    shape = node.shape(node.inputs[index])
    aligned = (1,) * (4 - len(shape)) + shape
    if aligned not in ((1, 1, 1, 1), (1, node.channels, 1, 1)):
        raise UnsupportedError(
            f"{node.inputs[index]!r} has shape {list(shape)}; beside the image, a kernel takes "
            "only scalars and values for each channel"
        )
    weight = node.weight(index)
    return weight if isinstance(weight, Parameter) else weight.ravel()


def batch_normalization(node: Node) -> Step:
    node.require_floats()
    if node.attribute("training_mode") or not node.attribute("spatial", 1):
        raise UnsupportedError("it is in training mode; call model.eval() before exporting")
    scale, bias, mean, variance = (node.constant(i).astype(np.float64) for i in range(1, 5))
    weight = scale / np.sqrt(variance + node.attribute("epsilon", 1e-5))
    terms = {"weight": weight, "bias": bias - mean * weight}
    return Step("affine", [node.source()], weights=terms, is_batch_norm=True)


def cast(node: Node) -> Value:
    node.shape(node.output)
    before, after = (node.facts[0].dtype(name) for name in (node.inputs[0], node.output))
    if before == after:
        return node.values[node.inputs[0]]
    if after not in ("float32", "float64"):
        raise UnsupportedError(
            f"a Cast to {after} does not round as convgen's does; leave it out and use --uint8"
        )
    return Step("cast", [node.source()], {"dtype": after})
