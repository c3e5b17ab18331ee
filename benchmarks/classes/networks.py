"""Whole super-resolution networks."""

from dataclasses import replace
from random import Random

from ..case import BenchmarkClass
from ..float_case import against_libraries
from ..model import Conv, Layer, Model, Shuffle, Skip
from .convolutions import draw_map

Size = tuple[int, int]


def espcn(size: Size, scale: int = 3, width: int = 64, colours: int = 1) -> Model:
    layers = (
        Conv(width, 5, activation="tanh"),
        Conv(width // 2, 3, activation="tanh"),
        Conv(colours * scale**2, 3),
        Shuffle(scale),
    )
    return Model(f"ESPCN x{scale} ({width}, {width // 2}), {{}}", (1, colours, *size), layers)


def fsrcnn(size: Size, scale: int = 3, width: int = 56, waist: int = 12, depth: int = 4) -> Model:
    shapes = [(width, 5), (waist, 1), *[(waist, 3)] * depth, (width, 1)]
    layers = (
        *(Conv(filters, kernel, activation="prelu") for filters, kernel in shapes),
        Conv(1, 9, stride=scale, transposed=True),
    )
    return Model(f"FSRCNN x{scale} ({width}, {waist}, {depth}), {{}}", (1, 1, *size), layers)


def edsr(size: Size, scale: int = 2, width: int = 64, blocks: int = 16) -> Model:
    layers: list[Layer] = [Conv(width, 3)]
    for _ in range(blocks):
        layers += [Conv(width, 3, activation="relu"), Conv(width, 3), Skip(len(layers))]
    layers += [Conv(width, 3), Skip(1), Conv(width * scale**2, 3), Shuffle(scale), Conv(3, 3)]
    return Model(f"EDSR x{scale} ({blocks} blocks of {width}), {{}}", (1, 3, *size), tuple(layers))


def compact(size: Size, scale: int = 4, width: int = 64, depth: int = 16) -> Model:
    layers: tuple[Layer, ...] = (
        *[Conv(width, 3, activation="prelu")] * (1 + depth),
        Conv(3 * scale**2, 3),
        Shuffle(scale),
        Skip(0, scale),
    )
    title = f"Real-ESRGAN compact x{scale} ({depth} layers of {width}), {{}}"
    return Model(title, (1, 3, *size), layers)


def _draw(rng: Random) -> Model:
    scale, width = rng.choice((2, 3, 4)), rng.choice((32, 48, 64, 80))
    large, small = draw_map(rng, 40_000, 250_000), draw_map(rng, 12_000, 40_000)
    choices = (
        espcn(large, scale, width, colours=rng.choice((1, 3))),
        fsrcnn(large, scale, rng.choice((32, 48, 56)), rng.choice((8, 12, 16)), rng.randint(1, 4)),
        edsr(small, rng.choice((2, 3)), width, blocks=rng.randint(2, 8)),
        compact(small, scale, width, depth=rng.randint(4, 12)),
    )
    return replace(rng.choice(choices), layout=rng.choice(("NHWC", "NCHW")))


NETWORKS = BenchmarkClass(
    "networks",
    against_libraries(2.5, 1.8),
    (espcn((360, 640)), fsrcnn((360, 640)), edsr((180, 320)), compact((180, 320))),
    _draw,
)
