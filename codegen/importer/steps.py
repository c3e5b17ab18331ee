"""The spec in the making, and one ONNX node as the translators see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx

from ..runtime.weights import Array
from .facts import Facts

T = TypeVar("T")
Sides = tuple[tuple[int, int], tuple[int, int]]  # top and bottom, left and right
NO_PADDING: Sides = ((0, 0), (0, 0))


class UnsupportedError(Exception):
    """A node has no counterpart in a spec. The message says why."""


class UnknownShapeError(Exception):
    """A node can't be judged, as it comes after one whose result is unknown."""


@dataclass(frozen=True)
class Parameter:
    """An input of the model that is not the image."""

    name: str


@dataclass(eq=False)
class Step:
    """One op of the spec."""

    op: str
    sources: list["Step"] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Array | Parameter] = field(default_factory=dict)
    name: str = ""  # the model's name for it, if that is worth keeping
    is_batch_norm: bool = False


@dataclass(frozen=True)
class Padded:
    """Padding that waits for a convolution to take it over."""

    source: Step
    sides: Sides
    border: str
    channels: int


@dataclass(frozen=True)
class Strip:
    """The first or last rows or columns of a tensor: part of a wrapped border, or unsupported."""

    source: str
    axis: int
    size: int
    is_first: bool


@dataclass(frozen=True)
class View:
    """Reshapes and a transposition that have yet to add up to a shuffle."""

    source: str
    transposed: str = ""  # the Transpose node's input
    permutation: tuple[int, ...] = ()


Value = Step | Padded | Strip | View | Parameter


class Node:
    """An ONNX node, with what is known of its inputs."""

    def __init__(
        self, proto: onnx.NodeProto, facts: list[Facts], odd: Facts, values: dict[str, Value]
    ) -> None:
        self.kind = proto.op_type
        self.inputs = list(proto.input)
        self.output = proto.output[0]
        self.label = f"{self.kind} {proto.name or self.output!r}"
        self.facts = facts
        self.odd = odd
        self.values = values
        self.needs_round_sizes = False
        self._attributes = {a.name: onnx.helper.get_attribute_value(a) for a in proto.attribute}

    def attribute(self, name: str, default: Any = None) -> Any:
        value = self._attributes.get(name, default)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and bool(self.inputs[index])

    def is_image(self, index: int) -> bool:
        value = self.values.get(self.inputs[index])
        return value is not None and not isinstance(value, Parameter)

    def invariant(self, what: str, compute: Callable[[Facts], T]) -> T:
        """What `compute` gives, which must be the same at every input size."""
        first, *others = map(compute, self.facts)
        if not all(np.array_equal(np.asarray(first), np.asarray(other)) for other in others):
            raise UnsupportedError(
                f"{what} changes with the input's size; export with a fixed size"
            )
        if self.odd.shape(self.output) is not None:
            try:
                agrees = np.array_equal(np.asarray(first), np.asarray(compute(self.odd)))
            except (UnsupportedError, UnknownShapeError):
                agrees = False
            self.needs_round_sizes |= not agrees
        return first

    def constant(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """An input that is known now. Older opsets have some of these as attributes."""
        if not self.has(index):
            return self.attribute(attribute, default)
        name = self.inputs[index]

        def value(facts: Facts) -> Array:
            if name not in facts.values:
                raise UnsupportedError(f"its input {name!r} must be a constant")
            return facts.values[name]

        return self.invariant(f"its input {name!r}", value)

    def weight(self, index: int) -> Array | Parameter:
        value = self.values.get(self.inputs[index])
        return value if isinstance(value, Parameter) else np.asarray(self.constant(index))

    def shape(self, name: str, facts: Facts | None = None) -> tuple[int, ...]:
        if (shape := (facts or self.facts[0]).shape(name)) is None:
            raise UnknownShapeError
        return shape

    @property
    def channels(self) -> int:
        """Of the output."""
        if len(shape := self.shape(self.output)) != 4:
            raise UnsupportedError(f"its result has {len(shape)} axes, not those of NCHW")
        return shape[1]

    def require_floats(self) -> None:
        self.shape(self.output)
        if (dtype := self.facts[0].dtype(self.output)) not in ("float32", "float64"):
            raise UnsupportedError(f"it works on {dtype}; export the model in float32")

    def source(self, index: int = 0) -> Step:
        return as_step(self.inputs[index], self.values)


class LooseEndError(Exception):
    """A view or a strip is used as an image. The argument is the tensor's name."""


def as_step(name: str, values: dict[str, Value]) -> Step:
    value = values.get(name)
    if isinstance(value, View | Strip):
        raise LooseEndError(name)
    if isinstance(value, Padded):
        fields = {"padding": value.sides, "border": value.border}
        return copying("conv2d", value.source, value.channels, fields)
    if not isinstance(value, Step):
        raise UnsupportedError(f"{name!r} must come from the image: a kernel has one input")
    return value


def copying(op: str, source: Step, channels: int, fields: dict[str, Any]) -> Step:
    """A convolution that is there only to pad or to crop."""
    identity = {"filters": channels, "kernel": (1, 1), "groups": channels, **fields}
    return Step(op, [source], identity, {"weight": np.ones((channels, 1, 1, 1))}, name="pad")
