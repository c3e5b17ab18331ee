"""Works out the tensors that no pixel affects. Those made from shapes are formulas."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx_ir as ir
import sympy
from onnx import helper
from onnx.reference import ReferenceEvaluator

from ..runtime.weights import Array
from .node import Node
from .sizes import Positive, Size, UnknownShapeError, maximum, minimum
from .steps import Tensor, UnsupportedError

_LARGEST_FOLDED = 2**28  # elements
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
# ONNX's evaluator gives these their later meaning in the opsets before.
_REDEFINED = dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), 13) | {
    "PRelu": 7,
    "Resize": 11,
    "BatchNormalization": 14,
}
# They only move the elements of their first input or, for Concat, of all.
_MOVES = (
    "Concat Expand Flatten Gather Identity Reshape Slice Split Squeeze Tile Transpose Unsqueeze"
)
_EXACT_FRACTION = 2**10  # floats hold any likely size in such parts


def _ceiling(a: Size) -> Size:
    return -sympy.floor(-a)


def _truncated(a: Size) -> Size:
    return sympy.floor(a) + Positive(-a) * (_ceiling(a) - sympy.floor(a))


def _differ(a: Size, b: Size) -> Size:
    return Positive(a - b) + Positive(b - a)


_ROUNDINGS: dict[str, Callable[..., Size]] = {"Floor": sympy.floor, "Ceil": _ceiling}
_ARITHMETIC: dict[str, Callable[..., Size]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Mod": lambda a, b: a - b * sympy.floor(a / b),
    "Neg": operator.neg,
    "Abs": lambda a: maximum(a, -a),
    "Sign": lambda a: Positive(a) - Positive(-a),
    "Max": lambda *sizes: reduce(maximum, sizes),
    "Min": lambda *sizes: reduce(minimum, sizes),
    "Equal": lambda a, b: 1 - _differ(a, b),
    "Greater": lambda a, b: Positive(a - b),
    "GreaterOrEqual": lambda a, b: 1 - Positive(b - a),
    "Less": lambda a, b: Positive(b - a),
    "LessOrEqual": lambda a, b: 1 - Positive(a - b),
    "Not": lambda a: 1 - a,
    "And": operator.mul,
    "Or": lambda a, b: Positive(a + b),
    "Xor": _differ,
    "Where": lambda condition, a, b: b + condition * (a - b),
}


def is_foldable(node: ir.Node, opset: int) -> bool:
    """Whether ONNX's evaluator can be trusted with it."""
    return not (
        node.domain
        or node.op_type.startswith(_RANDOM)
        or node.op_type in ("QuantizeLinear", "DequantizeLinear")  # their scales are wanted
        or opset < _REDEFINED.get(node.op_type, 0)
        or {"broadcast", "axis"} <= node.attributes.keys()
        or any(attribute.type == ir.AttributeType.GRAPH for attribute in node.attributes.values())
    )


def reads_no_pixels(node: Node) -> bool:
    values_read = {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.kind)
    return all(tensor.is_constant for tensor in list(node.inputs.values())[:values_read])


def fills_an_image(node: Node) -> bool:
    """Whether it spreads a constant to a shape that changes with the input's."""
    shape = node.inputs.get({"ConstantOfShape": 0, "Expand": 1, "Tile": 1}.get(node.kind, -1))
    values = shape.value if shape else None
    is_formula = isinstance(values, np.ndarray) and values.dtype == object
    return is_formula and np.size(values) == len(node.first_input.shape)  # type: ignore[arg-type]


def fold(node: Node) -> list[Tensor]:
    if not is_foldable(node.onnx, node.opset):
        raise UnsupportedError("its result can't be worked out beforehand")
    outputs = zip(node.inferred, _values(node), strict=False)
    return [_tensor(output, np.asarray(value)) for output, value in outputs]


def _values(node: Node) -> list[Any]:
    if node.kind == "Shape":
        return [np.array(node.shape()[node.attribute("start") : node.attribute("end")], object)]
    if node.kind == "Size":
        return [np.array(math.prod(node.shape()), object)]
    if node.kind == "ReduceProd" and len(node.shape()) == len(node.inputs) == 1:
        node.unaffected_by("axes")  # there is but one
        if node.formula(0).dtype == object and not node.attribute("noop_with_empty_axes"):
            return [np.prod(node.formula(0), keepdims=bool(node.attribute("keepdims")))]
    if node.kind in ("Cast", "CastLike"):
        return _cast(node)
    operands = {index: node.formula(index) for index in node.inputs}
    if any(operand.dtype == object for operand in operands.values()):
        if node.kind in _MOVES.split():
            return _moved(node)
        formulas = [_formulas(operand) for operand in operands.values()]
        if node.kind in _ROUNDINGS:
            return [_each(_ROUNDINGS[node.kind], *formulas)]
        if node.kind in (*_ARITHMETIC, "Clip") and all(map(_is_exact, node.inputs.values())):
            return [_each(_arithmetic(node), *formulas)]
    return _evaluated(node, {index: node.constant(index) for index in node.inputs})


