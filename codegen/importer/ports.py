"""The kernel's inputs and outputs, and the steps between them and the model's own."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import SpecError
from ..runtime import axes
from ..spec import fields as f
from ..spec import models
from .absorbing import absorbed
from .merging import merged
from .model import Model, image_shapes
from .node import declared
from .padding import bordered
from .sizes import extent
from .steps import Step, computed_dtype, in_order, layouts_of
from .translation import Translation

_LIMITS = {"multiple_of": "that are multiples of", "at_least": "of at least"}
_MOVES = ("pixel_shuffle", "pixel_unshuffle", "upsample", "concat", "slice", "pad", "flatten")


@dataclass(frozen=True)
class Options:
    """As on the command line."""

    layout: str | None
    value_range: tuple[float, float] | None
    uint8: bool
    mean: Sequence[float]
    std: Sequence[float]
    keeps_shapes: bool = False  # even an output's axes of size 1 must be the model's

    def __post_init__(self) -> None:
        if (
            self.value_range
            and not -math.inf < self.value_range[0] < self.value_range[1] < math.inf
        ):
            raise SpecError("--range takes black and then white, as in --range 0 1")
        if self.uint8 and not self.value_range:
            raise SpecError(
                "--uint8 needs --range, as a model does not say what white is to it; give the "
                "values that it was trained on, such as --range 0 1 or --range 0 255"
            )
        if not np.isfinite([*self.mean, *self.std]).all() or any(each <= 0 for each in self.std):
            raise SpecError("--mean takes finite numbers, and --std positive ones")

    @property
    def normalises(self) -> bool:
        return bool(len(self.mean) or len(self.std))


@dataclass(frozen=True)
class Ports:
    inputs: list[Step]  # each has the fields of the spec's input
    outputs: dict[Step, str]  # with the model's names
    notes: list[str]


def connected(model: Model, options: Options) -> Ports:
    """A model does not say which layout it takes. It is the one in which its nodes make sense."""
    errors: list[SpecError] = []
    for layout in layouts_of(model.rank):
        try:
            return connected_in(model, options, layout)
        except SpecError as error:
            errors.append(error)
    raise errors[_looks_interleaved(model)]


def _looks_interleaved(model: Model) -> bool:
    """For choosing an error: its last axis has fewer elements than any other but the batch."""
    sizes = [dim if isinstance(dim, int) else math.inf for dim in model.images[0].shape or ()]
    return len(sizes) > 2 and sizes[-1] < min(sizes[1:-1])


def connected_in(model: Model, options: Options, layout: str) -> Ports:
    """For a model whose images are in `layout`."""
    shapes = image_shapes(model, layout)
    wanted = _chosen(options.layout, model.rank) if options.layout else layout
    inputs = [
        _input(str(image.name), shape, declared(image, None).dtype, wanted)
        for image, shape in zip(model.images, shapes, strict=True)
    ]
    images = [_entered(step, options, step is inputs[0]) for step in inputs]
    translation = Translation(model, images, layout, any_layout=bool(options.layout))
    results = absorbed(
        merged([_left(*output, options) for output in translation.outputs(options.keeps_shapes)])
    )
    outputs: dict[Step, str] = {}
    for value, step in zip(model.graph.outputs, results, strict=True):
        if step in outputs or not step.sources:  # each output needs an op of its own
            step = step.then("slice", {"channels": tuple(range(step.channels))})
        outputs[step] = str(value.name)

    notes = [*_layout_notes(model, layout, wanted), *translation.notes, *_notes(options, inputs)]
    has_casts = any(node.op_type in ("Cast", "CastLike") for node in model.graph)
    only_moves = all(step.op in (models.INPUT, *_MOVES) for step in in_order(outputs))
    for step in inputs:
        if has_casts or not only_moves:  # float16 can be moved as it is
            step.fields["dtype"] = computed_dtype(np.dtype(step.fields["dtype"])).name
        accepted = [translation.sizes.accepted(side) for side in step.size]
        for field, wording in _LIMITS.items():
            limits = tuple(getattr(each, field) for each in accepted)
            if max(limits) > 1:
                step.fields[field] = limits
                sides = zip(axes.NAMES[step.rank], limits, strict=True)
                taken = " and ".join(f"{name}s {wording} {limit}" for name, limit in sides)
                notes.append(f"The model computes sizes, so the kernel takes only {taken}.")
        if not (options.uint8 and _is_picture(step, step is inputs[0])):
            step.fields["range"] = options.value_range or "unknown"
    return Ports(inputs, outputs, list(dict.fromkeys(notes)))


def _chosen(layout: str, rank: int) -> str:
    fitting = [each for each in f.LAYOUTS if axes.spatial(each) == axes.LETTERS[rank]]
    with suppress(ValueError):
        if (chosen := str(f.LAYOUT.parse(layout))) in fitting:
            return chosen
    raise SpecError(
        f"--layout is {', '.join(fitting[:-1])} or {fitting[-1]}, not {layout}, "
        f"for a model of {axes.KINDS[rank]}s"
    )


def _layout_notes(model: Model, layout: str, wanted: str) -> list[str]:
    if (stated := model.stated(layout)) != layout:
        return [f"The model's signals are [{', '.join(stated)}]; the kernel's are {wanted}."]
    return [f"The model's {axes.KINDS[model.rank]}s are {layout}."] * layout.endswith("C")


def _input(name: str, shape: Sequence[int | str], dtype: Any, layout: str) -> Step:
    if dtype is None:
        raise SpecError(f"the input '{name}' has no type")
    sizes = dict(zip(layouts_of(len(shape) - 2)[0], shape, strict=True))
    for axis, size in sizes.items():
        if axis not in layout and size not in (1, axis):
            raise SpecError(f"--layout {layout} has no {axis} axis, but the model's is {size}")
    fields = {"shape": [sizes[axis] for axis in layout], "layout": layout, "dtype": dtype.name}
    return Step(models.INPUT, fields=fields, shape=tuple(map(extent, shape)), name=name)


def _is_picture(step: Step, is_first: bool) -> bool:
    """A later input of one pixel is a setting, such as a noise level."""
    return is_first or not step.is_one_pixel


def _entered(step: Step, options: Options, is_first: bool) -> Step:
    """What the model sees of an input."""
    dtype = computed_dtype(np.dtype(step.fields["dtype"]))
    if options.uint8 and options.value_range and _is_picture(step, is_first):
        if dtype.kind != "f":
            raise SpecError(f"--uint8 is for float models, and this one takes {dtype}")
        black, white = options.value_range
        step.fields["dtype"] = "uint8"
        step = step.then("cast", {"dtype": dtype.name, "scale": (white - black) / 255})
        step = _affine(step, "bias", [black], 0)
    if not (is_first and options.normalises):
        return step
    if dtype.kind != "f":
        raise SpecError(f"--mean and --std are for float models, and this one takes {dtype}")
    for option, values in (("--mean", options.mean), ("--std", options.std)):
        if len(values) not in (0, 1, step.channels):
            raise SpecError(
                f"{option} takes one number, or one for each of {step.channels} channels"
            )
    step = _affine(step, "bias", -np.array(options.mean), 0)
    return _affine(step, "weight", 1 / np.array(options.std), 1)


def _left(step: Step, is_flat: bool, options: Options) -> Step:
    """What the caller gets of an output."""
    if is_flat:
        return step if _is_flat(step) else step.then("flatten", {})
    if _is_flat(step):  # it stays so until it has had a second pixel
        step = bordered(step, keeps_pixel=True)
    if options.uint8 and options.value_range and not options.normalises:
        black, white = options.value_range
        step = _affine(step, "bias", [-black], 0)
        return step.then("cast", {"dtype": "uint8", "scale": 255 / (white - black)})
    return step


def _is_flat(output: Step) -> bool:
    flat: set[Step] = set()
    for step in in_order([output]):
        inherits = step.sources and step.is_one_pixel and flat.issuperset(step.sources)
        if step.op == "linear" or inherits:
            flat.add(step)
    return output in flat


def _affine(step: Step, role: str, values: Any, neutral: float) -> Step:
    values = np.array(values, np.float64)
    return Step("affine", [step], weights={role: values}) if (values != neutral).any() else step


def _notes(options: Options, inputs: Sequence[Step]) -> list[str]:
    notes = []
    if options.uint8 and options.value_range:
        before = " before --mean and --std" if options.normalises else ""
        black, white = options.value_range
        notes.append(f"The model sees black as {black:g} and white as {white:g}{before} (--range).")
        if options.normalises:
            notes.append("The outputs stay floats, as they are no longer in that range.")
    if options.normalises and inputs[1:]:
        notes.append(f"--mean and --std apply to the first input, {inputs[0].name!a}.")
    return notes
