"""The inputs and weights on which `verify` runs a kernel."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..graph import resolve
from ..plan import Plan
from ..runtime.weights import Array, complete, missing
from ..spec import Spec
from . import costs, samples
from .depth import steadied


@dataclass(frozen=True)
class Trial:
    x: Array
    arrays: Mapping[str, Array]  # the weights, as the C expects them
    unit_normal: bool = False  # input and weights are such, and so a tighter bound holds
    larger: Array | None = None  # drawn as `x` was; its bound serves where a few pixels give none


def trials(
    spec: Spec, plan: Plan, given: Mapping[str, Array], seed: int, x: Array | None = None
) -> Iterator[Trial]:
    """On `x`, or else on random inputs. Weights that are not `given` are random."""
    graph, rng = plan.graph, np.random.default_rng(seed)
    shapes = samples.sample_shapes(spec, plan) if x is None else [x.shape]
    for shape in shapes:
        costs.require_memory(resolve(spec, shape))
    drawn = missing(graph.weights, given)
    random = samples.random_weights(graph, rng) if drawn else {}
    arrays = complete(graph.weights, {name: random[name] for name in drawn} | dict(given))
    if x is not None:
        yield Trial(x, steadied(spec, plan, x, arrays, drawn))
        return
    inputs = [samples.random_input(graph.input.dtype, shape, rng) for shape in shapes]
    middling = inputs[len(inputs) // 2]
    for each in inputs:
        yield Trial(each, steadied(spec, plan, each, arrays, drawn), not given, middling)
