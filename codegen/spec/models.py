"""What a spec may say. The docstrings become the help that editors show."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from . import fields as f

Backend = Literal["openmp", "pva"]

INPUT = "input"
BACKEND = f.choice("openmp", "pva")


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


class Input(Part):
    """The kernel's input. Batch, height and width are numbers, or names that each call fills."""

    shape: f.Shape
    layout: f.Layout = "HW"
    dtype: f.Dtype = "float32"
    multiple_of: f.Steps = (1, 1)
    range: f.ValueRange = (0.0, 255.0)

    @model_validator(mode="after")
    def _shape_suits_layout(self) -> Self:
        shape = list(self.shape)
        if len(shape) != len(self.layout):
            fitting = {2: "HW", 3: "CHW or HWC", 4: "NCHW or NHWC"}[len(shape)]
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

    device: Annotated[Literal["orin", "thor"], f.choice("orin", "thor")] = "orin"
    tile: f.Steps = (128, 128)


class Op(Part):
    op: str
    name: f.OpName = ""  # `load` fills in these two
    sources: f.OpNames = Field((), alias="from")


class Activated(Op):
    activation: f.Activation | None = None
    slope: f.WeightSource = True

    @model_validator(mode="after")
    def _slope_has_a_use(self) -> Self:
        if self.slope is False or (self.slope is not True and self.activation != ("prelu", None)):
            raise ValueError("`slope` lists the slopes of `activation: prelu`; leave it out")
        return self


class Convolution(Activated):
    filters: f.Count
    kernel: f.KernelSize | None = None
    stride: f.Steps = (1, 1)
    dilation: f.Steps = (1, 1)
    groups: f.Count = 1
    padding: f.Padding = ((0, 0), (0, 0))
    weight: f.WeightSource = True
    bias: f.WeightSource = False
    weight_layout: f.WeightLayout | None = None
    algorithm: f.Algorithm = "auto"


class Conv2d(Convolution):
    """A convolution as in neural networks: the kernel is not flipped."""

    border: f.Border = "constant"


class ConvTranspose2d(Convolution):
    """The gradient of conv2d. Its padding crops the output."""

    output_padding: f.Amounts = (0, 0)


class PixelShuffle(Op):
    """Moves channels into blocks of pixels; pixel_unshuffle moves them back."""

    scale: f.Steps
    mode: (
        Annotated[
            Literal["crd", "dcr"],
            f.choice("crd", "dcr", synonyms={"pytorch": "crd", "tensorflow": "dcr"}),
        ]
        | None
    ) = None


class Filter2d(Op):
    """Filters every channel alike, in fixed point or float32, keeping the size."""

    kernel: f.KernelSize | None = None
    weight: f.WeightSource = True
    weight_dtype: f.Dtype | None = None
    qbits: Annotated[int, f.integer(0, 31)] = 0
    border: f.Border = "constant"
    border_value: f.Number = 0.0
    output_dtype: f.Dtype | None = None


class Join(Op):
    """Combines the tensors named in `from`: element by element or, for concat, along channels."""


class Upsample(Op):
    """Repeats each pixel (nearest neighbour)."""

    scale: f.Steps


class Activate(Activated):
    """An activation alone."""

    activation: f.Activation


class Affine(Op):
    """x * weight + bias, each a scalar or one value for each channel."""

    weight: f.WeightSource = False
    bias: f.WeightSource = False


class Cast(Op):
    """Multiplies by `scale` and converts. To integers: ties to even, saturating, NaN gives 0."""

    dtype: f.Dtype
    scale: f.Number = 1.0


OPS: dict[str, type[Op]] = {
    "conv2d": Conv2d,
    "conv_transpose2d": ConvTranspose2d,
    "pixel_shuffle": PixelShuffle,
    "pixel_unshuffle": PixelShuffle,
    "filter2d": Filter2d,
    "add": Join,
    "subtract": Join,
    "multiply": Join,
    "concat": Join,
    "upsample": Upsample,
    "activation": Activate,
    "affine": Affine,
    "cast": Cast,
}


class Document(Part):
    """One kernel: an input, a list of ops, and the last op's result as the output."""

    name: str | None = Field(None, max_length=64)
    input: Input
    weights: str | None = None
    backend: Annotated[Backend, BACKEND] = "openmp"
    pva: Pva = Pva()
    ops: list[Any] = Field(min_length=1)  # checked one by one, each against its own model
