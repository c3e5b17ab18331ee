"""Turns each node into steps or a constant, or lists all nodes that can't be."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ..errors import SpecError
from ..runtime.axes import KINDS
from . import (
    activations,
    arithmetic,
    convolutions,
    folding,
    moves,
    padding,
    patterns,
    pools,
    products,
    quantizing,
    reductions,
    resizing,
    slicing,
    spreading,
    views,
)
from .activations import activation
from .layouts import arranged, as_image, described, fits
from .model import Model
from .node import UNINFERRED, Node, declared
from .refusals import cut_before, refusal
from .sizes import Sizes, UnknownShapeError
from .steps import Parameter, Step, Tensor, Unknown, UnsupportedError, View, in_order, layouts_of

TRANSLATORS: dict[str, Callable[[Node], Tensor | list[Tensor]]] = {
    "Abs": activation("abs"),
    "Add": arithmetic.add,
    "AveragePool": pools.average_pool,
    "BatchNormalization": arithmetic.batch_normalization,
    "Cast": arithmetic.cast,
    "CastLike": arithmetic.cast,
    "Celu": activations.celu,
    "Clip": activations.clip,
    "Concat": moves.concat,
    "ConstantOfShape": spreading.constant_of_shape,
    "Conv": convolutions.conv,
    "ConvInteger": quantizing.conv_integer,
    "ConvTranspose": convolutions.conv_transpose,
    "DepthToSpace": moves.depth_to_space,
    "DequantizeLinear": quantizing.dequantize_linear,
    "Div": arithmetic.divide,
    "Dropout": moves.dropout,
    "Elu": activations.elu,
    "Erf": activation("erf"),
    "Exp": activation("exp"),
    "Expand": spreading.expand,
    "Flatten": views.flatten,
    "Gather": slicing.gather,
    "Gelu": activations.gelu,
    "Gemm": products.gemm,
    "GlobalAveragePool": reductions.global_pool("mean"),
    "GlobalMaxPool": reductions.global_pool("max"),
    "GroupNormalization": reductions.group_norm,
    "HardSigmoid": activations.hard_sigmoid,
    "HardSwish": activation("hardswish"),
    "Identity": moves.identity,
    "InstanceNormalization": reductions.instance_norm,
    "LayerNormalization": reductions.layer_norm,
    "LeakyRelu": activations.leaky_relu,
    "Log": activation("log"),
    "LogSoftmax": reductions.log_softmax,
    "MatMul": products.matmul,
    "Max": arithmetic.maximum,
    "MaxPool": pools.max_pool,
    "Min": arithmetic.minimum,
    "Mish": activation("mish"),
    "Mul": arithmetic.multiply,
    "Neg": arithmetic.negate,
    "PRelu": activations.prelu,
    "Pad": moves.pad,
    "Pow": activations.power,
    "QLinearConv": quantizing.qlinear_conv,
    "QuantizeLinear": quantizing.quantize_linear,
    "Reciprocal": activation({"power": -1}),
    "ReduceL1": reductions.reduce("sum", before="abs"),
    "ReduceL2": reductions.reduce("sum", before={"power": 2}, after="sqrt"),
    "ReduceLogSum": reductions.reduce("sum", after="log"),
    "ReduceMax": reductions.reduce("max"),
    "ReduceMean": reductions.reduce("mean"),
    "ReduceMin": reductions.reduce("min"),
    "ReduceSum": reductions.reduce("sum"),
    "ReduceSumSquare": reductions.reduce("sum", before={"power": 2}),
    "Relu": activation("relu"),
    "Reshape": views.reshape,
    "Resize": resizing.resize,
    "Selu": activations.selu,
    "Sigmoid": activation("sigmoid"),
    "Slice": slicing.slice_,
    "Softmax": reductions.softmax,
    "Softplus": activation("softplus"),
    "SpaceToDepth": moves.space_to_depth,
    "Split": slicing.split,
    "Sqrt": activation("sqrt"),
    "Squeeze": views.squeeze,
    "Sub": arithmetic.subtract,
    "Sum": arithmetic.add,
    "Swish": activations.swish,
    "Tanh": activation("tanh"),
    "Tile": spreading.tile,
    "Transpose": views.transpose,
    "Unsqueeze": views.unsqueeze,
    "Upsample": resizing.resize,
    f"{patterns.DOMAIN}.CircularPad": padding.circular_pad,
}


class Translation:
    """Of a model whose images are in `layout`. Its outputs must be too, unless `any_layout`."""

    def __init__(self, model: Model, images: Sequence[Step], layout: str, any_layout: bool) -> None:
        self.sizes = Sizes()
        self.notes: list[str] = []
        self._model = model
        self._layouts = (layout, *layouts_of(model.rank)) if any_layout else (layout,)
        self._tensors = _given(model, [arranged(image, model.stated(layout)) for image in images])
        self._reasons: dict[ir.Node, str] = {}

    def outputs(self, keeps_shapes: bool) -> list[tuple[Step, bool]]:
        """The step that gives each, and whether the model has it flat: a row for each image."""
        graph = self._model.graph
        nodes = [self._translated(node) for node in graph]
        outputs = [
            output for value in graph.outputs if (output := self._output(value, keeps_shapes))
        ]
        self._finish(nodes, [step for step, _ in outputs])
        if self._reasons:
            cut = cut_before(self._reasons, graph, self._tensors, self._is_plain)
            raise refusal(self._reasons, graph, cut)
        return outputs

    def _translated(self, onnx_node: ir.Node) -> Node:
        node = Node(onnx_node, self._model.opset, self._tensors, self.sizes)
        outputs = self._attempt(onnx_node, lambda: _outputs(node))
        self._tensors.update(zip(onnx_node.outputs, outputs or _placeholders(node), strict=False))
        return node

    def _attempt(
        self, node: ir.Node, work: Callable[[], list[Tensor] | None]
    ) -> list[Tensor] | None:
        try:
            return work()
        except UnsupportedError as error:
            self._reasons.setdefault(node, str(error))
        except UnknownShapeError:
            if not self._reasons:
                self._reasons[node] = "the shapes of its tensors can't be worked out"
        return None

    def _finish(self, nodes: Sequence[Node], outputs: Sequence[Step]) -> None:
        """The last node comes first, as its `like` may make an earlier step needed."""
        for node in reversed(nodes):
            for finish, step in node.postponed:
                if step is None or step in in_order(outputs):
                    self._attempt(node.onnx, finish)

    def _output(self, value: ir.Value, keeps_shape: bool) -> tuple[Step, bool] | None:
        view, node = self._tensors[value].value, value.producer()
        if not isinstance(view, View):
            if self._reasons:
                return None
            raise SpecError(f"the model's output {value.name!r} does not depend on an image")
        if step := views.as_rows(view):
            return step, True
        for layout in self._layouts:
            if step := as_image(view, layout, self.sizes):
                return step, False
        for layout in () if keeps_shape else self._layouts:
            if step := views.as_signal(view, layout):
                self.notes.append(
                    f"The model's output {value.name!a} is {described(view)}; the kernel's has "
                    "the axes of its layout."
                )
                return step, False
        assert node
        is_image = any(fits(view, layout) for layout in layouts_of(view.step.rank))
        remedy = (
            "choose one layout for all with --layout"
            if is_image and not keeps_shape
            else f"a kernel gives {KINDS[view.step.rank]}s"
        )
        self._reasons.setdefault(node, f"its output is arranged as {described(view)}; {remedy}")
        return None

    def _is_plain(self, tensor: Tensor) -> bool:
        view = tensor.value
        if not isinstance(view, View) or view.step.is_open:
            return False
        return bool(views.as_rows(view)) or any(fits(view, layout) for layout in self._layouts)


def _given(model: Model, images: Sequence[View]) -> dict[ir.Value, Tensor]:
    tensors = {
        value: replace(declared(value, view), shape=view.shape)
        for value, view in zip(model.images, images, strict=True)
    }
    for value in model.graph.inputs:
        tensors.setdefault(value, declared(value, Parameter(str(value.name))))
    return tensors | _constants(model.graph)


def _constants(graph: ir.Graph) -> dict[ir.Value, Tensor]:
    tensors = {}
    for name, value in graph.initializers.items():
        assert value.const_value is not None
        array = value.const_value.numpy()
        tensors[value] = Tensor(name, array.dtype, array.shape, array)
    return tensors


def _outputs(node: Node) -> list[Tensor]:
    if node.kind == "If":
        return _branch(node)
    is_folded = folding.reads_no_pixels(node) and not folding.fills_an_image(node)
    is_folded = is_folded and node.kind not in quantizing.ALSO_OF_CONSTANTS
    outputs = folding.fold(node) if is_folded else _steps(node)
    quantizing.note_weight_scale(node, outputs[0])
    if node.unread:
        raise UnsupportedError(f"its attribute {min(node.unread)} is not supported")
    return outputs


def _branch(node: Node) -> list[Tensor]:
    """That which an If takes at every size, as in TorchScript's spelling of a squeeze."""
    node.unaffected_by("then_branch", "else_branch")
    graph = node.attribute("then_branch" if np.all(node.constant(0)) else "else_branch")
    node.tensors.update(_constants(graph))
    for each in graph:
        inner = Node(each, node.opset, node.tensors, node.sizes)
        node.tensors.update(zip(each.outputs, _outputs(inner), strict=False))
        node.postponed[:0] = inner.postponed  # the last comes first
    return [node.tensors[value] for value in graph.outputs]


