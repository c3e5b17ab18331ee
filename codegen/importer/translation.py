"""Turns each node into steps or a constant, or lists all nodes that can't be."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import onnx_ir as ir

from ..errors import SpecError
from . import arithmetic, convolutions, folding, moves, padding, patterns, views
from .model import Model
from .node import Node, as_step, declared
from .sizes import EXTENTS, Sizes, UnknownShapeError
from .steps import LooseEndError, Parameter, Step, Tensor, UnsupportedError

TRANSLATORS: dict[str, Callable[[Node], Tensor]] = {
    "Add": arithmetic.add,
    "BatchNormalization": arithmetic.batch_normalization,
    "Cast": arithmetic.cast,
    "CastLike": arithmetic.cast,
    "Clip": arithmetic.clip,
    "Concat": moves.concat,
    "Conv": convolutions.conv,
    "ConvTranspose": convolutions.conv_transpose,
    "DepthToSpace": moves.depth_to_space,
    "Div": arithmetic.divide,
    "Dropout": moves.dropout,
    "Flatten": views.flatten,
    "Identity": moves.identity,
    "LeakyRelu": arithmetic.leaky_relu,
    "Max": arithmetic.maximum,
    "Min": arithmetic.minimum,
    "Mul": arithmetic.multiply,
    "Neg": arithmetic.negate,
    "PRelu": arithmetic.prelu,
    "Pad": padding.pad,
    "Relu": arithmetic.activation("relu"),
    "Reshape": views.reshape,
    "Resize": moves.resize,
    "Sigmoid": arithmetic.activation("sigmoid"),
    "Slice": padding.crop,
    "SpaceToDepth": moves.space_to_depth,
    "Squeeze": views.squeeze,
    "Sub": arithmetic.subtract,
    "Sum": arithmetic.add,
    "Swish": arithmetic.swish,
    "Tanh": arithmetic.activation("tanh"),
    "Transpose": views.transpose,
    "Unsqueeze": views.unsqueeze,
    "Upsample": moves.resize,
    f"{patterns.DOMAIN}.CircularPad": padding.circular_pad,
    f"{patterns.DOMAIN}.Silu": arithmetic.activation("silu"),
}
_LOOSE_END = "supported only as part of a pixel shuffle or an unshuffle"


def translate(model: Model, image: Step) -> tuple[Step, tuple[int, ...]]:
    """The step that gives the model's output, and the input's `multiple_of`."""
    sizes = Sizes()
    tensors = _given(model, image)
    labels: dict[str, str] = {}
    refusals: dict[str, str] = {}  # both by the node's first output
    for onnx_node in model.graph:
        node = Node(onnx_node, model.opset, tensors, sizes)
        labels[node.name] = node.label
        outputs = []
        try:
            outputs = _outputs(node)
        except UnsupportedError as error:
            refusals[node.name] = str(error)
        except LooseEndError as error:
            refusals[error.args[0]] = _LOOSE_END
        except UnknownShapeError:
            if not refusals:
                refusals[node.name] = "the shapes of its tensors can't be worked out"
        tensors.update(zip(onnx_node.outputs, outputs or _placeholders(node), strict=False))
    result = tensors[model.output]
    if not (result.is_image or refusals):
        raise SpecError("the model's output does not depend on its image")
    try:
        output = as_step(result, sizes) if result.is_image else image
    except LooseEndError:
        refusals[result.name] = _LOOSE_END
    except UnsupportedError as error:
        refusals[result.name] = str(error)
    if refusals:
        lines = [
            f"  {label}: {refusals[name]}" for name, label in labels.items() if name in refusals
        ]
        raise SpecError("\n".join(["these nodes can't be imported:", *lines]))
    return output, sizes.multiple_of


def _given(model: Model, image: Step) -> dict[ir.Value, Tensor]:
    tensors = {value: declared(value, Parameter(str(value.name))) for value in model.graph.inputs}
    shape = tuple(EXTENTS[size] if isinstance(size, str) else size for size in model.shape)
    tensors[model.image] = replace(tensors[model.image], shape=shape, value=image)
    for name, value in model.graph.initializers.items():
        assert value.const_value is not None
        array = value.const_value.numpy()
        tensors[value] = Tensor(name, array.dtype, array.shape, array)
    return tensors


def _outputs(node: Node) -> list[Tensor]:
    outputs = folding.fold(node) if folding.reads_no_pixels(node) else [_translated(node)]
    if node.unread:
        raise UnsupportedError(f"its attribute {min(node.unread)} is not supported")
    return outputs


def _translated(node: Node) -> Tensor:
    if node.kind not in TRANSLATORS:
        raise UnsupportedError("convgen has no such op")
    if not (node.onnx.domain or node.schema.has_type_and_shape_inference_function):
        raise UnsupportedError(f"opset {node.opset} is too old; export with a newer one")
    if any(value.uses() or value.is_graph_output() for value in node.onnx.outputs[1:]):
        raise UnsupportedError("only its first output is supported")
    for index, tensor in node.inputs.items():
        if isinstance(tensor.value, Step) and len(node.shape(index)) != 4:
            raise UnknownShapeError
    if node.inferred[0].dtype is None:
        raise UnknownShapeError
    return TRANSLATORS[node.kind](node)


def _placeholders(node: Node) -> list[Tensor]:
    """Stand for a refused node's outputs, so that the nodes after it can be judged."""
    outputs = [Tensor(str(value.name), None, None, None) for value in node.onnx.outputs]
    with suppress(UnsupportedError, UnknownShapeError):
        outputs = node.inferred
    is_constant = node.inputs and folding.reads_no_pixels(node)
    return [replace(output, value=None if is_constant else Step("unknown")) for output in outputs]
