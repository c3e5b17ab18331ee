"""Moves a quantised model's casts into the steps between them, which then work on integers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ops import OPS
from ..ops.quantized import Moving
from ..plan.rescaling import MOST_QUANTIZED_TERMS
from ..runtime.weights import LARGEST_SCALE
from ..spec import models
from .merging import LAYERS
from .steps import Step, in_order

Form = dict[str, Any]  # the field `quantize`

_ROUNDING = 1e-4  # of a weight of up to 128 steps, as float32 holds it


def quantization_of(step: Step, otherwise: Form | None = None) -> Form | None:
    """That of a step which gives integers. An input that has none yet takes `otherwise`."""
    if step.op == models.INPUT and otherwise:
        step.fields.setdefault("quantize", otherwise)
    if "quantize" in step.fields or not _only_moves(step):
        return step.fields.get("quantize")
    first, *others = (quantization_of(source, otherwise) for source in step.sources)
    return first if all(other == first for other in others) else None


def absorbed(outputs: Sequence[Step]) -> list[Step]:
    """The steps that then give the outputs."""
    steps = in_order(outputs)
    readers = Counter([*outputs, *(source for step in steps for source in step.sources)])
    gives_integers = {step for step in outputs if quantization_of(step)}
    forms: dict[Step, Form | None] = {}
    replaced: dict[Step, Step] = {}
    as_floats: dict[Step, Step] = {}

    def floats(step: Step) -> Step:
        cast = step.then("cast", {"dtype": "float32"})
        return as_floats.setdefault(step, cast) if forms.get(step) else step

    for step in steps:
        given = step.sources
        step.sources = [replaced.get(source, source) for source in given]
        step.like = step.like and replaced.get(step.like, step.like)
        own = [forms[source] for source in step.sources]
        form = step.fields.get("quantize")
        if (
            step.op == "cast"
            and own[0]
            and step.fields in ({"dtype": "float32"}, {"quantize": own[0]})
        ):
            replaced[step] = step.sources[0]
        elif step.op == "cast" and form and _takes_quantize(given[0], readers, replaced, forms):
            given[0].fields["quantize"], forms[given[0]] = form, form
            replaced[step] = given[0]
        elif any(own) and not _takes_integers(step):
            step.sources = [floats(source) for source in step.sources]
        elif _only_moves(step) and all(each == own[0] for each in own):
            form = own[0]
        forms[step] = form
    results = [replaced.get(output, output) for output in outputs]
    return [r if o in gives_integers else floats(r) for o, r in zip(outputs, results, strict=True)]


def _only_moves(step: Step) -> bool:
    return step.op in OPS and issubclass(OPS[step.op], Moving)


def _takes_quantize(
    step: Step, readers: Counter[Step], replaced: dict[Step, Step], forms: dict[Step, Form | None]
) -> bool:
    """Whether it may round its result, as only the cast after it reads that."""
    is_free = readers[step] == 1 and step not in replaced and "quantize" not in step.fields
    return is_free and step.op not in (models.INPUT, "cast") and _has_quantize(step)


def _has_quantize(step: Step) -> bool:
    return "quantize" in OPS[step.op].model_fields


def _takes_integers(step: Step) -> bool:
    """A layer's weights become integers too, if it does."""
    if step.op in LAYERS:
        return _quantize_weights(step)
    if step.op == "cast":
        return "quantize" in step.fields
    return _has_quantize(step) and not step.fields.get("border_value")


def _quantize_weights(step: Step) -> bool:
    """Fails unless they are whole multiples of their scale that int8 holds."""
    weight, scale = step.weights["weight"], step.weight_scale
    if scale is None or not isinstance(weight, np.ndarray) or step.channels % scale.size:
        return False
    scales = np.resize(scale, step.channels).astype(np.float32)
    if not 0 < scales.min() <= scales.max() <= LARGEST_SCALE:
        return False
    steps = weight / step.by_filter(scales, weight)
    whole = np.rint(steps)
    fits = np.abs(steps - whole).max() <= _ROUNDING and -128 <= whole.min() <= whole.max() < 128
    if not fits or weight.size // step.channels > MOST_QUANTIZED_TERMS:
        return False
    step.weights |= {"weight": whole.astype(np.int8), "weight_scale": scales}
    return True
