"""Makes a model start and end at tensors that the user names."""

import difflib
from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes import common as passes

from ..errors import SpecError


def cut(model: ir.Model, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """The model's own inputs stay, after the new ones, where something still reads them."""
    graph = model.graph
    starts, ends = _named(graph, "--inputs", inputs), _named(graph, "--outputs", outputs)
    if starts:
        _infer_shapes(model)
    if ends:
        graph.outputs.clear()
        graph.outputs.extend(ends)
    if not starts:
        return
    ports = [_started_at(value) for value in starts]
    passes.RemoveUnusedNodesPass()(model)
    for port in ports:
        if not port.uses():
            raise SpecError(f"--inputs: no output depends on {port.name!r}")
    kept = [value for value in graph.inputs if value.uses() or value.is_graph_output()]
    graph.inputs.clear()
    graph.inputs.extend([*ports, *kept])


def _named(graph: ir.Graph, option: str, names: Sequence[str]) -> list[ir.Value]:
    values = {value.name: value for node in graph for value in node.outputs if value.name}
    for name in names:
        if name not in values:
            close = difflib.get_close_matches(name, values)
            remedy = f"; did you mean {' or '.join(map(repr, close))}?" if close else ""
            raise SpecError(f"{option}: no node gives a tensor named {name!r}{remedy}")
    return [values[name] for name in dict.fromkeys(names)]


def _infer_shapes(model: ir.Model) -> None:
    """From the inputs' alone: stated shapes are often those of one traced example."""
    for node in model.graph:
        for value in node.outputs:
            value.shape = None
    passes.ShapeInferencePass(check_type=False, strict_mode=False)(model)


def _started_at(value: ir.Value) -> ir.Value:
    """An input that the tensor's readers read in its place."""
    name, shape = value.name, value.shape
    if shape is None and (convolved := shape_for_convolution(value)):
        shape = ir.Shape(convolved)
    if shape is None:
        raise SpecError(
            f"--inputs: the model does not tell the axes of {name!r}; start at a Conv's input"
        )
    port = ir.Value(name=name, shape=shape, type=value.type or ir.TensorType(ir.DataType.FLOAT))
    value.name = f"{name}, as the model computes it"
    for node, index in tuple(value.uses()):
        node.replace_input_with(index, port)
    return port


def shape_for_convolution(value: ir.Value) -> list[int | None]:
    """What the weights of a convolution that reads it say. Empty, if there is none."""
    for node, index in value.uses():
        weight = node.inputs[1] if node.op_type in ("Conv", "ConvTranspose") and not index else None
        if weight and weight.const_value is not None and weight.const_value.numpy().ndim > 2:
            first, second, *kernel = weight.const_value.numpy().shape
            channels = second * node.attributes.get_int("group", 1)
            return [None, channels if node.op_type == "Conv" else first, *[None] * len(kernel)]
    return []
