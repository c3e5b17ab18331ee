"""Every tensor's shape, and the value of each that does not depend on the pixels.

ONNX's inference and evaluator need numbers, so dynamic axes are tried at a few sizes. No image is
made, so the sizes cost nothing. What comes out the same at each is a constant.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from ..runtime.weights import Array
from .model import STANDARD_DOMAINS, Model

_ROUND = 2**10 * 3**2 * 5 * 7  # the strides and scales of real networks divide it
_ROUND_SIZES = (
    {"N": 2, "H": 2 * _ROUND, "W": 3 * _ROUND},
    {"N": 3, "H": 5 * _ROUND, "W": _ROUND},
)
_ODD_SIZES = {"N": 1, "H": 67, "W": 101}
_LARGEST_FOLDED = 2**26  # elements
_LARGEST_SHAPE_OPERAND = 64  # inference reads pads, scales and the like, never weights
_NEVER_FOLDED = ("If", "Loop", "Scan", "Bernoulli", "Multinomial")


@dataclass
class Facts:
    """What is known of a model at one input size."""

    types: dict[str, onnx.TypeProto] = field(default_factory=dict)
    values: dict[str, Array] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # by the node's first output

    def shape(self, name: str) -> tuple[int, ...] | None:
        if name not in self.types or not self.types[name].tensor_type.HasField("shape"):
            return None
        dims = self.types[name].tensor_type.shape.dim
        known = all(dim.HasField("dim_value") for dim in dims)
        return tuple(dim.dim_value for dim in dims) if known else None

    def dtype(self, name: str) -> str:
        return helper.tensor_dtype_to_np_dtype(self.types[name].tensor_type.elem_type).name

    def set_value(self, name: str, value: Array) -> None:
        self.values[name] = value
        self.set_type(name, value.dtype, value.shape)

    def set_type(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> None:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.types[name] = helper.make_tensor_type_proto(element, shape)


def gather_facts(model: Model) -> tuple[list[Facts], Facts]:
    """The facts at sizes that every stride divides, and at a size that none does."""
    if all(isinstance(size, int) for size in model.shape):
        facts = _facts_at(model, {})
        return [facts], facts
    return [_facts_at(model, sizes) for sizes in _ROUND_SIZES], _facts_at(model, _ODD_SIZES)


def _facts_at(model: Model, sizes: dict[str, int]) -> Facts:
    facts = Facts(types=dict(model.parameters))
    shape = [sizes[size] if isinstance(size, str) else size for size in model.shape]
    element = model.image.type.tensor_type.elem_type
    facts.types[model.image.name] = helper.make_tensor_type_proto(element, shape)
    for name, value in model.constants.items():
        facts.set_value(name, value)
    for node in model.nodes:
        inputs = [name for name in node.input if name]
        if node.domain in STANDARD_DOMAINS and all(name in facts.types for name in inputs):
            try:
                _infer(node, inputs, model.opset, facts)
                _fold(node, inputs, model.opset, facts)
            except Exception as error:  # the evaluator raises whatever NumPy does
                facts.failures[node.output[0]] = " ".join(str(error).split())
    return facts


def _infer(node: onnx.NodeProto, inputs: list[str], opset: int, facts: Facts) -> None:
    operands = {
        name: numpy_helper.from_array(facts.values[name], name)
        for name in inputs
        if name in facts.values and facts.values[name].size <= _LARGEST_SHAPE_OPERAND
    }
    facts.types |= shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, opset),
        node,
        {name: facts.types[name] for name in inputs},
        operands,
        opset_imports=[helper.make_opsetid("", opset)],
    )


def _fold(node: onnx.NodeProto, inputs: list[str], opset: int, facts: Facts) -> None:
    feeds = {name: facts.values[name] for name in inputs if name in facts.values}
    for name in inputs:
        reads_no_values = node.op_type in ("Shape", "Size") or (
            node.op_type == "CastLike" and name != inputs[0]
        )
        if reads_no_values and (shape := facts.shape(name)) is not None:
            feeds[name] = np.broadcast_to(np.zeros((), facts.dtype(name)), shape)
    if (
        feeds.keys() != set(inputs)
        or node.op_type in _NEVER_FOLDED
        or node.op_type.startswith("Random")
        or math.prod(facts.shape(node.output[0]) or ()) > _LARGEST_FOLDED
    ):
        return
    outputs = [name for name in node.output if name]
    untyped = [list(map(helper.make_empty_tensor_value_info, names)) for names in (feeds, outputs)]
    graph = helper.make_graph([node], "fold", untyped[0], untyped[1])
    results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    for name, value in zip(outputs, results, strict=True):
        facts.set_value(name, np.asarray(value))
