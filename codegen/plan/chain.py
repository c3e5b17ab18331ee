"""Pointwise ops as a chain of ops on a vector, done just after its load or before its store."""

from dataclasses import dataclass, replace

from ..graph.nodes import Tensor
from ..runtime.weights import Weight
from .formula import Formula


@dataclass(frozen=True)
class VectorOp:
    """v = formula. Its argument, if any, is a value for each channel, or another tensor."""

    name: str
    formula: Formula
    parameter: int | None = None
    operand: int | None = None


@dataclass(frozen=True)
class Chain:
    """Vector ops, with the weights and tensors that they number."""

    vector_ops: tuple[VectorOp, ...] = ()
    parameters: tuple[Weight, ...] = ()
    operands: tuple[Tensor, ...] = ()

    def then(self, name: str, formula: Formula) -> "Chain":
        return replace(self, vector_ops=(*self.vector_ops, VectorOp(name, formula)))

    def with_parameter(self, name: str, formula: Formula, weight: Weight | None) -> "Chain":
        if weight is None:
            return self
        op = VectorOp(name, formula, parameter=len(self.parameters))
        return replace(
            self, vector_ops=(*self.vector_ops, op), parameters=(*self.parameters, weight)
        )

    def with_operand(self, name: str, formula: Formula, tensor: Tensor) -> "Chain":
        op = VectorOp(name, formula, operand=len(self.operands))
        return replace(self, vector_ops=(*self.vector_ops, op), operands=(*self.operands, tensor))


def chain_cycles(vector_ops: tuple[VectorOp, ...]) -> float:
    """For one vector."""
    return sum(op.formula.cycles for op in vector_ops)
