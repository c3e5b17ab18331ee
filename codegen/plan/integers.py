"""Pointwise ops from integers to integers, which have no need of floating point."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..graph.nodes import Node
from .lowering import Lowering
from .runs import Runs
from .stage import Core, Grain, Source, Stage

_NARROWEST_FIRST = [np.iinfo(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
_NARROWEST_VECTOR = 16


@dataclass(frozen=True)
class Exact:
    """An operator on whole numbers, whose extremes lie at those of its operands."""

    c_pattern: str
    compute: Callable[[int, int], int]


CONVERSION = Exact("", lambda value, _: value)


@dataclass(frozen=True)
class Saturating(Core):
    template = "integers.c.j2"

    runs: Runs
    c_pattern: str  # of the result so far and the next source
    exact_dtype: str  # holds any result before it saturates
    low: int | None  # None where no result can pass the limit
    high: int | None
    blocks: tuple[int, ...]  # elements; a run takes the first that fits, and the last one overlaps

    @property
    def grain(self) -> Grain:
        return self.runs.grain

    @property
    def step_cycles(self) -> float:
        pixel_bytes = sum(access.pixel_bytes for access in (*self.runs.sources, self.runs.output))
        return pixel_bytes * self.runs.planes / _NARROWEST_VECTOR / 2

    def describe(self) -> dict[str, object]:
        return {"core": "elementwise", "computes_in": self.exact_dtype}


def lower_integers(node: Node, operator: Exact, lowering: Lowering) -> list[Stage]:
    """Empty unless all tensors are integers, whose rows are alike."""
    output = node.output
    accesses = [lowering.access(tensor, output) for tensor in (*node.sources, output)]
    if not all(np.dtype(a.dtype).kind in "iu" and a.is_dense(output.channels) for a in accesses):
        return []
    if any(not access.pixel_step for access in accesses):
        return []
    given, limits = np.iinfo(node.sources[0].dtype), np.iinfo(output.dtype)
    corners = [operator.compute(*pair) for pair in product((given.min, given.max), repeat=2)]
    least, most = min(corners), max(corners)
    narrowest = min(tensor.element_bytes for tensor in (*node.sources, output))
    vector_sizes = dict.fromkeys((lowering.target.vector_bytes, _NARROWEST_VECTOR))
    core = Saturating(
        runs=Runs(
            tuple(accesses[:-1]), accesses[-1], output.channels if accesses[-1].planar else 1
        ),
        c_pattern=operator.c_pattern,
        exact_dtype=next(k for k in _NARROWEST_FIRST if k.min <= least <= most <= k.max).dtype.name,
        low=limits.min if least < limits.min else None,
        high=limits.max if most > limits.max else None,
        blocks=tuple(size // narrowest for size in vector_sizes),
    )
    sources = tuple(Source(source) for source in node.sources)
    return [Stage(ops=(node.name,), core=core, sources=sources, output=output)]
