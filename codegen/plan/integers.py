"""Pointwise ops from integers to integers, which have no need of floating point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from ..c_text import c_type
from .lowering import Lowering
from .runs import Runs
from .stage import Core, Grain, Source, Stage

if TYPE_CHECKING:
    from .pointwise import Pointwise

_NARROWEST_FIRST = [np.iinfo(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
_NARROWEST_VECTOR = 16
_LARGEST_TERM = 2**14  # of a scale's fraction, so that 16 bits times it stay within 32


@dataclass(frozen=True)
class Exact:
    """An operator on whole numbers, whose extremes lie at those of its operands, or at zero."""

    c_pattern: str
    compute: Callable[..., int]
    is_limit: bool = False  # it changes nothing if it leaves the extremes alone


def at_least(low: int) -> Exact:
    return Exact(f"{{0}} < {low} ? {low} : {{0}}", lambda x: max(x, low), is_limit=True)


def at_most(high: int) -> Exact:
    return Exact(f"{{0}} > {high} ? {high} : {{0}}", lambda x: min(x, high), is_limit=True)


MAGNITUDE = Exact("{0} < 0 ? -{0} : {0}", abs, is_limit=True)


def scaling(scale: float) -> tuple[Exact, ...] | None:
    """Multiplies by a short fraction, and rounds ties to even."""
    factor, divisor = Fraction(scale).as_integer_ratio()
    if max(abs(factor), divisor) > _LARGEST_TERM:
        return None
    bits, below_half = divisor.bit_length() - 1, divisor // 2 - 1
    times = Exact(f"{{0}} * {factor}", lambda x: x * factor)
    nudge = Exact(
        f"{{0}} + {below_half} + ({{0}} >> {bits} & 1)", lambda x: x + below_half + (x >> bits & 1)
    )
    shift = Exact(f"{{0}} >> {bits}", lambda x: x >> bits)
    return (times,) * (factor != 1) + (nudge, shift) * (divisor > 1)


@dataclass(frozen=True)
class Variable:
    """A whole number in the C, and what it can be."""

    name: str
    dtype: str
    low: int
    high: int


@dataclass(frozen=True)
class Statement:
    result: Variable
    c_pattern: str
    operands: tuple[Variable, ...]

    @property
    def c_text(self) -> str:
        cast = f"({c_type(self.result.dtype)})"
        operands = (cast * (each.dtype != self.result.dtype) + each.name for each in self.operands)
        return f"{cast}({self.c_pattern.format(*operands)})"


@dataclass(frozen=True)
class Saturating(Core):
    template = "integers.c.j2"

    runs: Runs
    loaded: tuple[Variable, ...]  # from each source
    statements: tuple[Statement, ...]
    stored: Variable
    blocks: tuple[int, ...]  # elements; a run takes the first that fits, and the last one overlaps

    @property
    def grain(self) -> Grain:
        return self.runs.grain

    @property
    def _variables(self) -> list[Variable]:
        return [*self.loaded, *(statement.result for statement in self.statements)]

    @property
    def step_cycles(self) -> float:
        elements = self.runs.output.pixel_step * self.runs.planes
        return elements * sum(map(_bytes_of, self._variables)) / _NARROWEST_VECTOR / 2

    def describe(self) -> dict[str, object]:
        return {"core": "elementwise", "computes_in": max(self._variables, key=_bytes_of).dtype}


def _bytes_of(variable: Variable) -> int:
    return np.dtype(variable.dtype).itemsize


def stays_in_integers(node: "Pointwise", lowering: Lowering) -> bool:
    """It does if all its tensors are integers, whose rows are alike."""
    output = node.output
    accesses = (lowering.access(tensor, output) for tensor in (*node.sources, output))
    are_alike = all(
        np.dtype(access.dtype).kind in "iu"
        and access.is_dense(output.channels)
        and access.pixel_step
        for access in accesses
    )
    return are_alike and node.exact_steps is not None


class _Program:
    """Each statement takes the narrowest type that holds all that it can meet."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []

    def apply(self, step: Exact, *operands: Variable) -> Variable:
        extremes = ({v.low, v.high, min(max(0, v.low), v.high)} for v in operands)
        cases = [(*case, step.compute(*case)) for case in product(*extremes)]
        least, most = min(map(min, cases)), max(map(max, cases))
        kind = next(each for each in _NARROWEST_FIRST if each.min <= least <= most <= each.max)
        low, high = min(case[-1] for case in cases), max(case[-1] for case in cases)
        if step.is_limit and all(x == y for x, y in cases):
            return operands[0]
        result = Variable(f"v{len(self.statements)}", kind.dtype.name, low, high)
        self.statements.append(Statement(result, step.c_pattern, operands))
        return result

    def carry_out(self, node: "Pointwise", value: Variable, *others: Variable) -> Variable:
        limits = np.iinfo(node.output.dtype)
        for turn in range(max(len(others), 1)):
            for step in node.exact_steps or ():
                value = self.apply(step, value, *others[turn : turn + 1])
            value = self.apply(at_most(limits.max), self.apply(at_least(limits.min), value))
        return value


def integer_stage(nodes: Sequence["Pointwise"], lowering: Lowering) -> Stage:
    """All of them stay in integers, and only the last one's result is stored."""
    output, results = nodes[-1].output, {node.output for node in nodes}
    read = dict.fromkeys(source for node in nodes for source in node.sources)
    loaded = {
        tensor: Variable(
            f"x{n}", tensor.dtype, np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max
        )
        for n, tensor in enumerate(tensor for tensor in read if tensor not in results)
    }
    program, values = _Program(), dict(loaded)
    for node in nodes:
        values[node.output] = program.carry_out(node, *(values[each] for each in node.sources))
    narrowest = min(tensor.element_bytes for tensor in (*loaded, output))
    vector_sizes = dict.fromkeys((lowering.target.vector_bytes, _NARROWEST_VECTOR))
    core = Saturating(
        runs=Runs.of(loaded, output, lowering),
        loaded=tuple(loaded.values()),
        statements=tuple(program.statements),
        stored=values[output],
        blocks=tuple(size // narrowest for size in vector_sizes),
    )
    sources = tuple(Source(tensor) for tensor in loaded)
    return Stage(ops=tuple(node.name for node in nodes), core=core, sources=sources, output=output)
