"""What a kernel asks of the sizes that come with a call, and which sizes would do."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from ..expression import Integer, Operation, atoms, divisions, evaluate, symbols_of

_LONGEST_PERIOD = 4096
_PERIODS_TRIED = 3
_EXAMPLES = 4


@dataclass(frozen=True)
class Requirement:
    left: Integer
    relation: Literal["==", ">="]
    right: Integer
    message: str  # for when it does not hold

    @property
    def symbols(self) -> set[str]:
        return symbols_of(self.left - self.right)

    def holds(self, sizes: Mapping[str, int]) -> bool:
        """`sizes` has a value for each of its symbols."""
        gap = evaluate(self.left - self.right, sizes)
        return gap == 0 if self.relation == "==" else gap >= 0


def advice(requirements: Iterable[Requirement], name: str) -> str:
    """Which values of one symbol would do, as the end of a message."""
    own = list({(r.left, r.right): r for r in requirements if r.symbols == {name}}.values())
    period = math.lcm(*(divisor for r in own for _, divisor in divisions(r.left - r.right)))
    if period > _LONGEST_PERIOD:
        return ""
    first = least_size(own, name)
    tried = range(first, first + _PERIODS_TRIED * period + 1)
    taken = [size for size in tried if all(each.holds({name: size}) for each in own)]
    return f"; {_described(taken, name)}" if taken else ""


def least_size(requirements: Iterable[Requirement], name: str) -> int:
    """Below which some tensor would be too small. Sizes grow with it, so halving finds it."""
    bounds = [r for r in requirements if r.relation == ">=" and r.symbols == {name} and _grows(r)]
    low, high = 1, 2**40
    while low < high:
        middle = (low + high) // 2
        if all(each.holds({name: middle}) for each in bounds):
            high = middle
        else:
            low = middle + 1
    return low


def _grows(requirement: Requirement) -> bool:
    gap = requirement.left - requirement.right
    is_periodic = any(isinstance(atom, Operation) and atom.operator == "%" for atom in atoms(gap))
    return not is_periodic and requirement.holds(dict.fromkeys(requirement.symbols, 2**40))


def _described(taken: Sequence[int], name: str) -> str:
    gaps = {after - before for before, after in pairwise(taken)}
    if gaps == {1}:
        return f"use a {name} of at least {taken[0]}"
    if len(gaps) == 1 and not taken[0] % (gap := gaps.pop()):
        return f"use a multiple of {gap}" + (f", from {taken[0]} on" if taken[0] > gap else "")
    if not taken[1:]:
        return f"use a {name} of {taken[0]}"
    return f"use a {name} such as {', '.join(map(str, taken[:_EXAMPLES]))}"
