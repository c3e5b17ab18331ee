"""Where a kernel's output lies on its input."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...graph import Graph
from ...graph.nodes import Conv, Filter, Node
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


def placement(graph: Graph, arrays: Mapping[str, Array], axis: int) -> Placement:
    """`graph` has all its sizes. An op of several sources lies where its first does."""
    placements = {graph.input.name: Placement()}
    for node in graph.nodes:
        placements[node.name] = placements[node.sources[0].name].then(_own(node, arrays, axis))
    return placements[graph.output.name]


def _own(node: Node, arrays: Mapping[str, Array], axis: int) -> Placement:
    """All that this package knows of the ops."""
    if not isinstance(node, Conv | Filter):
        resize = node.resize[axis]
        assert resize.offset == 0, f"{node.op} crops or pads, so it needs a case of its own"
        step = resize.divisor / resize.scale
        return Placement((step - 1) / 2, step)

    # Taps of zero don't count, so that a kernel that only shifts or crops moves the mask too.
    weight = node.weight
    values = (
        arrays[weight.name] if weight.values is None else np.reshape(weight.values, weight.shape)
    )
    side = weight.shape[axis - 2]
    taps = np.flatnonzero(np.moveaxis(values, axis - 2, 0).reshape(side, -1).any(axis=1))
    first, last = (int(taps[0]), int(taps[-1])) if taps.size else (0, side - 1)
    middle, blends = (first + last) / 2, first < last
    if isinstance(node, Filter):
        return Placement(middle - side // 2, 1, blends)
    window = node.windows[axis]
    assert not isinstance(window.padding, str)
    shift = middle * window.dilation - window.padding[0]
    if node.transposed:
        return Placement(-shift / window.stride, 1 / window.stride, blends)
    return Placement(shift, window.stride, blends)
