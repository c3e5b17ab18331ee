"""The spec in the making, and what stands for each of the model's tensors meanwhile.

The importer calls signals and volumes images too.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..runtime.axes import LETTERS
from ..runtime.weights import Array
from .sizes import Shape, Size, plain


def layouts_of(rank: int) -> tuple[str, str]:
    """With channels first, as ONNX's ops and the steps have them, and with channels last."""
    return f"NC{LETTERS[rank]}", f"N{LETTERS[rank]}C"


def no_padding(rank: int) -> Any:
    """Before and after, on each axis."""
    return ((0, 0),) * rank


class UnsupportedError(Exception):
    """A node has no counterpart in a spec. The message says why."""


@dataclass(frozen=True)
class Parameter:
    """An input of the model that is not an image."""

    name: str


@dataclass(eq=False)
class Step:
    """One op of the spec, or one of its inputs."""

    op: str
    sources: list["Step"] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Array | Parameter] = field(default_factory=dict)
    shape: Shape = ()  # batch, channels and size; by default, its first source's
    like: "Step | None" = None  # the step whose size it takes
    name: str = ""  # the model's name for it, if that is worth keeping
    is_batch_norm: bool = False
    weight_scale: Array | None = None  # of which a layer's weights may be whole multiples
    # Its reader may replace it, as when it does one of two axes. Its fields are left for last.
    is_open: bool = False
    # The pixels that the model's padding lacks on each axis, where it is cut from a small image.
    shortfall: Shape = ()

    def __post_init__(self) -> None:
        self.shape = tuple(map(plain, self.shape)) if self.shape else self.sources[0].shape
        self.shortfall = self.shortfall or (0,) * self.rank

    @property
    def channels(self) -> int:
        return int(self.shape[1])

    @property
    def size(self) -> Shape:
        return self.shape[2:]

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def letters(self) -> str:
        """Of its spatial axes."""
        return LETTERS[self.rank]

    @property
    def layout(self) -> str:
        return layouts_of(self.rank)[0]

    @property
    def ones(self) -> tuple[int, ...]:
        """The size of one pixel."""
        return (1,) * self.rank

    @property
    def is_one_pixel(self) -> bool:
        return self.size == self.ones

    def by_filter(self, values: Array, weight: Array) -> Array:
        """A value for each of a layer's filters, shaped to broadcast over its weights."""
        if not self.op.startswith("conv_transpose"):
            return values.reshape(-1, *[1] * (weight.ndim - 1))
        groups = self.fields["groups"]
        return values.reshape(groups, -1, *self.ones).repeat(len(weight) // groups, axis=0)

    def then(
        self, op: str, fields: dict[str, Any], size: Iterable[Size] = (), channels: int = 0
    ) -> "Step":
        """A step that reads this one, and has its size and channels unless others are given."""
        shape = self.shape[0], channels or self.shape[1], *(tuple(size) or self.size)
        return Step(op, [self], fields, shape=shape)


class Factor(NamedTuple):
    """A loop over an image's axis, or over a part of one that a Reshape has split."""

    letter: str
    size: Size
    stride: Size = 1


@dataclass(frozen=True)
class View:
    """A step's result as the model has arranged it: the loops that make up each of its axes."""

    step: Step
    axes: tuple[tuple[Factor, ...], ...]  # outermost first, and none of size 1

    @property
    def shape(self) -> Shape:
        return tuple(plain(math.prod(factor.size for factor in axis)) for axis in self.axes)


@dataclass(frozen=True)
class Unknown:
    """An image that a refused node would have given, and of which too little is known."""


# An array does not depend on the pixels; one of objects holds formulas of the input's size.
# None is such an array that a refused node would have given.
Value = View | Unknown | Parameter | Array | None


@dataclass(frozen=True, eq=False)
class Tensor:
    """The type and shape are the model's, and None where a refused node leaves them unknown."""

    name: str
    dtype: np.dtype[Any] | None
    shape: Shape | None
    value: Value

    @property
    def is_image(self) -> bool:
        return isinstance(self.value, View | Unknown)

    @property
    def is_constant(self) -> bool:
        return self.value is None or isinstance(self.value, np.ndarray)


def computed_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype("float32") if dtype == "float16" else dtype


def pairs(array: Any) -> Any:
    return tuple(map(tuple, np.asarray(array).tolist()))


def in_order(outputs: Iterable[Step], with_likes: bool = True) -> list[Step]:
    """The outputs and the steps that they depend on, each after its sources."""
    done: dict[Step, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        step = pending[-1]
        needed = [*step.sources, step.like] if step.like and with_likes else step.sources
        if waiting := [source for source in needed if source not in done]:
            pending.append(waiting[0])
        else:
            done[pending.pop()] = None
    return list(done)
