"""Runs a spec's ops in NumPy: floats in float64, integers exactly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import SpecError
from ..graph import load_weights, resolve
from ..graph.resolving import weights_of
from ..runtime.signature import input_array
from ..runtime.weights import Array, accept, complete
from ..spec import Spec, models
from . import pointwise, windows

_ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}


@dataclass(frozen=True)
class Answer:
    unrounded: Array  # float64 if it came from float arithmetic, else the same as `output`
    dtype: str

    @property
    def output(self) -> Array:
        with np.errstate(over="ignore"):
            return np.array(self.unrounded, self.dtype, order="C")


def reference(spec: Spec, x: ArrayLike, weights: Mapping[str, Any] | None = None) -> Array:
    """What the kernel should give. `weights` are as for `bind`, and override the spec's file."""
    graph = resolve(spec)
    names = [node.name for node in graph.nodes]
    given = accept(graph.weights, names, {} if weights is None else weights)
    stored = load_weights(graph) if len(given) < len(graph.weights) else {}
    image = input_array(x, spec.input.dtype).astype(spec.input.dtype, copy=False)
    return evaluate(spec, image, stored | given).output


def evaluate(spec: Spec, x: Array, arrays: Mapping[str, Array]) -> Answer:
    """`arrays` are in the form that the C expects, as `accept` and `load_weights` give them."""
    ops, weights = _prepare(spec, x, arrays)
    last_reader = {source: op.name for op in ops for source in op.sources}
    tensors = {models.INPUT: Answer(_as_nchw(x, spec.input.layout), spec.input.dtype)}
    with np.errstate(all="ignore"):
        for op in ops:
            tensors[op.name] = _apply(op, [tensors[name] for name in op.sources], weights[op.name])
            tensors = {name: t for name, t in tensors.items() if last_reader.get(name) != op.name}
    result = tensors[ops[-1].name]
    return Answer(_from_nchw(result.unrounded, spec.input.layout), result.dtype)


def magnitude(spec: Spec, x: Array, arrays: Mapping[str, Array]) -> float | None:
    """max(|x| conv |w| + |bias|) over the finite outputs: what rounding errors scale with.

    None unless the kernel is one float convolution or filter.
    """
    ops, weights = _prepare(spec, x, arrays)
    op = ops[0]
    if ops[1:] or x.dtype.kind != "f" or not isinstance(op, models.Convolution | models.Filter2d):
        return None
    image = np.abs(_as_nchw(x, spec.input.layout), dtype=np.float64)
    sizes = {role: np.abs(array) for role, array in weights[op.name].items()}
    with np.errstate(all="ignore"):
        if isinstance(op, models.Filter2d):
            sums = windows.filter_sums(op, image, sizes["weight"], abs(op.border_value))
        else:
            sums = _convolve(op, image, sizes)
    return float(sums.max(initial=0, where=np.isfinite(sums)))


def _prepare(
    spec: Spec, x: Array, arrays: Mapping[str, Array]
) -> tuple[list[models.Op], dict[str, dict[str, Array]]]:
    """The ops that count, and their weights by role. This is all that is taken from the graph."""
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
            wide = np.float64 if array.dtype.kind == "f" else np.int64
            weights[node.name][weight.name.rpartition(".")[2]] = array.reshape(shape).astype(wide)
    return [op for op in spec.ops if op.name in weights], weights


def _as_nchw(x: Array, layout: str) -> Array:
    absent = "".join(axis for axis in "NC" if axis not in layout)
    full = x.reshape((1,) * len(absent) + x.shape)
    return full.transpose([(absent + layout).index(axis) for axis in "NCHW"])


def _from_nchw(y: Array, layout: str) -> Array:
    absent = "".join(axis for axis in "NC" if axis not in layout)
    return np.asarray(y.transpose(["NCHW".index(a) for a in absent + layout])[(0,) * len(absent)])


def _apply(op: models.Op, sources: list[Answer], weights: dict[str, Array]) -> Answer:
    x, dtype = sources[0].unrounded, sources[0].dtype
    match op:
        case models.PixelShuffle(op="pixel_shuffle"):
            y = pointwise.pixel_shuffle(op, x)
        case models.PixelShuffle():
            y = pointwise.pixel_unshuffle(op, x)
        case models.Upsample():
            y = x.repeat(op.scale[0], axis=2).repeat(op.scale[1], axis=3)
        case models.Join(op="concat"):
            y = np.concatenate([source.unrounded for source in sources], axis=1)
        case models.Join():
            y = x
            for source in sources[1:]:
                # float64 is exact for every 32-bit result that does not saturate.
                y = _ARITHMETIC[op.op](y, source.unrounded, dtype=np.float64)
                y = y if np.dtype(dtype).kind == "f" else pointwise.saturate(y, dtype)
        case models.Filter2d() if dtype == "float32":
            border_value = float(np.float32(op.border_value))
            y = windows.filter_sums(op, x.astype(np.float64), weights["weight"], border_value)
        case models.Filter2d():
            sums = windows.filter_sums(op, x.astype(np.int64), weights["weight"], op.border_value)
            dtype = op.output_dtype or dtype
            y = pointwise.saturate((sums + (1 << op.qbits >> 1)) >> op.qbits, dtype)
        case models.Cast():
            y, dtype = x.astype(np.float64) * op.scale, op.dtype
            y = y.astype(dtype) if np.dtype(dtype).kind == "f" else pointwise.saturate(y, dtype)
        case models.Affine():
            y = x.astype(np.float64) * weights.get("weight", 1.0) + weights.get("bias", -0.0)
        case models.Convolution():
            y = _convolve(op, x.astype(np.float64), weights)
        case _:
            y = x.astype(np.float64)
    if isinstance(op, models.Activated) and op.activation:
        y = pointwise.activate(op.activation, y, weights.get("slope"))
    return Answer(y, dtype)


def _convolve(op: models.Convolution, x: Array, weights: dict[str, Array]) -> Array:
    if isinstance(op, models.ConvTranspose2d):
        y = windows.conv_transpose2d(op, x, weights["weight"])
    else:
        assert isinstance(op, models.Conv2d)
        y = windows.conv2d(op, x, weights["weight"])
    y += weights.get("bias", 0.0)
    return y
