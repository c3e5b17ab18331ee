"""Where a root, a logarithm or a division takes a sum near zero, and so magnifies its rounding."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..graph.nodes import Graph, Node
from ..ops.activation import Activate
from ..ops.combine import Combine
from ..ops.weighted_sum import WeightedSum
from ..reference import evaluate, trace
from ..runtime.weights import Array
from ..spec import Spec
from .accuracy import FLOAT64, NETWORK, lone_sum, rounds
from .comparing import largest

_NEARER_ZERO = 1e-3
_MARGIN = 2

Nudge = Callable[[Array, float], Array]  # of values, which may be so far off


@dataclass(frozen=True)
class Doubt:
    """For each element of an output."""

    spread: Array
    may_be_undefined: Array  # whether it is finite, and how it is not, depends on rounding

    def settled(self, actual: Array, expected: Array) -> Array:
        """`expected`, but agreeing with `actual` where only rounding makes either not finite."""
        undefined = ~(np.isfinite(actual) & np.isfinite(expected))
        return np.where(undefined & self.may_be_undefined, actual, expected)


def doubt_near_poles(
    spec: Spec, graph: Graph, inputs: Sequence[Array], arrays: Mapping[str, Array]
) -> Doubt | None:
    """What becomes of the one output when those sums are as far off as an output may be."""
    if not (sums := _sums_before_poles(graph)):
        return None
    errors = dict.fromkeys(sums, 0.0)

    def measure(name: str, values: Array) -> Array:
        if name in sums:
            errors[name] = (NETWORK if sums[name] == "float32" else FLOAT64) * largest(values)
        return values

    def nudged(nudge: Nudge, name: str, values: Array) -> Array:
        return nudge(values, errors[name]) if name in sums else values

    trace(spec, inputs, arrays, measure)
    [y] = evaluate(spec, inputs, arrays)
    spread, differs = np.zeros(y.shape), np.zeros(y.shape, bool)
    for nudge in _NUDGES:
        [other] = evaluate(spec, inputs, arrays, partial(nudged, nudge))
        finite = np.isfinite(other) & np.isfinite(y)
        differs |= ~finite & (other != y) & ~(np.isnan(other) & np.isnan(y))
        moved = np.subtract(other, y, out=np.zeros(y.shape), where=finite, dtype=np.float64)
        spread = np.maximum(spread, _MARGIN * abs(moved))
    # A lone convolution's bound is its window's, and allows for a steep activation already.
    return Doubt(spread * (not lone_sum(graph)), differs)


_NUDGES: tuple[Nudge, ...] = (
    lambda x, error: x + error,
    lambda x, error: x - error,
    lambda x, error: np.where(abs(x) < error, x * _NEARER_ZERO, x),
    lambda x, error: np.where(abs(x) < error, 0, x),
)


def _sums_before_poles(graph: Graph) -> dict[str, str]:
    """Their names and types."""
    nodes, sums = {node.name: node for node in graph.nodes}, {}
    pending, seen = [name for node in graph.nodes for name in _taken_to_poles(node)], set()
    while pending:
        if (name := pending.pop()) in seen or name not in nodes:
            continue
        seen.add(name)
        if _may_cancel(node := nodes[name]):
            sums[name] = node.output.dtype
        else:
            pending += (source.name for source in node.sources)
    return sums


def _taken_to_poles(node: Node) -> Iterator[str]:
    if isinstance(node, Combine) and node.op == "divide":
        yield from (source.name for source in node.sources[1:])
    if isinstance(node, Activate | WeightedSum) and (function := node.activation):
        is_root = function.kind == "power" and (
            function.constants[0] % 1 or function.constants[0] < 0
        )
        if is_root or function.kind in ("sqrt", "log"):
            yield node.name


def _may_cancel(node: Node) -> bool:
    if isinstance(node, Combine):
        return rounds(node) and node.op in ("add", "subtract")
    return rounds(node) and not isinstance(node, Activate)
