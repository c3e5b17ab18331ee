"""Pointwise ops as a chain of ops on a vector, done just after its load or before its store."""

from dataclasses import dataclass, replace

from ..graph.nodes import Tensor
from ..runtime.weights import Weight
from .arithmetic import REALS, Real
from .formula import VALUE, Formula


@dataclass(frozen=True)
class VectorOp:
    """v = formula. Its argument, if any, is a value for each channel, another tensor, or an
    earlier result that was kept."""

    name: str
    formula: Formula
    parameter: int | None = None
    operand: int | None = None
    recalls: int | None = None
    keeps: int | None = None  # the number under which its own result is kept
    # If it rounds and saturates: a shorter way, which leaves the integer in each lane's low bits.
    low_bits: Formula | None = None
    wide: Real | None = None  # doubles, if it works in those on each half of a vector of float32


@dataclass(frozen=True)
class Chain:
    """Vector ops, with the weights and tensors that they number."""

    vector_ops: tuple[VectorOp, ...] = ()
    parameters: tuple[Weight, ...] = ()
    operands: tuple[Tensor, ...] = ()
    kept: tuple[Tensor, ...] = ()  # in registers, where the chain branches

    def then(self, name: str, formula: Formula, low_bits: Formula | None = None) -> "Chain":
        op = VectorOp(name, formula, low_bits=low_bits)
        return replace(self, vector_ops=(*self.vector_ops, op))

    def in_doubles(self, name: str, formula: Formula) -> "Chain":
        op = VectorOp(name, formula, wide=REALS["float64"])
        return replace(self, vector_ops=(*self.vector_ops, op))

    def with_parameter(self, name: str, formula: Formula, weight: Weight | None) -> "Chain":
        if weight is None:
            return self
        op = VectorOp(name, formula, parameter=len(self.parameters))
        return replace(
            self, vector_ops=(*self.vector_ops, op), parameters=(*self.parameters, weight)
        )

    def with_operand(self, name: str, formula: Formula, tensor: Tensor) -> "Chain":
        if tensor in self.kept:
            op = VectorOp(name, formula, recalls=self.kept.index(tensor))
            return replace(self, vector_ops=(*self.vector_ops, op))
        op = VectorOp(name, formula, operand=len(self.operands))
        return replace(self, vector_ops=(*self.vector_ops, op), operands=(*self.operands, tensor))

    def keeping(self, tensor: Tensor) -> "Chain":
        """`tensor` is what the vector now holds."""
        op = VectorOp("keep", VALUE, keeps=len(self.kept))
        return replace(self, vector_ops=(*self.vector_ops, op), kept=(*self.kept, tensor))


def chain_cycles(vector_ops: tuple[VectorOp, ...]) -> float:
    """For one vector."""
    return sum(op.formula.cycles * (4 if op.wide else 1) for op in vector_ops)


def ends_whole(vector_ops: tuple[VectorOp, ...]) -> bool:
    return bool(vector_ops) and vector_ops[-1].low_bits is not None
