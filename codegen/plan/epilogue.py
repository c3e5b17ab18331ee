"""Elementwise ops as steps on a vector, to be done just before it is stored."""

from dataclasses import dataclass, replace

import numpy as np

from ..graph.nodes import Activate, Activation, Affine, Arithmetic, Cast, Node, Tensor
from ..runtime.weights import Weight
from .reals import REALS, Real

_SLOW_FUNCTIONS = ("tanh", "sigmoid", "silu")


@dataclass(frozen=True)
class Step:
    """v = function(v, argument): constants, a value for each channel, or another tensor."""

    function: str  # of templates/simd/math.h.j2
    constants: tuple[float, ...] = ()
    parameter: int | None = None
    operand: int | None = None


@dataclass(frozen=True)
class Steps:
    """Steps, with the weights and tensors that they number."""

    steps: tuple[Step, ...] = ()
    parameters: tuple[Weight, ...] = ()
    operands: tuple[Tensor, ...] = ()

    def then(self, function: str, *constants: float) -> "Steps":
        return replace(self, steps=(*self.steps, Step(function, constants)))

    def with_parameter(self, function: str, weight: Weight | None) -> "Steps":
        if weight is None:
            return self
        step = Step(function, parameter=len(self.parameters))
        return replace(self, steps=(*self.steps, step), parameters=(*self.parameters, weight))

    def with_operand(self, function: str, tensor: Tensor) -> "Steps":
        step = Step(function, operand=len(self.operands))
        return replace(self, steps=(*self.steps, step), operands=(*self.operands, tensor))

    def with_activation(self, activation: Activation | None) -> "Steps":
        if activation is None:
            return self
        if activation.kind == "prelu":
            return self.with_parameter("prelu", activation.slope)
        function = "prelu" if activation.kind == "leaky_relu" else activation.kind
        return self.then(function, *activation.constants)

    def with_node(self, node: Node, value: Tensor) -> "Steps":
        """`value` is the source of `node` that the vector holds."""
        match node:
            case Activate():
                return self.with_activation(node.activation)
            case Affine():
                return self.with_parameter("multiply", node.weight).with_parameter("add", node.bias)
            case Cast():
                return self if node.scale == 1 else self.then("multiply", node.scale)
        assert isinstance(node, Arithmetic)
        if node.sources[0] != value:
            function = "subtract_from" if node.kind == "subtract" else node.kind
            return self.with_operand(function, node.sources[0])
        steps = self
        for other in node.sources[1:]:
            steps = steps.with_operand(node.kind, other)
        return steps


def step_cycles(steps: tuple[Step, ...]) -> float:
    """For one vector."""
    return sum(7 if step.function in _SLOW_FUNCTIONS else 0.5 for step in steps)


def working_type(node: Node) -> Real:
    """float32 where that is exact for integers, and rounds no more than the result does."""
    source, result = np.dtype(node.sources[0].dtype), np.dtype(node.output.dtype)
    narrow = all(kind == np.float32 or kind.itemsize <= 2 for kind in (source, result))
    if isinstance(node, Cast) and node.scale != 1:
        ordinary_scale = 1e-30 < abs(node.scale) < 1e30
        narrow = narrow and ordinary_scale and "f" in (source.kind, result.kind)
    elif source.kind != "f" and result == np.float32:
        narrow = True  # the conversion is the one rounding
    return REALS["float32" if narrow else "float64"]


def can_follow(node: Node, value: Tensor, real: Real) -> bool:
    """Whether `node` can be a step on a vector of `real` that holds `value`."""
    if not isinstance(node, Activate | Affine | Cast | Arithmetic):
        return False
    in_order = node.sources[0] == value or len(node.sources) == 2
    return in_order and value.dtype == real.dtype and working_type(node) == real


@dataclass(frozen=True)
class Finish:
    """Steps on a run of elements, in the order that the output has them; then their store."""

    real: Real
    source_dtype: str  # of the run
    output_dtype: str
    steps: tuple[Step, ...]
    operand_dtypes: tuple[str, ...]
    first_operand: int  # among the stage's sources
    channels: int
    planar: bool
    lanes: int

    @property
    def parameters(self) -> int:
        return sum(step.parameter is not None for step in self.steps)

    @property
    def parameter_length(self) -> int:
        """Interleaved, the channels repeat, so that a vector can be loaded from any of them."""
        return self.channels if self.planar else self.channels + self.lanes

    @property
    def packed_bytes(self) -> int:
        return self.parameters * self.parameter_length * self.real.bytes

    @property
    def converted_dtypes(self) -> list[str]:
        read = dict.fromkeys((self.source_dtype, *self.operand_dtypes))
        return [dtype for dtype in read if dtype != self.real.dtype]

    @property
    def output_limits(self) -> tuple[int, int] | None:
        if self.output_dtype in REALS:
            return None
        limits = np.iinfo(self.output_dtype)
        return limits.min, limits.max
