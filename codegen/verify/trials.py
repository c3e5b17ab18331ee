"""The inputs and weights on which `verify` runs a kernel."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..graph import Graph, resolve
from ..ops.norm import Norm
from ..plan import Plan
from ..runtime.axes import LETTERS
from ..runtime.signature import Shape
from ..runtime.weights import Array, complete, missing
from ..spec import Spec
from . import accuracy, costs, samples
from .depth import steadied

_OUTLIER = 1e6
_FAR_FROM_ZERO = 1e5
_OFFSET = 100  # a norm's input then has a mean of 10,000 deviations
_FLOAT64_OFFSET = 25  # NumPy's own mean has no digits to spare here, and must keep the bound too
# Along each axis, by the rank. Primes, so that outliers meet every place in a tile.
_OUTLIER_GAPS = {1: 101, 2: 13, 3: 7}
_LARGEST_COUNT = 2**16


@dataclass(frozen=True)
class Trial:
    inputs: Sequence[Array]
    arrays: Mapping[str, Array]  # the weights, as the C expects them
    unit_normal: bool = False  # input and weights are such, and so a tighter bound holds
    larger: Sequence[Array] = ()  # drawn alike; their bound serves where a few pixels give none
    hardship: str = ""  # what makes the input hard


def trials(
    spec: Spec, plan: Plan, given: Mapping[str, Array], seed: int, inputs: Sequence[Array] = ()
) -> Iterator[Trial]:
    """On these inputs, or else on random ones. Weights that are not `given` are random."""
    graph, rng = plan.graph, np.random.default_rng(seed)
    shapes = [tuple(x.shape for x in inputs)] if inputs else samples.sample_shapes(spec, plan)
    for shape in shapes:
        costs.require_memory(resolve(spec, shape))
    drawn = missing(graph.weights, given)
    random = samples.random_weights(graph, rng) if drawn else {}
    arrays = complete(graph.weights, {name: random[name] for name in drawn} | dict(given))
    if inputs:
        yield Trial(inputs, steadied(spec, plan, inputs, arrays, drawn))
        return
    drawings = [samples.random_inputs(graph, shape, rng) for shape in shapes]
    middling = drawings[len(drawings) // 2]
    for each in drawings:
        yield Trial(each, steadied(spec, plan, each, arrays, drawn), not given, middling)
    if accuracy.lone_sum(graph) and not graph.inputs[1:]:
        yield from _hard_trials(graph, middling[0].shape, arrays, drawn, rng)
    if any(normed := [_is_only_normed(graph, port.name) for port in graph.inputs]):
        offset = [_with_offset(x) if far else x for x, far in zip(middling, normed, strict=True)]
        steady = steadied(spec, plan, offset, arrays, drawn)
        yield Trial(offset, steady, hardship="values far from zero")


def _with_offset(x: Array) -> Array:
    offset = _FLOAT64_OFFSET if x.dtype == np.float64 else _OFFSET
    return x / offset + offset


def _is_only_normed(graph: Graph, name: str) -> bool:
    """So that an offset in it should cost no digits."""
    readers = [node for node in graph.nodes if any(each.name == name for each in node.sources)]
    return bool(readers) and all(isinstance(node, Norm) for node in readers)


def _hard_trials(
    graph: Graph,
    shape: Shape,
    arrays: Mapping[str, Array],
    drawn: Collection[str],
    rng: np.random.Generator,
) -> Iterator[Trial]:
    """Data on which a value that leaks into another window shows, and so does a miscount."""
    source = graph.inputs[0].tensor
    places = dict(zip(graph.inputs[0].layout, np.indices(shape, sparse=True), strict=True))
    *others, column = (places[axis] for axis in LETTERS[source.rank])
    channel, gap = places.get("C", 0), _OUTLIER_GAPS[source.rank]
    spikes, corner = column % gap == 0, column >= column.size / 2
    for place in others:
        spikes = spikes & (place % gap == place.size // 2 % gap)
        corner = corner & (place >= place.size / 2)

    x = samples.random_input(source.dtype, shape, rng)
    np.copyto(x, _OUTLIER, where=spikes & (rng.random(shape, np.float32) < 0.5))
    np.copyto(x, 0, where=corner)
    yield Trial([x], arrays, hardship="outliers and a region of zeros")

    if source.channels > 1:
        x = x.copy()
        np.copyto(x, _FAR_FROM_ZERO, where=channel < source.channels // 2)
        yield Trial([x], arrays, hardship="channels on different scales")

    x = samples.random_input(source.dtype, shape, rng)
    x *= _LARGEST_COUNT ** (column / column.size)
    whole = {
        name: rng.integers(-2, 3, arrays[name].shape, np.int8).astype(x.dtype) for name in drawn
    }
    yield Trial([np.rint(x, out=x)], dict(arrays) | whole, hardship="whole numbers")
