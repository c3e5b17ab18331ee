"""Ops on quantised tensors, which are held as their integers.

Sums of products are exact. The way from there, or from a source, to steps of the output is made
of float32 operations, as docs/quantization.md says.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..graph import nodes
from ..ops.activation import Activated
from ..ops.pad import PadOp
from ..ops.quantized import Moving
from ..ops.weighted_sum import WeightedSumOp
from ..runtime.weights import Array
from ..spec.models import Quantize
from .pointwise import ACTIVATIONS, activated, saturate
from .tensors import Tensor, Weights, pixelwise

Plain = Callable[..., Tensor]  # an op on floats: from it, its weights and its sources

_SCALE_FREE = ("relu", "relu6", "clip", "leaky_relu", "prelu", "abs")
_OPERATORS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "minimum": np.minimum,
    "maximum": np.maximum,
}
_LARGEST_WHOLE_BIAS = 2**30
_BIAS_ROUNDINGS = 2.0**-22  # of a whole number times two scales, in float32
_FINEST = 2.0**22  # doubles count to this many parts of a step


def quantized(
    plain: Plain, op: Any, node: nodes.Node, weights: Weights, *sources: Tensor
) -> Tensor:
    """The op's result, after its activation."""
    forms, form = [source.quantize for source in node.sources], node.output.quantize
    pairs = list(zip(sources, forms, strict=True))
    is_narrow = all(source.dtype != "float64" for source in sources)
    if isinstance(op, Moving):
        if form and isinstance(op, PadOp) and op.border == "constant":
            fill = _rounded(_in_steps(None, form, np.float32(op.border_value)), form)
            op = op.model_copy(update={"border_value": float(fill)})
        return plain(op, weights, *(_converted(source, own, form) for source, own in pairs))
    if isinstance(op, WeightedSumOp) and forms[0]:
        if _is_scale_free(op):
            return _finished(op, weights, _sums(plain, op, weights, *pairs[0], form), form)
        sums = _sums(plain, op, weights, *pairs[0], None)
        return _converted(activated(op, weights, _widened(sums, None)), None, form)
    if op.op == "cast":
        is_widening = node.output.dtype == "float64"
        return _widened(*pairs[0]) if is_widening else _converted(*pairs[0], form)
    if is_narrow and op.op == "activation" and _is_scale_free(op):
        steps = pixelwise(partial(_in_steps, forms[0], form), sources[0])
        return _finished(op, weights, steps, form)
    if is_narrow and op.op in _OPERATORS and (op.op != "multiply" or all(forms)):
        return _finished(
            op, weights, pixelwise(partial(_combined, op, forms, form), *sources), form
        )
    is_wide = not is_narrow or (form and all(forms))
    widen = _widened if is_wide else partial(_converted, form=None)
    floats = (widen(source, own) if own else source for source, own in pairs)
    result = activated(op, weights, plain(op, weights, *floats))
    return _converted(result, None, form) if form else result


def _is_scale_free(op: Activated) -> bool:
    return not op.activation or op.activation.kind in _SCALE_FREE


def _step(form: Quantize | None) -> float:
    return form.scale if form else 1.0


def _in_steps(own: Quantize | None, form: Quantize | None, x: Any) -> Array:
    if own is None:
        return np.asarray(np.float32(x) / np.float32(_step(form)))
    return np.asarray((np.float32(x) - own.zero_point) * np.float32(own.scale / _step(form)))


def _rounded(steps: Array, form: Quantize | None) -> Array:
    if form is None:
        return steps.astype(np.float32)
    return saturate(np.rint(np.nan_to_num(steps)) + form.zero_point, form.dtype)


def _stored(tensor: Tensor, form: Quantize | None) -> Tensor:
    rounded = pixelwise(lambda steps: _rounded(steps, form), tensor)
    return replace(rounded, dtype=form.dtype if form else "float32")


def _converted(tensor: Tensor, own: Quantize | None, form: Quantize | None) -> Tensor:
    if tensor.dtype == "float64" and form:
        return _stored(
            pixelwise(lambda x: np.rint(x / form.scale * _FINEST) / _FINEST, tensor), form
        )
    return _stored(pixelwise(partial(_in_steps, own, form), tensor), form)


def _widened(tensor: Tensor, own: Quantize | None) -> Tensor:
    zero = own.zero_point if own else 0
    values = pixelwise(lambda x: (x.astype(np.float64) - zero) * _step(own), tensor)
    return replace(values, dtype="float64")


def _finished(op: Any, weights: Weights, steps: Tensor, form: Quantize | None) -> Tensor:
    if not isinstance(op, Activated) or not op.activation:
        return _stored(steps, form)
    kind, argument = op.activation
    if kind in ("relu6", "clip"):
        kind, argument = "clip", _in_steps(None, form, argument or (0, 6))
    argument = np.float32(weights.get("slope", 0 if argument is None else argument))
    return _stored(pixelwise(lambda x: ACTIVATIONS[kind](x, argument), steps), form)


def _combined(op: Any, forms: Sequence[Any], form: Quantize | None, *values: Array) -> Array:
    if op.op == "multiply":
        scales = [math.prod(own.scale for own in forms), *[_step(form)] * len(forms[1:])]
        forms = [own.model_copy(update={"scale": s}) for own, s in zip(forms, scales, strict=True)]
    result, *others = (_in_steps(own, form, x) for own, x in zip(forms, values, strict=True))
    for other in others:
        result = _OPERATORS[op.op](result, other)
    return result


def _sums(
    plain: Plain, op: Any, weights: Weights, source: Tensor, own: Any, form: Quantize | None
) -> Tensor:
    """In steps of the output. Doubles hold the sums exactly."""
    scales, bias = np.float32(weights["weight_scale"]), np.float32(weights.get("bias", 0))
    unit = own.scale * np.float64(scales)
    exact = bias / unit
    whole = np.rint(np.clip(exact, -_LARGEST_WHOLE_BIAS, _LARGEST_WHOLE_BIAS))
    whole = np.float64(np.float32(whole))
    is_whole = np.abs(exact - whole) <= np.abs(exact) * _BIAS_ROUNDINGS
    with np.errstate(over="ignore"):
        rest = np.float32(np.where(is_whole, 0, (exact - whole) * unit / _step(form)))
    factor = np.float32(own.scale) * scales / np.float32(_step(form))
    centred = _widened(source, own.model_copy(update={"scale": 1.0}))
    sums = plain(op, {"weight": weights["weight"], "bias": whole}, centred)
    return replace(pixelwise(lambda y: y.astype(np.float32) * factor + rest, sums), dtype="float32")
