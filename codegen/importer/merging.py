"""Merges steps that a person would write as one op."""

from collections import Counter

import numpy as np

from ..runtime.weights import Array
from .steps import Parameter, Step

CONVOLUTIONS = ("conv2d", "conv_transpose2d")
_SCALE_THEN_SHIFT = ("affine", "weight", "affine", "bias")


def in_order(output: Step) -> list[Step]:
    """The steps that `output` depends on, and itself, each after its sources."""
    done: dict[Step, None] = {}
    pending = [output]
    while pending:
        waiting = [source for source in pending[-1].sources if source not in done]
        if waiting:
            pending.append(waiting[0])
        else:
            done[pending.pop()] = None
    return list(done)


def merged(output: Step) -> list[Step]:
    steps = in_order(output)
    readers = Counter(source for step in steps for source in step.sources)
    for step in steps:
        if len(step.sources) == 1 and readers[step.sources[0]] == 1:
            _absorb(step, step.sources[0])
    return in_order(output)


def _absorb(step: Step, source: Step) -> None:
    """Makes `step` do its source's work too, where one op can."""
    is_bare_convolution = source.op in CONVOLUTIONS and "activation" not in source.fields
    own, earlier = _arrays(step), _arrays(source)
    # Any other two would round in a new order, which can cancel the data against an offset.
    is_one_affine = (source.op, *source.weights, step.op, *step.weights) == _SCALE_THEN_SHIFT
    if is_one_affine or (step.op == "activation" and is_bare_convolution):
        step.fields, step.weights = source.fields | step.fields, source.weights | step.weights
    elif step.is_batch_norm and is_bare_convolution and own and earlier:
        # Other arithmetic stays apart, so that a convolution keeps the weights it was trained with.
        step.fields, step.weights = source.fields, _normalised(source, earlier, own)
    else:
        return
    step.op, step.sources, step.name = source.op, source.sources, source.name


def _arrays(step: Step) -> dict[str, Array] | None:
    """Its weights, unless some are left to bind."""
    known = {role: w for role, w in step.weights.items() if isinstance(w, np.ndarray)}
    return known if len(known) == len(step.weights) else None


def _normalised(
    convolution: Step, weights: dict[str, Array], norm: dict[str, Array]
) -> dict[str, Array | Parameter]:
    """The weights of a convolution that is followed by a batch normalisation."""
    scale = norm["weight"].astype(np.float64)
    factors = scale[:, None]
    if convolution.op == "conv_transpose2d":
        groups = convolution.fields["groups"]
        factors = scale.reshape(groups, -1).repeat(len(weights["weight"]) // groups, axis=0)
    return {
        "weight": weights["weight"] * factors[..., None, None],
        "bias": weights.get("bias", 0.0) * scale + norm["bias"],
    }
