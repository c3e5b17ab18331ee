"""The four classes of single convolutions."""

import math
from dataclasses import replace
from random import Random

from ..case import BenchmarkClass
from ..float_case import against_libraries, channels_first
from ..model import Conv, Model

_LARGE_MAP = 10_000  # pixels
_WIDE = (32, 40, 48, 56, 64, 72, 80, 96, 100, 128)


def single(channels: int, height: int, width: int, layer: Conv) -> Model:
    return single_on((1, channels, height, width), layer)


def single_on(shape: tuple[int, ...], layer: Conv) -> Model:
    """With channels last."""
    letters = channels_first(shape)[2:]
    kernel = "x".join([str(layer.kernel)] * len(letters)) + " taps" * (len(letters) == 1)
    notes = [
        f"{field} {getattr(layer, field)}"
        for field in ("stride", "dilation", "groups")
        if getattr(layer, field) > 1
    ]
    title = "transposed " * layer.transposed + f"{{}} > {layer.filters}"
    title = ", ".join([title, kernel, *notes])
    return Model(title, shape, (layer,), f"N{letters}C")


def draw_map(rng: Random, least_pixels: int, most_pixels: int) -> tuple[int, int]:
    pixels = least_pixels * (most_pixels / least_pixels) ** rng.random()
    height = round(math.sqrt(pixels / rng.uniform(0.7, 2)))
    return height, math.ceil(pixels / height)


def vary(rng: Random, model: Model) -> Model:
    """Makes some cases batched, and puts the channels of some first."""
    shape = (rng.choice((1, 1, 1, 2, 3)), *model.shape[1:])
    return replace(
        model, shape=shape, layout=rng.choice((model.layout, model.layout, channels_first(shape)))
    )


def _dense_layer(rng: Random, filters: int) -> Conv:
    return Conv(filters, rng.choice((3, 3, 3, 5)), dilation=rng.choice((1, 1, 1, 2)))


def _draw_dense(rng: Random) -> Model:
    size = draw_map(rng, _LARGE_MAP, 6 * _LARGE_MAP)
    return vary(rng, single(rng.choice(_WIDE), *size, _dense_layer(rng, rng.choice(_WIDE))))


def _draw_small_dense(rng: Random) -> Model:
    height, width = draw_map(rng, 100, _LARGE_MAP * 9 // 10)
    depth = 1 if height * width > 1500 else rng.choice((1, 2, 3))
    layer = _dense_layer(rng, depth * rng.choice(_WIDE))
    return vary(rng, single(depth * rng.choice(_WIDE), height, width, layer))


def _draw_narrow(rng: Random) -> Model:
    filters, size = rng.randint(1, 9), draw_map(rng, _LARGE_MAP, 15 * _LARGE_MAP)
    few = Conv(filters, rng.choice((3, 3, 5, 7)), stride=rng.choice((1, 1, 1, 2)))
    kernel, stride = rng.choice(((4, 2), (5, 2), (9, 3), (8, 4)))
    transposed = Conv(rng.randint(1, 3), kernel, stride, transposed=True)
    choices = (
        single(rng.choice((1, 3, 4, 8)), *size, few),
        single(rng.choice((16, 24, 32, 48, 64)), *size, few),
        single(rng.choice((16, 32, 56, 64)), *draw_map(rng, 5000, 50_000), transposed),
        single(rng.randint(2, 8), *draw_map(rng, 64, 400), Conv(filters, 3)),
    )
    return vary(rng, rng.choice(choices))


def _draw_bound(rng: Random) -> Model:
    channels, filters = (rng.choice((32, 48, 64, 96, 128, 192, 256)) for _ in range(2))
    size, stride = draw_map(rng, 700, _LARGE_MAP), rng.choice((1, 2))
    first = Conv(rng.choice((16, 32, 48, 64)), rng.choice((3, 5, 7)), stride)
    choices = (
        single(channels, *size, Conv(filters, 1)),
        single(channels, *size, Conv(filters, 3, stride=2)),
        single(channels, *size, Conv(channels, rng.choice((3, 5)), stride, groups=channels)),
        single(channels, *size, Conv(filters, 3, groups=rng.choice((2, 4, 8)))),
        single(3, *draw_map(rng, 2 * _LARGE_MAP, 10 * _LARGE_MAP), first),
        single(channels, *draw_map(rng, 200, 2000), Conv(filters, 4, 2, transposed=True)),
    )
    return vary(rng, rng.choice(choices))


DENSE = BenchmarkClass(
    "dense",
    against_libraries(2.1, 1.5),
    (
        single(64, 180, 320, Conv(64, 3)),
        single(64, 360, 640, Conv(32, 3)),
        single(64, 224, 224, Conv(64, 3)),
    ),
    _draw_dense,
)
SMALL_DENSE = BenchmarkClass(
    "small-dense",
    against_libraries(1.7, 1.4),
    (
        single(64, 56, 56, Conv(64, 3)),
        single(128, 28, 28, Conv(128, 3)),
        single(256, 14, 14, Conv(256, 3)),
        single(512, 7, 7, Conv(512, 3)),
        single(48, 64, 64, Conv(64, 5)),
    ),
    _draw_small_dense,
)
NARROW = BenchmarkClass(
    "narrow",
    against_libraries(3, 1.5),
    (
        single(3, 427, 640, Conv(2, 7, stride=2)),
        single(32, 360, 640, Conv(9, 3)),
        single(64, 360, 640, Conv(3, 3)),
        single(8, 16, 16, Conv(8, 3)),
        single(56, 180, 320, Conv(1, 9, stride=3, transposed=True)),
    ),
    _draw_narrow,
)
BOUND = BenchmarkClass(
    "bound",
    against_libraries(1.4, 1),
    (
        single(3, 224, 224, Conv(64, 3)),
        single(3, 224, 224, Conv(64, 7, stride=2)),
        single(64, 56, 56, Conv(128, 3, stride=2)),
        single(64, 56, 56, Conv(256, 1)),
        single(512, 28, 28, Conv(128, 1)),
        single(144, 56, 56, Conv(144, 3, groups=144)),
        single(96, 112, 112, Conv(96, 3, stride=2, groups=96)),
        single(128, 32, 32, Conv(64, 4, stride=2, transposed=True)),
    ),
    _draw_bound,
)
