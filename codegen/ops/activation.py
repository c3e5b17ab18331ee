"""Functions of one value: the `activation` op, and the field of that name on other ops."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..graph.weights import declare
from ..plan import formula as v
from ..plan.chain import Chain
from ..plan.formula import ARGUMENT, VALUE, Formula, Term
from ..plan.integers import MAGNITUDE, Exact, at_least, at_most
from ..plan.pointwise import Pointwise
from ..plan.steps import STEPWISE_ACTIVATIONS
from ..plan.table import Tabulated
from ..runtime.weights import Weight
from ..spec import fields as f
from ..spec.models import FLOATS, NUMBERS
from .quantized import Quantizable, stored_as

_FOR_INTEGERS = ("abs", "relu", "relu6", "clip")
_BEYOND_INTEGERS = 2**32


@dataclass(frozen=True)
class Function:
    formula: Callable[..., Formula]  # of the value, and of the constants if it takes any
    constants: f.Kind | None = None  # what a spec writes after its name
    example: str = ""  # of that; empty if it may be left out
    synonyms: tuple[str, ...] = ()


def _leaky(x: Formula, slope: Term) -> Formula:
    return v.fma(v.quick_min(0, x), slope, v.quick_max(0, x))


def _hardsigmoid(x: Formula, *line: float) -> Formula:
    # Adding 3 first is exact near the foot of the ramp.
    return v.clip(v.fma(x, *line) if line else (x + 3) * (1 / 6), 0, 1)


def _hardswish(x: Formula) -> Formula:
    above_foot = v.quick_max(-3, x)
    return above_foot * v.quick_min(1, (above_foot + 3) * (1 / 6))


def _elu(x: Formula, alpha: float = 1) -> Formula:
    return v.fma(v.expm1(v.quick_min(0, x)), alpha, v.quick_max(0, x))


_SIMPLE_POWERS: dict[float, Callable[[Formula], Formula]] = {
    -1: lambda x: 1 / x,
    -0.5: lambda x: 1 / v.sqrt(x),
    0: lambda x: v.constant(1),
    0.5: v.sqrt,
    1: lambda x: x * 1,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: x * x * (x * x),
}


def _power(x: Formula, exponent: float) -> Formula:
    if exponent in _SIMPLE_POWERS:
        return _SIMPLE_POWERS[exponent](x)
    single = float(np.float32(exponent))
    result = v.power(x if exponent % 1 else v.absolute(x), single, exponent - single)
    return v.copy_sign(result, x) if exponent % 2 == 1 else result


def _parse_exponent(value: Any) -> float:
    exponent: float = f.NUMBER.parse(value)
    if exponent and not 1e-6 <= abs(exponent) <= 1e6:
        raise ValueError(f"a power's magnitude must be 0, or from 1e-6 to 1e6, not {exponent}")
    return exponent


def _parse_line(value: Any) -> tuple[float, ...]:
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError(f"expected [alpha, beta], not {f.shown(value)}")
    return tuple(map(f.NUMBER.parse, value))


FUNCTIONS = {
    "relu": Function(lambda x: v.quick_max(0, x)),
    "relu6": Function(lambda x: v.clip(x, 0, 6)),
    "tanh": Function(v.tanh),
    "sigmoid": Function(v.sigmoid),
    "silu": Function(v.silu, synonyms=("swish",)),
    "prelu": Function(_leaky, f.NUMBER_LISTS),
    "leaky_relu": Function(_leaky, f.NUMBER, "0.2", synonyms=("leakyrelu",)),
    "clip": Function(v.clip, f.BOUNDS, "[0, 1]"),
    "hardsigmoid": Function(_hardsigmoid, f.Kind(_parse_line, f.array_of(f.NUMBER.schema, 2))),
    "hardswish": Function(_hardswish),
    "gelu": Function(v.gelu),
    "gelu_tanh": Function(v.gelu_tanh),
    "elu": Function(_elu, f.NUMBER),
    "mish": Function(v.mish),
    "softplus": Function(v.softplus),
    "abs": Function(v.absolute),
    "sqrt": Function(v.sqrt),
    "exp": Function(v.exp),
    "log": Function(v.log),
    "erf": Function(v.erf),
    "power": Function(_power, f.Kind(_parse_exponent, f.NUMBER.schema), "2", synonyms=("pow",)),
    "isnan": Function(lambda x: v.where_nan(x, 1, 0)),
    "replace_nan": Function(lambda x, value: v.where_nan(x, value, x), f.NUMBER, "0"),
}


class Written(NamedTuple):
    """An activation as a spec has it. The argument is its constants, or prelu's slopes."""

    kind: str
    argument: Any = None


def _names(functions: dict[str, Function]) -> f.Kind:
    synonyms = {word: name for name, function in functions.items() for word in function.synonyms}
    return f.choice(*functions, synonyms=synonyms)


