"""Merges steps that a person would write as one op."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..runtime.axes import LETTERS
from ..runtime.weights import Array
from .spellings import respell
from .steps import Parameter, Step, in_order

# With the layouts in which ONNX has their weights.
CONVOLUTIONS = {
    f"{op}{rank}d": order + letters
    for op, order in (("conv", "OI"), ("conv_transpose", "IO"))
    for rank, letters in LETTERS.items()
}
LAYERS = (*CONVOLUTIONS, "linear")


def merged(outputs: Sequence[Step]) -> list[Step]:
    """The steps that then give the outputs."""
    for step in in_order(outputs):
        respell(step)
    steps = in_order(outputs)
    readers = Counter([*outputs, *(source for step in steps for source in step.sources)])
    replaced: dict[Step, Step] = {}
    for step in steps:
        step.sources = [replaced.get(source, source) for source in step.sources]
        step.like = step.like and replaced.get(step.like, step.like)
        source = step.sources[0] if len(step.sources) == 1 else None
        if source and readers[source] == 1 and _absorbs(source, step):
            replaced[step], readers[source] = source, readers[step]
    return [replaced.get(output, output) for output in outputs]


def _absorbs(step: Step, follower: Step) -> bool:
    """Makes `step` do its follower's work too, where one op can."""
    if "activation" in step.fields:
        return False
    if follower.op == "activation" and step.op in LAYERS:
        step.fields, step.weights = step.fields | follower.fields, step.weights | follower.weights
        return True
    if follower.op != "affine" or step.op not in (*LAYERS, "norm", "affine"):
        return False
    # An op scales and then shifts. Two affines in any other order would round in a new way, which
    # can cancel the data against an offset.
    roles = [*step.weights, *follower.weights]
    if roles in (["weight"], ["bias"], ["weight", "bias"]):
        step.weights |= {role: _for_each_channel(step, w) for role, w in follower.weights.items()}
        return True
    own, terms = _arrays(step), _arrays(follower)
    # A layer that has the model's name keeps the weights that it was trained with, for `bind`.
    is_free = follower.is_batch_norm or not step.name
    if step.op == "affine" or own is None or terms is None or not is_free:
        return False
    folded = _folded(step, own, terms)
    if is_finite := all(np.isfinite(array.astype(np.float32)).all() for array in folded.values()):
        step.weights = dict(folded)
    return is_finite


def _for_each_channel(step: Step, weight: Array | Parameter) -> Array | Parameter:
    is_kept = isinstance(weight, Parameter) or step.op == "affine"
    return weight if is_kept else np.broadcast_to(np.asarray(weight), step.channels)


def _arrays(step: Step) -> dict[str, Array] | None:
    """Its weights, unless some are left to bind."""
    known = {role: w for role, w in step.weights.items() if isinstance(w, np.ndarray)}
    return known if len(known) == len(step.weights) else None


def _folded(step: Step, weights: dict[str, Array], terms: dict[str, Array]) -> dict[str, Array]:
    """The weights of a layer or a norm that is followed by an affine."""
    scale = np.broadcast_to(terms.get("weight", 1.0), step.channels).astype(np.float64)
    weight = weights.get("weight", np.ones(step.channels))
    folded = {"weight": weight * step.by_filter(scale, weight) if "weight" in terms else weight}
    if "bias" in weights or "bias" in terms:
        folded["bias"] = weights.get("bias", 0.0) * scale + terms.get("bias", 0.0)
    return folded
