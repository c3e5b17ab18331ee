"""How accurate Winograd's tiles must be for a whole network to keep its error bound.

The weights are not known yet, so this estimates the error of a badly conditioned draw of them. The
constants are fitted to the worst of many random networks, from 8 to 64 channels and to 100 layers.
"""

import math
from functools import lru_cache
from statistics import fmean

from ..lowering import Lowering

# The bound over a layer's error for each unit of error gain, both as shares of the largest output.
_BUDGETS = {"float32": 1e-4 / 1e-7, "float64": 1e-12 / 2e-16}
# In a narrow network the signal shrinks faster than its errors do: by this over the channels, in
# the logarithm of their variance, at each activation.
_NARROW_GROWTH = 3
# tanh caps the largest output but not the errors, and at any width it magnifies them.
_TANH_VARIANCE, _TANH_GROWTH = 11, 0.075
_MOST_VARIANCE = 1e12


@lru_cache(maxsize=2)  # every layer asks
def most_error_gain(lowering: Lowering, dtype: str) -> float:
    """That every convolution's tiles may have."""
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
