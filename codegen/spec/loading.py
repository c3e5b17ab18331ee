"""From a file or a mapping to a checked Spec, reporting every mistake at once."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from ..errors import SpecError
from ..runtime import axes
from . import fields, limits
from .messages import message_for
from .models import BACKEND, INPUT, Backend, Document, Input, Op, Part, Pva
from .names import identifier
from .origin import Origin, WrittenMapping, raise_all, suggestion
from .reading import read_file, read_mapping

Source = str | os.PathLike[str] | Mapping[str, Any]
P = TypeVar("P", bound=Part)

OpTable = Mapping[str, type[Op]]


@dataclass(frozen=True)
class Spec:
    name: str  # a C and Python identifier
    inputs: Mapping[str, Input]
    ops: tuple[Op, ...]  # each with its name, and with sources that come before it
    outputs: tuple[str, ...]
    weights: Path | Mapping[str, Any] | None  # a file, or the arrays of an imported model
    backend: Backend
    pva: Pva
    origin: Origin

    @property
    def rank(self) -> int:
        """How many spatial axes its tensors have."""
        return next(iter(self.inputs.values())).rank

    def input_origin(self, name: str) -> Origin:
        is_listed = isinstance(self.origin.document, dict) and self.origin.document.get("inputs")
        return self.origin.at("inputs", name) if is_listed else self.origin.at(INPUT)


def read_spec(source: Source, table: OpTable, backend: str | None = None) -> Spec:
    """Reads a spec from a YAML file or a mapping. `backend` overrides the spec's own."""
    if isinstance(source, Mapping):
        path, data, errors = None, read_mapping(source), list[SpecError]()
    elif isinstance(source, str) and "\n" in source:
        raise SpecError("a spec is a path or a mapping, not YAML text; save it, or parse it first")
    else:
        path = Path(source)
        data, errors = read_file(path)
    origin = Origin(str(path) if path else None, (), data)
    if not isinstance(data, dict):
        found = "is empty" if data is None else f"holds {fields.shown(data)}"
        raise origin.error("", f"the spec {found}; it needs the fields `input` and `ops`")

    # People park the parts that they share, such as `defaults: &conv {...}`, at the top level.
    parked = (
        data.anchor_holders - {*Document.field_names()} if isinstance(data, WrittenMapping) else ()
    )
    rank = _rank(data, origin)
    own = {key: data[key] for key in data if key not in parked}
    document = _validated(Document, own, rank, origin, errors)
    names = _input_names(data, origin, errors)
    ops: tuple[Op, ...] = ()
    if isinstance(data.get("ops"), list):
        ops = _ops(data["ops"], table, rank, names, origin.at("ops"), errors)
        errors += _output_errors(data.get("outputs"), names, origin)
    try:
        override = BACKEND.parse(backend) if backend else None
    except ValueError as error:
        errors.append(SpecError(f"backend: {error}"))
    raise_all(errors)
    assert document
    folder = (path.parent if path else Path()).absolute()
    return Spec(
        name=identifier(document.name or (path.stem if path else "")),
        inputs={INPUT: document.input} if document.input else document.inputs or {},
        ops=ops,
        outputs=document.outputs or (ops[-1].name,),
        weights=folder / document.weights if document.weights else None,
        backend=override or document.backend,
        pva=document.pva,
        origin=origin,
    )


def _rank(data: dict[str, Any], origin: Origin) -> int:
    """That of the inputs. Where their layouts are mistakes, the ops' names may tell."""
    several = data.get("inputs")
    inputs = several if isinstance(several, dict) else {INPUT: data.get("input")}
    layouts = {name: layout for name, each in inputs.items() if (layout := Input.layout_in(each))}
    ranks = {len(axes.spatial(layout)): name for name, layout in reversed(layouts.items())}
    if len(ranks) > 1:
        found = " and ".join(f"{name} is {layouts[name]}" for name in reversed(ranks.values()))
        raise origin.error("inputs", f"need one number of spatial axes, but {found}")
    entries = data["ops"] if isinstance(data.get("ops"), list) else []
    named = (rank_in(str(each.get("op"))) for each in entries if isinstance(each, dict))
    return next(iter(ranks), None) or next(filter(None, named), 2)


def rank_in(kind: str) -> int:
    """As in conv3d; 0 for an op that takes any."""
    return int(kind[-2]) if re.search("[123][dD]$", kind) else 0


def _input_names(data: dict[str, Any], origin: Origin, errors: list[SpecError]) -> list[str]:
    one, several = data.get("input"), data.get("inputs")
    if one is None and several is None:
        errors.append(origin.error("input", "is required; add it"))
    elif one is not None and several is not None:
        errors.append(origin.error("inputs", "stands in place of `input`; keep one of them"))
    if isinstance(one, dict) and one and all(map(_has_shape, one.values())):
        raise origin.error("input", "holds inputs by name, so write `inputs`")
    if _has_shape(several):
        raise origin.error("inputs", "needs a name for each input; for just one, write `input`")
    return list(several) if several and isinstance(several, dict) else [INPUT]


