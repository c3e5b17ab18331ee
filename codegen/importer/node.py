"""One ONNX node as the translators see it. It notes which attributes they have read."""

from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper, shape_inference

from ..runtime.weights import Array
from . import patterns
from .sizes import Shape, Size, Sizes, UnknownShapeError, plain, unknown_size
from .steps import (
    LooseEndError,
    Padded,
    Parameter,
    Step,
    Tensor,
    UnsupportedError,
    Value,
    View,
    computed_dtype,
    copying,
)

# An op may change its meaning with no new attribute, so a later definition needs a review first.
NEWEST_OPSET = 29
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
        self.label = f"{node.op_type} {node.name or self.name!r}"
        self.inputs = {i: tensors[value] for i, value in enumerate(node.inputs) if value}
        self.unread = set(node.attributes)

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

    def weight(self, index: int) -> Array | Parameter:
        value = self.inputs[index].value
        return value if isinstance(value, Parameter) else np.asarray(self.constant(index))

    def shape(self, index: int = 0) -> Shape:
        if (shape := self.inputs[index].shape) is None:
            raise UnknownShapeError
        return shape

    def source(self, index: int = 0) -> Step:
        return as_step(self.inputs[index], self.sizes)

    @cached_property
    def inferred(self) -> list[Tensor]:
        """The outputs as ONNX infers them: types, ranks, and the sizes that are numbers."""
        if self.onnx.domain == patterns.DOMAIN:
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

    def result(self, value: Value, shape: Shape) -> Tensor:
        return Tensor(self.name, self.inferred[0].dtype, tuple(map(plain, shape)), value)

    def image(self, value: Step | Padded, channels: int, size: Shape) -> Tensor:
        """A result of the first input's batch. The kernel refuses to make an empty one."""
        for side in size:
            self.sizes.assume_positive(side)
        return self.result(value, (self.shape()[0], channels, *size))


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


def as_step(tensor: Tensor, sizes: Sizes) -> Step:
    value = tensor.value
    if isinstance(value, View):
        raise LooseEndError(tensor.name)
    if isinstance(value, Padded):
        assert tensor.shape
        require_whole(value, sizes)
        fields = {"padding": value.sides, "border": value.border}
        return copying("conv2d", value.source, tensor.shape[1], fields)
    if not isinstance(value, Step):
        raise UnsupportedError(f"{tensor.name!r} must come from the image: a kernel has one input")
    return value


def require_whole(padded: Padded, sizes: Sizes) -> None:
    if any(sizes.constant(lack) != 0 for lack in padded.shortfall):
        raise UnsupportedError("its circular padding is wider than the image")
