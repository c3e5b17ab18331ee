"""A spec with every default filled in and every shape worked out: the planner's input."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from ..expression import Integer, evaluate, known, symbol
from ..runtime import axes
from ..runtime.weights import Array, Weight
from ..spec.fields import Border as Border
from ..spec.fields import Layout as Layout
from ..spec.fields import Pair as Pair
from ..spec.fields import Sides as Sides
from ..spec.models import FLOATS, Backend, Pva, Quantize
from ..spec.origin import Origin
from .requirements import Requirement

if TYPE_CHECKING:
    from ..plan.lowering import Lowering
    from ..plan.stage import Stage

_T = TypeVar("_T")
# Those of an op's axes that are an image's height and width. None is an axis that it leaves alone.
ImageAxes = tuple[int | None, int | None]


def picked(values: Sequence[_T], axes: ImageAxes, neutral: _T) -> tuple[_T, _T]:
    down, across = (neutral if axis is None else values[axis] for axis in axes)
    return down, across


@dataclass(frozen=True)
class Tensor:
    """One item of the batch. An extent that comes with the call is an expression."""

    name: str
    dtype: str
    channels: int
    extents: tuple[Integer, ...]
    flat: bool = False  # one pixel, which callers see without spatial axes
    quantize: Quantize | None = None

    @property
    def rank(self) -> int:
        return len(self.extents)

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of its extents."""
        return axes.NAMES[self.rank]

    @property
    def height(self) -> int | None:
        return known(self.extents[-2])

    @property
    def width(self) -> int | None:
        return known(self.extents[-1])

    @property
    def is_one_pixel(self) -> bool:
        return all(extent == 1 for extent in self.extents)

    @property
    def element_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    def as_floats(self, name: str) -> "Tensor":
        return replace(self, name=name, dtype=self.dtype if self.dtype in FLOATS else "float32")

    def of_unknown_size(self) -> "Tensor":
        return replace(self, extents=tuple(symbol(f"{self.name} {axis}") for axis in self.axes))

    def axes_in(self, layout: str) -> str:
        """Those that it has as an output, if the first input has this layout."""
        return "N" * ("N" in layout) + "C" if self.flat else layout

    @property
    def size_text(self) -> str:
        return "x".join(str(size) if isinstance(size, int) else "?" for size in self.extents)


class Footprint(NamedTuple):
    """Along one axis, output i reads from floor(i * pitch + first) to floor(i * pitch + last)."""

    pitch: Fraction | int = 1
    first: Fraction | int = 0
    last: Fraction | int = 0


