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
from ..plan.pointwise import Pointwise
from ..runtime.weights import Weight
from ..spec import fields as f
from ..spec.models import FLOATS, Op


@dataclass(frozen=True)
class Function:
    formula: Callable[..., Formula]  # of the value, and of the constants if it takes any
    constants: f.Kind | None = None  # what a spec writes after its name
    example: str = ""  # of that; empty if it may be left out
    synonyms: tuple[str, ...] = ()


def _leaky(x: Formula, slope: Term) -> Formula:
    return v.fma(v.quick_min(0, x), slope, v.quick_max(0, x))


FUNCTIONS = {
    "relu": Function(lambda x: v.quick_max(0, x)),
    "relu6": Function(lambda x: v.clip(x, 0, 6)),
    "tanh": Function(v.tanh),
    "sigmoid": Function(v.sigmoid),
    "silu": Function(lambda x: x * v.sigmoid(x), synonyms=("swish",)),
    "prelu": Function(_leaky, f.NUMBER_LISTS),
    "leaky_relu": Function(_leaky, f.NUMBER, "0.2", synonyms=("leakyrelu",)),
    "clip": Function(v.clip, f.BOUNDS, "[0, 1]"),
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
    def weights(self) -> tuple[Weight, ...]:
        return (self.slope,) if self.slope else ()


class Activated(Op):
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
        if any(float(np.finfo(tensor.dtype).max) < abs(each) < np.inf for each in constants):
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
        site.require_dtype(FLOATS)
        activation = self.activation_of(site.source, site)
        assert activation
        return site.node(Activate, replace(site.source, name=self.name), activation=activation)

    def likely_output(self, source: Tensor) -> Tensor:
        return as_floats(source, self.name)


@dataclass(frozen=True, kw_only=True)
class Activate(Pointwise):
    activation: Activation

    @property
    def weights(self) -> tuple[Weight, ...]:
        return self.activation.weights

    def extend_chain(self, chain: Chain, value: Tensor) -> Chain:
        return self.activation.extend_chain(chain)


def as_floats(source: Tensor, name: str) -> Tensor:
    return replace(source, name=name, dtype=source.dtype if source.dtype in FLOATS else "float32")
