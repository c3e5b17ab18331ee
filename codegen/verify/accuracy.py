"""How far each output of a kernel may be from the reference.

Each function takes a spec and a graph of one output.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..graph.nodes import Graph, Node
from ..ops.activation import Activated
from ..ops.cast import Cast
from ..ops.concat import Concat
from ..ops.convolution import Conv
from ..ops.filter import Filter
from ..ops.quantized import Converted
from ..ops.reduce import Reduce
from ..plan.move.copy import Copy
from ..plan.move.shuffle import Shuffle
from ..plan.resample.core import Resample
from ..plan.resample.pool import Pool
from ..plan.resample.resize import Resize
from ..plan.steps import Stepwise, is_stepwise
from ..plan.table import Tabulated
from ..reference import evaluate, window_scales
from ..reference.pointwise import ACTIVATIONS
from ..runtime.weights import Array, Weight
from ..spec import Spec
from .comparing import in_runs, largest, largest_error

OF_MAGNITUDE = 5e-5  # one float32 convolution or filter, times max(|x| conv |w| + |bias|)
OF_WINDOW = 1e-3  # the same, times what the output's own window holds
ON_UNIT_NORMAL = 2e-5  # the same on unit-normal data, times max|y|
OF_ACTIVATION = 2e-6  # times the output, where an activation rounds
NETWORK = 1e-4  # times max|y|
FLOAT64 = 1e-12
# Below the normal numbers, each rounding loses a fixed step and not a share of the value.
_SUBNORMAL_STEPS = 2**16
_COUNTING_BITS = 8  # weights that are multiples of 1/256 count exactly
_ENOUGH_OUTPUTS = 64  # among fewer, max|y| may be small by chance
_ENOUGH_PIXELS = 16
_ROUNDINGS_IN_AN_OP = 10  # about how far its sums err, against its result's own rounding
_RESIZE_ROUNDINGS = 8  # on each axis: of a cubic's 4 taps, whose weights' magnitudes sum to over 1

_MOVES = Shuffle | Concat | Copy


def tolerance(
    spec: Spec,
    graph: Graph,
    inputs: Sequence[Array],
    arrays: Mapping[str, Array],
    y: Array,
    unit_normal: bool,
) -> Array | float:
    """The error allowed in each element of the reference's `y`, or in all of them."""
    if only := lone_sum(graph):
        return _by_window(spec, only, inputs, arrays, y, unit_normal)
    rounding = [node for node in graph.nodes if rounds(node)]
    if not rounding:
        # Where 0 and -0 tie for a maximum, either may win.
        has_ties = any(isinstance(n, Pool) or n.sources[0].quantize for n in graph.nodes)
        ties = y.dtype.kind == "f" and has_ties
        return math.ulp(0) if ties else 0.0
    if len(graph.nodes) == 1 and isinstance(node := rounding[0], Resample):
        return _of_resampling(node, inputs[list(spec.inputs).index(node.sources[0].name)])
    dtypes = {tensor.dtype for node in rounding for tensor in (*node.sources, node.output)}
    share, dtype = (NETWORK, "float32") if "float32" in dtypes else (FLOAT64, "float64")
    bound = max(share * largest(y), _underflow(dtype)) if y.dtype.kind == "f" else 1.0
    return max(bound, _spread_of_ties(spec, graph, inputs, arrays, y, share))


def lone_sum(graph: Graph) -> Conv | Filter | None:
    """The kernel's op, if it is one float convolution or filter."""
    match graph.nodes:
        case [Conv() | Filter() as node] if np.dtype(node.sources[0].dtype).kind == "f":
            return node
    return None


def sets_no_scale(graph: Graph, y: Array) -> bool:
    """Whether max|y| may be nothing by chance, as for a pixel less its own blur."""
    return len(graph.nodes) > 1 and y.size < _ENOUGH_PIXELS * graph.outputs[0].tensor.channels