@dataclass(frozen=True, kw_only=True)
class Node(ABC):
    """An op with its tensors. Each module of `ops` derives its own."""

    # Whether it reads and writes tensors that are only some channels of each pixel in memory.
    takes_views: ClassVar[bool] = False
    # Whether its stage may do the ops before it. It then waits for the stores that may do it.
    takes_sources: ClassVar[bool] = False
    flattens: ClassVar[bool] = False  # its output is flat, whatever its sources are
    # Whether it may do one axis after the other, with its one source. See plan/faces.py.
    is_separable: ClassVar[bool] = False

    op: str  # as the spec names it
    sources: tuple[Tensor, ...]
    output: Tensor
    requirements: tuple[Requirement, ...] = ()  # besides that no extent of the output is under 1
    origin: Origin = field(repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.output.name

    @property
    def parts(self) -> tuple["Node", ...]:
        """The nodes that the planner takes in its place."""
        return (self,)

    @property
    def weights(self) -> tuple[Weight, ...]:
        """Listed or not."""
        return ()

    @property
    def same_layout(self) -> tuple[Tensor, ...]:
        """The sources that must be laid out as the output is."""
        return self.sources

    @property
    def interleaved(self) -> tuple[Tensor, ...]:
        """The sources that must be interleaved."""
        return ()

    @property
    def first_channels(self) -> tuple[int, ...] | None:
        """If the output only names its sources' channels anew: where in it each source starts.

        That is negative where a source starts before the output does.
        """
        return None

    @property
    def repeats(self) -> Sides | None:
        """If all it does is repeat each pixel: how often, along each axis."""
        return None

    @property
    def products(self) -> tuple[int, Tensor]:
        """The direct algorithm's multiplications, for each pixel of this tensor."""
        return 0, self.output

    def along(self, axes: ImageAxes) -> Self:
        """With the fields of an op on images. Its tensors are left to the caller."""
        return self

    @property
    def takes_depth_first(self) -> bool:
        """If it is separable. What comes last can be fused with the ops after it."""
        return True

    @property
    def channels_halfway(self) -> int:
        return self.output.channels

    def as_second_half(self) -> Self:
        """Without what the first half has done, besides its axes."""
        return self

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        """For these values of the arguments. None if an output may depend on pixels anywhere."""
        return None

    def extents_along(self, axis: int, sizes: Mapping[str, int]) -> Pair:
        """Of its first source, and of its output."""
        before, after = (evaluate(t.extents[axis], sizes) for t in (self.sources[0], self.output))
        return before, after

    def describe(self, batch: int | None) -> dict[str, object]:
        """What `explain` shows of it, beside its name and shape."""
        return {}

    @abstractmethod
    def lower(self, lowering: "Lowering") -> list["Stage"]:
        """Its stages, which may carry out some of the ops after it too."""


def readers_of(nodes: Iterable[Node]) -> defaultdict[str, list[Node]]:
    """By a tensor's name. A node that reads it twice is listed twice."""
    readers = defaultdict[str, list[Node]](list)
    for node in nodes:
        for source in node.sources:
            readers[source.name].append(node)
    return readers


@dataclass(frozen=True)
class Port:
    """An input or an output of the kernel."""

    tensor: Tensor
    layout: str  # a Layout, or NC or C for a flat output
    shape: tuple[int | str | None, ...] = ()  # an input's, as the spec and `shape` give it
    value_range: tuple[float, float] | None = field(default=None, repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.tensor.name

    @property
    def planar(self) -> bool:
        return not self.layout.endswith("C")


@dataclass(frozen=True)
class Argument:
    """A size that each call gives: an axis of an input."""

    name: str  # in C, and of the symbol that stands for it
    input: int
    axis: str  # a letter of the layout


@dataclass(frozen=True, kw_only=True)
class Graph:
    name: str  # a C and Python identifier
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    batch: Integer  # 1 without a batch axis
    arguments: tuple[Argument, ...]  # the first input's batch and extents, then any others
    requirements: tuple[Requirement, ...]  # on the arguments themselves
    nodes: tuple[Node, ...]  # in the spec's order
    backend: Backend
    pva: Pva
    weights: tuple[Weight, ...]  # those that are data, not listed: the fields of NAME_weights
    stored_weights: Path | Mapping[str, Array] | None = field(repr=False, compare=False)
    origin: Origin = field(repr=False, compare=False)

    @property
    def rank(self) -> int:
        return self.inputs[0].tensor.rank

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*(port.tensor for port in self.inputs), *(node.output for node in self.nodes))

    def elements(self, tensor: Tensor) -> int:
        """Of the whole batch. Like `flops`, it needs a graph whose sizes are all numbers."""
        sizes = self.batch, tensor.channels, *tensor.extents
        return math.prod(evaluate(size, {}) for size in sizes)

    @property
    def flops(self) -> int:
        return sum(map(self.flops_of, self.nodes))

    def flops_of(self, node: Node) -> int:
        """Multiplications and additions, as the direct algorithm counts them."""
        each, tensor = node.products
        return 2 * each * self.elements(tensor) // tensor.channels

    def sizes_for(self, shapes: Sequence[Sequence[int]]) -> dict[str, int]:
        """The values of the arguments, for inputs of these shapes."""
        given = [
            dict(zip(p.layout, s, strict=True)) for p, s in zip(self.inputs, shapes, strict=True)
        ]
        return {each.name: given[each.input].get(each.axis, 1) for each in self.arguments}

    def shape_of(self, tensor: Tensor, layout: str) -> tuple[Integer, ...]:
        letters = "NC" + axes.LETTERS[tensor.rank]
        sizes = dict(zip(letters, (self.batch, tensor.channels, *tensor.extents), strict=True))
        return tuple(sizes[axis] for axis in layout)
