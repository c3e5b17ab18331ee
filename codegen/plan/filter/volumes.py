"""A volume's separable filter as passes: across and down each slice, and then along the depth.

Integers are summed as floats that hold them exactly, so their bits are the same on every target.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ...graph.nodes import Node, Tensor
from ..arithmetic import REALS, Span
from ..chain import Chain
from ..formula import VALUE
from ..pointwise import Pointwise

if TYPE_CHECKING:
    from ...ops.filter import Filter

_Step = tuple[tuple[int, ...], int]  # axes that are summed together, and the divisor of those sums
_NAMES = ("deep", "down", "across")


@dataclass(frozen=True, kw_only=True)
class Quotient(Pointwise):
    """Of whole numbers, to the nearest and with halves rounded up."""

    divisor: int

    def extend_chain(self, chain: Chain, value: Tensor) -> Chain:
        if self.divisor == 1:
            return chain
        rounder = 1.5 * 2.0**self.real.fraction_bits
        untied = VALUE if self.divisor % 2 else VALUE + 0.5
        return chain.then("divide", untied * (1 / self.divisor) + rounder - rounder)


def passes(node: "Filter") -> tuple[Node, ...]:
    source = node.sources[0]
    steps: list[_Step] = [((2,), 1 << node.row_qbits), ((1,), 1 << node.slice_qbits)]
    if not node.row_qbits:
        steps = [((1, 2), 1 << node.slice_qbits)]
    steps.append(((0,), node.divisor << node.qbits))
    dtype = source.dtype if source.dtype in REALS else _exact_dtype(node, steps)

    nodes: list[Node] = []

    def latest() -> Tensor:
        return nodes[-1].output if nodes else source

    def divide(divisor: int, dtype: str, name: str) -> None:
        if divisor > 1 or dtype != latest().dtype:
            output = replace(latest(), name=f"{node.name} ({name})", dtype=dtype)
            nodes.append(
                Quotient(
                    op=node.op,
                    origin=node.origin,
                    sources=(latest(),),
                    output=output,
                    divisor=divisor,
                )
            )

    divide(1, dtype, "as floats")
    fill = node.border_value
    for axes, divisor in steps:
        own = _one_pass(node, axes, latest(), fill)
        is_idle = set(own.stride) == set(own.weight.shape) == set(own.weight.values or ()) == {1}
        if not is_idle or (axes == (0,) and not nodes):
            nodes.append(own)
        divide(divisor, node.output.dtype if axes == (0,) else dtype, f"{_NAMES[axes[0]]}, rounded")
        fill *= math.prod(node.weight.factors[axis].sum().item() for axis in axes)
        fill = (fill + divisor // 2) // divisor if divisor > 1 else fill
    return (*nodes[:-1], replace(nodes[-1], output=node.output))


def _one_pass(node: "Filter", axes: tuple[int, ...], source: Tensor, fill: float) -> "Filter":
    name = f"{node.name} ({' and '.join(_NAMES[axis] for axis in axes)})"
    own = [
        (node.weight.factors[axis], node.stride[axis], node.output.extents[axis])
        if axis in axes
        else (np.ones(1), 1, source.extents[axis])
        for axis in range(3)
    ]
    lists, stride, extents = zip(*own, strict=True)
    is_factored = len(axes) > 1
    weight = replace(
        node.weight,
        name=f"{name}.weight",
        shape=tuple(map(len, lists)),
        dtype=source.dtype,
        values=tuple(
            (np.concatenate(lists) if is_factored else lists[axes[0]]).astype(float).tolist()
        ),
        factored=is_factored,
    )
    return replace(
        node,
        sources=(source,),
        output=replace(source, name=name, extents=extents),
        weight=weight,
        stride=stride,
        border_value=fill,
        qbits=0,
        row_qbits=0,
        slice_qbits=0,
        divisor=1,
    )


def _exact_dtype(node: "Filter", steps: list[_Step]) -> str:
    """float32 if that holds each sum with a half added, and the divisions are exact."""
    span = Span.of(node.sources[0].dtype)
    largest = max(-span.low, span.high)
    for axes, divisor in steps:
        largest *= math.prod(float(np.abs(node.weight.factors[axis]).sum()) for axis in axes)
        if largest >= 2 ** REALS["float32"].fraction_bits or divisor.bit_count() > 1:
            return "float64"
        largest = math.ceil(largest / divisor)
    return "float32"
