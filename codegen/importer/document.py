"""Writes a model's steps as a spec that a person can read and edit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import yaml

from ..errors import SpecError
from ..graph import resolve
from ..ops import OPS, load
from ..runtime.weights import Array, WeightError, accept
from ..spec import models
from .merging import CONVOLUTIONS
from .model import read_model
from .ports import Options, Ports, connected, connected_in
from .steps import Parameter, Step, in_order

_MOST_LISTED = 4  # values for each channel that still read well in the spec: a mean, say
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Imported:
    spec: dict[str, Any]  # without its `weights` field
    arrays: dict[str, Array]  # for the weights file
    unbound: dict[str, str]  # weights left to bind, and the model's inputs that they stand for
    notes: tuple[str, ...]

    def text(self, weights_file: str) -> str:
        """The spec as YAML, one op on each line."""
        lines = [f"# {note}" for note in self.notes]
        if "input" in self.spec:
            lines.append(f"input: {_flow(self.spec['input'])}")
        else:
            ports = (_flow(dict([port]))[1:-1] for port in self.spec["inputs"].items())
            lines += ["inputs:", *(f"  {port}" for port in ports)]
        if self.arrays:
            lines.append(f"weights: {_flow([weights_file])[1:-1]}")
        lines += ["ops:", *(f"  - {_flow(op)}" for op in self.spec["ops"])]
        if "outputs" in self.spec:
            lines.append(f"outputs: {_flow(self.spec['outputs'])}")
        return "\n".join(lines) + "\n"


def import_onnx(
    path: Path,
    layout: str | None = None,
    value_range: tuple[float, float] | None = None,
    uint8: bool = False,
    outputs: Sequence[str] = (),
    mean: Sequence[float] = (),
    std: Sequence[float] = (),
    inputs: Sequence[str] = (),
) -> Imported:
    """Translates a model into a spec whose inputs and outputs are in `layout`, or else as its own.

    `value_range` is what black and white are to the model. `uint8` adds casts from and to it.
    `inputs` and `outputs` name tensors to start and to end at. The first input loses `mean`, and
    is divided by `std`.
    """
    try:
        options = Options(layout and layout.upper(), value_range, uint8, mean, std)
        with np.errstate(all="ignore"):  # weights that are not finite are reported by name
            return _imported(connected(read_model(path, inputs, outputs), options))
    except (SpecError, WeightError) as error:
        raise SpecError(f"{path}: {error}") from None


def import_model(model: ir.Model, layout: str) -> Imported:
    """Translates a model in memory whose images are in `layout`, as the kernel's will be."""
    options = Options(
        layout=None, value_range=None, uint8=False, mean=(), std=(), keeps_shapes=True
    )
    with np.errstate(all="ignore"):
        return _imported(connected_in(read_model(model), options, layout))


def _imported(ports: Ports) -> Imported:
    steps = [ports.inputs[0], *(step for step in in_order(ports.outputs) if step.sources)]
    names = _names(steps, ports)
    inputs = {names[step]: _fields(step) for step in ports.inputs}
    spec: dict[str, Any] = {"inputs": inputs} if ports.inputs[1:] else inputs
    weights: dict[str, Array | Parameter] = {}
    spec["ops"] = [_op(step, before, names, weights) for before, step in pairwise(steps)]
    if len(ports.outputs) > 1:
        spec["outputs"] = [names[step] for step in ports.outputs]
    arrays = {name: w for name, w in weights.items() if not isinstance(w, Parameter)}
    unbound = {name: w.name for name, w in weights.items() if isinstance(w, Parameter)}
    notes = [f"Give the model's input {source!a} to bind as {n}." for n, source in unbound.items()]
    graph = resolve(load(spec))
    return Imported(spec, accept(graph.weights, (), arrays), unbound, (*ports.notes, *notes))


def _names(steps: list[Step], ports: Ports) -> dict[Step, str]:
    """Names for the steps that need one: they have weights, or are named from afar."""
    needed = {step for step in steps if any(not _is_listed(step, w) for w in step.weights.values())}
    for before, step in pairwise(steps):
        needed.update(step.sources if step.sources != [before] else (), filter(None, [step.like]))
    wishes = {step: step.name for step in steps[1:]}
    if len(ports.outputs) > 1:
        needed.update(ports.outputs)
        wishes |= {step: step.name or name for step, name in ports.outputs.items()}
    names = {steps[0]: models.INPUT}
    if ports.inputs[1:]:
        needed.update(ports.inputs)
        names, wishes = {}, {step: step.name for step in ports.inputs} | wishes
    taken, uses = set(names.values()), Counter(wishes.values())
    for step, wish in wishes.items():
        if step in needed:
            is_usable = re.fullmatch(r"(?!op\d+$)[\w.]{1,100}", wish, re.ASCII)
            stem = wish if is_usable else "conv" if step.op in CONVOLUTIONS else step.op
            numbered = (f"{stem}{'_' * stem[-1].isdigit()}{number}" for number in count(1))
            is_free = is_usable and uses[stem] == 1 and stem not in taken
            names[step] = stem if is_free else next(name for name in numbered if name not in taken)
            taken.add(names[step])
    return names


def _is_listed(step: Step, weight: Array | Parameter) -> bool:
    return step.op == "affine" and not isinstance(weight, Parameter) and weight.size <= _MOST_LISTED


def _op(
    step: Step, before: Step, names: dict[Step, str], data: dict[str, Array | Parameter]
) -> dict[str, Any]:
    """The step as the spec has it. Weights that are not listed there are added to `data`."""
    op: dict[str, Any] = {"op": step.op}
    if step in names:
        op["name"] = names[step]
    if step.sources != [before]:
        sources = [names[source] for source in step.sources]
        op["from"] = sources if sources[1:] else sources[0]
    if step.like:
        op["like"] = names[step.like]
    defaults = OPS[step.op].model_fields
    op |= {k: v for k, v in _fields(step).items() if v != defaults[k].default}
    for role, weight in step.weights.items():
        if _is_listed(step, weight):
            op[role] = _shortest(_plain(weight))
        else:
            data[f"{names[step]}.{role}"] = weight
            if defaults[role].default is False:
                op[role] = True
    return op | ({"weight_layout": CONVOLUTIONS[step.op]} if step.op in CONVOLUTIONS else {})


def _fields(step: Step) -> dict[str, Any]:
    return {field: _written(field, value) for field, value in step.fields.items()}


def _written(field: str, value: Any) -> Any:
    if isinstance(value, slice):
        return [value.start, value.stop, value.step][: 2 if value.step == 1 else 3]
    if field == "channels":
        first, step = value[0], (value[1] - value[0] if value[1:] else 1)
        if step and value == tuple(range(first, stop := value[-1] + (step > 0) - (step < 0), step)):
            return _written(field, slice(first, stop if stop >= 0 else None, step))
        return {"pick": list(value)}
    return _plain(value) if field in ("activation", "shape") else _shortest(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, float | np.floating):
        number = float(str(value))  # the fewest digits that give the same float32
        if abs(number) > _LARGEST_FLOAT32:  # those of the largest one are a little beyond it
            number = float(value)
        return int(number) if number.is_integer() and abs(number) < 2**24 else number
    return value


def _shortest(value: Any) -> Any:
    """[3, 3] as 3, and [[1, 1], [2, 2]] as [1, 2]."""
    if not isinstance(value, list):
        return value
    items = [_shortest(item) for item in value]
    if any(isinstance(item, list) for item in items):
        return value
    return items[0] if len(set(items)) == 1 else items


def _flow(value: Any) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=2**20).strip()
