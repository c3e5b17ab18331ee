"""Pointwise ops as steps on a vector, to be done just before it is stored."""

from dataclasses import dataclass, replace

from ..graph.nodes import Tensor
from ..runtime.weights import Weight
from .formula import Formula


@dataclass(frozen=True)
class Step:
    """v = formula. Its argument, if any, is a value for each channel, or another tensor."""

    name: str
    formula: Formula
    parameter: int | None = None
    operand: int | None = None


@dataclass(frozen=True)
class Steps:
    """Steps, with the weights and tensors that they number."""

    steps: tuple[Step, ...] = ()
    parameters: tuple[Weight, ...] = ()
    operands: tuple[Tensor, ...] = ()

    def then(self, name: str, formula: Formula) -> "Steps":
        return replace(self, steps=(*self.steps, Step(name, formula)))

    def with_parameter(self, name: str, formula: Formula, weight: Weight | None) -> "Steps":
        if weight is None:
            return self
        step = Step(name, formula, parameter=len(self.parameters))
        return replace(self, steps=(*self.steps, step), parameters=(*self.parameters, weight))

    def with_operand(self, name: str, formula: Formula, tensor: Tensor) -> "Steps":
        step = Step(name, formula, operand=len(self.operands))
        return replace(self, steps=(*self.steps, step), operands=(*self.operands, tensor))


def step_cycles(steps: tuple[Step, ...]) -> float:
    """For one vector."""
    return sum(step.formula.cycles for step in steps)
