"""What a spec may say. The docstrings become the help that editors show."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..runtime import axes
from . import fields as f
from . import limits

if TYPE_CHECKING:
    from ..graph.nodes import Node, Tensor
    from ..graph.resolving import Site

FLOATS = ("float32", "float64")
NUMBERS = (*FLOATS, "uint8", "int8", "uint16", "int16", "uint32", "int32")
Backend = Literal["openmp", "pva"]

INPUT = "input"
BACKEND = f.choice(*get_args(Backend))
_TILE = f.per_axis(f.integer(1))


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """A field that is left blank, or null, takes its default."""
        if not isinstance(data, dict):
            return data
        known = cls.field_names()
        return {key: value for key, value in data.items() if value is not None or key not in known}

    @classmethod
    def field_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]


class Quantize(Part):
    """The values are stored as integers q, which stand for scale * (q - zero_point)."""

    dtype: Annotated[Literal["uint8", "int8"], f.Words(u8="uint8", s8="int8")] = "uint8"
    scale: f.Scale
    zero_point: Annotated[int, f.integer(-128, 255)] = 0

    @model_validator(mode="after")
    def _zero_is_a_value(self) -> Self:
        low = 0 if self.dtype == "uint8" else -128
        if not low <= self.zero_point <= low + 255:
            raise ValueError(f"{self.dtype}'s `zero_point` must be from {low} to {low + 255}")
        return self


class Input(Part):
    """An input. Its sizes but the channels are numbers, or names that each call fills."""

    shape: f.Shape
    layout: f.Layout = "HW"
    dtype: f.Dtype = "float32"
    multiple_of: f.Steps = f.on_each_axis(1)
    at_least: f.Steps = f.on_each_axis(1)
    range: f.ValueRange = (0.0, 255.0)
    quantize: Quantize | None = None

    @classmethod
    def layout_in(cls, data: Any) -> str | None:
        """That of an input as it is written; None if it is no layout for the shape."""
        if not isinstance(data, dict):
            return None
        count = len(data["shape"]) if isinstance(data.get("shape"), list) else None
        with suppress(ValueError):
            layout = str(f.LAYOUT.parse(data.get("layout") or ("W" if count == 1 else "HW")))
            return layout if count in (None, len(layout)) else None
        return None

    @model_validator(mode="before")
    @classmethod
    def _one_size_is_a_signal(cls, data: Any) -> Any:
        return data | {"layout": "W"} if cls.layout_in(data) == "W" else data

    @property
    def rank(self) -> int:
        return len(axes.spatial(self.layout))

    @model_validator(mode="after")
    def _is_of_the_quantized_type(self) -> Self:
        if not self.quantize or self.dtype == self.quantize.dtype:
            return self
        if "dtype" in self.model_fields_set:
            raise ValueError(
                f"with `quantize` it holds {self.quantize.dtype}; to quantise {self.dtype} values, "
                "move `quantize` to a first op, `cast`"
            )
        return self.model_copy(update={"dtype": self.quantize.dtype})

    @model_validator(mode="after")
    def _shape_suits_layout(self) -> Self:
        shape = list(self.shape)
        if len(shape) != len(self.layout):
            fitting = " or ".join(layout for layout in f.LAYOUTS if len(layout) == len(shape))
            raise ValueError(f"a shape of {len(shape)} sizes needs `layout:` {fitting}")
        sizes = dict(zip(self.layout, shape, strict=True))
        if not isinstance(sizes.get("C", 1), int):
            raise ValueError(
                f"channels must be a number, but shape {shape} in layout {self.layout} has "
                f"{sizes['C']} there"
            )
        if any(size == 0 for axis, size in sizes.items() if axis != "N"):
            raise ValueError(f"only the batch may be 0 in shape {shape}; other sizes start at 1")
        return self


class Pva(Part):
    """Options of the pva back end."""

    device: Annotated[Literal["orin", "thor"], f.Words()] = "orin"
    tile: Annotated[f.Pair, f.Kind(_TILE.parse, _TILE.schema)] = (128, 128)


class Op(Part, ABC):
    # The fields of an op, and how it becomes a node. Each module of `ops` derives its own.
    kinds: ClassVar[tuple[str, ...]] = ()  # what a spec's `op` says for it
    joins: ClassVar[bool] = False  # it reads two or more sources, not one

    op: str
    name: f.OpName = ""  # `read_spec` fills in these two
    sources: f.OpNames = Field((), alias="from")

    @classmethod
    def conflicts(cls, entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
        """A field and a message for each rule across fields that is broken.

        These read the raw entry, so that other mistakes do not hide them.
        """
        return iter(())

    @classmethod
    def remedy_for(cls, word: str) -> str | None:
        """What to write, if someone who wrote `op: word` meant this op."""
        return None

    @abstractmethod
    def resolve(self, site: "Site") -> "Node": ...

    def node_at(self, site: "Site") -> "Node":
        """What `resolve` gives. Ops that take quantised tensors go their own way for those."""
        for source in site.sources:
            if source.quantize:
                remedy = "put {op: cast, dtype: float32} before it"
                raise site.origin.error(
                    "", f"{self.op} can't take the quantised {source.name}; {remedy}"
                )
        return self.resolve(site)

    def likely_output(self, source: "Tensor") -> "Tensor | None":
        """What it would give once a mistake is mended, so that later ops can be checked too."""
        return None


class Document(Part):
    """One kernel: its inputs, a list of ops, and which results are its outputs."""

    name: str | None = Field(None, max_length=64)
    input: Input | None = None
    inputs: (
        Annotated[dict[f.OpName, Input], Field(min_length=1, max_length=limits.PORTS)] | None
    ) = None
    outputs: f.OpNames | None = None
    weights: str | None = None
    backend: Annotated[Backend, BACKEND] = "openmp"
    pva: Pva = Pva()
    ops: list[Any] = Field(min_length=1)  # checked one by one, each against its own model
