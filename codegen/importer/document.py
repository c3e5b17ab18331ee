"""Writes a model's steps as a spec that a person can read and edit."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..errors import SpecError
from ..graph import resolve
from ..ops import OPS, load
from ..runtime.weights import Array, WeightError, accept
from ..spec import models
from .merging import CONVOLUTIONS, merged
from .model import Model, read_model
from .node import declared
from .steps import Parameter, Step, computed_dtype
from .translation import translate

_MOST_LISTED = 4  # values for each channel that still read well in the spec: a mean, say
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_MOVES = ("pixel_shuffle", "pixel_unshuffle", "upsample", "concat")
_LAYOUTS = {"conv2d": "OIHW", "conv_transpose2d": "IOHW"}


@dataclass(frozen=True)
class Imported:
    spec: dict[str, Any]  # without its `weights` field
    arrays: dict[str, Array]  # for the weights file
    unbound: dict[str, str]  # weights left to bind, and the model's inputs that they stand for
    notes: tuple[str, ...]

    def text(self, weights_file: str) -> str:
        """The spec as YAML, one op on each line."""
        lines = [f"# {note}" for note in self.notes]
        lines.append(f"input: {_flow(self.spec['input'])}")
        if self.arrays:
            lines.append(f"weights: {_flow([weights_file])[1:-1]}")
        lines += ["ops:", *(f"  - {_flow(op)}" for op in self.spec["ops"])]
        return "\n".join(lines) + "\n"


def import_onnx(
    path: Path,
    layout: str = "NCHW",
    value_range: tuple[float, float] | None = None,
    uint8: bool = False,
) -> Imported:
    """Translates a model of NCHW images into a spec whose input and output are in `layout`.

    `value_range` is what black and white are to the model. `uint8` adds casts from and to it.
    """
    try:
        with np.errstate(all="ignore"):  # weights that are not finite are reported by name
            return _imported(read_model(path), layout.upper(), value_range, uint8)
    except (SpecError, WeightError) as error:
        raise SpecError(f"{path}: {error}") from None


def _imported(
    model: Model, layout: str, value_range: tuple[float, float] | None, uint8: bool
) -> Imported:
    shape, stated = _shape(model, layout), declared(model.image, None).dtype
    if stated is None:
        raise SpecError(f"the input '{model.image.name}' has no type")
    dtype = computed_dtype(stated).name
    if value_range and not -math.inf < value_range[0] < value_range[1] < math.inf:
        raise SpecError("--range takes black and then white, as in --range 0 1")
    if uint8 and stated.kind != "f":
        raise SpecError(f"--uint8 is for float models, and this one takes {dtype}")
    if uint8 and not value_range:
        raise SpecError(
            "--uint8 needs --range, as a model does not say what white is to it; give the values "
            "that it was trained on, such as --range 0 1 or --range 0 255"
        )

    notes = []
    image = Step(models.INPUT)
    if uint8 and value_range:
        black, white = value_range
        image = Step("cast", [image], {"dtype": dtype, "scale": (white - black) / 255})
        output, multiple_of = translate(model, _shifted(image, black))
        output = _shifted(output, -black)
        output = Step("cast", [output], {"dtype": "uint8", "scale": 255 / (white - black)})
        notes.append(f"The model sees black as {black:g} and white as {white:g} (--range).")
    else:
        output, multiple_of = translate(model, image)
    if not output.sources:  # a spec needs an op, even for a model that does nothing
        output = Step("upsample", [output], {"scale": 1})
    steps = merged(output)

    if all(step.op in _MOVES for step in steps[1:]) and not _casts(model):
        dtype = stated.name  # float16 can be moved as it is
    given = {"shape": shape, "layout": layout, "dtype": "uint8" if uint8 else dtype}
    if max(multiple_of) > 1:
        given["multiple_of"] = _shortest(list(multiple_of))
        notes.append(
            "The model computes sizes, so the kernel takes only heights that are multiples of "
            "{} and widths that are multiples of {}.".format(*multiple_of)
        )
    if not uint8:
        given["range"] = _plain(value_range or "unknown")
    names = _names(steps)
    weights: dict[str, Array | Parameter] = {}
    ops = [_op(step, before, names, weights) for before, step in pairwise(steps)]
    arrays = {name: w for name, w in weights.items() if not isinstance(w, Parameter)}
    unbound = {name: w.name for name, w in weights.items() if isinstance(w, Parameter)}
    notes += [f"Give the model's input {source!a} to bind as {n}." for n, source in unbound.items()]
    spec = {"input": given, "ops": ops}
    graph = resolve(load(spec))
    return Imported(spec, accept(graph.weights, (), arrays), unbound, tuple(notes))


def _shape(model: Model, layout: str) -> list[int | str]:
    if layout not in ("NCHW", "NHWC", "CHW", "HWC", "HW"):
        raise SpecError(f"--layout is NCHW, NHWC, CHW, HWC or HW, not {layout}")
    sizes = dict(zip("NCHW", model.shape, strict=True))
    for axis, size in sizes.items():
        if axis not in layout and size not in (1, axis):
            raise SpecError(f"--layout {layout} has no {axis} axis, but the model's is {size}")
    return [sizes[axis] for axis in layout]


def _casts(model: Model) -> bool:
    return any(node.op_type in ("Cast", "CastLike") for node in model.graph)


def _shifted(step: Step, bias: float) -> Step:
    return Step("affine", [step], weights={"bias": np.array([float(bias)])}) if bias else step


def _names(steps: list[Step]) -> dict[Step, str]:
    """Names for the steps that need one: they have weights, or are read from afar."""
    needed = {step for step in steps if any(not _is_listed(step, w) for w in step.weights.values())}
    for before, step in pairwise(steps):
        if step.sources != [before]:
            needed.update(step.sources)
    names = {steps[0]: models.INPUT}
    taken = {models.INPUT}
    uses = Counter(step.name for step in steps)
    for step in steps[1:]:
        if step in needed:
            is_usable = re.fullmatch(r"(?!op\d+$)[\w.]{1,100}", step.name, re.ASCII)
            stem = step.name if is_usable else "conv" if step.op in CONVOLUTIONS else step.op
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
    defaults = OPS[step.op].model_fields
    for field, value in step.fields.items():
        if value != defaults[field].default:
            op[field] = _plain(value) if field == "activation" else _shortest(_plain(value))
    for role, weight in step.weights.items():
        if _is_listed(step, weight):
            op[role] = _shortest(_plain(weight))
        else:
            data[f"{names[step]}.{role}"] = weight
            if defaults[role].default is False:
                op[role] = True
    return op | ({"weight_layout": _LAYOUTS[step.op]} if step.op in _LAYOUTS else {})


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
