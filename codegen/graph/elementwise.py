"""Nodes of the ops that work on each element alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..runtime.weights import Weight
from ..spec import models
from ..spec.origin import Origin
from .nodes import Activate, Activation, Affine, Arithmetic, Cast, Tensor
from .weights import declare

FLOATS = ("float32", "float64")
NUMBERS = (*FLOATS, "uint8", "int8", "uint16", "int16", "uint32", "int32")


def require_dtype(op: models.Op, source: Tensor, dtypes: Sequence[str], origin: Origin) -> None:
    if source.dtype not in dtypes:
        remedy = "change the input's dtype"
        if source.dtype in NUMBERS:
            remedy = f"put {{op: cast, dtype: float32}} before it, or {remedy}"
        raise origin.error(
            "", f"{op.op} takes {', '.join(dtypes)}, but {source.name} is {source.dtype}; {remedy}"
        )


def require_alike(op: models.Op, sources: Sequence[Tensor], origin: Origin) -> None:
    """Sizes that come with the call are compared there."""
    first = sources[0]
    for other in sources[1:]:
        sides = (first.height, other.height), (first.width, other.width)
        if first.dtype != other.dtype:
            need, remedy = "dtype", "cast one of them"
        elif any(None not in pair and pair[0] != pair[1] for pair in sides):
            need, remedy = "height and width", "check their padding and strides"
        elif op.op != "concat" and first.channels != other.channels:
            need, remedy = "channel count", "check their filters"
        else:
            continue
        found = (
            f"{tensor.name} is {tensor.channels}x{tensor.size_text} {tensor.dtype}"
            for tensor in (first, other)
        )
        message = f"{op.op} needs sources of one {need}, but {' and '.join(found)}; {remedy}"
        raise origin.error("from", message)


def arithmetic(op: models.Join, sources: tuple[Tensor, ...], origin: Origin) -> Arithmetic:
    require_dtype(op, sources[0], NUMBERS, origin)
    require_alike(op, sources, origin)
    output = replace(sources[0], name=op.name)
    return Arithmetic(
        op=op.op, sources=sources, output=output, origin=origin, kind=cast(Any, op.op)
    )


def activation_of(op: models.Activated, tensor: Tensor, origin: Origin) -> Activation:
    assert op.activation
    kind, argument = op.activation
    if kind == "relu6":
        return Activation("clip", (0.0, 6.0))
    if kind == "prelu":
        slope = Weight(f"{op.name}.slope", (tensor.channels,), tensor.dtype)
        source = op.slope if argument is None else argument
        return Activation("prelu", slope=declare(slope, source, origin))
    constants = () if argument is None else tuple(np.ravel(argument).tolist())
    if any(float(np.finfo(tensor.dtype).max) < abs(constant) < np.inf for constant in constants):
        raise origin.error("activation", f"{argument} is outside {tensor.dtype}'s range")
    return Activation(cast(Any, kind), constants)


def activate(op: models.Activate, source: Tensor, origin: Origin) -> Activate:
    require_dtype(op, source, FLOATS, origin)
    return Activate(
        op=op.op,
        sources=(source,),
        output=replace(source, name=op.name),
        origin=origin,
        activation=activation_of(op, source, origin),
    )


def affine(op: models.Affine, source: Tensor, origin: Origin) -> Affine:
    require_dtype(op, source, FLOATS, origin)

    def term(field: str, given: Any, neutral: float) -> Weight | None:
        weight = Weight(f"{op.name}.{field}", (source.channels,), source.dtype)
        if not op.model_fields_set & {"weight", "bias"}:
            return replace(weight, default=neutral)  # a bare affine is there to take data
        return None if given is False else declare(weight, given, origin)

    return Affine(
        op=op.op,
        sources=(source,),
        output=replace(source, name=op.name),
        origin=origin,
        weight=term("weight", op.weight, 1.0),
        bias=term("bias", op.bias, 0.0),
    )


def conversion(op: models.Cast, source: Tensor, origin: Origin) -> Cast:
    require_dtype(op, source, NUMBERS, origin)
    if op.dtype not in NUMBERS:
        raise origin.error("dtype", f"cast can't give {op.dtype}; choose from {', '.join(NUMBERS)}")
    output = replace(source, name=op.name, dtype=op.dtype)
    return Cast(op=op.op, sources=(source,), output=output, origin=origin, scale=op.scale)
