"""Whole-number expressions, for sizes that come with the call and for indices in the C.

An expression is a sum of multiples of atoms. Arithmetic keeps it in one form, so equal sizes
mostly compare equal, and gives a plain int wherever no symbol is left.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, TypeAlias, TypeVar

Integer: TypeAlias = "int | Expression"
_Count = TypeVar("_Count", int, "int | Expression")
_LARGEST_DIVISOR = 2**41  # divisions are joined only while the C's int64_t holds them easily


@dataclass(frozen=True)
class Operation:
    operator: Literal["/", "%", "min", "max"]
    left: Integer
    right: Integer


Atom = str | Operation  # a symbol is its name


@dataclass(frozen=True)
class Expression:
    terms: tuple[tuple[Atom, int], ...]
    constant: int = 0

    def __add__(self, other: Integer) -> Integer:
        if isinstance(other, int):
            return Expression(self.terms, self.constant + other)
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        return _sum(factors, self.constant + other.constant)

    def __mul__(self, other: int) -> Integer:
        return _sum({atom: factor * other for atom, factor in self.terms}, self.constant * other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Integer) -> Integer:
        return self + other * -1

    def __rsub__(self, other: int) -> Integer:
        return self * -1 + other

    def __floordiv__(self, divisor: int) -> Integer:
        whole, rest = self._divided(divisor)
        if isinstance(rest, int):
            return whole
        common = math.gcd(divisor, *(factor for _, factor in rest.terms))
        rest = Expression(tuple((a, f // common) for a, f in rest.terms), rest.constant // common)
        divisor //= common
        match rest.terms:
            case ((Operation("/", Expression() as inner, int(first)), 1),) if (
                first * divisor <= _LARGEST_DIVISOR
            ):
                return whole + (inner + rest.constant * first) // (first * divisor)
        return whole + _alone(Operation("/", rest, divisor))

    def __mod__(self, divisor: int) -> Integer:
        _, rest = self._divided(divisor)
        return rest if isinstance(rest, int) else _alone(Operation("%", rest, divisor))

    def _divided(self, divisor: int) -> tuple[Integer, Integer]:
        """What the divisor divides whole, divided, and the rest. The rest's constant is never
        negative, so C, which rounds towards zero, agrees with Python."""
        whole = {atom: factor // divisor for atom, factor in self.terms if not factor % divisor}
        rest = {atom: factor for atom, factor in self.terms if factor % divisor}
        return _sum(whole, self.constant // divisor), _sum(rest, self.constant % divisor)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        """As C."""
        return self._text

    __repr__ = __str__

    @cached_property
    def _text(self) -> str:
        parts = [
            (factor, _atom_text(atom) + (f" * {abs(factor)}" if abs(factor) > 1 else ""))
            for atom, factor in self.terms
        ]
        if self.constant:
            parts.append((self.constant, str(abs(self.constant))))
        text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        return text[3:] if parts[0][0] > 0 else f"-{text[3:]}"


def symbol(name: str) -> Expression:
    return _alone(name)


def least(a: Integer, b: Integer) -> Integer:
    gap = a - b
    return (a if gap < 0 else b) if isinstance(gap, int) else _alone(Operation("min", a, b))


def greatest(a: Integer, b: Integer) -> Integer:
    gap = a - b
    return (a if gap > 0 else b) if isinstance(gap, int) else _alone(Operation("max", a, b))


def known(value: Integer) -> int | None:
    return value if isinstance(value, int) else None


def evaluate(value: Integer, symbols: Mapping[str, int]) -> int:
    if isinstance(value, int):
        return value
    total = value.constant
    for atom, factor in value.terms:
        if isinstance(atom, str):
            total += factor * symbols[atom]
        else:
            a, b = evaluate(atom.left, symbols), evaluate(atom.right, symbols)
            total += factor * _OPERATORS[atom.operator](a, b)
    return total


def atoms(value: Integer) -> Iterator[Atom]:
    """At any depth."""
    for atom, _ in () if isinstance(value, int) else value.terms:
        yield atom
        if isinstance(atom, Operation):
            yield from atoms(atom.left)
            yield from atoms(atom.right)


def divisions(value: Integer) -> Iterator[tuple[Integer, int]]:
    """The dividend and the divisor of each quotient and remainder, at any depth."""
    for atom in atoms(value):
        match atom:
            case Operation("/" | "%", dividend, int(divisor)):
                yield dividend, divisor


def symbols_of(*values: Integer) -> set[str]:
    return {atom for value in values for atom in atoms(value) if isinstance(atom, str)}


def slope(value: Integer) -> Fraction:
    """How fast it grows with its symbols, once they are large."""
    total = Fraction(0)
    for atom, factor in () if isinstance(value, int) else value.terms:
        match atom:
            case str():
                total += factor
            case Operation("/", left, int(divisor)):
                total += factor * slope(left) / divisor
            case Operation("min" | "max" as operator, left, right):
                total += factor * {"min": min, "max": max}[operator](slope(left), slope(right))
            case Operation("%"):
                pass  # a remainder is bounded
            case _:
                raise AssertionError(atom)
    return total


def ceil_div(count: _Count, size: int) -> _Count:
    return (count + size - 1) // size


def round_up(count: _Count, size: int) -> _Count:
    return ceil_div(count, size) * size


def variation(value: Integer) -> tuple[Fraction, Fraction] | None:
    """Bounds on a value whose symbols cancel but for roundings. None for any other."""
    growth: dict[Atom, Fraction] = defaultdict(Fraction)
    bounds = [Fraction(0), Fraction(0)]

    def add(part: Integer, share: Fraction) -> None:
        fixed = share * (part if isinstance(part, int) else part.constant)
        bounds[:] = (bound + fixed for bound in bounds)
        for atom, factor in () if isinstance(part, int) else part.terms:
            weight = share * factor
            match atom:
                case Operation("/", left, int(divisor)):
                    add(left, weight / divisor)
                    bounds[weight < 0] -= weight * (divisor - 1) / divisor
                case Operation("%", _, int(divisor)):
                    bounds[weight > 0] += weight * (divisor - 1)
                case _:
                    growth[atom] += weight

    add(value, Fraction(1))
    return None if any(growth.values()) else (bounds[0], bounds[1])


_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "/": int.__floordiv__,
    "%": int.__mod__,
    "min": min,
    "max": max,
}


def _alone(atom: Atom) -> Expression:
    return Expression(((atom, 1),))


def _sum(factors: Mapping[Atom, int], constant: int) -> Integer:
    terms = sorted(((a, f) for a, f in factors.items() if f), key=lambda term: term[1] < 0)
    return Expression(tuple(terms), constant) if terms else constant


def _atom_text(atom: Atom) -> str:
    if isinstance(atom, str):
        return atom
    if atom.operator in ("min", "max"):
        return f"cg_{atom.operator}({atom.left}, {atom.right})"
    left = atom.left
    is_sum = isinstance(left, Expression) and (left.constant or left.terms[1:])
    return f"{f'({left})' if is_sum else left} {atom.operator} {atom.right}"