def blame_on_data(
    spec: Spec,
    graph: Graph,
    inputs: Sequence[Array],
    arrays: Mapping[str, Array],
    allowed: Array | float,
) -> str:
    """A clause that says why no kernel could meet the bound on this data, or nothing."""
    inner = (node.output for node in graph.nodes[:-1] if rounds(node))
    dtypes = {t.name: np.dtype(t.dtype) for t in inner if np.dtype(t.dtype).kind == "f"}
    if not dtypes:
        return ""
    peaks = dict.fromkeys(dtypes, 0.0)

    def store(name: str, values: Array) -> Array:
        if name not in dtypes:
            return values
        peaks[name] = max(peaks[name], largest(values))
        return values.astype(dtypes[name]).astype(values.dtype)

    moved = largest_error(*evaluate(spec, inputs, arrays, store), *evaluate(spec, inputs, arrays))
    for name, peak in peaks.items():
        limits = np.finfo(dtypes[name])
        if peak and not float(limits.tiny) <= peak <= float(limits.max):
            return f"; the largest value of {name} is {peak:.2g}, outside {limits.dtype}'s range"
    if (
        moved > np.max(allowed) / _ROUNDINGS_IN_AN_OP
        and np.dtype(graph.outputs[0].tensor.dtype).kind == "f"
    ):
        return f"; with these weights, rounding each op's result alone moves it by {moved:.2g}"
    return ""


def _by_window(
    spec: Spec,
    node: Conv | Filter,
    inputs: Sequence[Array],
    arrays: Mapping[str, Array],
    y: Array,
    unit_normal: bool,
) -> Array:
    single = y.dtype == np.float32
    of_magnitude, of_window, of_activation = (
        (OF_MAGNITUDE, OF_WINDOW, OF_ACTIVATION) if single else (FLOAT64,) * 3
    )
    # The window's scale counts one tap of each channel. With thousands, the mere rounding of
    # the result can exceed a share of that, so a plain sum's own error is always allowed.
    of_sum = min(math.prod(node.weight.kernel) * float(np.finfo(y.dtype).epsneg), of_magnitude)
    exact_below = _exact_below(node, inputs[list(spec.inputs).index(node.sources[0].name)], arrays)
    activation = node.activation if isinstance(node, Conv) else None
    allowed, magnitude = np.empty_like(y), 0.0
    with np.errstate(all="ignore"):
        for index, magnitudes, windows in window_scales(spec, inputs, arrays):
            magnitude = max(magnitude, largest(magnitudes))
            own = np.maximum(of_window * windows, of_sum * magnitudes) + _underflow(y.dtype.name)
            allowed[index] = np.where(magnitudes < exact_below, 0, own)
        overall = of_magnitude * magnitude
        if single and unit_normal and not activation and y.size >= _ENOUGH_OUTPUTS:
            overall = min(overall, ON_UNIT_NORMAL * largest(y))
        np.fmin(allowed, max(overall, _underflow(y.dtype.name)), out=allowed)
        if activation and _activation_rounds(node):
            if activation.slope:
                allowed *= max(largest(_values(activation.slope, arrays)), 1)
            else:
                _widen_where_steep(allowed, spec, inputs, arrays)
            for bounds, outputs in zip(in_runs(allowed), in_runs(y), strict=True):
                bounds += of_activation * np.abs(np.nan_to_num(outputs, posinf=0, neginf=0))
    return allowed


def _of_resampling(node: Resample, x: Array) -> float:
    """A few roundings for each tap on each axis. The output may be far less than its taps."""
    taps = sum(window.kernel for window in node.windows) if isinstance(node, Pool) else 0
    share = (taps + _RESIZE_ROUNDINGS * node.output.rank) * float(np.finfo(x.dtype).eps)
    return share * largest(x) + _underflow(x.dtype.name)


def _widen_where_steep(
    allowed: Array, spec: Spec, inputs: Sequence[Array], arrays: Mapping[str, Array]
) -> None:
    """To how far the activation moves, when its sum is as far off as `allowed` says."""
    [op] = (op for op in spec.ops if op.name in spec.outputs)
    assert isinstance(op, Activated) and op.activation
    function, argument = ACTIVATIONS[op.activation.kind], op.activation.argument
    bare = op.model_copy(update={"activation": None})
    [sums] = evaluate(replace(spec, ops=(bare,)), inputs, arrays)
    for bounds, run in zip(in_runs(allowed), in_runs(sums), strict=True):
        steps = np.outer((-1, 0, 1), bounds).astype(np.float64)
        below, middle, above = function(run + steps, argument)
        np.fmax(bounds, np.fmax(abs(below - middle), abs(above - middle)), out=bounds)


