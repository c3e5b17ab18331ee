"""The extents of a kernel's tensors, and the checks on them, as the C makes them."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..expression import Integer, Operation, atoms, evaluate, symbols_of
from ..graph.nodes import Graph, Tensor
from ..graph.requirements import Requirement, advice
from ..graph.resolving import requirements_of
from ..spec.limits import TENSOR_ELEMENTS
from .stage import Stage

_TOO_MANY = "a tensor would have more than 2^40 elements"
_LARGEST_VALUE = 2**62  # leaves room in an int64_t for any padding


@dataclass(frozen=True)
class Check:
    condition: str  # under which the call is refused
    message: str


@dataclass(frozen=True)
class Sizes:
    # Each distinct extent, with the first tensor and axis that have it.
    extents: dict[Integer, tuple[str, str]]
    checks: tuple[Check, ...]

    @cached_property
    def messages(self) -> list[str]:
        return list(dict.fromkeys(check.message for check in self.checks))


def plan_sizes(graph: Graph, stages: Sequence[Stage]) -> Sizes:
    extents: dict[Integer, tuple[str, str]] = {}
    for tensor in (*graph.tensors, *(stage.output for stage in stages)):
        for axis, extent in zip(tensor.axes, tensor.extents, strict=True):
            extents.setdefault(extent, (tensor.name, axis))
    extents.setdefault(1, ("one pixel", "side"))
    everything = all_requirements(graph, stages)
    later = [each for each in everything[len(graph.requirements) :] if not _always_holds(each)]
    hints = {name: advice(everything, name) for name in set().union(*(r.symbols for r in later))}
    checks = [
        *(_check(each) for each in graph.requirements if each.symbols),
        *_overflow_checks(graph, extents),
        *(_check(r, hints[min(r.symbols)] if len(r.symbols) == 1 else "") for r in later),
        *_element_checks(graph.batch, graph.tensors),
    ]
    distinct: dict[str, Check] = {}
    for check in checks:
        distinct.setdefault(check.condition, check)
    return Sizes(extents, tuple(distinct.values()))


def all_requirements(graph: Graph, stages: Sequence[Stage]) -> list[Requirement]:
    return [*requirements_of(graph), *(each for stage in stages for each in stage.requirements)]


def _check(requirement: Requirement, hint: str = "") -> Check:
    broken = {"==": "!=", ">=": "<"}[requirement.relation]
    return Check(f"{requirement.left} {broken} {requirement.right}", requirement.message + hint)


def _always_holds(requirement: Requirement) -> bool:
    """Where that is plain to see."""
    gap = requirement.left - requirement.right
    if isinstance(gap, int):
        return requirement.holds({})
    grows = all(factor > 0 for _, factor in gap.terms) and all(
        isinstance(atom, str) or atom.operator == "/" for atom in atoms(gap)
    )
    smallest = dict.fromkeys(requirement.symbols, 1)
    return requirement.relation == ">=" and grows and requirement.holds(smallest)


def _overflow_checks(graph: Graph, extents: Iterable[Integer]) -> Iterator[Check]:
    values = set(extents)
    values |= {
        atom.left for value in values for atom in atoms(value) if isinstance(atom, Operation)
    }
    names = symbols_of(*values)

    def largest(size: int) -> int:
        return max(evaluate(value, dict.fromkeys(names, size)) for value in values)

    most = TENSOR_ELEMENTS
    if largest(most) > _LARGEST_VALUE:
        most = bisect(range(1, most), _LARGEST_VALUE, key=largest)
    return (Check(f"{a.name} > {most}", _TOO_MANY) for a in graph.arguments if a.name in names)


def _element_checks(batch: Integer, tensors: Iterable[Tensor]) -> Iterator[Check]:
    deepest: dict[tuple[Integer, ...], int] = {}
    for tensor in tensors:
        deepest[tensor.extents] = max(tensor.channels, deepest.get(tensor.extents, 0))
    for extents, channels in deepest.items():
        if symbols_of(batch, *extents):
            factors = " * ".join(f"(double)({size})" for size in extents)
            elements = f"(double)cg_max({batch}, 1) * {factors} * {channels}"
            yield Check(f"{elements} > {TENSOR_ELEMENTS}.0", _TOO_MANY)
