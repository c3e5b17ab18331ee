"""Functions of one quantised value, as a table of its 256 results; see templates/table.c.j2."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..graph.nodes import Footprint, Node
from .arithmetic import Real, integer_headers
from .chain import Chain, VectorOp
from .lowering import Lowering
from .pointwise import Pointwise
from .runs import Runs
from .stage import Core, Grain, Source, Stage
from .steps import Stepwise

_ENTRIES = 256
_VECTOR_CYCLES = 16  # sixteen shuffles, each of sixteen entries


@dataclass(frozen=True)
class Column:
    """One op's results, which packing works out. Column 0 is the source's values."""

    real: Real
    vector_ops: tuple[VectorOp, ...]
    source: int
    operands: tuple[int, ...]


@dataclass(frozen=True)
class Lookup(Core):
    template = "table.c.j2"

    columns: tuple[Column, ...]
    runs: Runs
    channels: int
    vector_bytes: int
    includes: tuple[str, ...]

    @property
    def headers(self) -> tuple[str, ...]:
        return ("simd/math.h.j2", *self.includes, "arithmetic/tables.h.j2")

    @property
    def is_dense(self) -> bool:
        return all(each.is_dense(self.channels) for each in (*self.runs.sources, self.runs.output))

    @property
    def packed_bytes(self) -> int:
        return 2 * _ENTRIES

    @property
    def grain(self) -> Grain:
        return self.runs.grain

    @property
    def step_cycles(self) -> float:
        return self.channels * _VECTOR_CYCLES / self.vector_bytes

    def describe(self) -> dict[str, object]:
        return {"core": "table"}


@dataclass(frozen=True, kw_only=True)
class Tabulated(Node):
    """What some pointwise ops without weights make of one quantised source."""

    takes_views = True

    nodes: tuple[Pointwise, ...]

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        return Footprint()

    def lower(self, lowering: Lowering) -> list[Stage]:
        """With the ops after it that read nothing else, as in x * sigmoid(x)."""
        source, nodes, names = self.sources[0], list(self.nodes), [self.name]
        numbers = {source.name: 0} | {node.name: n for n, node in enumerate(nodes, 1)}
        for node in lowering.followers(self):
            if not isinstance(node, Stepwise) or node.weights or not node.output.quantize:
                break
            if any(each.name not in numbers for each in node.sources):
                break
            nodes.append(node)
            names.append(node.name)
            numbers[node.name] = len(nodes)
        numbers[nodes[0].sources[0].name] = 0  # the planner may have given it a copy to read
        output = self.output if len(names) == 1 else nodes[-1].output
        core = Lookup(
            columns=tuple(_column(node, numbers) for node in nodes),
            runs=Runs.of([source], output, lowering),
            channels=output.channels,
            vector_bytes=lowering.target.vector_bytes,
            includes=integer_headers(lowering.target),
        )
        return [Stage(ops=tuple(names), core=core, sources=(Source(source),), output=output)]


def _column(node: Pointwise, numbers: dict[str, int]) -> Column:
    first = node.sources[0]
    chain = node.extend_chain(Chain(), first)
    operands = tuple(numbers[operand.name] for operand in chain.operands)
    return Column(node.real, chain.vector_ops, numbers[first.name], operands)
