"""The inputs and weights on which `verify` runs a kernel."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..graph import Graph, resolve
from ..plan import Plan
from ..runtime.signature import Shape
from ..runtime.weights import Array, complete, missing
from ..spec import Spec
from . import accuracy, costs, samples
from .depth import steadied

_OUTLIER = 1e6
_FAR_FROM_ZERO = 1e5
_OUTLIER_GAP = 13  # rows and columns; a prime, so that they meet every place in a tile
_LARGEST_COUNT = 2**16


@dataclass(frozen=True)
class Trial:
    x: Array
    arrays: Mapping[str, Array]  # the weights, as the C expects them
    unit_normal: bool = False  # input and weights are such, and so a tighter bound holds
    larger: Array | None = None  # drawn as `x` was; its bound serves where a few pixels give none
    hardship: str = ""  # what makes the input hard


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
    if accuracy.lone_sum(graph):
        yield from _hard_trials(graph, middling.shape, arrays, drawn, rng)


def _hard_trials(
    graph: Graph,
    shape: Shape,
    arrays: Mapping[str, Array],
    drawn: Collection[str],
    rng: np.random.Generator,
) -> Iterator[Trial]:
    """Data on which a value that leaks into another window shows, and so does a miscount."""
    places = dict(zip(graph.layout, np.indices(shape, sparse=True), strict=True))
    row, column, channel = places["H"], places["W"], places.get("C", 0)
    height, width = row.size, column.size

    x = samples.random_input(graph.input.dtype, shape, rng)
    spikes = (row % _OUTLIER_GAP == height // 2 % _OUTLIER_GAP) & (column % _OUTLIER_GAP == 0)
    np.copyto(x, _OUTLIER, where=spikes & (rng.random(shape, np.float32) < 0.5))
    np.copyto(x, 0, where=(row >= height / 2) & (column >= width / 2))
    yield Trial(x, arrays, hardship="outliers and a region of zeros")

    if graph.input.channels > 1:
        x = x.copy()
        np.copyto(x, _FAR_FROM_ZERO, where=channel < graph.input.channels // 2)
        yield Trial(x, arrays, hardship="channels on different scales")

    x = samples.random_input(graph.input.dtype, shape, rng)
    x *= _LARGEST_COUNT ** (column / width)
    whole = {
        name: rng.integers(-2, 3, arrays[name].shape, np.int8).astype(x.dtype) for name in drawn
    }
    yield Trial(np.rint(x, out=x), dict(arrays) | whole, hardship="whole numbers")
