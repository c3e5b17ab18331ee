"""One ONNX node as the translators see it. It notes which attributes they have read."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper, shape_inference

from ..runtime.weights import Array
from . import patterns
from .layouts import arranged, as_image, misarranged
from .sizes import Shape, Size, Sizes, UnknownShapeError, plain, unknown_size
from .steps import (
    Parameter,
    Step,
    Tensor,
    Unknown,
    UnsupportedError,
    Value,
    View,
    computed_dtype,
)

# An op may change its meaning with no new attribute, so a later definition needs a review first.
NEWEST_OPSET = 29
UNINFERRED = ("GroupNormalization",)  # ONNX infers nothing; the output is as the input
_LARGEST_SHAPE_OPERAND = 64  # inference reads pads, scales and the like, never weights


class Node:
    def __init__(
        self, node: ir.Node, opset: int, tensors: dict[ir.Value, Tensor], sizes: Sizes
    ) -> None:
        self.onnx = node
        self.opset = opset
        self.sizes = sizes
        self.kind = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        self.name = node.outputs[0].name or ""
        self.tensors = tensors
        self.inputs = {i: tensors[value] for i, value in enumerate(node.inputs) if value}
        self.unread = set(node.attributes)
        self.postponed: list[tuple[Callable[[], None], Step | None]] = []

    @cached_property
    def schema(self) -> onnx.defs.OpSchema:
        schema = onnx.defs.get_schema(self.kind, self.opset)
        if self.opset > onnx.defs.onnx_opset_version() or schema.since_version > NEWEST_OPSET:
            raise UnsupportedError(f"opset {self.opset} is too new; export with an older one")
        return schema

    def attribute(self, name: str, default: Any = None) -> Any:
        """As the node has it, or else its opset. `default` is for where neither does."""
        self.unread.discard(name)
        if name in self.onnx.attributes:
            return self.onnx.attributes[name].value
        declared = None if self.onnx.domain else self.schema.attributes.get(name)
        if declared and declared.default_value.type:
            return ir.serde.deserialize_attribute(declared.default_value).value
        return default

    def number(self, name: str) -> Any:
        """An attribute, in the dtype of the result."""
        return self.dtype.type(self.attribute(name))

    def unaffected_by(self, *names: str) -> None:
        """Attributes that can't change the result, given those that were read."""
        self.unread.difference_update(names)

    def formula(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """An input that no pixel affects. Older opsets have some of these as attributes."""
        if index not in self.inputs:
            return self.attribute(attribute, default)
        tensor = self.inputs[index]
        if not tensor.is_constant:
            raise UnsupportedError(f"its input {tensor.name!r} must be a constant")
        if tensor.value is None:
            raise UnknownShapeError
        return tensor.value

    def constant(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """The same, as numbers that hold at every size that the kernel accepts."""
        value = self.formula(index, attribute, default)
        if not isinstance(value, np.ndarray) or value.dtype != object:
            return value
        tensor = self.inputs[index]
        numbers = [self.fixed(f"its input {tensor.name!r}", size) for size in value.flat]
        return np.array(numbers, tensor.dtype).reshape(value.shape)

    def fixed(self, what: str, size: Size) -> Size:
        if (value := self.sizes.constant(size)) is None:
            raise UnsupportedError(
                f"{what} changes with the input's size; export with a fixed size"
            )
        return plain(value)

    def later(self, finish: Callable[[], None], step: Step | None = None) -> None:
        """Work for when all nodes are translated; with a step, only if an output still needs it."""
        self.postponed.append((finish, step))

    def require_zero(self, size: Size, reason: str) -> None:
        """Narrows the sizes last, when it is known which of them later ops refuse anyway."""

        def narrow() -> None:
            if self.sizes.constant(size) != 0:
                raise UnsupportedError(reason)

        if size != 0:
            self.later(narrow)

    @property
    def first_input(self) -> Step:
        """What the model sees of it. All steps have its rank."""
        return next(t.value.step for t in self.tensors.values() if isinstance(t.value, View))

    def earlier_steps(self) -> list[Step]:
        return [t.value.step for t in self.tensors.values() if isinstance(t.value, View)]

    def weight(self, index: int) -> Array | Parameter:
        value = self.inputs[index].value
        return value if isinstance(value, Parameter) else np.asarray(self.constant(index))

    def module(self, index: int) -> str:
        """The PyTorch module that a weight's name tells of, if any."""
        module, _, role = self.inputs[index].name.rpartition(".")
        return module if role == "weight" else ""

    def shape(self, index: int = 0) -> Shape:
        if (shape := self.inputs[index].shape) is None:
            raise UnknownShapeError
        return shape

    def view(self, index: int = 0) -> View:
        tensor = self.inputs[index]
        if isinstance(tensor.value, Unknown):
            raise UnknownShapeError
        if not isinstance(tensor.value, View):
            raise UnsupportedError(f"its input {tensor.name!r} must come from an image")
        return tensor.value

    def source(self, index: int = 0) -> Step:
        """An input that must be an image with its channels first."""
        view = self.view(index)
        if (step := as_image(view, view.step.layout, self.sizes)) is None:
            raise misarranged(view)
        return step

    @cached_property
    def inferred(self) -> list[Tensor]:
        """The outputs as ONNX infers them: types, ranks, and the sizes that are numbers."""
        if self.onnx.domain == patterns.DOMAIN or self.kind in UNINFERRED:
            return [self.inputs[0]]
        if self.onnx.domain or any(tensor.dtype is None for tensor in self.inputs.values()):
            raise UnknownShapeError
        names = {index: str(value.name) for index, value in enumerate(self.onnx.inputs) if value}
        operands = {
            names[index]: numpy_helper.from_array(tensor.value)
            for index, tensor in self.inputs.items()
            if isinstance(tensor.value, np.ndarray)
            and tensor.value.dtype != object
            and tensor.value.size <= _LARGEST_SHAPE_OPERAND
        }
        schema = self.schema
        try:
            types = shape_inference.infer_node_outputs(
                schema,
                ir.serde.serialize_node(self.onnx),
                {names[index]: _type_proto(tensor) for index, tensor in self.inputs.items()},
                operands,
                opset_imports=[helper.make_opsetid("", self.opset)],
            )
        except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
            raise UnsupportedError(" ".join(str(error).split())) from None
        outputs = [ir.Value(name=value.name) for value in self.onnx.outputs]
        for value in outputs:
            if proto := types.get(value.name or ""):
                value.type = ir.serde.deserialize_type_proto_for_type(proto)
                value.shape = ir.serde.deserialize_type_proto_for_shape(proto)
        return [declared(value, None) for value in outputs]

    @property
    def dtype(self) -> np.dtype[Any]:
        """That in which the kernel holds the output."""
        if (dtype := self.inferred[0].dtype) is None:
            raise UnknownShapeError
        return computed_dtype(dtype)

    def require_floats(self) -> None:
        if self.dtype not in ("float32", "float64"):
            raise UnsupportedError(f"it works on {self.dtype}; export the model in float32")

    def result(self, image: Step | View, index: int = 0) -> Tensor:
        """A step has its channels first. The kernel refuses to make an empty one."""
        view = arranged(image) if isinstance(image, Step) else image
        for side in view.step.size:
            if isinstance(side, int) and side < 1:
                raise UnsupportedError("its result is empty")
            self.sizes.assume_positive(side)
        name = self.onnx.outputs[index].name or ""
        return Tensor(name, self.inferred[index].dtype, view.shape, view)


def checked_axes(axes: Any, rank: int) -> list[int]:
    """Counted from the first. ONNX's inference checks them only where it knows every size."""
    axes = np.ravel(axes).tolist()
    if len({axis % rank for axis in axes if -rank <= axis < rank}) != len(axes):
        raise UnsupportedError(f"its axes, {axes}, must be different ones of {rank}")
    return [axis % rank for axis in axes]


def declared(described: ir.Value, value: Value) -> Tensor:
    """A tensor of which only ONNX's description is known."""
    dtype = described.dtype.numpy() if described.dtype else None
    if described.shape is None:
        return Tensor(described.name or "", dtype, None, value)
    shape = tuple(dim if isinstance(dim, int) else unknown_size() for dim in described.shape)
    return Tensor(described.name or "", dtype, shape, value)


def _type_proto(tensor: Tensor) -> onnx.TypeProto:
    assert tensor.dtype is not None
    dims = tensor.shape and [size if isinstance(size, int) else None for size in tensor.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(tensor.dtype), dims)
