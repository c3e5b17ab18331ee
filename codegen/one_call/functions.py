"""The functions themselves. Their keywords are their ops' fields, spelt out for editors."""

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, Literal, TypeVar, cast

from numpy.typing import ArrayLike, DTypeLike

from ..runtime.weights import Array
from ..spec.fields import Algorithm, Border, FilterAlgorithm, Layout, TransposedBorder
from .calling import call

PerAxis = int | Sequence[int]
Padding = Literal["valid", "same", "same_lower", "causal"] | int | Sequence[int | Sequence[int]]
Activation = str | Mapping[str, Any]
Mode = Literal["pytorch", "tensorflow", "crd", "dcr"]
_Function = TypeVar("_Function", bound=Callable[..., Array])


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    layout: Layout | None = None,
    stride: PerAxis = 1,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    groups: int = 1,
    border: Border = "constant",
    activation: Activation | None = None,
    slope: ArrayLike | None = None,
    algorithm: Algorithm = "auto",
    qbits: int = 0,
    output_dtype: DTypeLike | None = None,
    weight_dtype: DTypeLike | None = None,
    weight_layout: str | None = None,
    filters: int | None = None,
    kernel: PerAxis | None = None,
    out: Any = None,
    threads: int | None = None,
) -> Array:
    """A convolution as in neural networks: the kernel is not flipped.

    `conv1d` is for signals, `conv2d` for images and `conv3d` for volumes. `weight` is OIW, OIHW or
    OIDHW, as in PyTorch, or WIO, HWIO or DHWIO, as in TensorFlow, and gives `filters` and `kernel`.
    `layout` names the axes of `x`, unless all are spatial. `border` is what `padding` adds.
    `activation` is a name, such as "relu", or a name with its value: {"leaky_relu": 0.2}.
    "prelu" takes a `slope` for each filter. Integer images get the arithmetic of `filter2d`.
    """
    return call("conv2d", locals().copy())


def conv_transpose2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    layout: Layout | None = None,
    stride: PerAxis = 1,
    padding: Padding = "valid",
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    border: TransposedBorder = "constant",
    activation: Activation | None = None,
    slope: ArrayLike | None = None,
    algorithm: Algorithm = "auto",
    qbits: int = 0,
    output_dtype: DTypeLike | None = None,
    weight_dtype: DTypeLike | None = None,
    weight_layout: str | None = None,
    filters: int | None = None,
    kernel: PerAxis | None = None,
    out: Any = None,
    threads: int | None = None,
) -> Array:
    """The gradient of a convolution, which enlarges by `stride`. Its `padding` crops the output.

    For one, two or three axes, `weight` is IOW, IOHW or IODHW, as in PyTorch, or WOI, HWOI or
    DHWOI, as in TensorFlow. The rest is as for `conv2d`.
    """
    return call("conv_transpose2d", locals().copy())


def filter2d(
    x: ArrayLike,
    weight: ArrayLike | dict[str, Any],
    *,
    layout: Layout | None = None,
    stride: PerAxis = 1,
    border: Border = "constant",
    border_value: float = 0,
    qbits: int = 0,
    output_dtype: DTypeLike | None = None,
    weight_dtype: DTypeLike | None = None,
    kernel: PerAxis | None = None,
    algorithm: FilterAlgorithm = "auto",
    out: Any = None,
    threads: int | None = None,
) -> Array:
    """Filters every channel alike. The kernel is not flipped, and only `stride` changes the size.

    `weight` is W for `filter1d`, HW for `filter2d` and DHW for `filter3d`. It may also be
    {"gaussian": sigma}, {"box": size} or {"separable": [...]}, with a list of taps for each axis.
    On integers the weights may be fractions, or whole numbers that are divided by 2 ** `qbits`.
    `layout` names the axes of `x`, unless all are spatial.
    """
    return call("filter2d", locals().copy())


def _of_rank(rank: int, function: _Function) -> _Function:
    """A copy of a function of two axes that calls another op.

    Editors show the original's docstring for it, so that one must cover every rank.
    """
    name = function.__name__.replace("2d", f"{rank}d")
    scope = {"__name__": __name__, "call": lambda _, fields: call(name, fields)}
    copy = FunctionType(function.__code__, scope, name, function.__defaults__)
    copy.__kwdefaults__, copy.__annotations__ = function.__kwdefaults__, function.__annotations__
    copy.__qualname__ = name
    return cast(_Function, copy)


conv1d = _of_rank(1, conv2d)
conv3d = _of_rank(3, conv2d)
conv_transpose1d = _of_rank(1, conv_transpose2d)
conv_transpose3d = _of_rank(3, conv_transpose2d)
filter1d = _of_rank(1, filter2d)
filter3d = _of_rank(3, filter2d)


def pixel_shuffle(
    x: ArrayLike,
    scale: PerAxis,
    *,
    layout: Layout | None = None,
    mode: Mode | None = None,
    out: Any = None,
    threads: int | None = None,
) -> Array:
    """Moves channels into blocks of `scale` pixels along each spatial axis of `layout`.

    `mode` is the order of the channels. Where they come before the pixels it defaults to PyTorch's.
    """
    return call("pixel_shuffle", locals().copy())


def pixel_unshuffle(
    x: ArrayLike,
    scale: PerAxis,
    *,
    layout: Layout | None = None,
    mode: Mode | None = None,
    out: Any = None,
    threads: int | None = None,
) -> Array:
    """Moves blocks of `scale` pixels a side into channels, which undoes `pixel_shuffle`."""
    return call("pixel_unshuffle", locals().copy())


def upsample(
    x: ArrayLike,
    scale: PerAxis,
    *,
    layout: Layout | None = None,
    out: Any = None,
    threads: int | None = None,
) -> Array:
    """Repeats each pixel `scale` times along each axis."""
    return call("upsample", locals().copy())
