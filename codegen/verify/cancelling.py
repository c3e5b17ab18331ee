"""Where max|y| is no measure of rounding: a sum can cancel, and a norm or a softmax can magnify."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..graph.nodes import Graph, Tensor
from ..ops.cast import CastOp
from ..ops.linear import Linear
from ..ops.norm import Norm
from ..ops.reduce import Reduce
from ..ops.softmax import Softmax
from ..reference import evaluate
from ..runtime.weights import Array
from ..spec import Spec
from ..spec.models import Op
from .accuracy import FLOAT64, NETWORK, rounds
from .comparing import largest, largest_error

# What a source is taken to be off by, as a share of its largest value.
_NOISE = {"float32": NETWORK / 100, "float64": FLOAT64 / 100}
_SHARED = 1 / 4  # of that, alike in all pixels of a channel, as the rounding of a bias is
_DRAWS = 3  # one might cancel too
_MARGIN = 2


def spread_of_rounding(
    spec: Spec, graph: Graph, inputs: Sequence[Array], arrays: Mapping[str, Array]
) -> float:
    """How far the one output moves when the sources of those ops are off by a few roundings."""
    readers = _sensitive(graph)
    if not readers:
        return 0.0
    # The noise goes in through an op of its own, which no other reader of the source sees.
    ops: list[Op] = []
    shaken: dict[str, Tensor] = {}
    for op in spec.ops:
        if source := readers.get(op.name):
            name = f"{op.name} (source)"
            shaken[name] = source
            copy = CastOp.model_construct(op="cast", name=name, dtype=source.dtype)
            ops.append(copy.model_copy(update={"sources": op.sources}))
            ops.append(op.model_copy(update={"sources": (name,)}))
        else:
            ops.append(op)

    def shaken_output(seed: int) -> Array:
        rng = np.random.default_rng(seed)
        pixel = [1] * graph.rank
        shared = {name: rng.uniform(-1, 1, (t.channels, *pixel)) for name, t in shaken.items()}

        def shake(name: str, values: Array) -> Array:
            if name not in shaken:
                return values
            noise = rng.uniform(-1, 1, values.shape) + _SHARED * shared[name]
            return np.asarray(values + _NOISE[shaken[name].dtype] * largest(values) * noise)

        return evaluate(replace(spec, ops=tuple(ops)), inputs, arrays, shake)[0]

    [y] = evaluate(spec, inputs, arrays)
    return _MARGIN * max(largest_error(shaken_output(seed), y) for seed in range(_DRAWS))


def _sensitive(graph: Graph) -> dict[str, Tensor]:
    """The ops whose source is to be shaken, each with that source.

    A norm and a softmax take their offset out exactly, so an exact source excuses them nothing.
    """
    inexact: set[str] = set()
    readers = {}
    for node in graph.nodes:
        is_inexact = any(source.name in inexact for source in node.sources)
        sums = isinstance(node, Reduce | Linear) and rounds(node)
        if sums or (isinstance(node, Norm | Softmax) and is_inexact):
            readers[node.name] = node.sources[0]
        if is_inexact or rounds(node):
            inexact.add(node.name)
    return readers