def _exact_below(node: Conv | Filter, x: Array, arrays: Mapping[str, Array]) -> float:
    """The magnitude below which the op counts: its sums are exact in any order. Else 0."""
    if isinstance(node, Conv) and (node.algorithm == "winograd" or _activation_rounds(node)):
        return 0
    if isinstance(node, Filter) and node.border_value % 1:
        return 0
    terms = [node.weight, *([node.bias] if isinstance(node, Conv) and node.bias else [])]
    for bits in range(_COUNTING_BITS + 1):
        if all(_are_whole(part, bits) for weight in terms for part in _parts(weight, arrays)):
            return math.ldexp(1, np.finfo(x.dtype).nmant + 1 - bits) if _are_whole(x) else 0
    return 0


def _are_whole(values: Array, bits: int = 0) -> bool:
    """Whether all are multiples of 2^-bits, or not finite."""
    with np.errstate(all="ignore"):
        return not any((np.ldexp(run, bits) % 1 > 0).any() for run in map(np.abs, in_runs(values)))


def _values(weight: Weight, arrays: Mapping[str, Array]) -> Array:
    return arrays[weight.name] if weight.values is None else weight.listed


def _parts(weight: Weight, arrays: Mapping[str, Array]) -> Iterable[Array]:
    """Its values. All products of three factors might not fit in memory at once."""
    if not weight.factored or len(weight.kernel) < 3:
        return [_values(weight, arrays)]
    deep, down, across = map(np.unique, weight.factors)
    return (np.outer(factor * down, across) for factor in deep)


def _activation_rounds(node: Node) -> bool:
    activation = node.activation if isinstance(node, Conv) else None
    return activation is not None and activation.kind not in ("relu", "relu6", "clip", "abs")


def _underflow(dtype: str) -> float:
    return _SUBNORMAL_STEPS * float(np.finfo(dtype).smallest_subnormal)


def rounds(node: Node) -> bool:
    """Whether its result depends on the precision and order of float arithmetic."""
    if isinstance(node, Stepwise | Tabulated):
        return False
    if isinstance(node, Conv) and node.is_exact:
        return bool(node.weight_scale) and not (
            node.output.quantize or is_stepwise(node.activation)
        )
    if isinstance(node, Converted):
        is_in_doubles = all(tensor.quantize for tensor in (*node.sources, node.output))
        return not is_in_doubles and any(map(rounds, node.parts))
    if isinstance(node, Cast):
        return node.scale != 1
    if isinstance(node, Pool):
        return node.averages
    if isinstance(node, Resize):
        return node.interpolation.mode != "nearest"
    if isinstance(node, Reduce):
        return node.kind in ("mean", "sum")
    return not isinstance(node, _MOVES) and np.dtype(node.output.dtype).kind == "f"


def _spread_of_ties(
    spec: Spec,
    graph: Graph,
    inputs: Sequence[Array],
    arrays: Mapping[str, Array],
    y: Array,
    share: float,
) -> float:
    """How far `y` moves if values near a tie round the other way in the casts to integers.

    Ops after such a cast can make more than one step of it, and so can a 32-bit result.
    """
    after_rounding: set[str] = set()
    casts = set()
    for node in graph.nodes:
        if rounds(node) or any(source.name in after_rounding for source in node.sources):
            after_rounding.add(node.name)
            if isinstance(node, Cast) and np.dtype(node.output.dtype).kind in "iu":
                casts.add(node.name)
            if node.output.quantize and not all(source.quantize for source in node.sources):
                casts.add(node.name)
    if not casts or (casts == {graph.outputs[0].name} and y.itemsize < 4):
        return 0.0

    def nudged_op(op: Any, factor: float) -> Any:
        if op.quantize:
            return op.model_copy(update={"quantize": nudged_scale(op.quantize, factor)})
        return nudged_scale(op, factor)

    def nudged_scale(part: Any, factor: float) -> Any:
        return part.model_copy(update={"scale": part.scale * factor})

    def nudged(factor: float) -> Array:
        ops = tuple(nudged_op(op, factor) if op.name in casts else op for op in spec.ops)
        return evaluate(replace(spec, ops=ops), inputs, arrays)[0]

    return largest_error(nudged(1 + share), nudged(1 - share))
