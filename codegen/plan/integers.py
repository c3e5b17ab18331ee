"""Arithmetic and casts from integers to integers, which have no need of floating point."""

from dataclasses import dataclass

import numpy as np

from ..graph.nodes import Arithmetic, Cast, Node
from ..targets import Target
from .stage import Core, Source, Stage

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*"}
_NARROWEST_FIRST = [np.iinfo(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
_NARROWEST_VECTOR = 16


@dataclass(frozen=True)
class Saturating(Core):
    template = "integers.c.j2"

    sources: int
    operator: str | None  # between the sources, in C
    source_dtype: str
    exact_dtype: str  # holds any result before it saturates
    output_dtype: str
    low: int | None  # None where no result can pass the limit
    high: int | None
    channels: int
    planes: int
    pixel_bytes: tuple[int, ...]  # in one plane: of each source, then of the output
    blocks: tuple[int, ...]  # elements; a run takes the first that fits, and the last one overlaps

    @property
    def cycles_per_pixel(self) -> float:
        return sum(self.pixel_bytes) * self.planes / _NARROWEST_VECTOR / 2

    def describe(self) -> dict[str, object]:
        return {"core": "elementwise", "computes_in": self.exact_dtype}


def stays_integer(node: Node) -> bool:
    exact = isinstance(node, Arithmetic) or (isinstance(node, Cast) and node.scale == 1)
    return exact and all(np.dtype(t.dtype).kind in "iu" for t in (*node.sources, node.output))


def lower_integers(node: Node, planar: bool, target: Target) -> Stage:
    tensors, output = (*node.sources, node.output), node.output
    operator = _OPERATORS[node.kind] if isinstance(node, Arithmetic) else None
    least, most = _extremes(operator, node.sources[0].dtype)
    exact = next(kind for kind in _NARROWEST_FIRST if kind.min <= least and most <= kind.max)
    limits = np.iinfo(output.dtype)
    planes = output.channels if planar else 1
    narrowest = min(tensor.element_bytes for tensor in tensors)
    vector_sizes = dict.fromkeys((target.vector_bytes, _NARROWEST_VECTOR))
    core = Saturating(
        sources=len(node.sources),
        operator=operator,
        source_dtype=node.sources[0].dtype,
        exact_dtype=exact.dtype.name,
        output_dtype=output.dtype,
        low=limits.min if least < limits.min else None,
        high=limits.max if most > limits.max else None,
        channels=output.channels,
        planes=planes,
        pixel_bytes=tuple(t.channels // planes * t.element_bytes for t in tensors),
        blocks=tuple(size // narrowest for size in vector_sizes),
    )
    sources = tuple(Source(source) for source in node.sources)
    return Stage(ops=(node.name,), core=core, sources=sources, output=output)


def _extremes(operator: str | None, dtype: str) -> tuple[int, int]:
    """Bounds on the values of `dtype`, and on what the operator makes of two of them."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return {
        None: (low, high),
        "+": (2 * low, 2 * high),
        "-": (low - high, high - low),
        "*": (low * high, max(low * low, high * high)),
    }[operator]
