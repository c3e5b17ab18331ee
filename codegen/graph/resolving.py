"""Walks a spec's ops from the input on, making a node of each."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import SupportsIndex

from ..errors import SpecError
from ..runtime.weights import Weight
from ..spec import Spec, limits, models
from ..spec.origin import Origin, raise_all, suggestion
from . import convolution, elementwise, filters, moves
from .nodes import INPUT, Graph, Node, PvaOptions, Tensor

Extent = int | str | None
Shape = Mapping[str, int] | Sequence[int]


def resolve(spec: Spec, shape: Shape | None = None) -> Graph:
    """`shape` gives values to named extents: by name, or as the input's whole shape.

    Ops that the output does not depend on are checked, then left out.
    """
    sizes = dict(zip(spec.input.layout, _input_shape(spec, shape), strict=True))
    batch = sizes.get("N", 1)
    channels, height, width = (
        size if isinstance(size, int) else None for size in (sizes.get(axis, 1) for axis in "CHW")
    )
    assert channels
    source = Tensor(INPUT, spec.input.dtype, channels, height, width)
    _check_size(source, batch, spec.origin.at("input", "shape"))
    sides = zip(("height", "width"), (height, width), spec.input.multiple_of, strict=True)
    for axis, size, multiple in sides:
        if size and size % multiple:
            message = f"the {axis} must be a multiple of {multiple}, not {size}"
            raise spec.origin.error("input.multiple_of", message)
    nodes = _used(_nodes(spec, source, batch))
    if spec.input.layout == "HW" and nodes[-1].output.channels > 1:
        raise spec.origin.error(
            "input.layout",
            f"HW has no axis for the output's {nodes[-1].output.channels} channels; use CHW or HWC",
        )
    return Graph(
        name=spec.name,
        layout=spec.input.layout,
        extents=(batch, sizes["H"], sizes["W"]),
        input=source,
        multiple_of=spec.input.multiple_of,
        nodes=nodes,
        backend=spec.backend,
        pva=PvaOptions(spec.pva.device, spec.pva.tile),
        weights=tuple(w for node in nodes for w in weights_of(node) if w.values is None),
        weights_file=spec.weights,
        value_range=spec.input.range,
        origin=spec.origin,
    )


def weights_of(node: Node) -> Iterator[Weight]:
    """Its weight, bias and slope, listed or not, where it has them."""
    owners = (node, "weight"), (node, "bias"), (getattr(node, "activation", None), "slope")
    return (weight for owner, field in owners if (weight := getattr(owner, field, None)))


def _input_shape(spec: Spec, shape: Shape | None) -> Sequence[Extent]:
    declared, layout = spec.input.shape, spec.input.layout
    if shape is None:
        return declared
    origin = spec.origin.at("input", "shape")
    if isinstance(shape, Mapping):
        # A free size has no name of its own, so its axis' letter stands for it.
        names = [
            size if size is not None else axis for axis, size in zip(layout, declared, strict=True)
        ]
        known = [name for name in names if isinstance(name, str)]
        for name in shape:
            if name not in known:
                remedy = suggestion(name, known) if known else "its sizes are all numbers"
                raise origin.error("", f"has no extent named {name}; {remedy}")
        sizes = [
            _whole(shape[name], origin) if isinstance(name, str) and name in shape else size
            for name, size in zip(names, declared, strict=True)
        ]
    else:
        sizes = [_whole(size, origin) for size in shape]
        bound: dict[Extent, Extent] = {}
        if len(sizes) != len(declared) or any(
            size != (bound.setdefault(want, size) if isinstance(want, str) else want)
            for want, size in zip(declared, sizes, strict=True)
            if want is not None
        ):
            wanted = ", ".join("any" if size is None else str(size) for size in declared)
            raise origin.error("", f"the shape {sizes} does not fit [{wanted}] ({layout})")
    for axis, size in zip(layout, sizes, strict=True):
        if isinstance(size, int) and size < (0 if axis == "N" else 1):
            raise origin.error("", f"{axis} can't be {size}; a batch starts at 0, other sizes at 1")
    return sizes


def _whole(size: SupportsIndex, origin: Origin) -> int:
    """As Python's own int, which is how later stages tell a size from a name."""
    try:
        return operator.index(size)
    except TypeError:
        raise origin.error("", f"`shape` must give whole numbers, not {size!r}") from None


def _nodes(spec: Spec, source: Tensor, batch: Extent) -> list[Node]:
    tensors = {INPUT: source}
    nodes = []
    errors = []
    for index, op in enumerate(spec.ops):
        if not all(name in tensors for name in op.sources):
            continue  # behind a mistake that leaves its source unknown
        sources = tuple(tensors[name] for name in op.sources)
        origin = spec.origin.at("ops", index)
        try:
            node = _node(op, sources, spec.backend, origin)
            _check_size(node.output, batch, origin)
            for weight in weights_of(node):
                _check_elements(weight.name, weight.shape, origin)
        except SpecError as error:
            errors.append(error)
            if likely := _likely_output(op, sources[0]):
                tensors[op.name] = likely
        else:
            nodes.append(node)
            tensors[op.name] = node.output
    raise_all(errors)
    return nodes


def _node(op: models.Op, sources: tuple[Tensor, ...], backend: str, origin: Origin) -> Node:
    match op:
        case models.Convolution():
            return convolution.convolution(op, sources[0], origin)
        case models.Filter2d():
            return filters.image_filter(op, sources[0], backend, origin)
        case models.PixelShuffle():
            return moves.shuffle(op, sources[0], origin)
        case models.Upsample():
            return moves.upsample(op, sources[0], origin)
        case models.Join(op="concat"):
            return moves.concat(op, sources, origin)
        case models.Join():
            return elementwise.arithmetic(op, sources, origin)
        case models.Activate():
            return elementwise.activate(op, sources[0], origin)
        case models.Affine():
            return elementwise.affine(op, sources[0], origin)
        case _:
            assert isinstance(op, models.Cast)
            return elementwise.conversion(op, sources[0], origin)


def _likely_output(op: models.Op, source: Tensor) -> Tensor | None:
    """What a faulty op would give once mended, so that the ops after it can be checked too."""
    float_dtype = source.dtype if source.dtype in elementwise.FLOATS else "float32"
    match op:
        case models.Convolution():
            return Tensor(op.name, float_dtype, op.filters, None, None)
        case models.Activate() | models.Affine():
            return replace(source, name=op.name, dtype=float_dtype)
        case models.Filter2d():
            return replace(source, name=op.name, dtype=op.output_dtype or source.dtype)
    return None


def _check_size(tensor: Tensor, batch: Extent, origin: Origin) -> None:
    _check_elements(tensor.name, (batch, tensor.channels, tensor.height, tensor.width), origin)
    if tensor.channels > limits.CHANNELS:
        message = f"{tensor.name} has {tensor.channels:,} channels"
        raise origin.error("", f"{message}, more than the limit of {limits.CHANNELS:,}")


def _check_elements(name: str, sizes: Sequence[Extent], origin: Origin) -> None:
    elements = math.prod(size for size in sizes if isinstance(size, int) and size)
    if elements > limits.TENSOR_ELEMENTS:
        message = f"{name} has {elements:,} elements, more than the limit of 2^40"
        raise origin.error("", f"{message}; work in smaller pieces")


def _used(nodes: list[Node]) -> tuple[Node, ...]:
    needed = {nodes[-1].name}
    for node in reversed(nodes):
        if node.name in needed:
            needed.update(source.name for source in node.sources)
    return tuple(node for node in nodes if node.name in needed)
