"""Runs a spec's ops in NumPy: floats in float64, integers exactly."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import SpecError
from ..graph import load_weights, resolve
from ..graph.nodes import Filter
from ..graph.resolving import weights_of
from ..runtime.fixed_point import MOST_BITS
from ..runtime.signature import input_array
from ..runtime.weights import Array, accept, complete
from ..spec import Spec, models
from . import convolutions, moves, pointwise
from .tensors import PIECE_ELEMENTS, Tensor, Weights, pieces

# Each takes the op, its weights and its sources, and gives the result before any activation.
OPS: dict[str, Callable[..., Tensor]] = {
    "conv2d": convolutions.convolved,
    "conv_transpose2d": convolutions.convolved,
    "filter2d": convolutions.filtered,
    "pixel_shuffle": moves.pixel_shuffle,
    "pixel_unshuffle": moves.pixel_unshuffle,
    "upsample": moves.upsample,
    "concat": moves.concat,
    "add": partial(pointwise.arithmetic, np.add),
    "subtract": partial(pointwise.arithmetic, np.subtract),
    "multiply": partial(pointwise.arithmetic, np.multiply),
    "activation": pointwise.activation,
    "affine": pointwise.affine,
    "cast": pointwise.cast,
}

# Is shown an op's name and its values before any activation, and gives those to go on with.
Watcher = Callable[[str, Array], Array]


def reference(spec: Spec, x: ArrayLike, weights: Mapping[str, Any] | None = None) -> Array:
    """What the kernel should give. `weights` are as for `bind`, and override the spec's file."""
    graph = resolve(spec)
    names = [node.name for node in graph.nodes]
    given = accept(graph.weights, names, {} if weights is None else weights)
    stored = load_weights(graph) if len(given) < len(graph.weights) else {}
    image = input_array(x, spec.input.dtype).astype(spec.input.dtype, copy=False)
    return evaluate(spec, image, stored | given)


def evaluate(
    spec: Spec, x: Array, arrays: Mapping[str, Array], watch: Watcher | None = None
) -> Array:
    """`arrays` are in the form that the C expects, as `accept` and `load_weights` give them."""
    layout = spec.input.layout
    tensors, image = _tensors(spec, x, arrays, watch), _as_nchw(x, layout)
    sizes = dict(zip("NCHW", (len(image), *tensors[-1].shape), strict=True))
    y = np.empty([sizes[axis] for axis in layout], tensors[-1].dtype)
    for images, rows, values in pieces(tensors, image, PIECE_ELEMENTS):
        with np.errstate(over="ignore"):
            _as_nchw(y, layout)[images, :, rows] = values
    return y


def trace(spec: Spec, x: Array, arrays: Mapping[str, Array], watch: Watcher) -> None:
    """Runs the ops on whole tensors, so that `watch` sees each once."""
    for _ in pieces(_tensors(spec, x, arrays, watch), _as_nchw(x, spec.input.layout), sys.maxsize):
        pass


def window_scales(
    spec: Spec, x: Array, arrays: Mapping[str, Array]
) -> Iterator[tuple[tuple[slice, ...], Array, Array]]:
    """What rounding errors scale with, in a kernel of one float convolution or filter.

    For each piece of the output: its index, and the two `WeightedSum.scales` of its values.
    """
    layout = spec.input.layout
    [(op, weights)], image = _prepare(spec, x, arrays), _as_nchw(x, layout)
    source = _input(image)
    scales = convolutions.WEIGHTED_SUMS[op.op](op, weights, source).scales()
    for images, rows, values in pieces([source, scales], image, PIECE_ELEMENTS):
        index = tuple({"N": images, "H": rows}.get(axis, slice(None)) for axis in layout)
        magnitudes, windows = (_from_nchw(half, layout) for half in np.split(values, 2, axis=1))
        yield index, magnitudes, windows


def _tensors(
    spec: Spec, x: Array, arrays: Mapping[str, Array], watch: Watcher | None
) -> list[Tensor]:
    """The input, then each op's result."""
    ops = _prepare(spec, x, arrays)
    tensors = {models.INPUT: _input(_as_nchw(x, spec.input.layout))}
    for op, weights in ops:
        tensor = OPS[op.op](op, weights, *(tensors[name] for name in op.sources))
        watched = tensor.then(partial(watch, op.name)) if watch else tensor
        tensors[op.name] = pointwise.activated(op, weights, watched)
    return list(tensors.values())


def _input(image: Array) -> Tensor:
    _, channels, height, width = image.shape
    return Tensor((channels, height, width), image.dtype.name, (), lambda rows: image[:, :, rows])


def _prepare(spec: Spec, x: Array, arrays: Mapping[str, Array]) -> list[tuple[models.Op, Weights]]:
    """The ops that count, with their weights and qbits. This is all that the graph gives."""
    try:
        graph = resolve(spec, x.shape)
    except SpecError as error:
        raise ValueError(f"an input of shape {list(x.shape)} does not suit: {error}") from None
    data = complete(graph.weights, arrays)
    weights: dict[str, dict[str, Array]] = {node.name: {} for node in graph.nodes}
    for node in graph.nodes:
        for weight in weights_of(node):
            array = data[weight.name] if weight.values is None else np.array(weight.values)
            shape = weight.shape if len(weight.shape) > 1 else (-1, 1, 1)
            weights[node.name][weight.name.rpartition(".")[2]] = array.reshape(shape)
        if isinstance(node, Filter):
            weights[node.name] = _with_qbits(node, weights[node.name]["weight"])
    return [(op, weights[op.name]) for op in spec.ops if op.name in weights]


def _with_qbits(node: Filter, weight: Array) -> dict[str, Array]:
    """Fractions that are data count to MOST_BITS bits of their magnitudes' sum."""
    if not node.weight.pixels:
        return {"weight": weight, "qbits": np.array(node.qbits)}
    qbits = MOST_BITS - np.frexp(np.abs(weight).sum())[1].clip(min=0)
    return {"weight": np.rint(np.ldexp(weight, qbits)).astype(np.int64), "qbits": qbits}


def _as_nchw(x: Array, layout: str) -> Array:
    absent = "".join(axis for axis in "NC" if axis not in layout)
    full = x.reshape((1,) * len(absent) + x.shape)
    return full.transpose([(absent + layout).index(axis) for axis in "NCHW"])


def _from_nchw(y: Array, layout: str) -> Array:
    absent = "".join(axis for axis in "NC" if axis not in layout)
    return np.asarray(y.transpose(["NCHW".index(a) for a in absent + layout])[(0,) * len(absent)])
