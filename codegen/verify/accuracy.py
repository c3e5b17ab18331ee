"""How far a kernel may be from the reference, and where it first is further."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..graph.nodes import Cast, Concat, Conv, Filter, Graph, Node, Shuffle, Upsample
from ..reference import evaluate, magnitude
from ..runtime.weights import Array
from ..spec import Spec, models

OF_MAGNITUDE = 5e-5  # one float32 convolution or filter, times max(|x| conv |w| + |bias|)
ON_UNIT_NORMAL = 2e-5  # the same on unit-normal data, times max|y|
NETWORK = 1e-4  # times max|y|
FLOAT64 = 1e-12
_ENOUGH_OUTPUTS = 64  # among fewer, max|y| may be small by chance
_ENOUGH_PIXELS = 16

_MOVES = Shuffle | Concat | Upsample


def tolerance(
    spec: Spec, graph: Graph, x: Array, arrays: Mapping[str, Array], y: Array, unit_normal: bool
) -> float:
    """The largest error allowed in any element of the reference's `y`."""
    rounding = [node for node in graph.nodes if _rounds(node)]
    if not rounding:
        return 0.0
    dtypes = {tensor.dtype for node in rounding for tensor in (*node.sources, node.output)}
    single = "float32" in dtypes
    if (scale := magnitude(spec, x, arrays)) is not None:
        bound = scale * (OF_MAGNITUDE if single else FLOAT64)
        only = graph.nodes[0]
        linear = isinstance(only, Filter) or (isinstance(only, Conv) and not only.activation)
        if single and unit_normal and linear and y.size >= _ENOUGH_OUTPUTS:
            return min(bound, ON_UNIT_NORMAL * _largest(y))
        return bound
    share = NETWORK if single else FLOAT64
    bound = share * _largest(y) if y.dtype.kind == "f" else 1.0
    return max(bound, _spread_of_ties(spec, graph, x, arrays, y, share))


def sets_no_scale(graph: Graph, y: Array) -> bool:
    """Whether max|y| may be nothing by chance, as for a pixel less its own blur."""
    return len(graph.nodes) > 1 and y.size < _ENOUGH_PIXELS * graph.output.channels


def first_difference(actual: Array, expected: Array, allowed: float, layout: str) -> str | None:
    """A description of it, if there is one."""
    if not allowed and actual.dtype == expected.dtype:
        bits = f"u{actual.itemsize}"
        wrong = actual.view(bits) != np.ascontiguousarray(expected).view(bits)
    else:
        wrong = ~(_errors(actual, expected) <= allowed) & (actual != expected)
    if actual.dtype.kind == "f":
        wrong &= ~(np.isnan(actual) & np.isnan(expected))
    if not wrong.any():
        return None
    index = np.unravel_index(wrong.argmax(), wrong.shape)
    place = ", ".join(f"{axis}={i}" for axis, i in zip(layout, index, strict=True))
    within = f" within {allowed:.3g}" if allowed else ""
    return (
        f"the first difference is at [{place}]: got {actual[index]!s}, expected "
        f"{expected[index]!s}{within}; {wrong.sum():,} of {wrong.size:,} values differ"
    )


def largest_error(actual: Array, expected: Array) -> float:
    return _largest(_errors(actual, expected))


def _errors(actual: Array, expected: Array) -> Array:
    wide = np.result_type(actual, expected, np.float64)
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(np.subtract(actual, expected, dtype=wide)))


def _largest(values: Array) -> float:
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))


def _rounds(node: Node) -> bool:
    """Whether its result depends on the precision and order of float arithmetic."""
    if isinstance(node, Cast):
        return node.scale != 1
    return not isinstance(node, _MOVES) and np.dtype(node.output.dtype).kind == "f"


def _spread_of_ties(
    spec: Spec, graph: Graph, x: Array, arrays: Mapping[str, Array], y: Array, share: float
) -> float:
    """How far `y` moves if values near a tie round the other way in the casts to integers.

    Ops after such a cast can make more than one step of it, and so can a 32-bit result.
    """
    after_rounding: set[str] = set()
    casts = set()
    for node in graph.nodes:
        if _rounds(node) or any(source.name in after_rounding for source in node.sources):
            after_rounding.add(node.name)
            if isinstance(node, Cast) and np.dtype(node.output.dtype).kind in "iu":
                casts.add(node.name)
    if not casts or (casts == {graph.output.name} and y.itemsize < 4):
        return 0.0

    def nudged(factor: float) -> Array:
        ops = tuple(
            op.model_copy(update={"scale": op.scale * factor})
            if isinstance(op, models.Cast) and op.name in casts
            else op
            for op in spec.ops
        )
        return evaluate(replace(spec, ops=ops), x, arrays).output

    return largest_error(nudged(1 + share), nudged(1 - share))
