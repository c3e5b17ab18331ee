"""Translates activations, arithmetic, batch normalisation and casts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.weights import Array
from .moves import TRAINING, identity, require_one_size
from .node import Node
from .steps import Parameter, Step, Tensor, UnsupportedError, computed_dtype

# In deviations. Scaling before a larger mean is taken off would round away the data's last bits.
_LARGEST_FOLDED_MEAN = 64


def activation(function: str) -> Callable[[Node], Tensor]:
    return lambda node: _activated(node, function)


def _activated(node: Node, function: Any, image: int = 0, **weights: Array | Parameter) -> Tensor:
    node.require_floats()
    step = Step("activation", [node.source(image)], {"activation": function}, weights)
    return node.result(step, node.shape(image))


def leaky_relu(node: Node) -> Tensor:
    return _activated(node, {"leaky_relu": node.dtype.type(node.attribute("alpha"))})


def prelu(node: Node) -> Tensor:
    node.source()  # refuses what is no image
    # Before opset 7 a list of slopes ran along the channels, and not along the last axis.
    axis = 1 if node.opset < 7 and len(node.shape(1)) == 1 else None
    return _activated(node, "prelu", slope=_per_channel(node, 1, axis))


def swish(node: Node) -> Tensor:
    if node.attribute("alpha") != 1:
        raise UnsupportedError("its alpha is not 1")
    return _activated(node, "silu")


def clip(node: Node) -> Tensor:
    return _clipped(node, 0, node.constant(1, "min", -math.inf), node.constant(2, "max", math.inf))


def maximum(node: Node) -> Tensor:
    image = _only_image(node)
    return _clipped(node, image, node.constant(1 - image), math.inf)


def minimum(node: Node) -> Tensor:
    image = _only_image(node)
    return _clipped(node, image, -math.inf, node.constant(1 - image))


def _clipped(node: Node, image: int, *bounds: Any) -> Tensor:
    node.require_floats()
    if any(np.size(bound) != 1 or np.ndim(bound) > 4 or np.isnan(bound) for bound in bounds):
        raise UnsupportedError("its bounds must be single numbers")
    low, high = (node.dtype.type(np.ravel(bound)[0]) for bound in bounds)
    named: dict[Any, str] = {(0, math.inf): "relu", (0, 6): "relu6"}
    return _activated(node, named.get((low, high), {"clip": [min(low, high), high]}), image)


def add(node: Node) -> Tensor:
    if _all_images(node):
        return _joined(node, "add")
    image, operand = _image_and_operand(node)
    return _affine(node, image, bias=operand)


def multiply(node: Node) -> Tensor:
    if _all_images(node):
        return _joined(node, "multiply")
    image, operand = _image_and_operand(node)
    return _affine(node, image, weight=operand)


def subtract(node: Node) -> Tensor:
    if _all_images(node):
        return _joined(node, "subtract")
    image, operand = _image_and_operand(node)
    if image == 1:
        return _affine(node, image, weight=np.array([-1.0]), bias=operand)
    return _affine(node, image, bias=-node.constant(1).ravel())


def divide(node: Node) -> Tensor:
    if node.inputs[1].is_image:
        raise UnsupportedError("only division by a constant is supported")
    image, _ = _image_and_operand(node)
    return _affine(node, image, weight=1 / node.constant(1).ravel().astype(np.float64))


def negate(node: Node) -> Tensor:
    return _affine(node, 0, weight=np.array([-1.0]))


def _all_images(node: Node) -> bool:
    return all(tensor.is_image for tensor in node.inputs.values())


def _joined(node: Node, op: str) -> Tensor:
    node.require_floats()
    sources = [node.source(index) for index in node.inputs]
    require_one_size(node, range(4))
    node.unaffected_by("broadcast", "axis")
    return node.result(Step(op, sources) if sources[1:] else sources[0], node.shape())


def _only_image(node: Node) -> int:
    images = [index for index, tensor in node.inputs.items() if tensor.is_image]
    if len(images) != 1 or len(node.inputs) != 2:
        raise UnsupportedError("it needs the image as one of two operands")
    return images[0]


def _image_and_operand(node: Node) -> tuple[int, Array | Parameter]:
    image = _only_image(node)
    node.source(image)  # refuses a view
    node.unaffected_by("broadcast")  # before opset 7 it only permits what `axis` describes
    return image, _per_channel(node, 1 - image, node.attribute("axis"))


def _per_channel(node: Node, index: int, axis: int | None) -> Array | Parameter:
    """`axis` is that of the image at which the operand's axes start; by default they end alike."""
    shape = node.shape(index)
    aligned = (1,) * (4 - len(shape) if axis is None else axis) + shape
    aligned += (1,) * (4 - len(aligned))
    if aligned not in ((1, 1, 1, 1), (1, node.shape(1 - index)[1], 1, 1)):
        raise UnsupportedError(
            f"{node.inputs[index].name!r} has shape {list(shape)}; beside the image, a kernel "
            "takes only scalars and values for each channel"
        )
    weight = node.weight(index)
    return weight if isinstance(weight, Parameter) else weight.ravel()


def _affine(node: Node, image: int, **terms: Array | Parameter) -> Tensor:
    return node.result(_affine_step(node, node.source(image), **terms), node.shape(image))


def _affine_step(node: Node, source: Step, **terms: Array | Parameter) -> Step:
    node.require_floats()
    weights = {
        role: term if isinstance(term, Parameter) else term.astype(node.dtype)
        for role, term in terms.items()
    }
    return Step("affine", [source], weights=weights)


def batch_normalization(node: Node) -> Tensor:
    # From opset 7 to 13, only the outputs for the statistics say that it is training.
    has_statistics = any(output.name for output in node.onnx.outputs[1:])
    if has_statistics or node.attribute("training_mode") or not node.attribute("is_test", True):
        raise UnsupportedError(TRAINING)
    node.unaffected_by("momentum")
    source = node.source()
    terms = [node.constant(index).astype(np.float64) for index in range(1, 5)]
    if not node.attribute("spatial", True) or {t.shape for t in terms} != {node.shape()[1:2]}:
        raise UnsupportedError("it must have one mean, variance, scale and bias for each channel")
    scale, bias, mean, variance = terms
    deviation = np.sqrt(variance + node.attribute("epsilon"))
    if (abs(mean) > _LARGEST_FOLDED_MEAN * deviation).any():
        source, mean = _affine_step(node, source, bias=-mean), 0
    weight = scale / deviation
    step = _affine_step(node, source, weight=weight, bias=bias - mean * weight)
    step.is_batch_norm = True
    return node.result(step, node.shape())


def cast(node: Node) -> Tensor:
    node.unaffected_by("to", "saturate", "round_mode")  # `to` is in the dtype; the rest, for float8
    before = node.inputs[0].dtype
    if before is not None and computed_dtype(before) == node.dtype:
        return identity(node)
    if node.dtype not in ("float32", "float64"):
        raise UnsupportedError(
            f"a Cast to {node.dtype} does not round as convgen's does; leave it out and use --uint8"
        )
    return node.result(Step("cast", [node.source()], {"dtype": node.dtype.name}), node.shape())
