"""Arithmetic on vectors of floats, written in Python and spelt as C.

A pointwise op is a formula of `VALUE`, and perhaps of `ARGUMENT`. The functions that formulas
call are those of templates/simd.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from ..c_text import c_float
from .arithmetic import Real

Term: TypeAlias = "Formula | float"
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}


@dataclass(frozen=True)
class Formula:
    operator: str  # a sign, a function, or with no operands a variable
    operands: tuple[Term, ...] = ()
    own_cycles: float = 0

    def __add__(self, other: Term) -> "Formula":
        return Formula("+", (self, other), 0.5)

    def __sub__(self, other: Term) -> "Formula":
        return Formula("-", (self, other), 0.5)

    def __rsub__(self, other: float) -> "Formula":
        return Formula("-", (other, self), 0.5)

    def __mul__(self, other: Term) -> "Formula":
        return Formula("*", (self, other), 0.5)

    def __truediv__(self, other: Term) -> "Formula":
        return Formula("/", (self, other), 4)

    def __rtruediv__(self, other: float) -> "Formula":
        return Formula("/", (other, self), 4)

    __radd__, __rmul__ = __add__, __mul__

    @property
    def cycles(self) -> float:
        """For one vector."""
        return self.own_cycles + sum(o.cycles for o in self.operands if isinstance(o, Formula))

    def of(self, value: "Formula") -> "Formula":
        """With `value` in the place of VALUE."""
        operands = (o.of(value) if isinstance(o, Formula) else o for o in self.operands)
        return value if self == VALUE else replace(self, operands=tuple(operands))

    def c_text(self, real: Real, variables: Mapping[str, str] | None = None) -> str:
        """`variables` gives the C for those that are not to keep their names."""
        if not self.operands:
            return (variables or {}).get(self.operator, self.operator)
        rank = _PRECEDENCE.get(self.operator)
        texts = []
        for place, operand in enumerate(self.operands):
            if not isinstance(operand, Formula):
                texts.append(f"{real.prefix}_splat({c_float(operand, real.dtype)})")
                continue
            text = operand.c_text(real, variables)
            # Floats do not associate, so a right operand of the same rank keeps its brackets.
            binds = not rank or _PRECEDENCE.get(operand.operator, 3) >= rank + place
            texts.append(text if binds else f"({text})")
        if rank:
            return f" {self.operator} ".join(texts)
        return f"{real.prefix}_{self.operator}({', '.join(texts)})"


def constant(value: float) -> Formula:
    return Formula("in_register", (value,))


def _function(name: str, cycles: float) -> Callable[..., Formula]:
    return lambda *operands: Formula(name, operands, cycles)


VALUE = Formula("v")
ARGUMENT = Formula("argument")

fma = _function("fma", 0.5)
# These two keep a NaN in their second operand only.
quick_min, quick_max = _function("min", 0.5), _function("max", 0.5)
minimum, maximum = _function("minimum", 1), _function("maximum", 1)
where_nan = _function("where_nan", 1)  # (x, the result where it is NaN, that elsewhere)
clip = _function("clip", 0.5)  # (x, low, high)
saturate = _function("saturate", 2)  # the same, rounded as a cast to integers rounds
rounded = _function("rounded", 0)  # so that no compiler fuses a product with an addition
tanh = _function("tanh", 7)
sigmoid, silu = _function("sigmoid", 6), _function("silu", 7)
gelu, gelu_tanh = _function("gelu", 13), _function("gelu_tanh", 12)
mish, softplus = _function("mish", 9), _function("softplus", 16)
absolute, sqrt = _function("abs", 0.5), _function("sqrt", 6)
exp, log, erf = _function("exp", 9), _function("log", 13), _function("erf", 18)
expm1 = _function("expm1", 7)  # e^x - 1, for x up to 40
copy_sign = _function("copy_sign", 1)  # the first's magnitude, with the second's sign
power = _function("power", 32)  # (x, p, q): x^(p + q), NaN below zero; q is far less than p
