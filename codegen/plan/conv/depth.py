"""How accurate Winograd's tiles must be for a whole network to keep its error bound.

The weights are not known yet, so this estimates the error of a badly conditioned draw of them. The
constants are fitted to the worst of many random networks, from 8 to 64 channels and to 100 layers.
"""

import math
from collections import defaultdict
from functools import lru_cache
from itertools import islice
from statistics import fmean

from ...graph.nodes import Node
from ..lowering import Lowering

# The bound over a layer's error for each unit of error gain, both as shares of the largest output.
_BUDGETS = {"float32": 1e-4 / 1e-7, "float64": 1e-12 / 2e-16}
# In a narrow network the signal shrinks faster than its errors do: by this over the channels, in
# the logarithm of their variance, at each activation.
_NARROW_GROWTH = 3
# tanh caps the largest output but not the errors, and at any width it magnifies them.
_TANH_VARIANCE, _TANH_GROWTH = 11, 0.075
_MOST_VARIANCE = 1e12
# Of an error, at each activation, in ResNets, RegNets and MobileNets whose norms have seen data.
_NORMED_GROWTH = 1.1
_MOST_ACTIVATIONS = 1000
_EARLY_LAYERS = 4
_LEAST_EARLY_GAIN = 9  # below this, later layers err more than the early ones


def most_error_gain(lowering: Lowering, node: Node, dtype: str) -> float:
    """That the tiles of this convolution may have."""
    shared, early = _shared_gain(lowering, dtype), _early_layers(lowering).get(node.name)
    if early is None:
        return shared
    return min(shared, max(_BUDGETS[dtype] / _NORMED_GROWTH**early, _LEAST_EARLY_GAIN))


@lru_cache(maxsize=2)  # every layer asks
def _early_layers(lowering: Lowering) -> dict[str, int]:
    """The first of those that could take Winograd, each with the activations that come after it.

    Batch norms can't be seen, since they are folded into the weights. They magnify errors more than
    is allowed for elsewhere, and most of all those of these layers, whose accuracy costs little.
    """
    nodes, after = lowering.placement.nodes, defaultdict[str, int](int)
    for node in reversed(nodes):
        after[node.name] += bool(getattr(node, "activation", None))
        for source in node.sources:
            after[source.name] = max(after[source.name], after[node.name])
    wide = (n for n in nodes if n.op.startswith("conv") and math.prod(n.weights[0].shape[2:]) > 1)
    return {n.name: min(after[n.name], _MOST_ACTIVATIONS) for n in islice(wide, _EARLY_LAYERS)}


@lru_cache(maxsize=2)
def _shared_gain(lowering: Lowering, dtype: str) -> float:
    variances: dict[str, float] = {}  # of each tensor's error, in units of one layer's
    layers: dict[str, tuple[int, int]] = {}  # the width and groups of the one that it comes from
    for node in lowering.placement.nodes:
        sources = [variances.get(source.name, 0) for source in node.sources]
        # A skip connection dilutes the errors of its branch.
        is_sum = node.op in ("add", "subtract")
        variance = fmean(sources) if is_sum else max(sources)
        width, groups = layers.get(node.sources[0].name, (node.output.channels, 1))
        if node.op.startswith("conv"):
            # Groups that the layer before did not mix either are networks of their own.
            apart, groups = math.gcd(groups, node.weights[0].groups), node.weights[0].groups
            # An image's few channels are no bottleneck, as they bring no error.
            width = (node.sources[0] if variance else node.output).channels // apart
            variance += 1
        if activation := getattr(node, "activation", None):
            if activation.kind == "tanh":
                variance = (variance + _TANH_VARIANCE) * math.exp(_TANH_GROWTH)
            else:
                variance *= math.exp(_NARROW_GROWTH / width)
        variances[node.name], layers[node.name] = min(variance, _MOST_VARIANCE), (width, groups)
    return _BUDGETS[dtype] / math.sqrt(max(variances.values()) or 1)
