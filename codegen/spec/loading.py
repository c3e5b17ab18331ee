"""From a file or a mapping to a checked Spec, reporting every mistake at once."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import SpecError
from . import fields, limits
from .models import BACKEND, INPUT, OPS, Backend, Document, Input, Op, Part, Pva
from .names import identifier
from .origin import Origin, WrittenMapping, raise_all, suggestion
from .reading import read_file, read_mapping

Source = str | os.PathLike[str] | Mapping[str, Any]
P = TypeVar("P", bound=Part)

OP_KIND = fields.choice(*OPS)

# What other tools call our fields, where spelling alone would not find them.
_FOREIGN_FIELDS = {
    "out_channels": "filters",
    "num_output": "filters",
    "use_bias": "bias",
    "padding_mode": "border",
    "upscale_factor": "scale",
    "block_size": "scale",
    "data_format": "layout",
    "inputs": "from",
    "layers": "ops",
}
_BRACKETS = "a list goes in square brackets, with commas, as in [3, 3]"


@dataclass(frozen=True)
class Spec:
    name: str  # a C and Python identifier
    input: Input
    ops: tuple[Op, ...]  # each with its name, and with sources that come before it
    weights: Path | None
    backend: Backend
    pva: Pva
    origin: Origin


def load(source: Source, backend: str | None = None) -> Spec:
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
    document = _validated(Document, {k: data[k] for k in data if k not in parked}, origin, errors)
    ops = _ops(data["ops"], origin.at("ops"), errors) if isinstance(data.get("ops"), list) else ()
    try:
        override = BACKEND.parse(backend) if backend else None
    except ValueError as error:
        errors.append(SpecError(f"backend: {error}"))
    raise_all(errors)
    assert document
    folder = (path.parent if path else Path()).absolute()
    return Spec(
        name=identifier(document.name or (path.stem if path else "")),
        input=document.input,
        ops=ops,
        weights=folder / document.weights if document.weights else None,
        backend=override or document.backend,
        pva=document.pva,
        origin=origin,
    )


def _ops(entries: list[Any], origin: Origin, errors: list[SpecError]) -> tuple[Op, ...]:
    if len(entries) > limits.OPS:
        raise origin.error("", limits.TOO_MANY_OPS)
    names = [INPUT]
    ops = []
    for index, entry in enumerate(entries):
        if len(errors) > limits.MISTAKES:
            break
        place, name = origin.at(index), f"op{index}"
        if isinstance(entry, dict):
            name = name if entry.get("name") is None else str(entry["name"])
            errors += _wiring_errors(name, entry.get("from"), names, place)
            if op := _op(entry, place, errors):
                sources = op.sources or (names[-1],)
                ops.append(op.model_copy(update={"name": name, "sources": sources}))
        else:
            errors.append(place.error("", "an op is a mapping, such as {op: upsample, scale: 2}"))
        names.append(name)
    return tuple(ops)


def _op(entry: dict[str, Any], origin: Origin, errors: list[SpecError]) -> Op | None:
    if "op" not in entry:
        errors.append(origin.error("op", f"is required; choose from {', '.join(OPS)}"))
        return None
    try:
        kind = OP_KIND.parse(entry["op"])
    except ValueError as error:
        is_activation = str(entry["op"]).lower() in fields.FUNCTIONS
        remedy = f"write `op: activation` and `activation: {entry['op']}`"
        errors.append(origin.error("op", remedy if is_activation else str(error)))
        return None
    op = _validated(OPS[kind], entry | {"op": kind}, origin, errors)
    errors += (origin.error(*problem) for problem in _field_conflicts(kind, entry))
    return op


def _field_conflicts(kind: str, entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Rules across fields. They read the raw entry so that other mistakes do not hide them."""
    model = OPS[kind]
    sources = entry.get("from")
    count = len(sources) if isinstance(sources, list) else 1
    if model is OPS["add"] and count < 2:
        yield "from", f"{kind} needs two or more sources, as in `from: [input, op0]`"
    if model is not OPS["add"] and count > 1:
        yield "from", f"{kind} reads one source; join several with concat or add first"
    if "kernel" in model.model_fields:
        is_sized = any(key.lower().startswith("kernel") and entry[key] is not None for key in entry)
        if not is_sized and type(entry.get("weight")) not in (list, int, float):
            yield "kernel", "is required unless `weight` lists the weights; add `kernel: 3`"


def _wiring_errors(name: str, sources: Any, earlier: list[str], at: Origin) -> Iterator[SpecError]:
    if name in earlier:
        owner = "the input" if name == INPUT else f"ops[{earlier.index(name) - 1}]"
        yield at.error("name", f"'{name}' already names {owner}; choose another name")
    with suppress(ValueError):  # the op's model reports a malformed `from`
        for source in sorted(set(fields.op_names(sources)).difference(earlier))[: limits.MISTAKES]:
            remedy = suggestion(source, earlier)
            yield at.error("from", f"no op before this one is named '{source}'; {remedy}")


def _validated(model: type[P], data: Any, origin: Origin, errors: list[SpecError]) -> P | None:
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        for details in failure.errors(include_url=False)[: limits.MISTAKES + 1]:
            errors.append(origin.at(*details["loc"]).error("", _message(model, details)))
        return None


def _message(model: type[Part], details: ErrorDetails) -> str:
    match details["type"]:
        case "value_error":
            return str(details["ctx"]["error"]) + _typing_hint(details["input"])
        case "string_type":
            wanted = "the path of an .npz file" if details["loc"] == ("weights",) else "text"
            return f"expected {wanted}, not {fields.shown(details['input'])}"
        case "missing":
            return "is required; add it"
        case "extra_forbidden":
            *parents, key = map(str, details["loc"])
            if ":" in key:
                return "a field needs a plain space after its colon"
            if re.fullmatch(r"\d+|.*\)", key):
                return f"unknown field; {_BRACKETS}"
            parts: dict[str, type[Part]] = {"input": Input, "pva": Pva}
            known = (parts[parents[0]] if parents else model).field_names()
            word = _FOREIGN_FIELDS[key] if _FOREIGN_FIELDS.get(key) in known else key
            return f"unknown field; {suggestion(word, known)}"
        case "model_type":
            return f"expected a mapping of fields, not {fields.shown(details['input'])}"
        case "list_type" | "too_short":
            return "expected a list of one or more ops, each starting with `- `"
        case _:
            return details["msg"]


def _typing_hint(value: Any) -> str:
    """For a value that was typed as in Python or MATLAB, or pasted from a typeset page."""
    while isinstance(value, list) and value:
        value = next((item for item in value if isinstance(item, str)), value[0])
    if not isinstance(value, str):
        return ""
    if re.match(r"\(|-?[\d.]+[ ,]+-?\d", value):
        return f"; {_BRACKETS}"
    if odd := re.search("[\u2010-\u201f\u2212]", value):
        return f"; {odd[0]} is U+{ord(odd[0]):04X}, so type a plain dash or quote in its place"
    return ""