def _steps(node: Node) -> list[Tensor]:
    if node.kind not in TRANSLATORS:
        raise UnsupportedError("convgen has no such op")
    is_inferred = node.onnx.domain or node.schema.has_type_and_shape_inference_function
    if not (is_inferred or node.kind in UNINFERRED):
        raise UnsupportedError(f"opset {node.opset} is too old; export with a newer one")
    if node.inferred[0].dtype is None:
        raise UnknownShapeError
    result = TRANSLATORS[node.kind](node)
    outputs = result if isinstance(result, list) else [result]
    if any(value.uses() or value.is_graph_output() for value in node.onnx.outputs[len(outputs) :]):
        raise UnsupportedError("only its first output is supported")
    return outputs


def _placeholders(node: Node) -> list[Tensor]:
    """Stand for a refused node's outputs, so that the nodes after it can be judged."""
    outputs = [Tensor(str(value.name), None, None, None) for value in node.onnx.outputs]
    with suppress(UnsupportedError, UnknownShapeError):
        outputs = node.inferred
    if node.inputs and folding.reads_no_pixels(node):
        return [replace(output, value=None) for output in outputs]
    return [replace(output, value=_stand_in(node, output)) for output in outputs]


def _stand_in(node: Node, output: Tensor) -> View | Unknown:
    """An image that comes from an image most likely has its layout."""
    shape, layouts = output.shape or (), layouts_of(node.first_input.rank)
    for tensor in node.inputs.values():
        for layout in layouts if len(shape) == len(layouts[0]) and 0 not in shape else ():
            sizes = dict(zip(layout, shape, strict=True))
            is_alike = isinstance(tensor.value, View) and fits(tensor.value, layout)
            if is_alike and isinstance(sizes["C"], int):
                return arranged(Step("unknown", shape=tuple(map(sizes.get, layouts[0]))), layout)
    return Unknown()
