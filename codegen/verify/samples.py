"""Random weights, inputs and sizes for a kernel."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import SpecError
from ..graph import Graph, resolve
from ..graph.nodes import Activate, Conv, Filter, Node
from ..plan import Plan, make_plan
from ..plan.stage import ceil_div
from ..runtime.signature import Shape
from ..runtime.weights import Array, Weight
from ..spec import Spec
from . import costs
from .comparing import in_runs

# Batch, height and width: below, across and well past the vectors and tiles.
_SMALL_SIZES = ((1, 1, 1), (2, 7, 5), (1, 16, 64), (3, 19, 37), (1, 35, 131))
_LARGE_WIDTH = 203
_LARGE_FLOPS = 2e9
_LARGE_ELEMENTS = 1 << 20
# A size is made smaller where bands, or ops that enlarge, would take it past these.
_MOST_OPERATIONS = 2e10
_MOST_ELEMENTS = 1 << 23
_SEARCHED_SIZES = 1024


def random_input(dtype: str, shape: Shape, rng: np.random.Generator) -> Array:
    """Unit-normal floats, or integers of the whole range with many at its ends."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if kind == "c":
        return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape), dtype)
    if kind == "f":
        return _normal(dtype, shape, 1, rng)
    limits = np.iinfo(dtype)
    x: Array = rng.integers(limits.min, limits.max, shape, np.dtype(dtype), endpoint=True)
    choice = rng.integers(16, size=shape, dtype=np.uint8)
    x[choice == 0], x[choice == 1] = limits.min, limits.max
    return x


def random_weights(graph: Graph, rng: np.random.Generator) -> dict[str, Array]:
    """In the form that the C expects, and scaled so that a layer keeps the size of its input."""
    qbits = {node.weight.name: node.qbits for node in graph.nodes if isinstance(node, Filter)}
    rectified = {node.name for node in graph.nodes if _rectifies(node)}
    convolutions = (node for node in graph.nodes if isinstance(node, Conv))
    # He's gain, which makes up for the half that a rectifier takes.
    gains = {node.weight.name: 2 for node in convolutions if node.sources[0].name in rectified}
    return {
        w.name: _random_weight(w, qbits.get(w.name, 0), gains.get(w.name, 1), rng)
        for w in graph.weights
    }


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
    # Where the kernel takes nothing so small, the size counts from the least that it takes.
    least = 1, *_least_size(graph)
    wanted = (
        [size if size >= low else size + low - 1 for size, low in zip(sizes, least, strict=True)]
        for sizes in (*_SMALL_SIZES, large)
    )
    return list(dict.fromkeys(_affordable_near(spec, plan, sizes) for sizes in wanted))


def affordable_corner(spec: Spec, plan: Plan, x: Array) -> tuple[Spec, Array]:
    """`x`, or a corner of it where its tensors are large; and a spec that takes that."""
    if costs.largest_tensor(resolve(spec, x.shape)) <= _MOST_ELEMENTS:
        return spec, x
    sizes = dict(zip(spec.input.layout, x.shape, strict=True))
    shape = tuple(size if axis == "C" else None for axis, size in sizes.items())
    free = replace(spec, input=spec.input.model_copy(update={"shape": shape}))
    try:
        free_plan = make_plan(resolve(free), plan.target)
        corner = _affordable_near(free, free_plan, [sizes.get(axis, 1) for axis in "NHW"])
    except SpecError:  # its ops suit no small size
        return spec, x
    return free, x[tuple(map(slice, corner))]


def shape_near(spec: Spec, plan: Plan, wanted: Sequence[int]) -> Shape:
    """The smallest input that the kernel takes from this batch, height and width up."""
    graph = plan.graph
    sizes = {"C": graph.input.channels}
    chosen: dict[str, int] = {}
    lowest = [max(pair) for pair in zip(wanted, (0, *_least_size(graph)), strict=True)]
    for axis, extent, least in zip("NHW", graph.extents, lowest, strict=True):
        if isinstance(extent, int):
            sizes[axis] = extent
            continue
        name = extent or axis
        if name not in chosen:
            chosen[name] = _first_size_taken(spec, plan, chosen, name, least)
        sizes[axis] = chosen[name]
    return tuple(sizes[axis] for axis in graph.layout)


def _affordable_near(spec: Spec, plan: Plan, wanted: Sequence[int]) -> Shape:
    """Halves what the batch, or else the longer side, has beyond its least, until that will do."""
    least = np.array([1, *_least_size(plan.graph)])
    beyond = np.maximum(wanted - least, 0)
    smallest = resolve(spec, shape_near(spec, plan, least.tolist()))
    most_elements = max(_MOST_ELEMENTS, 2 * costs.largest_tensor(smallest))
    most_operations = max(_MOST_OPERATIONS, 2 * costs.operations(smallest))
    while True:
        try:
            shape = shape_near(spec, plan, (least + beyond).tolist())
        except SpecError:
            pass  # the smallest is taken, so this ends
        else:
            graph = resolve(spec, shape)
            fits = costs.largest_tensor(graph) <= most_elements
            if fits and costs.operations(graph) <= most_operations:
                return shape
        beyond[0 if beyond[0] else beyond.argmax()] //= 2


def _least_size(graph: Graph) -> list[int]:
    """The height and width below which some tensor would be empty."""
    least = {graph.output.name: [1, 1]}
    for node in reversed(graph.nodes):
        for source in node.sources:
            so_far = least.get(source.name, [1, 1])
            least[source.name] = [
                max(size, ceil_div(needed * resize.divisor - resize.offset, resize.scale))
                for size, needed, resize in zip(so_far, least[node.name], node.resize, strict=True)
            ]
    return [max(pair) for pair in zip(least[graph.input.name], graph.multiple_of, strict=True)]


def _first_size_taken(
    spec: Spec, plan: Plan, chosen: Mapping[str, int], name: str, least: int
) -> int:
    for size in range(least, least + _SEARCHED_SIZES):
        try:
            make_plan(resolve(spec, {**chosen, name: size}), plan.target)
        except SpecError as error:
            reason = error
        else:
            return size
    message = f"no {name} from {least} to {size} suits the ops; give one with --shape"
    raise spec.origin.error("input.shape", f"{message}. The last was refused so:\n{reason}")


def _rectifies(node: Node) -> bool:
    activation = node.activation if isinstance(node, Conv | Activate) else None
    return activation is not None and activation.kind not in ("tanh", "sigmoid")


def _normal(dtype: str, shape: Shape, scale: float, rng: np.random.Generator) -> Array:
    values = np.empty(shape, dtype)
    for run in in_runs(values):
        run[:] = rng.standard_normal(len(run)) * scale
    return values


def _random_weight(weight: Weight, qbits: int, gain: float, rng: np.random.Generator) -> Array:
    count = math.prod(weight.shape)
    if np.dtype(weight.dtype).kind != "f":
        limits = np.iinfo(weight.dtype)
        most = min(max(2 * 2**qbits // count, 2), limits.max)
        return np.asarray(
            rng.integers(max(-most, limits.min), most + 1, weight.shape), weight.dtype
        )
    if weight.axes in ("O", "C"):
        return _normal(weight.dtype, weight.shape, 1 / 2, rng)
    outputs = {"OIHW": weight.shape[0], "IOHW": weight.shape[1] * weight.groups, "HW": 1}
    return _normal(weight.dtype, weight.shape, math.sqrt(gain * outputs[weight.axes] / count), rng)
