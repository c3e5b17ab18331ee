"""Finds the activations and norms that a model spells out, in whatever order it multiplies."""

import math
import operator
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
import sympy

from .steps import Step

Formula = Any  # a sympy expression of X
X = sympy.Symbol("x")
_SIXTH, _HALF = sympy.Rational(1, 6), sympy.Rational(1, 2)
_LONGEST = 10  # steps in a row, in any spelling
_TOLERANCE = 1e-6  # for a constant that has been through a few float32 products
_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}
_unit, _erf, _tanh, _sigmoid, _softplus = sympy.symbols(
    "clip_to_unit erf tanh sigmoid softplus", cls=sympy.Function
)
_MEANS = {over: sympy.Function(f"mean_{over}") for over in ("channels", "space", "both")}


def _exact(number: Any) -> Formula:
    return sympy.Rational(float(number))


def _clip(x: Formula, low: Formula, high: Formula) -> Formula:
    return low + (high - low) * _unit((x - low) / (high - low))


def _hard_sigmoid(x: Formula, slope: Formula = _SIXTH, offset: Formula = _HALF) -> Formula:
    return _unit(x * slope + offset)


_SPELT: dict[str, Callable[..., Formula]] = {
    "silu": lambda x: x * _sigmoid(x),
    "hardsigmoid": _hard_sigmoid,
    "hardswish": lambda x: x * _clip(x + 3, 0, 6) / 6,
    "mish": lambda x: x * _tanh(_softplus(x)),
    "gelu": lambda x: x * (1 + _erf(x * _exact(math.sqrt(0.5)))) / 2,
    "gelu_tanh": lambda x: (
        x * (1 + _tanh(_exact(math.sqrt(2 / math.pi)) * (x + _exact(0.044715) * x**3))) / 2
    ),
}
_PARTS: dict[str, Callable[..., Formula]] = {
    "erf": _erf,
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "clip": _clip,
    "relu6": lambda x: _clip(x, 0, 6),
    "sqrt": sympy.sqrt,
    "power": operator.pow,
    "hardsigmoid": _hard_sigmoid,
}


def respell(step: Step) -> None:
    """Makes it one op of an earlier step, if that is what it and the steps between amount to."""
    if step.op not in ("multiply", "divide", "affine", "activation") or not _function(step):
        return
    for base in _bases(step):
        formula = _formula(step, base, _LONGEST, {base: X}) if base.shape == step.shape else None
        if formula is None or not formula.atoms(sympy.Function):
            continue
        if found := _norm(formula) if formula.has(*_MEANS.values()) else _activation(formula):
            (step.op, step.fields), step.sources, step.weights = found, [base], {}
            return


def _bases(step: Step) -> list[Step]:
    """The earlier steps that it may be a function of, the nearest first."""
    found, latest = dict.fromkeys(step.sources), step.sources
    for _ in range(_LONGEST):
        latest = [s for each in latest if _function(each) for s in each.sources if s not in found]
        found |= dict.fromkeys(latest)
    return list(found)


def _formula(step: Step, base: Step, depth: int, known: dict[Step, Formula]) -> Formula | None:
    if step not in known:
        function = _function(step) if depth else None
        parts = [_formula(s, base, depth - 1, known) for s in step.sources] if function else []
        known[step] = function(*parts) if function and None not in parts else None
    return known[step]


def _function(step: Step) -> Callable[..., Formula] | None:
    """What it does to its sources, if it can be part of a spelling."""
    if step.op in _OPERATORS:
        return lambda *parts: reduce(_OPERATORS[step.op], parts)
    if step.op == "reduce" and step.fields["kind"] == "mean":
        return _MEANS[step.fields["over"]]  # type: ignore[no-any-return]
    if step.op == "affine":
        terms: list[Any] = [step.weights.get("weight", 1), step.weights.get("bias", 0)]
        if all(np.size(term) == 1 and np.asarray(term).dtype != object for term in terms):
            return _with_constants(lambda x, weight, bias: x * weight + bias, np.hstack(terms))
    if step.op == "activation":
        written = step.fields["activation"]
        ((name, constants),) = written.items() if isinstance(written, dict) else [(written, ())]
        if name in _PARTS:
            return _with_constants(_PARTS[name], np.ravel(constants))
    return None


def _with_constants(
    function: Callable[..., Formula], numbers: Any
) -> Callable[..., Formula] | None:
    return (lambda x: function(x, *map(_exact, numbers))) if np.isfinite(numbers).all() else None


@cache
def _expansions() -> dict[Formula, str]:
    return {sympy.expand(spelling(X)): name for name, spelling in _SPELT.items()}


@cache
def _activation(formula: Formula) -> tuple[str, dict[str, Any]] | None:
    if any(not (each.exp.is_Integer and 0 < each.exp <= 3) for each in formula.atoms(sympy.Pow)):
        return None
    formula = sympy.expand(formula)
    for expansion, name in _expansions().items():
        rounded = {
            number: exact
            for number in formula.atoms(sympy.Rational)
            for exact in (1, *expansion.atoms(sympy.Rational))
            if math.isclose(number, exact, rel_tol=_TOLERANCE)
        }
        if formula.xreplace(rounded) == expansion:
            return "activation", {"activation": name}
    return None


@cache
def _norm(formula: Formula) -> tuple[str, dict[str, Any]] | None:
    groupings: dict[str, Any] = {
        "channels": {"over": "channels"},
        "space": {},
        "both": {"groups": 1},
    }
    for over, mean in _MEANS.items():
        centred = X - mean(X)
        for variance in (mean(centred**2), mean(X**2) - mean(X) ** 2):
            for epsilon in formula.atoms(sympy.Rational):
                if epsilon > 0 and formula == centred / sympy.sqrt(variance + epsilon):
                    return "norm", groupings[over] | {"epsilon": np.float32(epsilon)}
    return None
