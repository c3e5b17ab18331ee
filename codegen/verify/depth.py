"""Makes random weights fit for a deep network.

With plain ones, values die out or overflow, and the layers magnify each rounding until no float32
kernel could come near the reference.
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..plan import Plan
from ..reference import trace
from ..runtime.weights import Array, Weight
from ..spec import Spec
from . import samples

_FEW_LAYERS = 16  # too few for either
# Of a layer's largest value, from 1. Holding it at 1 would make smooth activations chaotic.
_MOST_DRIFT = 32


def steadied(
    spec: Spec,
    plan: Plan,
    inputs: Sequence[Array],
    arrays: Mapping[str, Array],
    drawn: Collection[str],
) -> Mapping[str, Array]:
    """`arrays`, with those that were `drawn` at random made fit for these inputs."""
    layers = {}
    for node in plan.graph.nodes:
        terms = [w for w in node.weights if not w.name.endswith(".slope")]
        floats = all(np.dtype(t.dtype).kind == "f" for t in (*node.sources, node.output))
        if floats and terms and all(w.name in drawn for w in terms):
            layers[node.name] = terms
    if len(layers) <= _FEW_LAYERS:
        return arrays
    # Together the layers are as random as a few, and otherwise pass each channel on.
    share = _FEW_LAYERS / len(layers)
    blended = dict(arrays) | {
        w.name: arrays[w.name] * math.sqrt(share) + _passing_on(w) * math.sqrt(1 - share)
        for terms in layers.values()
        for w in terms
    }
    scaled = dict(blended)

    def level(name: str, values: Array) -> Array:
        if name not in layers or not 0 < (size := np.abs(values).max()) < np.inf:
            return values
        gain = float(np.clip(size, 1 / _MOST_DRIFT, _MOST_DRIFT) / size)
        if values.max() <= 0:  # a ReLU would leave nothing
            gain = -gain
        scaled.update({w.name: blended[w.name] * gain for w in layers[name]})
        return values * gain

    trace(*samples.affordable_corner(spec, plan, inputs), blended, level)
    return scaled


def _passing_on(weight: Weight) -> Array:
    """Gives each output the mean of one channel's window. One tap would not exercise Winograd."""
    array = np.zeros(weight.shape, weight.dtype)
    if weight.axes.startswith(("OI", "IO")):
        channels = np.arange(weight.shape[0])
        array[channels, channels % weight.shape[1]] = 1 / math.prod(weight.shape[2:])
    elif weight.name.endswith(".weight"):
        array[...] = 1 / array.size if weight.is_filter else 1
    return array
