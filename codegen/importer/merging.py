"""Merges steps that a person would write as one op."""

from collections import Counter

import numpy as np

from ..runtime.weights import Array
from .steps import Step

CONVOLUTIONS = ("conv2d", "conv_transpose2d")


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
    for step in in_order(output):
        _recognise_silu(step)
    steps = in_order(output)
    readers = Counter(source for step in steps for source in step.sources)
    for step in steps:
        if len(step.sources) == 1 and readers[step.sources[0]] == 1:
            _absorb(step, step.sources[0])
    return in_order(output)


def _recognise_silu(step: Step) -> None:
    if step.op == "multiply" and len(step.sources) == 2:
        for x, gate in (step.sources, step.sources[::-1]):
            if gate.op == "activation" and (gate.fields["activation"], gate.sources) == (
                "sigmoid",
                [x],
            ):
                step.op, step.sources, step.fields = "activation", [x], {"activation": "silu"}


def _absorb(step: Step, source: Step) -> None:
    """Makes `step` do its source's work too, where one op can."""
    is_bare_convolution = source.op in CONVOLUTIONS and "activation" not in source.fields
    own, earlier = _arrays(step), _arrays(source)
    if step.op == "activation" and is_bare_convolution:
        step.fields, step.weights = source.fields | step.fields, source.weights | step.weights
    elif step.op != "affine" or own is None or earlier is None:
        return
    elif source.op == "affine" or (step.is_batch_norm and is_bare_convolution):
        # Other arithmetic stays apart, so that a convolution keeps the weights it was trained with.
        step.fields, step.weights = source.fields, dict(_scaled(source, earlier, own))
    else:
        return
    step.op, step.sources, step.name = source.op, source.sources, source.name


def _arrays(step: Step) -> dict[str, Array] | None:
    """Its weights, unless some are left to bind."""
    known = {role: w for role, w in step.weights.items() if isinstance(w, np.ndarray)}
    return known if len(known) == len(step.weights) else None


def _scaled(step: Step, weights: dict[str, Array], affine: dict[str, Array]) -> dict[str, Array]:
    """The weights of `step` followed by an affine op."""
    result = dict(weights)
    scale = np.asarray(affine.get("weight", 1.0), np.float64)
    if "weight" in affine:
        factors = scale
        if step.op == "conv2d":
            factors = scale.reshape(-1, 1, 1, 1)
        elif step.op == "conv_transpose2d":
            groups = step.fields["groups"]
            by_input = scale.reshape(groups, -1).repeat(len(weights["weight"]) // groups, axis=0)
            factors = by_input[..., None, None]
        result["weight"] = weights.get("weight", 1.0) * factors
    if "bias" in weights or "bias" in affine:
        result["bias"] = weights.get("bias", 0.0) * scale + affine.get("bias", 0.0)
    return result
