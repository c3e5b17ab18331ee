"""Where a kernel's output lies on its input."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...expression import evaluate
from ...graph import Graph
from ...graph.nodes import Node, Port
from ...ops.convolution import Conv
from ...ops.filter import Filter
from ...plan.move.copy import Copy
from ...plan.resample.pool import Pool
from ...plan.resample.resize import Resize, position
from ...runtime.weights import Array


@dataclass(frozen=True)
class Placement:
    """Along one axis, the centre of output pixel i is at `start + step * i` in the input."""

    start: float = 0
    step: float = 1
    blends: bool = False  # whether an op mixes neighbouring pixels

    def then(self, later: "Placement") -> "Placement":
        start = self.start + self.step * later.start
        return Placement(start, self.step * later.step, self.blends or later.blends)


def followed_input(graph: Graph, output: Port) -> int:
    """The first of the inputs that `output` is computed from."""
    first = {port.name: index for index, port in enumerate(graph.inputs)}
    for node in graph.nodes:
        first[node.name] = min(first[source.name] for source in node.sources)
    return first[output.name]


def placement(
    graph: Graph, arrays: Mapping[str, Array], input: Port, output: Port, axis: int
) -> Placement:
    """`graph` has all its sizes.

    An op of several sources lies where the first does that comes from `input` and is not broadcast.
    """
    placements = {input.name: Placement()}
    for node in (part for whole in graph.nodes for part in whole.parts):
        if sources := [source for source in node.sources if source.name in placements]:
            source = min(sources, key=lambda source: source.is_one_pixel)
            own = _own(replace(node, sources=(source,)), arrays, axis)
            placements[node.name] = placements[source.name].then(own)
    return placements[output.name]


def _own(node: Node, arrays: Mapping[str, Array], axis: int) -> Placement:
    """All that this package knows of the ops."""
    if isinstance(node, Copy):
        return Placement(evaluate(node.axes[axis].start, {}), node.axes[axis].step)
    before, after = (evaluate(t.extents[axis], {}) for t in (node.sources[0], node.output))
    if isinstance(node, Pool):
        pooled = node.windows[axis]
        start = (pooled.extent - 1) / 2 - evaluate(pooled.margins(before, after)[0], {})
        return Placement(start, pooled.stride, pooled.kernel > 1)
    if isinstance(node, Resize):
        how = node.interpolation
        at = position(how.coordinates, how.scales[axis], before, after)
        pitch, first, divisor = (evaluate(part, {}) for part in at)
        start = first / divisor
        if how.mode == "nearest" and how.rounding in ("floor", "ceil"):
            # Rounding one way moves the picture by the mean of what is rounded off.
            sign, grid = 1 if how.rounding == "floor" else -1, math.gcd(pitch, divisor)
            start -= sign * (sign * first % grid + (divisor - grid) / 2) / divisor
        return Placement(start, pitch / divisor, how.mode != "nearest")
    # The others cover the same ground as their source.
    if not isinstance(node, Conv | Filter) or node.flattens:
        step = before / after
        return Placement((step - 1) / 2, step)

    # Taps of zero don't count, so that a kernel that only shifts or crops moves the mask too.
    weight = node.weight
    values = arrays[weight.name] if weight.values is None else weight.listed
    from_last = axis - node.output.rank
    side = weight.shape[from_last]
    taps = np.flatnonzero(np.moveaxis(values, from_last, 0).reshape(side, -1).any(axis=1))
    first, last = (int(taps[0]), int(taps[-1])) if taps.size else (0, side - 1)
    middle, blends = (first + last) / 2, first < last
    if isinstance(node, Filter):
        return Placement(middle - side // 2, node.stride[axis], blends)
    window = node.windows[axis]
    assert not isinstance(window.padding, str)
    shift = middle * window.dilation - window.padding[0]
    if node.transposed:
        return Placement(-shift / window.stride, 1 / window.stride, blends)
    return Placement(shift, window.stride, blends)
