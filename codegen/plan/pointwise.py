"""Ops that work on each element alone: as a chain in another op's store, or as their own stage."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..expression import ceil_div
from ..graph.nodes import Footprint, Node, Pair, Tensor
from ..runtime.weights import Weight
from .arithmetic import REALS, Real
from .chain import Chain, chain_cycles
from .finish import Finish
from .formula import ARGUMENT
from .integers import Exact, integer_stage, stays_in_integers
from .lowering import Lowering
from .runs import Runs
from .stage import Core, Grain, Source, Stage, Stepping


@dataclass(frozen=True, kw_only=True)
class Pointwise(Node):
    takes_views = True
    takes_sources = True

    @abstractmethod
    def extend_chain(self, chain: Chain, value: Tensor) -> Chain:
        """`value` is the source that the vector holds."""

    @property
    def exact_steps(self) -> tuple[Exact, ...] | None:
        """What it does to whole numbers before they saturate, if it has no need of floats."""
        return None

    @property
    def real(self) -> Real:
        """float32 where that is exact for integers, and rounds no more than the result does."""
        kinds = (np.dtype(tensor.dtype) for tensor in (self.sources[0], self.output))
        narrow = all(kind == np.float32 or kind.itemsize <= 2 for kind in kinds)
        return REALS["float32" if narrow else "float64"]

    @property
    def same_layout(self) -> tuple[Tensor, ...]:
        return tuple(source for source in self.sources if source not in self.interleaved)

    @property
    def interleaved(self) -> tuple[Tensor, ...]:
        return tuple(source for source in self.sources if is_spread_pixel(source, self.output))

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        return Footprint()

    def lower(self, lowering: Lowering) -> list[Stage]:
        """With the pointwise ops that lead to it, so that their results stay in registers."""
        in_integers = stays_in_integers(self, lowering)

        def may_join(node: Node) -> bool:
            if not isinstance(node, Pointwise) or _is_broadcast(node.output, self.output):
                return False
            if in_integers:
                return stays_in_integers(node, lowering)
            is_as_stored = node.output.dtype == self.real.dtype or node.output.quantize is not None
            return node.real == self.real and is_as_stored

        joined = lowering.leading_to(self, may_join)
        nodes = [node for node in joined if isinstance(node, Pointwise)]
        if in_integers:
            return [integer_stage(nodes, lowering)]
        ending = _ending(nodes, lowering, self.real, _joined_chain(nodes), staged=False)
        return [ending.stage(PointwiseCore(ending.finish))]

    def follows(self, value: Tensor, real: Real) -> bool:
        """Whether it can join the chain on a vector of `real` that holds `value`."""
        in_order = self.sources[0] == value or len(self.sources) == 2
        is_full = not _is_broadcast(value, self.output)
        return in_order and is_full and self.takes(value, real) and self.real == real

    def takes(self, value: Tensor, real: Real) -> bool:
        """Whether a vector that is yet to be stored holds exactly what `value` will."""
        return value.dtype == real.dtype


def _joined_chain(nodes: Sequence[Pointwise]) -> Chain:
    reads = Counter(source for node in nodes for source in node.sources)
    chain, value = Chain(), None
    for node in nodes:
        goes_on = value in (node.sources if len(node.sources) == 2 else node.sources[:1])
        if value and reads[value] > goes_on:
            chain = chain.keeping(value)
        if not value or not goes_on:
            value = node.sources[0]
            chain = chain.with_operand("load", ARGUMENT, value)
        chain, value = node.extend_chain(chain, value), node.output
    return chain


def is_spread_pixel(operand: Tensor, output: Tensor) -> bool:
    return operand.is_one_pixel and not output.is_one_pixel


def _is_broadcast(operand: Tensor, output: Tensor) -> bool:
    return operand.channels < output.channels or is_spread_pixel(operand, output)


def operand_source(operand: Tensor, output: Tensor, *steppings: Stepping) -> Source:
    """The steppings are those of the stage: down, across and deep."""
    if is_spread_pixel(operand, output):
        return Source.whole(operand)
    return Source(operand, *(stepping.beside for stepping in steppings))


@dataclass(frozen=True)
class Ending:
    """A node, the pointwise ops after it that its store does too, and that store."""

    nodes: tuple[Node, ...]
    chain: Chain
    finish: Finish

    def stage(
        self, core: Core, *sources: Source, weights: tuple[Weight, ...] = (), step: Pair = (1, 1)
    ) -> Stage:
        """The core's own sources and weights come before those of the chain.

        A step writes this many rows and columns.
        """
        output = self.nodes[-1].output
        rows, columns = (Stepping(scale=count, phases=count) for count in step)
        operands = (operand_source(each, output, rows, columns) for each in self.chain.operands)
        return Stage(
            ops=tuple(node.name for node in self.nodes),
            core=core,
            sources=(*sources, *operands),
            output=output,
            weights=(*weights, *self.chain.parameters),
            rows=rows,
            columns=columns,
        )


def plan_ending(
    node: Node,
    lowering: Lowering,
    real: Real,
    chain: Chain,
    staged: bool = True,
    fuses: bool = True,
) -> Ending:
    """`chain` is what the node itself does in its store."""
    nodes = [node]
    for follower in lowering.followers(node) if fuses else ():
        if not isinstance(follower, Pointwise) or not follower.follows(nodes[-1].output, real):
            break
        chain = follower.extend_chain(chain, nodes[-1].output)
        nodes.append(follower)
    return _ending(nodes, lowering, real, chain, staged)


def _ending(
    nodes: Sequence[Node], lowering: Lowering, real: Real, chain: Chain, staged: bool
) -> Ending:
    output = nodes[-1].output
    finish = Finish(
        real=real,
        lanes=lowering.target.lanes(real.bytes),
        channels=output.channels,
        vector_ops=chain.vector_ops,
        operands=tuple(lowering.access(operand, output) for operand in chain.operands),
        output=lowering.access(output),
        staged=staged,
    )
    return Ending(tuple(nodes), chain, finish)


@dataclass(frozen=True)
class PointwiseCore(Core):
    template = "pointwise.c.j2"

    finish: Finish

    @property
    def runs(self) -> Runs:
        finish = self.finish
        planes = finish.channels if finish.planar else 1
        return Runs(finish.operands, finish.output, planes, planes == 1 or not finish.parameters)

    @property
    def headers(self) -> tuple[str, ...]:
        return ("simd/math.h.j2", *["simd/rearrange.h.j2"] * self.finish.spreads)

    @property
    def packed_bytes(self) -> int:
        return self.finish.packed_bytes

    @property
    def grain(self) -> Grain:
        return self.runs.grain

    @property
    def step_cycles(self) -> float:
        finish = self.finish
        vectors = finish.channels / finish.lanes
        if not finish.planar and not finish.spans_pixels:
            vectors = ceil_div(finish.channels, finish.lanes)
        return (1.5 + chain_cycles(finish.vector_ops)) * vectors

    def describe(self) -> dict[str, object]:
        return {
            "core": "elementwise",
            "computes_in": self.finish.real.dtype,
            "steps": self.finish.steps,
        }
