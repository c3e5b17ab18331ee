"""Translates the nodes of quantised models into casts around float steps.

That keeps the model's meaning. `absorbing.py` then moves the casts into the steps.
"""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from ..runtime.weights import Array
from .absorbing import quantization_of
from .convolutions import conv
from .node import Node
from .steps import Step, Tensor, UnsupportedError, View

ALSO_OF_CONSTANTS = ("QuantizeLinear", "DequantizeLinear")
_KEEP_VALUES = ("Transpose", "Reshape", "Identity", "Cast", "Unsqueeze", "Squeeze")
_FLOAT32 = np.dtype("float32")
# Whole numbers that float32 gives back; fewer once a scale has been multiplied in and out.
_EXACT_SUMS, _EXACT_SCALED_SUMS = 2**24, 2**21


def quantize_linear(node: Node) -> Tensor:
    node.unaffected_by("output_dtype", "saturate")  # one is in the dtype, the other for float8
    if node.attribute("precision") or node.inputs[0].dtype != _FLOAT32:
        raise UnsupportedError("it must quantise float32")
    scale, zero = _parameters(node, node.dtype)
    if not node.inputs[0].is_image:
        limits, steps = np.iinfo(node.dtype), np.rint(node.constant(0) / scale)
        return _constant(node, np.clip(steps + zero, limits.min, limits.max).astype(node.dtype))
    view, form = node.view(), _form(node.dtype, scale, zero)
    return node.result(View(view.step.then("cast", {"quantize": form}), view.axes))


def dequantize_linear(node: Node) -> Tensor:
    node.unaffected_by("output_dtype")
    if node.dtype != _FLOAT32:
        raise UnsupportedError("it must give float32")
    scale, zero = _parameters(node, node.inputs[0].dtype)
    if not node.inputs[0].is_image:
        return _constant(node, _values(node.constant(0), scale, zero))
    return node.result(_dequantized(node, scale, zero))


def qlinear_conv(node: Node) -> Tensor:
    scale, weight_scale = node.constant(1), node.constant(4)
    weight = _values(
        node.constant(3), _by_filter(node, weight_scale), _by_filter(node, node.constant(5))
    )
    bias = [_values(node.constant(8), scale * weight_scale, 0)] if 8 in node.inputs else []
    view = _convolved(node, _dequantized(node, scale, node.constant(2)), weight, *bias)
    view.step.weight_scale = weight_scale
    form = _form(node.dtype, node.constant(6), node.constant(7))
    return node.result(View(view.step.then("cast", {"quantize": form}), view.axes))


def conv_integer(node: Node) -> Tensor:
    """Its sums pass through float32, and its weights' scale undoes any that the image has."""
    form = quantization_of(node.view().step)
    scale, zero = np.float32(form["scale"] if form else 1), node.constant(2, default=0)
    whole = _values(node.constant(1), np.float32(1), _by_filter(node, node.constant(3, default=0)))
    output = node.onnx.outputs[0]
    is_cast = all(use.node.op_type == "Cast" for use in output.uses())
    is_cast = is_cast and not output.is_graph_output()
    largest = 255 * np.abs(whole).reshape(len(whole), -1).sum(axis=1, dtype=float).max()
    if not is_cast and largest >= (_EXACT_SUMS if scale == 1 else _EXACT_SCALED_SUMS):
        raise UnsupportedError("its sums may be too large to give as integers; Cast them to float")
    view = _convolved(node, _dequantized(node, scale, zero), whole * (1 / scale))
    view.step.weight_scale = np.asarray(1 / scale)
    step = view.step if is_cast else view.step.then("cast", {"dtype": "int32"})
    return node.result(View(step, view.axes))


def note_weight_scale(node: Node, result: Tensor) -> None:
    """Tells a layer's step the scale that its weights were dequantised with, if any."""
    if node.kind not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        return
    maker = _producer(node.onnx, 1)
    while maker and maker.op_type in _KEEP_VALUES:
        maker = _producer(maker, 0)
    if maker and maker.op_type == "DequantizeLinear" and isinstance(result.value, View):
        scale, step = maker.inputs[1] and node.tensors[maker.inputs[1]].value, result.value.step
        step = step.sources[0] if step.op == "affine" else step  # Gemm's bias
        step.weight_scale = scale if isinstance(scale, np.ndarray) else None


def _producer(node: ir.Node, index: int) -> ir.Node | None:
    value = node.inputs[index]
    return value.producer() if value else None


def _parameters(node: Node, dtype: Any) -> tuple[Array, Array]:
    """The scale and the zero point, shaped to broadcast over the first input."""
    if node.attribute("block_size"):
        raise UnsupportedError("it quantises in blocks")
    if np.dtype(dtype).kind not in "iu":
        raise UnsupportedError(f"convgen has no {dtype}; quantise to uint8 or int8")
    scale, zero = np.asarray(node.constant(1)), np.asarray(node.constant(2, default=0))
    rank, axis = len(node.shape()), node.attribute("axis", 1)
    if scale.size > 1 and not (-rank <= axis < rank and node.shape()[axis] == scale.size):
        raise UnsupportedError(f"its {scale.size} scales don't fit axis {axis}")
    if zero.size not in (1, scale.size):
        raise UnsupportedError("its scales and zero points differ in number")
    shape = (-1, *[1] * (rank - 1 - axis % rank)) if scale.size > 1 else ()
    return scale.astype(np.float32).reshape(shape), zero.astype(np.int64).reshape(shape)


def _form(dtype: Any, scale: Array, zero: Any) -> dict[str, Any]:
    """As the field `quantize` has it."""
    if dtype not in ("uint8", "int8"):
        raise UnsupportedError(f"it quantises an image to {dtype}; use uint8 or int8")
    if np.size(scale) > 1 or np.size(zero) > 1:
        raise UnsupportedError("an image must have one scale, not one for each channel")
    form = {"dtype": dtype.name, "scale": np.float32(np.ravel(scale)[0])}
    return form | {"zero_point": int(np.ravel(zero)[0])}


def _dequantized(node: Node, scale: Any, zero: Any) -> View:
    view, form = node.view(), _form(node.inputs[0].dtype, scale, zero)
    own = quantization_of(view.step, otherwise=form)
    floats = view.step.then("cast", {"dtype": "float32"})
    if own != form:  # the same integers, read in another way
        own = own or {"scale": 1, "zero_point": 0}
        terms = {
            "weight": np.array([form["scale"] / own["scale"]]),
            "bias": np.array([form["scale"] * (own["zero_point"] - form["zero_point"])]),
        }
        floats = Step("affine", [floats], weights=dict(terms))
    return View(floats, view.axes)


def _values(integers: Array, scale: Any, zero: Any) -> Array:
    return np.asarray((integers.astype(np.int64) - zero).astype(np.float32) * scale)


def _by_filter(node: Node, values: Any) -> Array:
    return np.reshape(values, (-1, *[1] * (len(node.shape()) - 1)))


def _constant(node: Node, array: Array) -> Tensor:
    return Tensor(node.name, array.dtype, array.shape, array)


def _convolved(node: Node, image: View, *weights: Array) -> View:
    """What a Conv with the node's attributes makes of these."""
    twin = copy(node)
    twin.inputs = {0: replace(node.inputs[0], dtype=_FLOAT32, value=image)}
    twin.inputs |= {n: _constant(node, array) for n, array in enumerate(weights, 1)}
    twin.inferred = [replace(node.inferred[0], dtype=_FLOAT32)]
    view = conv(twin).value
    assert isinstance(view, View)
    return view