_NAME = _names(FUNCTIONS)


def _parse(value: Any) -> Written:
    is_pair = isinstance(value, dict) and len(value) == 1
    word, argument = next(iter(value.items())) if is_pair else (value, None)
    kind = _NAME.parse(word)
    function = FUNCTIONS[kind]
    if argument is None:
        if function.example:
            raise ValueError(f"{kind} needs a value, as in {{{kind}: {function.example}}}")
        return Written(kind)
    if not function.constants:
        raise ValueError(f"{kind} takes no value; write `activation: {kind}`")
    return Written(kind, function.constants.parse(argument))


_SCHEMA = f.any_of(
    _names({name: each for name, each in FUNCTIONS.items() if not each.example}).schema,
    {
        "type": "object",
        "properties": {n: each.constants.schema for n, each in FUNCTIONS.items() if each.constants},
        "propertyNames": _NAME.schema,
        "minProperties": 1,
        "maxProperties": 1,
    },
)
ActivationField = Annotated[Written, f.Kind(_parse, _SCHEMA)]


@dataclass(frozen=True)
class Activation:
    kind: str
    constants: tuple[float, ...] = ()
    slope: Weight | None = None

    def extend_chain(self, chain: Chain) -> Chain:
        formula = FUNCTIONS[self.kind].formula
        if self.slope:
            return chain.with_parameter(self.kind, formula(VALUE, ARGUMENT), self.slope)
        return chain.then(self.kind, formula(VALUE, *self.constants))

    @property
    def bounds(self) -> tuple[float, ...] | None:
        """The least and the most that it gives, if it changes nothing between them."""
        return {"relu": (0, np.inf), "relu6": (0, 6), "clip": self.constants}.get(self.kind)

    @property
    def weights(self) -> tuple[Weight, ...]:
        return (self.slope,) if self.slope else ()


class Activated(Quantizable):
    activation: ActivationField | None = None
    slope: f.WeightSource = True

    @model_validator(mode="after")
    def _slope_has_a_use(self) -> Self:
        if self.slope is False or (self.slope is not True and self.activation != ("prelu", None)):
            raise ValueError("`slope` lists the slopes of `activation: prelu`; leave it out")
        return self

    def activation_of(self, tensor: Tensor, site: Site) -> Activation | None:
        if not self.activation:
            return None
        kind, argument = self.activation
        if kind == "prelu":
            slope = Weight(f"{self.name}.slope", (tensor.channels,), tensor.dtype)
            source = self.slope if argument is None else argument
            return Activation(kind, slope=declare(slope, source, site.origin))
        constants = () if argument is None else tuple(np.ravel(argument).tolist())
        largest = float(np.finfo(tensor.as_floats(self.name).dtype).max)
        if any(largest < abs(each) < np.inf for each in constants):
            raise site.origin.error("activation", f"{argument} is outside {tensor.dtype}'s range")
        return Activation(kind, constants)


class ActivationOp(Activated):
    """An activation alone."""

    kinds = ("activation",)
    activation: ActivationField

    @classmethod
    def remedy_for(cls, word: str) -> str | None:
        remedy = f"write `op: activation` and `activation: {word}`"
        return remedy if word.lower() in FUNCTIONS else None

    def resolve(self, site: Site) -> Node:
        site.require_dtype(NUMBERS if self.activation.kind in _FOR_INTEGERS else FLOATS)
        activation = self.activation_of(site.source, site)
        assert activation
        return site.node(Activate, replace(site.source, name=self.name), activation=activation)

    def resolve_quantized(self, site: Site) -> Node:
        activation = self.activation_of(stored_as(site.source, None), site)
        if self.activation.kind in STEPWISE_ACTIVATIONS:
            return self.stepwise(site, activation=activation) or self.through_floats(site)
        node = self.through_floats(site)
        if not (self.quantize and site.source.quantize):
            return node
        return site.node(Tabulated, node.output, nodes=node.parts)

    def likely_output(self, source: Tensor) -> Tensor:
        if self.activation.kind in _FOR_INTEGERS:
            return replace(source, name=self.name)
        return source.as_floats(self.name)


@dataclass(frozen=True, kw_only=True)
class Activate(Pointwise):
    activation: Activation

    @property
    def weights(self) -> tuple[Weight, ...]:
        return self.activation.weights

    def extend_chain(self, chain: Chain, value: Tensor) -> Chain:
        return self.activation.extend_chain(chain)

    @property
    def exact_steps(self) -> tuple[Exact, ...] | None:
        if not (bounds := self.activation.bounds):
            return (MAGNITUDE,) if self.activation.kind == "abs" else None
        low, high = (round(min(max(each, -_BEYOND_INTEGERS), _BEYOND_INTEGERS)) for each in bounds)
        return at_least(low), at_most(high)
