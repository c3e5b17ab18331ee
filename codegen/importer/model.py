"""Reads an ONNX file, has ONNX's libraries put it in order, and finds its images.

Opsets are not converted: ONNX's converter changes what an old PRelu means, and gives up on a whole
model for one node. The translators read each node as its own opset defines it.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes import common as passes
from onnxscript import optimizer, rewriter

from ..errors import SpecError
from ..runtime.axes import LETTERS
from . import patterns
from .cutting import cut, shape_for_convolution
from .folding import is_foldable
from .sizes import BATCH
from .steps import layouts_of

# They log what they leave undone. Whatever matters of that is refused later, with its reason.
for _library in ("onnx_ir", "onnxscript"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Model:
    graph: ir.Graph  # only the nodes that the outputs depend on, each after its sources
    opset: int
    images: tuple[ir.Value, ...]  # the other inputs are weights that are left to bind

    @property
    def rank(self) -> int:
        return _rank(self.images[0])

    def stated(self, layout: str) -> str:
        """The axes that its images have in this layout. A batch of sounds may have no channels."""
        return layout.replace("C", "") if len(self.images[0].shape or ()) == 2 else layout


def read_model(
    source: Path | ir.Model, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
) -> Model:
    """`inputs` and `outputs` name tensors to start and to end at, in place of the model's own.

    A model in memory must be sorted, and have neither functions nor Constant nodes.
    """
    try:
        model = _load(source) if isinstance(source, Path) else source
        cut(model, inputs, outputs)
        _simplify(model)
    except SpecError:
        raise
    except OSError as error:
        raise SpecError(f"can't read {error.filename}: {error.strerror}") from None
    except Exception as error:  # the libraries have no common class for a faulty model
        while error.__cause__:
            error = error.__cause__  # type: ignore[assignment]
        raise SpecError(f"not a valid ONNX model: {' '.join(str(error).split())}") from None
    graph = model.graph
    if not graph.inputs or not graph.outputs:
        raise SpecError(f"the model has no {'output' if graph.inputs else 'input'}")
    first = min(graph.inputs, key=_unlike_an_image)
    images = (
        value
        for value in graph.inputs
        if value is first
        or (
            _unlike_an_image(value) == (False, False, -len(first.shape or ()))
            and not _is_per_channel(value)
        )
    )
    return Model(graph, model.opset_imports.get("", 1), tuple(images))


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
    _check(model)
    return model


def _check(model: ir.Model) -> None:
    """ONNX's checker refuses opset 18's group norm, now deprecated, unless it is of our domain."""
    is_old = 18 <= model.opset_imports.get("", 1) < 21
    kinds = [("", "GroupNormalization")] * is_old
    norms = [node for node in model.graph if (node.domain, node.op_type) in kinds]
    model.opset_imports[patterns.DOMAIN] = 1
    for node in norms:
        node.domain = patterns.DOMAIN
    passes.CheckerPass()(model)
    for node in norms:
        node.domain = ""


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
    rank = max(map(_rank, model.graph.inputs), default=2)
    shapes = {value: value.shape for value in model.graph.inputs}
    for value in shapes:
        value.shape = None
    opset = model.opset_imports.get("", 1)
    optimizer.fold_constants(model, should_fold=lambda node: is_foldable(node, opset) and None)
    rewriter.rewrite(model, patterns.rules(rank))
    for value, shape in shapes.items():
        value.shape = shape


def _rank(image: ir.Value) -> int:
    """The nearest that a kernel can have."""
    return min(max(len(image.shape or ()) - 2, min(LETTERS)), max(LETTERS))


def _unlike_an_image(value: ir.Value) -> tuple[bool, bool, int]:
    is_weight = any(node.op_type.startswith("Conv") and index for node, index in value.uses())
    is_unused = not value.uses() and not value.is_graph_output()
    return is_unused, is_weight, -len(value.shape or ())


def _is_per_channel(value: ir.Value) -> bool:
    """Whether it is no more than a scale, a shift or a slope for each channel."""
    shape = list(value.shape or ())
    uses = {node.op_type for node, _ in value.uses()}
    return (
        len(shape) > 2
        and all(size == 1 for size in (shape[0], *shape[2:]))
        and uses <= {"Add", "Mul", "PRelu"}
    )


def image_shapes(model: Model, layout: str) -> list[tuple[int | str, ...]]:
    """With channels first, if the model's images are in this layout.

    Exporters' names say more about tracing than about use. So a free axis gets its own letter, and
    shares it only with the same axis of another input, under the same name.
    """
    images = [_dims(image, model, layout) for image in model.images]
    batches = {dims["N"] for dims in images if isinstance(dims["N"], int)}
    if len(batches) > 1:
        raise SpecError(f"a kernel's inputs share one batch, but the model's are {sorted(batches)}")
    names: dict[str, dict[object, str]] = {axis: {} for axis in LETTERS[model.rank]}

    def size(axis: str, dim: int | str | None) -> int | str:
        taken = names[axis]
        name = f"{axis}{len(taken) + 1 if taken else ''}"
        return dim if isinstance(dim, int) else taken.setdefault(dim or object(), name)

    batch = batches.pop() if batches else BATCH
    return [(batch, int(d["C"] or 0), *(size(a, d[a]) for a in names)) for d in images]


def _dims(image: ir.Value, model: Model, layout: str) -> dict[str, int | str | None]:
    stated, letters = list(image.shape or ()), model.stated(layout)
    if len(stated) != len(letters) or not isinstance(image.type, ir.TensorType):
        kinds = ", ".join(dict.fromkeys(node.op_type for node in model.graph))
        raise SpecError(
            f"the input '{image.name}' has {len(stated)} axes, so its nodes ({kinds}) can't be "
            "imported; convgen takes batches of signals, images or volumes, as NCW, NCHW or NCDHW"
        )
    dims: dict[str, int | str | None] = {"C": 1} | {
        axis: (dim if dim > 0 else None) if isinstance(dim, int) else dim.value
        for axis, dim in zip(letters, stated, strict=True)
    }
    if not isinstance(dims["C"], int) and layout == layouts_of(model.rank)[0]:
        convolved = shape_for_convolution(image)
        dims["C"] = convolved[1] if len(convolved) == len(layout) else None
    if not isinstance(dims["C"], int):
        raise SpecError(f"the channels of '{image.name}' are dynamic; export with a fixed count")
    return dims
