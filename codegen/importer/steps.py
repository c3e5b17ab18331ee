"""The spec in the making, and what stands for each of the model's tensors meanwhile."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..runtime.weights import Array
from .sizes import Shape, Size

Sides = tuple[tuple[int, int], tuple[int, int]]  # top and bottom, left and right
NO_PADDING: Sides = ((0, 0), (0, 0))


class UnsupportedError(Exception):
    """A node has no counterpart in a spec. The message says why."""


class LooseEndError(Exception):
    """A view is used as an image. The argument is the tensor's name."""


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
    # The rows and columns that the model's padding lacks, where it is cut from a small image.
    shortfall: tuple[Size, Size] = (0, 0)


@dataclass(frozen=True)
class View:
    """Reshapes and a transposition that have yet to add up to a shuffle."""

    source: "Tensor"
    transposed: Shape = ()  # the shape of the Transpose node's input
    permutation: tuple[int, ...] = ()


# An array does not depend on the pixels; one of objects holds formulas of the input's size.
# None is such an array that a refused node would have given.
Value = Step | Padded | View | Parameter | Array | None


@dataclass(frozen=True, eq=False)
class Tensor:
    """The type and shape are the model's, and None where a refused node leaves them unknown."""

    name: str
    dtype: np.dtype[Any] | None
    shape: Shape | None
    value: Value

    @property
    def is_image(self) -> bool:
        return isinstance(self.value, Step | Padded | View)

    @property
    def is_constant(self) -> bool:
        return self.value is None or isinstance(self.value, np.ndarray)


def computed_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype("float32") if dtype == "float16" else dtype


def copying(op: str, source: Step, channels: int, fields: dict[str, Any]) -> Step:
    """A convolution that is there only to pad or to crop."""
    identity = {"filters": channels, "kernel": (1, 1), "groups": channels, **fields}
    return Step(op, [source], identity, {"weight": np.ones((channels, 1, 1, 1))}, name="pad")


def pairs(array: Any) -> Any:
    return tuple(map(tuple, np.asarray(array).tolist()))
