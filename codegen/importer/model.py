"""Reads an ONNX file, has ONNX's libraries put it in order, and finds its image and its output.

Opsets are not converted: ONNX's converter changes what an old PRelu means, and gives up on a whole
model for one node. The translators read each node as its own opset defines it.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes import common as passes
from onnxscript import optimizer, rewriter

from ..errors import SpecError
from . import patterns
from .folding import is_foldable

# They log what they leave undone. Whatever matters of that is refused later, with its reason.
for _library in ("onnx_ir", "onnxscript"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Model:
    graph: ir.Graph  # only the nodes that the output depends on, each after its sources
    opset: int
    image: ir.Value  # the other inputs are weights that are left to bind
    shape: tuple[int | str, ...]  # the image's, as NCHW
    output: ir.Value


def read_model(path: Path) -> Model:
    try:
        model = _load(path)
        _simplify(model)
    except OSError as error:
        raise SpecError(f"can't read {error.filename}: {error.strerror}") from None
    except Exception as error:  # the libraries have no common class for a faulty model
        while error.__cause__:
            error = error.__cause__  # type: ignore[assignment]
        raise SpecError(f"not a valid ONNX model: {' '.join(str(error).split())}") from None
    graph = model.graph
    if len(graph.outputs) != 1:
        names = ", ".join(str(output.name) for output in graph.outputs)
        raise SpecError(f"a kernel has one output, but the model has {len(graph.outputs)}: {names}")
    if not graph.inputs:
        raise SpecError("the model has no input")
    image = min(graph.inputs, key=_unlike_an_image)
    opset = model.opset_imports.get("", 1)
    return Model(graph, opset, image, _image_shape(image, graph), graph.outputs[0])


def _load(path: Path) -> ir.Model:
    path = path.absolute()  # only then is external data kept to the model's folder
    model = ir.load(path, format="protobuf")
    if "ai.onnx" in model.opset_imports:  # the standard domain's other name
        model.opset_imports[""] = model.opset_imports.pop("ai.onnx")
    passes.TopologicalSortPass()(model)
    passes.InlinePass()(model)
    ir.external_data.set_base_dir(model.graph, path.parent)  # also of what was in functions
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    for value in model.graph.initializers.values():
        value.const_value = _read(value)
    for output in model.graph.outputs:
        if output.shape is None:  # the checker wants one, though it is often left out
            output.shape = ir.Shape([])
    passes.CheckerPass()(model)
    return model


def _read(value: ir.Value) -> ir.Tensor:  # type: ignore[type-arg]
    """External data is mapped into memory, not copied, so a model may be of any size."""
    tensor = value.const_value
    assert tensor is not None
    fault = f"can't read {value.name!r} as {tensor.dtype.name.lower()}{list(tensor.shape)}"
    if isinstance(tensor, ir.ExternalTensor) and tensor.length not in (None, tensor.nbytes):
        raise ValueError(f"{fault}: it has {tensor.length} bytes")
    try:
        return ir.Tensor(tensor.numpy(), tensor.dtype, name=value.name)
    except ValueError as error:
        raise ValueError(f"{fault}: {error}") from None


def _simplify(model: ir.Model) -> None:
    passes.RemoveInitializersFromInputsPass()(model)
    passes.RemoveUnusedNodesPass()(model)
    # The optimizer would believe stated shapes, which are often those of one traced example.
    for node in model.graph.all_nodes():
        for value in node.outputs:
            value.shape = value.type = None
    shapes = {value: value.shape for value in model.graph.inputs}
    for value in shapes:
        value.shape = None
    opset = model.opset_imports.get("", 1)
    optimizer.fold_constants(model, should_fold=lambda node: is_foldable(node, opset) and None)
    rewriter.rewrite(model, patterns.rules())
    for value, shape in shapes.items():
        value.shape = shape


def _unlike_an_image(value: ir.Value) -> tuple[bool, ...]:
    is_weight = any(node.op_type.startswith("Conv") and index for node, index in value.uses())
    is_unused = not value.uses() and not value.is_graph_output()
    return is_unused, is_weight, len(value.shape or ()) != 4


def _image_shape(image: ir.Value, graph: ir.Graph) -> tuple[int | str, ...]:
    dims = list(image.shape or ())
    if len(dims) != 4 or not isinstance(image.type, ir.TensorType):
        kinds = ", ".join(dict.fromkeys(node.op_type for node in graph))
        raise SpecError(
            f"the input '{image.name}' has {len(dims)} axes, so its nodes ({kinds}) can't be "
            "imported; convgen takes models of NCHW images"
        )
    # Each free axis gets its own letter: exporters' names say more about tracing than about use.
    shape: list[int | str] = [
        dim if isinstance(dim, int) and dim > 0 else axis
        for axis, dim in zip("NCHW", dims, strict=True)
    ]
    for node, index in image.uses():
        if shape[1] == "C" and (node.op_type, index) == ("Conv", 0):
            weight = node.inputs[1].const_value if node.inputs[1] else None
            if weight is not None and weight.numpy().ndim == 4:
                shape[1] = weight.numpy().shape[1] * node.attributes.get_int("group", 1)
    if shape[1] == "C":
        raise SpecError(f"the channels of '{image.name}' are dynamic; export with a fixed count")
    return tuple(shape)
