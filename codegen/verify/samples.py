"""Random weights, inputs and sizes for a kernel."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from ..errors import SpecError
from ..expression import evaluate, symbols_of
from ..graph import Graph, resolve
from ..graph.nodes import Node
from ..graph.requirements import least_size
from ..ops.activation import Activate
from ..ops.convolution import Conv
from ..ops.filter import Filter
from ..ops.linear import Linear
from ..plan import Plan, make_plan
from ..plan.steps import step_of
from ..runtime.axes import LETTERS
from ..runtime.signature import Shape
from ..runtime.weights import Array, Weight, sum_terms
from ..spec import Spec
from . import costs
from .comparing import in_runs

# By the rank, the batch and each extent: below, across and well past the vectors and tiles.
_SMALL_SIZES = {
    1: ((1, 1), (2, 7), (1, 256), (3, 701), (1, 4583)),
    2: ((1, 1, 1), (2, 7, 5), (1, 16, 64), (3, 19, 37), (1, 35, 131)),
    3: ((1, 1, 1, 1), (2, 3, 7, 5), (1, 4, 8, 32), (3, 9, 7, 19), (1, 11, 13, 67)),
}
# A large input's extents after the first, along which bands are cut.
_LARGE_ROWS = {1: (), 2: (203,), 3: (21, 37)}
_MOST_BAND_ROWS = 256  # of an image; a taller band would make the check slow
_KEEP_BOTH_HALVES = ("tanh", "sigmoid", "hardsigmoid", "erf", "abs", "exp", "log", "power")
_BIAS_STEPS = 64
_LARGE_FLOPS = 2e9
_LARGE_ELEMENTS = 1 << 20
# A size is made smaller where bands, or ops that enlarge, would take it past these.
_MOST_OPERATIONS = 2e10
_MOST_ELEMENTS = 1 << 23
_SEARCHED_SIZES = 4096

Shapes = tuple[Shape, ...]  # one for each input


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


def random_inputs(graph: Graph, shapes: Shapes, rng: np.random.Generator) -> tuple[Array, ...]:
    pairs = zip(graph.inputs, shapes, strict=True)
    return tuple(random_input(port.tensor.dtype, shape, rng) for port, shape in pairs)


def random_weights(graph: Graph, rng: np.random.Generator) -> dict[str, Array]:
    """In the form that the C expects, and scaled so that a layer keeps the size of its input."""
    qbits = {node.weight.name: node.qbits for node in graph.nodes if isinstance(node, Filter)}
    for node in graph.nodes:
        if isinstance(node, Conv) and node.fixed:
            qbits |= {weight.name: node.fixed.qbits for weight in node.weights}
    rectified = {node.name for node in graph.nodes if _rectifies(node)}
    layers = (node for node in graph.nodes if isinstance(node, Conv | Linear))
    # He's gain, which makes up for the half that a rectifier takes.
    gains = {node.weight.name: 2 for node in layers if node.sources[0].name in rectified}
    quantized: dict[str, Array] = {}
    for node in graph.nodes:
        if isinstance(layer := node.parts[0], Conv) and layer.weight_scale:
            quantized |= _quantized_weights(layer, step_of(node.output), rng)
    return {
        w.name: quantized[w.name]
        if w.name in quantized
        else _random_weight(w, qbits.get(w.name, 0), gains.get(w.name, 1), rng)
        for w in graph.weights
    }


def _quantized_weights(layer: Conv, step: float, rng: np.random.Generator) -> dict[str, Array]:
    """Of the whole range, with scales that spread the results over some dozens of steps."""
    assert layer.weight_scale
    usual = step / step_of(layer.sources[0]) / math.sqrt(sum_terms(layer.weight)) / 128
    scales = usual * rng.uniform(0.5, 2, layer.weight_scale.shape)
    arrays = {
        layer.weight.name: random_input("int8", layer.weight.shape, rng),
        layer.weight_scale.name: scales.astype(np.float32),
    }
    if layer.bias:
        arrays[layer.bias.name] = _normal("float32", layer.bias.shape, 20 * step, rng)
    return arrays


def sample_shapes(spec: Spec, plan: Plan) -> list[Shapes]:
    """Inputs that the kernel takes. The last are large enough for threads and several bands."""
    small, row = _SMALL_SIZES[spec.rank], _LARGE_ROWS[spec.rank]
    shapes = _affordable_near(spec, plan, small[-1])
    middling = resolve(spec, shapes)
    first = middling.inputs[0].tensor
    pixels = (
        middling.elements(first)
        / first.channels
        * min(
            _LARGE_FLOPS / max(middling.flops, 1), _LARGE_ELEMENTS / costs.largest_tensor(middling)
        )
    )
    band_rows = _band_rows(plan, shapes, math.prod(row))
    # Three threads make a band up to three times as tall.
    banded = 2 * min(band_rows, _MOST_BAND_ROWS) if spec.rank == 2 else 4 * band_rows
    large = 1, max(int(pixels / math.prod(row)), banded + 3), *row
    # Where the kernel takes nothing so small, the size counts from the least that it takes.
    least = _least_sizes(plan)
    wanted = (
        [size if size >= low else size + low - 1 for size, low in zip(sizes, least, strict=True)]
        for sizes in (*small, large)
    )
    return list(dict.fromkeys(_affordable_near(spec, plan, sizes) for sizes in wanted))


def _band_rows(plan: Plan, shapes: Shapes, row_pixels: int) -> int:
    """About the most rows of the first input that a band covers, with those that are kept."""
    graph, sizes, most = plan.graph, plan.graph.sizes_for(shapes), 0.0
    given = np.array([evaluate(extent, sizes) for extent in graph.inputs[0].tensor.extents])
    for each in plan.schedule.segments:
        if each.unit_rows and each.stage_count > 1:
            # A segment counts in the rows and pixels of its first stage's output.
            own = plan.stages[each.first_stage].output.extents[-graph.rank :]
            ratios = given / [evaluate(extent, sizes) for extent in own]
            rows = max(each.unit_rows, each.band_pixels * ratios[1:].prod() / row_pixels)
            rows = min(rows, each.most_units * each.unit_rows)
            most = max(most, (rows + each.kept_rows) * ratios[0])
    return math.ceil(most)


def affordable_corner(
    spec: Spec, plan: Plan, inputs: Sequence[Array]
) -> tuple[Spec, Sequence[Array]]:
    """The inputs, or corners of them where the tensors are large; and a spec that takes those."""
    if costs.largest_tensor(resolve(spec, [x.shape for x in inputs])) <= _MOST_ELEMENTS:
        return spec, inputs
    free = {}
    for name, given in spec.inputs.items():
        sizes = zip(given.layout, given.shape, strict=True)
        shape = tuple(size if axis == "C" else None for axis, size in sizes)
        free[name] = given.model_copy(update={"shape": shape})
    free_spec = replace(spec, inputs=free)
    first = dict(zip(plan.graph.inputs[0].layout, inputs[0].shape, strict=True))
    wanted = [first.get(axis, 1) for axis in _axes(plan)]
    try:
        free_plan = make_plan(resolve(free_spec), plan.target)
        corners = _affordable_near(free_spec, free_plan, wanted)
    except SpecError:  # its ops suit no small size
        return spec, inputs
    return free_spec, [x[tuple(map(slice, c))] for x, c in zip(inputs, corners, strict=True)]


def shapes_near(plan: Plan, wanted: Sequence[int]) -> Shapes:
    """The smallest inputs that the kernel takes from this batch and these extents up."""
    graph = plan.graph
    shapes = [graph.shape_of(port.tensor, port.layout) for port in graph.inputs]
    free = symbols_of(*(size for shape in shapes for size in shape))
    chosen: dict[str, int] = {}
    for argument in graph.arguments:
        if argument.name in free:
            least = wanted[_axes(plan).index(argument.axis)]
            chosen[argument.name] = _first_size_taken(plan, chosen, argument.name, least)
    return tuple(tuple(evaluate(size, chosen) for size in shape) for shape in shapes)


def _affordable_near(spec: Spec, plan: Plan, wanted: Sequence[int]) -> Shapes:
    """Halves what the batch, or else the longest side, has beyond its least, until that will do."""
    least = np.array(_least_sizes(plan))
    beyond = np.maximum(wanted - least, 0)
    smallest = resolve(spec, shapes_near(plan, least.tolist()))
    most_elements = max(_MOST_ELEMENTS, 2 * costs.largest_tensor(smallest))
    most_operations = max(_MOST_OPERATIONS, 2 * costs.operations(smallest))
    while True:
        try:
            shapes = shapes_near(plan, (least + beyond).tolist())
            graph = resolve(spec, shapes)
        except SpecError:
            pass  # the smallest is taken, so this ends
        else:
            fits = costs.largest_tensor(graph) <= most_elements
            if fits and costs.operations(graph) <= most_operations:
                return shapes
        beyond[0 if beyond[0] else beyond.argmax()] //= 2


def _least_sizes(plan: Plan) -> list[int]:
    """Of the batch and each extent."""
    arguments = plan.graph.arguments[: len(_axes(plan))]
    return [least_size(plan.requirements, each.name) for each in arguments]


def _axes(plan: Plan) -> str:
    return "N" + LETTERS[plan.graph.rank]


def _first_size_taken(plan: Plan, chosen: Mapping[str, int], name: str, wanted: int) -> int:
    """Or else a smaller one, as when another input's size decides."""
    rules = [r for r in plan.requirements if name in r.symbols <= {*chosen, name}]
    least = max(wanted, least_size(rules, name))
    reason = ""
    for size in chain(range(least, least + _SEARCHED_SIZES), range(least, 0, -1)[:_SEARCHED_SIZES]):
        if not (
            reason := next((r.message for r in rules if not r.holds({**chosen, name: size})), "")
        ):
            return size
    message = f"no {name} near {least} suits the ops; give one with --shape"
    raise plan.graph.origin.error("input", f"{message}. The last was refused so:\n{reason}")


def _rectifies(node: Node) -> bool:
    activation = node.activation if isinstance(node, Conv | Linear | Activate) else None
    return activation is not None and activation.kind not in _KEEP_BOTH_HALVES


def _normal(dtype: str, shape: Shape, scale: float, rng: np.random.Generator) -> Array:
    values = np.empty(shape, dtype)
    for run in in_runs(values):
        run[:] = rng.standard_normal(len(run)) * scale
    return values


def _random_weight(weight: Weight, qbits: int, gain: float, rng: np.random.Generator) -> Array:
    if np.dtype(weight.dtype).kind != "f":
        limits = np.iinfo(weight.dtype)
        terms = sum_terms(weight)
        most = min(
            max((_BIAS_STEPS if weight.axes == "O" else 2) * 2**qbits // terms, 2), limits.max
        )
        return np.asarray(
            rng.integers(max(-most, limits.min), most + 1, weight.shape), weight.dtype
        )
    if weight.axes in ("O", "C"):
        return _normal(weight.dtype, weight.shape, 1 / 2, rng)
    return _normal(weight.dtype, weight.shape, math.sqrt(gain / sum_terms(weight)), rng)
