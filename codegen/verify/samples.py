"""Random weights, inputs and sizes for a kernel."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ..errors import SpecError
from ..graph import Graph, resolve
from ..graph.nodes import Filter
from ..plan import Plan, make_plan
from ..runtime.signature import Shape
from ..runtime.weights import Array, Weight
from ..spec import Spec

# Batch, height and width: below, across and well past the vectors and tiles.
_SMALL_SIZES = ((1, 1, 1), (2, 7, 5), (1, 16, 64), (3, 19, 37), (1, 35, 131))
_LARGE_WIDTH = 203
_LARGE_FLOPS = 2e9
_LARGE_ELEMENTS = 1 << 20
_SEARCHED_SIZES = 1024


def random_input(dtype: str, shape: Shape, rng: np.random.Generator) -> Array:
    """Unit-normal floats, or integers of the whole range with many at its ends."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind == "c":
        return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape), dtype)
    if kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    limits = np.iinfo(dtype)
    x: Array = rng.integers(limits.min, limits.max, shape, np.dtype(dtype), endpoint=True)
    choice = rng.integers(16, size=shape, dtype=np.uint8)
    x[choice == 0], x[choice == 1] = limits.min, limits.max
    return x


def random_weights(graph: Graph, rng: np.random.Generator) -> dict[str, Array]:
    """In the form that the C expects, and scaled so that layers neither die out nor saturate."""
    qbits = {node.weight.name: node.qbits for node in graph.nodes if isinstance(node, Filter)}
    return {w.name: _random_weight(w, qbits.get(w.name, 0), rng) for w in graph.weights}


def sample_shapes(spec: Spec, plan: Plan) -> list[Shape]:
    """Inputs that the kernel takes. The last is large enough for threads and several bands."""
    graph = plan.graph
    tensors = (graph.input, *(node.output for node in graph.nodes))
    pixels = min(
        _LARGE_FLOPS / max(plan.flops_per_pixel, 1),
        _LARGE_ELEMENTS / max(tensor.channels for tensor in tensors),
    )
    band_rows = plan.schedule.unit_rows and max(
        plan.schedule.unit_rows, plan.schedule.band_pixels // _LARGE_WIDTH
    )
    large = 1, max(int(pixels / _LARGE_WIDTH), 2 * band_rows + 3), _LARGE_WIDTH
    return list(dict.fromkeys(shape_near(spec, plan, sizes) for sizes in (*_SMALL_SIZES, large)))


def shape_near(spec: Spec, plan: Plan, wanted: tuple[int, int, int]) -> Shape:
    """The smallest input that the kernel takes from this batch, height and width up."""
    graph = plan.graph
    sizes = {"C": graph.input.channels}
    chosen: dict[str, int] = {}
    for axis, extent, least in zip("NHW", graph.extents, wanted, strict=True):
        if isinstance(extent, int):
            sizes[axis] = extent
            continue
        name = extent or axis
        if name not in chosen:
            chosen[name] = next(_sizes_taken(spec, plan, chosen, name, least))
        sizes[axis] = chosen[name]
    return tuple(sizes[axis] for axis in graph.layout)


def _sizes_taken(
    spec: Spec, plan: Plan, chosen: Mapping[str, int], name: str, least: int
) -> Iterator[int]:
    for size in range(least, least + _SEARCHED_SIZES):
        try:
            make_plan(resolve(spec, {**chosen, name: size}), plan.target)
        except SpecError:
            continue
        yield size
    raise spec.origin.error(
        "input.shape", f"no {name} from {least} to {size} suits the ops; give one with --shape"
    )


def _random_weight(weight: Weight, qbits: int, rng: np.random.Generator) -> Array:
    count = math.prod(weight.shape)
    if np.dtype(weight.dtype).kind != "f":
        limits = np.iinfo(weight.dtype)
        most = min(max(2 * 2**qbits // count, 2), limits.max)
        return np.asarray(
            rng.integers(max(-most, limits.min), most + 1, weight.shape), weight.dtype
        )
    if weight.axes in ("O", "C"):
        return (rng.standard_normal(weight.shape) / 2).astype(weight.dtype)
    outputs = {"OIHW": weight.shape[0], "IOHW": weight.shape[1] * weight.groups, "HW": 1}
    scale = math.sqrt(outputs[weight.axes] / count)
    return (rng.standard_normal(weight.shape) * scale).astype(weight.dtype)
