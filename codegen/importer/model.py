"""Reads an ONNX file and finds its image, its output and the nodes between them."""

from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from ..errors import SpecError
from ..runtime.weights import Array

STANDARD_DOMAINS = ("", "ai.onnx")


@dataclass(frozen=True)
class Model:
    opset: int
    image: onnx.ValueInfoProto
    shape: tuple[int | str, ...]  # the image's, as NCHW
    parameters: dict[str, onnx.TypeProto]  # the other inputs: weights that are left to bind
    constants: dict[str, Array]
    nodes: tuple[onnx.NodeProto, ...]  # those that the output depends on
    output: str


def read_model(path: Path) -> Model:
    proto = _load(path)
    graph = proto.graph
    if len(graph.output) != 1:
        names = ", ".join(output.name for output in graph.output)
        raise SpecError(f"a kernel has one output, but the model has {len(graph.output)}: {names}")
    needed = {graph.output[0].name}
    for node in reversed(graph.node):
        if needed.intersection(filter(None, node.output)):
            needed.update(node.input)
    nodes = tuple(node for node in graph.node if needed.intersection(filter(None, node.output)))
    constants = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if not inputs:
        raise SpecError("the model has no input")
    weights = {name for node in nodes if node.op_type.startswith("Conv") for name in node.input[1:]}
    image = min(inputs, key=lambda v: (v.name not in needed, v.name in weights, len(_dims(v)) != 4))
    return Model(
        opset=max(
            (o.version for o in proto.opset_import if o.domain in STANDARD_DOMAINS), default=1
        ),
        image=image,
        shape=_image_shape(image, nodes, constants),
        parameters={value.name: value.type for value in inputs if value is not image},
        constants=constants,
        nodes=nodes,
        output=graph.output[0].name,
    )


def _load(path: Path) -> onnx.ModelProto:
    try:
        proto = onnx.load(path, format="protobuf")
        for output in proto.graph.output:  # often left out, and worked out anyway
            output.type.tensor_type.shape.SetInParent()
        onnx.checker.check_model(proto)
        return onnx.inliner.inline_local_functions(proto) if proto.functions else proto
    except OSError as error:
        raise SpecError(f"can't read {error.filename}: {error.strerror}") from None
    except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
        raise SpecError(f"not a valid ONNX model: {' '.join(str(error).split())}") from None


def _dims(value: onnx.ValueInfoProto) -> list[onnx.TensorShapeProto.Dimension]:
    return list(value.type.tensor_type.shape.dim)


def _image_shape(
    image: onnx.ValueInfoProto, nodes: tuple[onnx.NodeProto, ...], constants: dict[str, Array]
) -> tuple[int | str, ...]:
    dims = _dims(image)
    if len(dims) != 4:
        kinds = ", ".join(dict.fromkeys(node.op_type for node in nodes))
        raise SpecError(
            f"the input '{image.name}' has {len(dims)} axes, so its nodes ({kinds}) can't be "
            "imported; convgen takes models of NCHW images"
        )
    # Each free axis gets its own letter: exporters' names say more about tracing than about use.
    shape: list[int | str] = [
        dim.dim_value if dim.dim_value > 0 else axis for axis, dim in zip("NCHW", dims, strict=True)
    ]
    for node in nodes:
        reads_image = node.op_type == "Conv" and node.input[0] == image.name
        if shape[1] == "C" and reads_image and node.input[1] in constants:
            groups = next((a.i for a in node.attribute if a.name == "group"), 1)
            shape[1] = constants[node.input[1]].shape[1] * groups
    if shape[1] == "C":
        raise SpecError(f"the channels of '{image.name}' are dynamic; export with a fixed count")
    return tuple(shape)
