"""All of a plan's description, as tables."""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import Any

from ..console import print_table, shape_text

_LAYERS_ABREAST = 3
_NUMBERS = (
    "qbits",
    "row_qbits",
    "slice_qbits",
    "error_steps",
    "weights",
    "row_weights",
    "column_weights",
    "depth_weights",
)
_HEADLINE = (
    "name",
    "target",
    "other_targets",
    "backend",
    "layout",
    "input_shape",
    "output_shape",
    "inputs",
    "outputs",
    "ops",
    "stages",
    "bands",
)


def print_details(plan: Mapping[str, Any]) -> None:
    _print_records("Ops", [_without(op, "caffe") for op in plan["ops"]])
    _print_stages(plan["stages"])
    _print_section("Memory", _without(plan, *_HEADLINE))
    _print_caffe(plan["ops"])


def print_asked_for(plan: Mapping[str, Any], as_in_caffe: Collection[str]) -> None:
    """The details that a spec itself asks for: by fractions on integers, the PVA, or im2col."""
    for entry in (*plan["ops"], *plan["stages"]):
        if "error_steps" in entry and entry.get("algorithm") != "pva":
            name = entry.get("name") or entry["ops"][0]
            shown = {key: entry[key] for key in _NUMBERS if key in entry}
            _print_section(f"The integers that stand for the fractions of {name}", shown)
    _print_stages([stage for stage in plan["stages"] if stage.get("algorithm") == "pva"])
    _print_caffe([op for op in plan["ops"] if op["name"] in as_in_caffe])


def _print_stages(stages: Sequence[Mapping[str, Any]]) -> None:
    for stage, names in _grouped(_titled(stages)):
        _print_section(f"Stage{'s' * (len(names) > 1)}: {', '.join(names)}", stage)


def _print_caffe(ops: Sequence[Mapping[str, Any]]) -> None:
    layers = _grouped({op["name"]: op["caffe"] for op in ops if "caffe" in op})
    for first in range(0, len(layers), _LAYERS_ABREAST):
        values, names = zip(*layers[first : first + _LAYERS_ABREAST], strict=True)
        rows = ([key, *(_text(key, layer[key]) for layer in values)] for key in values[0])
        print_table("Caffe's quantities", ["", *map("\n".join, names)], rows)


def _titled(stages: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Stages by their ops. A transposed convolution may be several, which are numbered."""
    titled = {}
    for ops, run in groupby(stages, lambda stage: " + ".join(stage["ops"])):
        parts = list(run)
        for number, stage in enumerate(parts, 1):
            title = f"{ops} ({number} of {len(parts)})" if parts[1:] else ops
            titled[title] = _without(stage, "ops")
    return titled


def _print_section(title: str, data: Mapping[str, Any]) -> None:
    """Plain values share a table. Mappings and lists of them get their own."""
    nested = {k: v for k, v in data.items() if isinstance(v, Mapping) or _is_list_of(v, Mapping)}
    plain = [(key, _text(key, value)) for key, value in _without(data, *nested).items()]
    if plain:
        print_table(title, ("", ""), plain)
    for key, value in nested.items():
        if isinstance(value, Mapping):
            _print_section(f"{title} > {key}", value)
        else:
            _print_records(f"{title} > {key}", value)


def _print_records(title: str, records: Sequence[Mapping[str, Any]]) -> None:
    columns = list(dict.fromkeys(key for record in records for key in record))
    rows = ([_text(key, r[key]) if key in r else "" for key in columns] for r in records)
    print_table(title, columns, rows)


def _text(key: str, value: Any) -> str:
    if value is None:
        return "none" if key == "bands" else "?"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_text(name, item)}" for name, item in value.items())
    if not isinstance(value, list | tuple):
        return str(value)
    if key.endswith("_shape"):
        return shape_text(value)
    if not _is_list_of(value, list | tuple):
        return ", ".join(_text("", item) for item in value) or "none"
    if key == "padding":
        return " ".join(f"[{_text('', pair)}]" for pair in value)
    if _is_list_of(value[0], list | tuple):
        return "\n\n".join(_text("", matrix) for matrix in value)
    cells = [[_text("", item) for item in row] for row in value]
    width = max((len(cell) for row in cells for cell in row), default=0)
    return "\n".join(" ".join(cell.rjust(width) for cell in row) for row in cells)


def _grouped(sections: Mapping[str, Any]) -> list[tuple[Any, list[str]]]:
    """Each distinct section once, with the names that have it."""
    groups: dict[str, tuple[Any, list[str]]] = {}
    for name, section in sections.items():
        groups.setdefault(repr(section), (section, []))[1].append(name)
    return list(groups.values())


def _is_list_of(value: Any, kind: Any) -> bool:
    return (
        isinstance(value, list | tuple) and bool(value) and all(isinstance(v, kind) for v in value)
    )


def _without(data: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in data.items() if key not in keys}
