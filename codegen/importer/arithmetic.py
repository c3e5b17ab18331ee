"""Translates arithmetic, batch normalisation and casts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..runtime.weights import Array
from .activations import activated, applied, channel_values, clipped
from .layouts import arranged, channel_map, common_letters, picked, with_rank
from .moves import TRAINING, identity, require_one_size
from .node import Node
from .spreading import constant_image, pixel_count, spread, unspread
from .steps import Parameter, Step, Tensor, UnsupportedError, View, computed_dtype

# In deviations. Scaling before a larger mean is taken off would round away the data's last bits.
_LARGEST_FOLDED_MEAN = 64


def add(node: Node) -> Tensor:
    if _all_images(node):
        return _joined(node, "add")
    view, operand = _image_and_operand(node)
    return node.result(affine(node, view, bias=operand))


def multiply(node: Node) -> Tensor:
    if _all_images(node):
        return _joined(node, "multiply")
    if views := _with_pixel_count(node):
        return node.result(combined(node, "multiply", views))
    view, operand = _image_and_operand(node)
    return node.result(affine(node, view, weight=operand))


def subtract(node: Node) -> Tensor:
    if _all_images(node):
        return _joined(node, "subtract")
    view, operand = _image_and_operand(node)
    if node.inputs[1].is_image:
        return node.result(affine(node, view, weight=np.array([-1.0]), bias=operand))
    return node.result(affine(node, view, bias=-_numbers(operand)))


def divide(node: Node) -> Tensor:
    if _all_images(node):
        return _joined(node, "divide")
    if mean := _sum_by_area(node):
        return node.result(mean)
    if views := _with_pixel_count(node):
        return node.result(combined(node, "divide", views))
    view, operand = _image_and_operand(node)
    if node.inputs[1].is_image:
        return node.result(affine(node, activated(node, view, {"power": -1}), weight=operand))
    return node.result(affine(node, view, weight=1 / _numbers(operand)))


def _sum_by_area(node: Node) -> View | None:
    """A mean, where the model divides a sum by the number of pixels."""
    if not (node.inputs[0].is_image and node.inputs[1].is_constant):
        return None
    view, divisor = node.view(), node.formula(1)
    total = view.step
    if total.fields != {"kind": "sum", "over": "space"} or divisor.size != 1:
        return None
    source = total.sources[0]
    if (
        divisor.ndim > len(view.axes)
        or node.sizes.always(math.prod(source.size) - divisor.item()) != 0
    ):
        return None
    return View(source.then("reduce", {"kind": "mean", "over": "space"}, source.ones), view.axes)


def _with_pixel_count(node: Node) -> list[View] | None:
    """Both operands, if one counts some tensor's pixels, as for an unbiased variance."""
    index = int(node.inputs[0].is_image)
    value = node.inputs[index].value
    if not isinstance(value, np.ndarray) or value.dtype != object or value.size != 1:
        return None
    if (count := pixel_count(node, value.item())) is None:
        return None
    views = [node.view(1 - index), View(count, ((),) * value.ndim)]
    return views if index else views[::-1]


def negate(node: Node) -> Tensor:
    return node.result(affine(node, node.view(), weight=np.array([-1.0])))


def maximum(node: Node) -> Tensor:
    return _bounded(node, "maximum")


def minimum(node: Node) -> Tensor:
    return _bounded(node, "minimum")


def _bounded(node: Node, op: str) -> Tensor:
    if _all_images(node):
        return _joined(node, op)
    view, operand = _image_and_operand(node)
    if (bound := _numbers(operand)).size == 1:
        bounds: Any = (bound, math.inf) if op == "maximum" else (-math.inf, bound)
        return node.result(clipped(node, view, *bounds))
    bounds = constant_image(node, bound.reshape(-1, *view.step.ones)).step
    return node.result(View(Step(op, [view.step, bounds]), view.axes))


def _all_images(node: Node) -> bool:
    return all(tensor.is_image for tensor in node.inputs.values())


def _joined(node: Node, op: str) -> Tensor:
    views = [node.view(index) for index in node.inputs]
    if node.attribute("axis") is not None and len({len(view.axes) for view in views}) > 1:
        raise UnsupportedError("its attribute axis is not supported between images")
    node.unaffected_by("broadcast")
    return node.result(combined(node, op, views) if views[1:] else views[0])


