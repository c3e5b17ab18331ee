"""Runs a spec's ops in NumPy: floats in float64, integers exactly."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..errors import SpecError
from ..graph import Graph, load_weights, resolve
from ..graph.weights import accept_for
from ..ops.convolution import Conv
from ..ops.filter import Filter
from ..runtime.axes import LETTERS
from ..runtime.fixed_point import MOST_BITS
from ..runtime.signature import input_array
from ..runtime.weights import Array, complete
from ..spec import Spec
from ..spec.models import Op
from . import convolutions, moves, pointwise, quantized, resampling, sums
from .pieces import pieces
from .tensors import PIECE_ELEMENTS, Tensor, Weights

# Each takes the op, its weights and its sources, and gives the result before any activation.
OPS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(convolutions.WEIGHTED_SUMS, convolutions.convolved),
    "pixel_shuffle": moves.pixel_shuffle,
    "pixel_unshuffle": moves.pixel_unshuffle,
    "upsample": moves.upsample,
    "max_pool": resampling.max_pool,
    "avg_pool": resampling.avg_pool,
    "resize": resampling.resize,
    "concat": moves.concat,
    "slice": moves.sliced,
    "pad": moves.padded,
    "flatten": moves.flattened,
    "add": partial(pointwise.arithmetic, np.add),
    "subtract": partial(pointwise.arithmetic, np.subtract),
    "multiply": partial(pointwise.arithmetic, np.multiply),
    "divide": partial(pointwise.arithmetic, np.divide),
    "minimum": partial(pointwise.arithmetic, np.minimum),
    "maximum": partial(pointwise.arithmetic, np.maximum),
    "activation": pointwise.activation,
    "affine": pointwise.affine,
    "cast": pointwise.cast,
    "reduce": sums.reduced,
    "norm": sums.norm,
    "softmax": sums.softmax,
    "linear": sums.linear,
}

# Is shown an op's name and its values before any activation, and gives those to go on with.
Watcher = Callable[[str, Array], Array]


def reference(spec: Spec, *arguments: Any, weights: Mapping[str, Any] | None = None) -> Any:
    """What the kernel should give for an array of each input, which the weights may follow."""
    inputs = list(arguments)
    if len(inputs) == len(spec.inputs) + 1 and weights is None:
        weights = inputs.pop()
    if len(inputs) != len(spec.inputs):
        raise TypeError(f"expected an array for each input ({', '.join(spec.inputs)})")
    graph = resolve(spec)
    given = accept_for(graph, {} if weights is None else weights)
    stored = load_weights(graph) if len(given) < len(graph.weights) else {}
    images = [
        input_array(x, port.dtype).astype(port.dtype, copy=False)
        for x, port in zip(inputs, spec.inputs.values(), strict=True)
    ]
    outputs = evaluate(spec, images, stored | given)
    return tuple(outputs) if outputs[1:] else outputs[0]


def evaluate(
    spec: Spec,
    inputs: Sequence[Array],
    arrays: Mapping[str, Array],
    watch: Watcher | None = None,
    piece_elements: int | None = None,
) -> list[Array]:
    """`arrays` are in the form that the C expects, as `accept_for` and `load_weights` give them."""
    graph = _sized(spec, inputs)
    ops, layouts = _prepare(spec, graph, arrays), [port.layout for port in graph.outputs]
    sources = _inputs(spec, inputs)
    tensors = dict(zip(spec.inputs, sources, strict=True))
    for (op, weights), node in zip(ops, graph.nodes, strict=True):
        given = [tensors[name] for name in op.sources]
        if any(each.quantize for each in (*node.sources, node.output)):
            tensors[op.name] = quantized.quantized(OPS[op.op], op, node, weights, *given)
            continue
        tensor = OPS[op.op](op, weights, *given)
        watched = tensor.then(partial(watch, op.name)) if watch else tensor
        tensors[op.name] = pointwise.activated(op, weights, watched)
    results, batch = [tensors[name] for name in spec.outputs], len(next(iter(sources.values())))
    planar = _planar(spec)
    outputs = [
        np.empty([(batch, *result.shape)[planar.index(axis)] for axis in layout], result.dtype)
        for result, layout in zip(results, layouts, strict=True)
    ]
    computed = [tensors[op.name] for op, _ in ops]
    for number, images, rows, values in pieces(
        computed, sources, results, piece_elements or PIECE_ELEMENTS
    ):
        with np.errstate(over="ignore"):
            _as_planar(outputs[number], layouts[number], planar)[images, :, rows] = values
    return outputs


def trace(spec: Spec, inputs: Sequence[Array], arrays: Mapping[str, Array], watch: Watcher) -> None:
    """Runs the ops on whole tensors, so that `watch` sees each once."""
    evaluate(spec, inputs, arrays, watch, sys.maxsize)


def window_scales(
    spec: Spec, inputs: Sequence[Array], arrays: Mapping[str, Array]
) -> Iterator[tuple[tuple[slice, ...], Array, Array]]:
    """What rounding errors scale with, in a kernel of one float convolution or filter.

    For each piece of the output: its index, and the two `WeightedSum.scales` of its values.
    """
    graph = _sized(spec, inputs)
    [(op, weights)], layout = _prepare(spec, graph, arrays), graph.outputs[0].layout
    sources = _inputs(spec, inputs)
    source = dict(zip(spec.inputs, sources, strict=True))[op.sources[0]]
    scales = convolutions.WEIGHTED_SUMS[op.op](op, weights, source).scales()
    planar = _planar(spec)
    for _, images, rows, values in pieces([scales], sources, [scales], PIECE_ELEMENTS):
        index = tuple({"N": images, planar[2]: rows}.get(axis, slice(None)) for axis in layout)
        halves = np.split(values, 2, axis=1)
        magnitudes, windows = (_from_planar(half, layout, planar) for half in halves)
        yield index, magnitudes, windows


def _inputs(spec: Spec, inputs: Sequence[Array]) -> dict[Tensor, Array]:
    """One with no batch axis serves every image."""
    ports = zip(inputs, spec.inputs.values(), strict=True)
    images = [_as_planar(x, port.layout, _planar(spec)) for x, port in ports]
    return {
        Tensor(image.shape[1:], image.dtype.name, (), np.asarray): np.broadcast_to(
            image, (len(images[0]), *image.shape[1:])
        )
        for image in images
    }


def _sized(spec: Spec, inputs: Sequence[Array]) -> Graph:
    shapes = [list(x.shape) for x in inputs]
    try:
        return resolve(spec, shapes)
    except SpecError as error:
        subject = " and ".join(map(str, shapes))
        raise ValueError(f"an input of shape {subject} does not suit: {error}") from None


def _prepare(spec: Spec, graph: Graph, arrays: Mapping[str, Array]) -> list[tuple[Op, Weights]]:
    """The ops that count, with all that the graph gives: weights, qbits and `like`'s size."""
    ops = {op.name: op for op in spec.ops}
    data = complete(graph.weights, arrays)
    weights: dict[str, dict[str, Array]] = {node.name: {} for node in graph.nodes}
    for node in graph.nodes:
        for weight in node.weights:
            if weight.factored:
                weights[node.name] |= dict(zip(weight.axes, weight.factors, strict=True))
                continue
            array = data[weight.name] if weight.values is None else weight.listed
            is_by_channel = len(weight.shape) == 1 and not weight.is_filter
            shape = (-1, *[1] * graph.rank) if is_by_channel else weight.shape
            weights[node.name][weight.name.rpartition(".")[2]] = array.reshape(shape)
        if isinstance(node, Filter):
            weights[node.name] |= _with_qbits(node, node.qbits, weights[node.name])
        if isinstance(node, Conv) and node.fixed:
            weights[node.name] |= _with_qbits(node, node.fixed.qbits, weights[node.name])
        if getattr(ops[node.name], "like", None):  # which may name an op that does not count
            weights[node.name]["size"] = np.array(node.output.extents)
    return [(ops[name], own) for name, own in weights.items()]


