"""Walks a spec's ops from the inputs on, making a node of each."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

from ..errors import SpecError
from ..expression import Integer, atoms, evaluate
from ..runtime import axes
from ..spec import Spec, limits, models
from ..spec.origin import Origin, raise_all, suggestion
from .inputs import Inputs, Shape, resolve_inputs
from .nodes import Graph, Node, Port, Tensor
from .requirements import Requirement, advice

_N = TypeVar("_N", bound=Node)


@dataclass(frozen=True)
class Site:
    """Where an op stands: all that it needs to become a node."""

    op: models.Op
    origin: Origin
    earlier: Mapping[str, Tensor]
    backend: models.Backend

    @property
    def sources(self) -> tuple[Tensor, ...]:
        return tuple(self.earlier[name] for name in self.op.sources)

    @property
    def source(self) -> Tensor:
        return self.earlier[self.op.sources[0]]

    def node(self, kind: type[_N], output: Tensor, /, **fields: Any) -> _N:
        stays_flat = output.is_one_pixel and all(source.flat for source in self.sources)
        output = replace(output, flat=kind.flattens or stays_flat)
        return kind(
            op=self.op.op, sources=self.sources, output=output, origin=self.origin, **fields
        )

    def like(self, name: str) -> Tensor:
        """The tensor whose size the field `like` asks for."""
        if name not in self.earlier:
            remedy = suggestion(name, self.earlier)
            raise self.origin.error("like", f"no op before this one is named '{name}'; {remedy}")
        return self.earlier[name]

    def require_dtype(self, dtypes: Sequence[str]) -> None:
        source = self.source
        if source.dtype not in dtypes:
            remedy = "change the input's dtype"
            if source.dtype in models.NUMBERS:
                remedy = f"put {{op: cast, dtype: float32}} before it, or {remedy}"
            found = f"{source.name} is {source.dtype}"
            message = f"{self.op.op} takes {', '.join(dtypes)}, but {found}; {remedy}"
            raise self.origin.error("", message)

    def require_alike(self, tensors: Sequence[Tensor]) -> tuple[Requirement, ...]:
        """That they have one size. What is left for the call to check is returned."""
        first, *others = tensors
        requirements = []
        for other in others:
            for axis, mine, theirs in zip(first.axes, first.extents, other.extents, strict=True):
                if isinstance(gap := mine - theirs, int) and gap:
                    raise self.unlike(axes.listed(first.rank), first, other, "padding and strides")
                message = f"{self.op.name} needs {first.name} and {other.name} of one {axis}"
                requirements.append(Requirement(mine, "==", theirs, message))
        return tuple(requirements)

    def require_one_dtype(self) -> None:
        for other in self.sources:
            if other.dtype != self.source.dtype:
                raise self.unlike("dtype", self.source, other, "types, and cast one of them")

    def unlike(self, what: str, first: Tensor, second: Tensor, causes: str) -> SpecError:
        found = " and ".join(
            f"{t.name} is {t.channels}x{t.size_text} {t.dtype}" for t in (first, second)
        )
        message = f"{self.op.op} needs sources of one {what}, but {found}; check their {causes}"
        return self.origin.error("from", message)


def resolve(spec: Spec, shape: Shape | None = None) -> Graph:
    """`shape` gives values to named extents: by name, or as whole shapes of the inputs.

    Ops that no output depends on are checked, then left out.
    """
    inputs = resolve_inputs(spec, shape)
    for port in inputs.ports:
        _check_size(port.tensor, inputs.batch, spec.input_origin(port.name).at("shape"))
    try:
        nodes = _used(_nodes(spec, inputs), spec.outputs)
    except SpecError as error:
        raise SpecError(f"{error}{_advice(spec, inputs) if shape else ''}") from None
    tensors = {port.name: port.tensor for port in inputs.ports}
    tensors |= {node.name: node.output for node in nodes}
    first = inputs.ports[0]
    bare = axes.spatial(first.layout)
    for name in spec.outputs:
        if tensors[name].axes_in(first.layout) == bare and tensors[name].channels > 1:
            raise spec.input_origin(first.name).error(
                "layout",
                f"{bare} has no axis for the output's {tensors[name].channels} channels; "
                f"use C{bare} or {bare}C",
            )
    return Graph(
        name=spec.name,
        inputs=tuple(inputs.ports),
        outputs=tuple(
            replace(first, tensor=tensor, layout=tensor.axes_in(first.layout), shape=())
            for tensor in (tensors[name] for name in spec.outputs)
        ),
        batch=inputs.batch,
        arguments=tuple(inputs.arguments),
        requirements=tuple(inputs.requirements),
        nodes=nodes,
        backend=spec.backend,
        pva=spec.pva,
        weights=tuple(w for node in nodes for w in node.weights if w.values is None),
        stored_weights=spec.weights,
        origin=spec.origin,
    )


def requirements_of(graph: Graph) -> Iterator[Requirement]:
    """All that a call must meet, in order: each may count on those before it."""
    yield from graph.requirements
    for node in graph.nodes:
        yield from node.requirements
        for axis, extent in zip(node.output.axes, node.output.extents, strict=True):
            yield Requirement(extent, ">=", 1, f"{node.name} needs a larger {axis}")


def _advice(spec: Spec, sized: Inputs) -> str:
    """Which sizes would do, where the mistake is in those that `shape` gave."""
    try:
        graph = resolve(spec)
    except SpecError:
        return ""
    requirements = list(requirements_of(graph))
    lines = []
    for argument in graph.arguments:
        port: Port = sized.ports[argument.input]
        size = dict(zip(port.layout, port.shape, strict=True)).get(argument.axis)
        own = (each for each in requirements if each.symbols == {argument.name})
        if isinstance(size, int) and not all(each.holds({argument.name: size}) for each in own):
            hint = advice(requirements, argument.name)
            lines.append(f"\nthe {argument.name} can't be {size}{hint}")
    return "".join(lines)


def _nodes(spec: Spec, inputs: Inputs) -> list[Node]:
    tensors = {port.name: port.tensor for port in inputs.ports}
    unknown: set[str] = set()  # behind a mistake
    nodes = []
    errors = []
    for index, op in enumerate(spec.ops):
        if unknown.intersection((*op.sources, getattr(op, "like", None))):
            unknown.add(op.name)
            continue
        site = Site(op, spec.origin.at("ops", index), tensors, spec.backend)
        try:
            node = op.node_at(site)
            _check_size(node.output, inputs.batch, site.origin)
            for weight in node.weights:
                _check_elements(weight.name, weight.shape, site.origin)
        except SpecError as error:
            errors.append(error)
            is_quantized = getattr(op, "quantize", None) or site.source.quantize
            if not is_quantized and (likely := op.likely_output(site.source)):
                tensors[op.name] = likely
            else:
                unknown.add(op.name)
        else:
            nodes.append(node)
            tensors[op.name] = node.output
    raise_all(errors)
    return nodes


def _check_size(tensor: Tensor, batch: Integer, origin: Origin) -> None:
    _check_elements(tensor.name, (batch, tensor.channels, *tensor.extents), origin)
    if tensor.channels > limits.CHANNELS:
        message = f"{tensor.name} has {tensor.channels:,} channels"
        raise origin.error("", f"{message}, more than the limit of {limits.CHANNELS:,}")
    for extent in tensor.extents:
        parts = list(islice(atoms(extent), limits.SIZE_STEPS + 1))
        if len(parts) > limits.SIZE_STEPS:
            raise origin.error("", limits.TOO_MANY_SIZE_STEPS)
        smallest = evaluate(extent, {name: 1 for name in parts if isinstance(name, str)})
        _check_elements(tensor.name, (max(smallest, 1),), origin)


def _check_elements(name: str, sizes: Sequence[Integer], origin: Origin) -> None:
    elements = math.prod(size for size in sizes if isinstance(size, int) and size)
    if elements > limits.TENSOR_ELEMENTS:
        message = f"{name} has {elements:,} elements, more than the limit of 2^40"
        raise origin.error("", f"{message}; work in smaller pieces")


def _used(nodes: list[Node], outputs: Sequence[str]) -> tuple[Node, ...]:
    needed = set(outputs)
    for node in reversed(nodes):
        if node.name in needed:
            needed.update(source.name for source in node.sources)
    return tuple(node for node in nodes if node.name in needed)