def _arithmetic(node: Node) -> Callable[..., Size]:
    node.unaffected_by("broadcast")
    if node.kind == "Div" and node.dtype.kind != "f":
        return lambda a, b: _truncated(a / b)
    if node.kind == "Mod" and node.attribute("fmod"):
        return lambda a, b: a - b * _truncated(a / b)
    return partial(_clipped, node) if node.kind == "Clip" else _ARITHMETIC[node.kind]


def _clipped(node: Node, *operands: Size) -> Size:
    given = dict(zip(node.inputs, operands, strict=True))
    size = given[0]
    for index, name, limit in ((1, "min", maximum), (2, "max", minimum)):
        if name in node.onnx.attributes:  # as before opset 11
            given[index] = _formulas(np.array(node.attribute(name))).item()
        size = limit(size, given[index]) if index in given else size
    return size


def _is_exact(tensor: Tensor) -> bool:
    """Whether the formulas are the model's very numbers, which it has not rounded to floats."""
    assert tensor.dtype is not None and isinstance(tensor.value, np.ndarray)
    sizes = _formulas(tensor.value).flat
    return tensor.dtype.kind != "f" or all((size * _EXACT_FRACTION).is_integer for size in sizes)


def _cast(node: Node) -> list[Any]:
    value, dtype = node.formula(0), node.inferred[0].dtype
    if value.dtype == object and dtype in ("int32", "int64", "float32", "float64", "bool"):
        node.unaffected_by("to", "saturate", "round_mode")  # `to` is in the dtype
        if dtype == "bool":
            return [_each(lambda size: _differ(size, 0), value)]
        return [value if node.dtype.kind == "f" else _each(_truncated, value)]
    like = {1: np.zeros((), dtype)} if node.kind == "CastLike" else {}
    return _evaluated(node, {0: node.constant(0)} | like)


def _moved(node: Node) -> list[Any]:
    """The evaluator takes only numbers, so it moves each formula's place in a list."""
    formulas: list[Size] = []
    operands = {}
    for index in node.inputs:
        if index and node.kind != "Concat":
            operands[index] = node.constant(index)
        else:
            value = _formulas(node.formula(index))
            operands[index] = len(formulas) + np.arange(value.size).reshape(value.shape)
            formulas += value.flat
    return [np.array(formulas, object)[places] for places in _evaluated(node, operands)]


def _evaluated(node: Node, operands: dict[int, Array]) -> list[Any]:
    shape = node.inferred[0].shape or ()
    if math.prod(size for size in shape if isinstance(size, int)) > _LARGEST_FOLDED:
        raise UnsupportedError("it makes a tensor too large to be a constant")
    node.unread.clear()  # the evaluator reads them
    proto = ir.serde.serialize_node(node.onnx)
    for index in operands:  # one tensor may be two operands, which `_moved` numbers apart
        proto.input[index] = f"{node.name} {index}"
    feeds = {proto.input[index]: operand for index, operand in operands.items()}
    ports = [list(map(helper.make_empty_tensor_value_info, n)) for n in (feeds, proto.output)]
    graph = helper.make_graph([proto], "fold", ports[0], ports[1])
    try:
        return list(ReferenceEvaluator(graph, opsets={"": node.opset}).run(None, feeds))
    except Exception as error:  # the evaluator raises whatever NumPy does
        raise UnsupportedError(" ".join(str(error).split())) from None


def _each(function: Callable[..., Size], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _formulas(array: Array) -> Array:
    if array.dtype == object:
        return _each(sympy.sympify, array)
    if not np.isfinite(array).all():
        raise UnsupportedError("it computes a size from a number that is not finite")
    return _each(lambda number: sympy.Rational(*number.as_integer_ratio()), array)


def _tensor(output: Tensor, value: Array) -> Tensor:
    if value.dtype == object:
        if output.dtype is None:
            raise UnknownShapeError
        if output.dtype.kind not in "biuf":
            raise UnsupportedError("its result is not made of numbers")
        value = _formulas(value)
        if all(size.is_Rational for size in value.flat):
            value = value.astype(output.dtype)
    dtype = output.dtype if value.dtype == object else value.dtype
    return Tensor(output.name, dtype, value.shape, value)