def _with_qbits(node: Filter | Conv, qbits: int, weights: Weights) -> dict[str, Array]:
    """Fractions that are data count to MOST_BITS bits of their magnitudes' sum."""
    if isinstance(node, Filter) and node.weight.factored:
        scaling = {"row_qbits": node.row_qbits, "qbits": qbits, "divisor": node.divisor}
        scaling["slice_qbits"] = node.slice_qbits
        return {role: np.array(number) for role, number in scaling.items()}
    if not node.weight.pixels:
        return {"qbits": np.array(qbits)}
    weight = weights["weight"]
    finest = MOST_BITS - np.frexp(np.abs(weight).sum())[1].clip(min=0)
    return {"weight": np.rint(np.ldexp(weight, finest)).astype(np.int64), "qbits": finest}


def _planar(spec: Spec) -> str:
    """The layout in which the ops work."""
    return "NC" + LETTERS[spec.rank]


def _as_planar(x: Array, layout: str, planar: str) -> Array:
    absent = "".join(axis for axis in planar if axis not in layout)
    full = x.reshape((1,) * len(absent) + x.shape)
    return full.transpose([(absent + layout).index(axis) for axis in planar])


def _from_planar(y: Array, layout: str, planar: str) -> Array:
    absent = "".join(axis for axis in "NC" if axis not in layout)
    return np.asarray(y.transpose([planar.index(a) for a in absent + layout])[(0,) * len(absent)])
