"""The cases of the `ops` sweep: each op on some forms of tensor, and a library's way to do it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from ..case import Array

Fields = dict[str, Any]
Function = Callable[..., Any]

_USUAL_ELEMENTS = 800_000  # a network's map of 64x112x112
_TINY_SIDE = 8
_SCALE, _ZERO_POINT = 0.03, 128
_QUANTIZED = {"quantize": {"scale": _SCALE, "zero_point": _ZERO_POINT}}


@dataclass(frozen=True)
class Form:
    layout: str
    channels: int
    dtype: str = "float32"  # quint8 is quantised
    is_flat: bool = False
    least: float = -2  # of floats

    @property
    def rank(self) -> int:
        return len(self.layout) - 2

    def shape(self, batch: int | str, side: int | None = None) -> list[Any]:
        """Without a side, its extents are names."""
        fixed = {"N": batch, "C": self.channels}
        return [fixed.get(axis, 1 if self.is_flat else side or axis) for axis in self.layout]

    def shapes(self) -> dict[str, list[int]]:
        if self.is_flat:
            return {"tiny": self.shape(1), "usual": self.shape(32), "tenfold": self.shape(320)}
        pixels = _USUAL_ELEMENTS // self.channels
        usual, tenfold = (round((n * pixels) ** (1 / self.rank) / 2) * 2 for n in (1, 10))
        tiny = _TINY_SIDE ** (2 if self.rank == 1 else 1)
        return {
            "tiny": self.shape(1, tiny),
            "batch": self.shape(pixels // tiny**self.rank, tiny),
            "usual": self.shape(1, usual),
            "tenfold": self.shape(1, tenfold),
        }

    def port(self) -> Fields:
        kind = _QUANTIZED if self.dtype == "quint8" else {"dtype": self.dtype}
        return {"shape": self.shape("N"), "layout": self.layout, **kind}

    def input(self, shape: list[int], rng: np.random.Generator) -> Array:
        dtype = np.dtype(self.dtype.removeprefix("q"))
        if dtype.kind == "f":
            return (4 * rng.random(shape, np.float32) + self.least).astype(dtype)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def for_torch(self, x: Array) -> torch.Tensor:
        """A view, with the channels second."""
        tensor = torch.from_numpy(x).movedim(self.layout.index("C"), 1)
        if self.dtype == "quint8":
            return torch._make_per_tensor_quantized_tensor(tensor, _SCALE, _ZERO_POINT)
        return tensor


@dataclass(frozen=True)
class OpCase:
    title: str
    form: Form
    op: Fields
    library: str
    function: Function
    sources: int = 1
    weight: Array | None = None

    @property
    def name(self) -> str:
        return f"{self.title}, {self.form.channels} of {self.form.dtype} in {self.form.layout}"

    def spec(self) -> Fields:
        inputs = {f"x{i}": self.form.port() for i in range(self.sources)}
        return {"name": "benchmark", "inputs": inputs, "ops": [self.op | {"from": list(inputs)}]}

    def peer(self, inputs: list[Array]) -> Callable[[], Any]:
        """PyTorch takes the batch, and the other libraries one image at a time."""
        if self.library == "PyTorch":
            return partial(self.function, *map(self.form.for_torch, inputs))
        images = list(zip(*inputs, strict=True))
        return lambda: [self.function(*each) for each in images]

    def as_array(self, result: Any) -> Array:
        """The peer's result, with its elements in the kernel's order."""
        if self.library != "PyTorch":
            return np.array(result)
        values = result.int_repr() if result.is_quantized else result
        return np.asarray(values.movedim(1, -1) if self.form.layout[-1] == "C" else values)


def _forms(*layouts: str, channels: int = 64, dtype: str = "float32") -> list[Form]:
    return [Form(layout, channels, dtype) for layout in layouts]


def _pictures(*dtypes: str) -> list[Form]:
    return [Form("NHWC", 3, dtype) for dtype in dtypes]


_MAPS = _forms("NCHW", "NHWC")
_DOUBLES = _forms("NCHW", "NHWC", dtype="float64")
_BYTE_MAPS = _forms("NCHW", "NHWC", dtype="quint8")
_SIGNALS, _VOLUMES = _forms("NCW", "NWC"), _forms("NCDHW", "NDHWC", channels=16)
_IMAGES = [*_MAPS, *_pictures("float32")]
_ALL = [*_IMAGES, *_DOUBLES, *_SIGNALS, *_VOLUMES]


def _cases(
    title: str, forms: list[Form], op: Fields, function: Function, library: str = "PyTorch"
) -> Iterator[OpCase]:
    sources = 2 if op["op"] in ("add", "subtract", "multiply", "divide", "maximum") else 1
    for form in forms:
        is_requantized = form.dtype == "quint8" and op["op"] not in ("max_pool", "cast")
        fields = _QUANTIZED | op if is_requantized else op
        yield OpCase(title, form, fields, library, function, sources)


def _pointwise() -> Iterator[OpCase]:
    floats = [_MAPS[0], _DOUBLES[0]]
    positive = [replace(form, least=0.01) for form in floats]
    for name in ("hardswish", "gelu", "elu", "mish", "softplus", "sqrt", "exp", "log", "erf"):
        function = getattr(functional, name, None) or getattr(torch, name)
        forms = positive if name in ("sqrt", "log") else floats
        yield from _cases(name, forms, {"op": "activation", "activation": name}, function)
    power = {"op": "activation", "activation": {"power": 2.2}}
    yield from _cases("power", positive, power, lambda x: x**2.2)
    hardswish = {"op": "activation", "activation": "hardswish"}
    requantized = torch.ops.quantized
    to_output = {"output_scale": _SCALE, "output_zero_point": _ZERO_POINT}
    yield from _cases(
        "hardswish", _BYTE_MAPS[1:], hardswish, partial(requantized.hardswish, **to_output)
    )
    add = partial(requantized.add, scale=_SCALE, zero_point=_ZERO_POINT)
    yield from _cases("add", _BYTE_MAPS[1:], {"op": "add"}, add)
    yield from _cases("divide", [_SIGNALS[1], _VOLUMES[0]], {"op": "divide"}, torch.div)
    for name, opencv in (("add", cv2.add), ("multiply", cv2.multiply), ("divide", cv2.divide)):
        yield from _cases(name, _pictures("uint8", "int16"), {"op": name}, opencv, "OpenCV")
    yield from _cases("maximum", _pictures("uint8", "int32"), {"op": "maximum"}, cv2.max, "OpenCV")


def _casts() -> Iterator[OpCase]:
    for source, dtype in (("uint8", "float32"), ("int16", "float64"), ("float64", "float32")):
        cast, to = {"op": "cast", "dtype": dtype}, getattr(torch, dtype)
        yield from _cases(f"cast to {dtype}", _pictures(source), cast, partial(_converted, to))
    narrow = {"op": "cast", "dtype": "uint8", "scale": 0.3}
    scaled = partial(cv2.convertScaleAbs, alpha=0.3)
    forms = [replace(form, least=0) for form in _pictures("uint16", "float32", "float64")]
    yield from _cases("cast to uint8", forms, narrow, scaled, "OpenCV")
    quantize = partial(
        torch.quantize_per_tensor, scale=_SCALE, zero_point=_ZERO_POINT, dtype=torch.quint8
    )
    yield from _cases("cast to quint8", _MAPS[1:], {"op": "cast", **_QUANTIZED}, quantize)
    to_floats = {"op": "cast", "dtype": "float32"}
    yield from _cases("cast to float32", _BYTE_MAPS[1:], to_floats, torch.dequantize)


def _converted(dtype: torch.dtype, x: torch.Tensor) -> torch.Tensor:
    return x.to(dtype)


def _of_rank(name: str, **options: Any) -> Function:
    return lambda x: getattr(functional, f"{name}{x.ndim - 2}d")(x, **options)


def _pools() -> Iterator[OpCase]:
    overlapping = {"op": "max_pool", "kernel": 3, "stride": 2, "padding": 1}
    most = _of_rank("max_pool", kernel_size=3, stride=2, padding=1)
    yield from _cases("max_pool 3/2", [*_ALL, *_BYTE_MAPS], overlapping, most)
    mean = _of_rank("avg_pool", kernel_size=2)
    forms = [*_IMAGES, *_SIGNALS, *_VOLUMES, *_BYTE_MAPS]
    yield from _cases("avg_pool 2", forms, {"op": "avg_pool", "kernel": 2}, mean)
    for side in (3, 15):
        sliding = {"op": "max_pool", "kernel": side, "stride": 1, "padding": side // 2}
        dilate = partial(cv2.dilate, kernel=np.ones((side, side), np.uint8))
        forms = [Form("NHWC", 1, "uint8"), *_pictures("uint8", "uint16", "float32")]
        yield from _cases(f"max_pool {side}/1", forms, sliding, dilate, "OpenCV")


def _resizes() -> Iterator[OpCase]:
    def linear(x: torch.Tensor) -> torch.Tensor:
        mode = ("linear", "bilinear", "trilinear")[x.ndim - 3]
        return functional.interpolate(x, scale_factor=2, mode=mode)

    twice = {"op": "resize", "scale": 2, "mode": "linear"}
    yield from _cases("resize linear x2", [*_ALL, *_BYTE_MAPS], twice, linear)
    nearest = partial(functional.interpolate, scale_factor=2)
    yield from _cases("resize nearest x2", _IMAGES, twice | {"mode": "nearest"}, nearest)
    for mode, scale in (("linear", 0.5), ("cubic", 1.5)):
        flag = getattr(cv2, f"INTER_{mode.upper()}")
        opencv = partial(cv2.resize, dsize=None, fx=scale, fy=scale, interpolation=flag)
        op = {"op": "resize", "scale": scale, "mode": mode}
        forms = [Form("NHWC", 1), *_pictures("float32")]
        yield from _cases(f"resize {mode} x{scale}", forms, op, opencv, "OpenCV")


def _moves() -> Iterator[OpCase]:
    def reflected(x: torch.Tensor) -> torch.Tensor:
        return functional.pad(x, [2] * 2 * (x.ndim - 2), "reflect")

    pad = {"op": "pad", "padding": 2, "border": "reflect"}
    yield from _cases("pad", [*_MAPS, _SIGNALS[0], *_VOLUMES, *_pictures("uint8")], pad, reflected)
    forms = [*_MAPS, *_pictures("uint8")]
    halve = {"op": "slice", "height": [0, None, 2], "width": [0, None, 2]}
    yield from _cases("slice by 2", forms, halve, lambda x: x[..., ::2, ::2].clone())
    mirror = {"op": "slice", "width": [None, None, -1]}
    yield from _cases("slice mirrored", _MAPS, mirror, lambda x: x.flip(-1))
    flip = partial(cv2.flip, flipCode=1)
    yield from _cases("slice mirrored", _pictures("uint8"), mirror, flip, "OpenCV")
    swap = {"op": "slice", "channels": {"pick": [2, 1, 0]}}
    to_rgb = partial(cv2.cvtColor, code=cv2.COLOR_BGR2RGB)
    yield from _cases("slice to RGB", _pictures("uint8", "float32"), swap, to_rgb, "OpenCV")


def _sums() -> Iterator[OpCase]:
    def over_space(function: Function) -> Function:
        return lambda x: function(x, tuple(range(2, x.ndim)))

    forms = [*_ALL, _BYTE_MAPS[1]]
    yield from _cases("reduce mean", forms, {"op": "reduce"}, over_space(torch.mean))
    most = {"op": "reduce", "kind": "max"}
    yield from _cases("reduce max", _MAPS, most, over_space(torch.amax))
    across = {"op": "reduce", "over": "channels"}
    yield from _cases("reduce channels", _IMAGES, across, lambda x: x.mean(1, True))
    forms = [*_MAPS, *_DOUBLES, *_SIGNALS, *_VOLUMES]
    groups = partial(functional.group_norm, num_groups=8)
    yield from _cases("norm of groups", forms, {"op": "norm", "groups": 8}, groups)

    def layer_norm(x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x.movedim(1, -1), x.shape[1:2]).movedim(-1, 1)

    forms = [*_MAPS, *_DOUBLES, Form("NWC", 768), Form("NHWC", 21)]
    yield from _cases("norm of pixels", forms, {"op": "norm", "over": "channels"}, layer_norm)

    def softmax(x: torch.Tensor) -> torch.Tensor:
        axis = -1 if x.stride(1) == 1 else 1  # PyTorch is fastest with the axes as they lie
        return x.movedim(1, axis).softmax(axis).movedim(axis, 1)

    yield from _cases("softmax", [*forms, *_pictures("float32")], {"op": "softmax"}, softmax)


def _linear() -> Iterator[OpCase]:
    for dtype in ("float32", "float64"):
        weight = np.random.default_rng(0).standard_normal((1000, 1024)).astype(dtype)
        function = partial(_times, torch.from_numpy(weight))
        form = Form("NCHW", 1024, dtype, is_flat=True)
        op = {"op": "linear", "filters": len(weight)}
        yield OpCase("linear", form, op, "PyTorch", function, weight=weight)


def _times(weight: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return functional.linear(x.flatten(1), weight)


def _filters() -> Iterator[OpCase]:
    """The other classes have those of uint8 and float32 images."""
    forms = [*_pictures("uint16", "float64"), Form("NHWC", 1, "float64")]
    reflecting = {"op": "filter2d", "border": "reflect"}
    gaussian = partial(cv2.GaussianBlur, ksize=(17, 17), sigmaX=2)
    op = reflecting | {"weight": {"gaussian": 2}}
    yield from _cases("gaussian", forms, op, gaussian, "OpenCV")
    op = reflecting | {"weight": {"box": 9}}
    yield from _cases("box", forms, op, partial(cv2.blur, ksize=(9, 9)), "OpenCV")
    for name, size in (("gaussian", 2), ("box", 9)):
        scipy = ndimage.gaussian_filter if name == "gaussian" else ndimage.uniform_filter
        for layout in ("NWC", "NDHWC"):
            axes = tuple(range(len(layout) - 2))
            op = {"op": f"filter{len(axes)}d", "border": "symmetric", "weight": {name: size}}
            forms = [Form(layout, 1), Form(layout, 2, "int16")]
            yield from _cases(name, forms, op, partial(_along, scipy, size, axes), "SciPy")


def _along(function: Function, size: int, axes: tuple[int, ...], x: Array) -> Any:
    return function(x, size, axes=axes)


CASES = {
    case.name: case
    for family in (_pointwise, _casts, _pools, _resizes, _moves, _sums, _linear, _filters)
    for case in family()
}