def combined(node: Node, op: str, views: Sequence[View]) -> View:
    """Element by element, broadcast as NumPy does it."""
    node.require_floats()
    letters = common_letters(views)
    maps = np.broadcast_arrays(*(channel_map(with_rank(view, len(letters))) for view in views))
    size = []
    for sides in zip(*(view.step.size for view in views), strict=True):
        full = [side for side in sides if side != 1] or [1]
        require_one_size(node, full)
        size.append(full[0])
    steps = [unspread(view.step) for view in views]
    if not any(step.size == tuple(size) for step in steps):
        steps = [view.step for view in views]
    sources = []
    for step, channels in zip(steps, maps, strict=True):
        if not step.is_one_pixel:
            step = spread(
                node, step, tuple(b if a == 1 else a for a, b in zip(step.size, size, strict=True))
            )
        sources.append(step if step.channels == 1 else picked(step, channels))
    result = Step(op, sources, shape=(steps[0].shape[0], maps[0].size, *size))
    return arranged(result, letters, maps[0].shape)


def _image_and_operand(node: Node) -> tuple[View, Array | Parameter]:
    images = [index for index, tensor in node.inputs.items() if tensor.is_image]
    if len(images) != 1 or len(node.inputs) != 2:
        raise UnsupportedError("it needs an image as one of two operands")
    index = 1 - images[0]
    view = node.view(images[0])
    view = with_rank(view, len(node.shape(index)))
    node.unaffected_by("broadcast")  # before opset 7 it only permits what `axis` describes
    if view.step.channels == 1 and math.prod(node.shape(index)) != 1 and node.opset >= 7:
        view = _with_channels_of(view, node.shape(index))
    return view, channel_values(node, view, index, node.attribute("axis"))


def _with_channels_of(view: View, shape: Sequence[int]) -> View:
    """An image of one channel, repeated for each that a constant has."""
    letters = common_letters([view])
    aligned = (1,) * (len(letters) - len(shape)) + tuple(shape)
    counts = [n if letter == "C" else 1 for letter, n in zip(letters, aligned, strict=True)]
    return arranged(picked(view.step, np.zeros(counts, int)), letters, counts)


def _numbers(operand: Array | Parameter) -> Array:
    if isinstance(operand, Parameter):
        raise UnsupportedError(f"its input {operand.name!r} must be a constant")
    return operand.astype(np.float64)


def affine(node: Node, view: View, **terms: Array | Parameter) -> View:
    weights = {
        role: term if isinstance(term, Parameter) else term.astype(node.dtype)
        for role, term in terms.items()
    }
    return applied(node, view, "affine", {}, **weights)


def batch_normalization(node: Node) -> Tensor:
    # From opset 7 to 13, only the outputs for the statistics say that it is training.
    has_statistics = any(output.name for output in node.onnx.outputs[1:])
    if has_statistics or node.attribute("training_mode") or not node.attribute("is_test", True):
        raise UnsupportedError(TRAINING)
    node.unaffected_by("momentum")
    view = node.view()
    if not node.attribute("spatial", True) or {node.shape(i) for i in range(1, 5)} != {
        view.shape[1:2]
    }:
        raise UnsupportedError("it must have one mean, variance, scale and bias for each channel")
    scale, bias, mean, variance = (_numbers(channel_values(node, view, i, 1)) for i in range(1, 5))
    deviation = np.sqrt(variance + node.attribute("epsilon"))
    if (abs(mean) > _LARGEST_FOLDED_MEAN * deviation).any():
        view, mean = affine(node, view, bias=-mean), np.zeros(1)
    weight = scale / deviation
    view = affine(node, view, weight=weight, bias=bias - mean * weight)
    view.step.is_batch_norm = True
    return node.result(view)


def cast(node: Node) -> Tensor:
    node.unaffected_by("to", "saturate", "round_mode")  # `to` is in the dtype; the rest, for float8
    before = node.inputs[0].dtype
    if before is not None and computed_dtype(before) == node.dtype:
        return identity(node)
    if node.dtype not in ("float32", "float64"):
        raise UnsupportedError(
            f"a Cast to {node.dtype} does not round as convgen's does; leave it out and use --uint8"
        )
    return node.result(applied(node, node.view(), "cast", {"dtype": node.dtype.name}))
