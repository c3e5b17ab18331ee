"""A spec with every default filled in and every shape worked out: the planner's input."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from ..runtime.weights import Weight
from ..spec.fields import Algorithm as Algorithm
from ..spec.fields import Border as Border
from ..spec.fields import Layout as Layout
from ..spec.fields import Pair as Pair
from ..spec.models import INPUT as INPUT
from ..spec.origin import Origin


@dataclass(frozen=True)
class Tensor:
    """One image of the batch. A size of None comes with each call."""

    name: str
    dtype: str
    channels: int
    height: int | None
    width: int | None

    @property
    def element_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def size_text(self) -> str:
        return "x".join("?" if size is None else str(size) for size in (self.height, self.width))

    def resized(self, name: str, channels: int, resize: "tuple[Resize, Resize]") -> "Tensor":
        height = None if self.height is None else resize[0](self.height)
        width = None if self.width is None else resize[1](self.width)
        return Tensor(name, self.dtype, channels, height, width)


@dataclass(frozen=True)
class Resize:
    """How an op maps a height or a width: (size * scale + offset) // divisor."""

    scale: int = 1
    offset: int = 0
    divisor: int = 1

    def __call__(self, size: int) -> int:
        return (size * self.scale + self.offset) // self.divisor


@dataclass(frozen=True)
class Window:
    """One axis of a convolution. For a transposed one the padding is what is cropped."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    # A word only where the amounts depend on the call: a named extent and a stride above 1.
    padding: Pair | Literal["same", "same_lower"] = (0, 0)

    @property
    def extent(self) -> int:
        return self.dilation * (self.kernel - 1) + 1


@dataclass(frozen=True)
class Activation:
    """relu6 is a clip. `constants` holds leaky_relu's slope, or clip's two bounds."""

    kind: Literal["relu", "leaky_relu", "prelu", "clip", "tanh", "sigmoid", "silu"]
    constants: tuple[float, ...] = ()
    slope: Weight | None = None


@dataclass(frozen=True, kw_only=True)
class Node:
    op: str  # as the spec names it
    sources: tuple[Tensor, ...]
    output: Tensor
    resize: tuple[Resize, Resize] = (Resize(), Resize())  # of the first source's height and width
    origin: Origin = field(repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.output.name


@dataclass(frozen=True, kw_only=True)
class Conv(Node):
    """conv2d and conv_transpose2d. The latter's output_padding shows only in `resize`."""

    transposed: bool
    windows: tuple[Window, Window]
    groups: int
    border: Border
    algorithm: Algorithm
    weight: Weight
    bias: Weight | None
    activation: Activation | None


@dataclass(frozen=True, kw_only=True)
class Shuffle(Node):
    scale: Pair
    mode: Literal["crd", "dcr"]
    inverse: bool


@dataclass(frozen=True, kw_only=True)
class Filter(Node):
    """On an integer image the weights are integers, unless they are data with `weight.pixels`."""

    weight: Weight  # its shape is the kernel's
    qbits: int
    border: Border
    border_value: float
    error_steps: float | None = None  # the most that a result is off, if the spec lists fractions


@dataclass(frozen=True, kw_only=True)
class Arithmetic(Node):
    """Two or more sources of one shape and dtype, combined from left to right."""

    kind: Literal["add", "subtract", "multiply"]


@dataclass(frozen=True, kw_only=True)
class Concat(Node):
    pass


@dataclass(frozen=True, kw_only=True)
class Upsample(Node):
    scale: Pair


@dataclass(frozen=True, kw_only=True)
class Activate(Node):
    activation: Activation


@dataclass(frozen=True, kw_only=True)
class Affine(Node):
    """A weight of None is 1, and a bias of None is 0."""

    weight: Weight | None
    bias: Weight | None


@dataclass(frozen=True, kw_only=True)
class Cast(Node):
    scale: float


@dataclass(frozen=True)
class PvaOptions:
    device: Literal["orin", "thor"] = "orin"
    tile: Pair = (128, 128)


@dataclass(frozen=True, kw_only=True)
class Graph:
    name: str  # a C and Python identifier
    layout: Layout
    # Batch, height and width: a number, a name, or None for a free size. No batch axis is 1.
    extents: tuple[int | str | None, int | str | None, int | str | None]
    input: Tensor
    multiple_of: Pair
    nodes: tuple[Node, ...]  # in the spec's order; the last gives the output
    backend: Literal["openmp", "pva"]
    pva: PvaOptions
    weights: tuple[Weight, ...]  # those that are data, not listed: the fields of NAME_weights
    weights_file: Path | None = field(repr=False, compare=False)
    value_range: tuple[float, float] | None = field(repr=False, compare=False)  # None: unknown
    origin: Origin = field(repr=False, compare=False)

    @property
    def output(self) -> Tensor:
        return self.nodes[-1].output