def _has_shape(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("shape"), list)


def _ops(
    entries: list[Any],
    table: OpTable,
    rank: int,
    names: list[str],
    origin: Origin,
    errors: list[SpecError],
) -> tuple[Op, ...]:
    """`names` are the inputs', and gain the ops'."""
    if len(entries) > limits.OPS:
        raise origin.error("", limits.TOO_MANY_OPS)
    kinds, before = fields.choice(*table), names[0]
    owners = dict.fromkeys(names, "the input" if names == [INPUT] else "an input")
    ops = []
    for index, entry in enumerate(entries):
        if len(errors) > limits.MISTAKES:
            break
        place, name = origin.at(index), f"op{index}"
        if isinstance(entry, dict):
            name = name if entry.get("name") is None else str(entry["name"])
            errors += _wiring_errors(name, entry.get("from"), owners, place)
            if op := _op(entry, table, kinds, rank, place, errors):
                ops.append(op.model_copy(update={"name": name, "sources": op.sources or (before,)}))
        else:
            errors.append(place.error("", "an op is a mapping, such as {op: upsample, scale: 2}"))
        owners.setdefault(name, f"ops[{index}]")
        before = name
    names[:] = owners
    return tuple(ops)


def _op(
    entry: dict[str, Any],
    table: OpTable,
    kinds: fields.Kind,
    rank: int,
    origin: Origin,
    errors: list[SpecError],
) -> Op | None:
    if "op" not in entry:
        errors.append(origin.error("op", f"is required; choose from {', '.join(table)}"))
        return None
    try:
        kind = kinds.parse(entry["op"])
    except ValueError as error:
        remedies = (model.remedy_for(str(entry["op"])) for model in table.values())
        errors.append(origin.error("op", next(filter(None, remedies), str(error))))
        return None
    if (own := rank_in(kind)) and own != rank:
        letters = axes.LETTERS[own]
        message = (
            f"{kind} is for {axes.KINDS[own]}s, but the input's layout is one of "
            f"{axes.KINDS[rank]}s; write {kind[:-2]}{rank}d, or a layout such as {letters}, "
            f"NC{letters} or N{letters}C"
        )
        errors.append(origin.error("op", message))
        return None
    model = table[kind]
    op = _validated(model, entry | {"op": kind}, rank, origin, errors)
    count = len(entry["from"]) if isinstance(entry.get("from"), list) else 1
    if model.joins and count < 2:
        message = f"{kind} needs two or more sources, as in `from: [a, b]`"
        errors.append(origin.error("from", message))
    if not model.joins and count > 1:
        message = f"{kind} reads one source; join several with concat or add first"
        errors.append(origin.error("from", message))
    errors += (origin.error(*problem) for problem in model.conflicts(entry))
    return op


def _wiring_errors(
    name: str, sources: Any, owners: Mapping[str, str], at: Origin
) -> Iterator[SpecError]:
    if name in owners:
        yield at.error("name", f"'{name}' already names {owners[name]}; choose another name")
    with suppress(ValueError):  # the op's model reports a malformed `from`
        for source in sorted(set(fields.op_names(sources)).difference(owners))[: limits.MISTAKES]:
            remedy = suggestion(source, owners)
            if source.replace(".", "", 1).removeprefix("-").isdigit():
                remedy += "; for arithmetic with a number, use `affine` or the activation `clip`"
            yield at.error("from", f"no op before this one is named '{source}'; {remedy}")


def _output_errors(outputs: Any, names: list[str], origin: Origin) -> Iterator[SpecError]:
    with suppress(ValueError):  # the document's model reports a malformed list
        listed = fields.op_names(outputs)
        if len(listed) > limits.PORTS:
            yield origin.error("outputs", f"there are more than the limit of {limits.PORTS}")
            return
        for index, name in enumerate(listed):
            if name not in names:
                remedy = suggestion(name, names)
                yield origin.error("outputs", f"no op is named '{name}'; {remedy}")
            elif name in listed[:index]:
                yield origin.error("outputs", f"'{name}' is listed twice; keep one")


def _validated(
    model: type[P], data: Any, rank: int, origin: Origin, errors: list[SpecError]
) -> P | None:
    try:
        return model.model_validate(data, context=rank)
    except ValidationError as failure:
        for details in failure.errors(include_url=False)[: limits.MISTAKES + 1]:
            path = (step for step in details["loc"] if step != "[key]")
            errors.append(origin.at(*path).error("", message_for(model, details)))
        return None
