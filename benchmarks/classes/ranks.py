"""Models of one and of three axes, and their wide layers."""

from random import Random

from ..case import BenchmarkClass
from ..exported import Exported
from ..float_case import FloatCase, against_libraries
from ..model import Conv
from .convolutions import single_on, vary

_GOALS = against_libraries(2.5, 1.7)
_SIGNAL_MODELS = (
    Exported("HiFi-GAN", (1, 192, 172)),  # two seconds of speech
    Exported("wav2vec2 features", (1, 1, 32_000)),
    Exported("ResNet-18 1-D", (1, 12, 5000)),
)
_VOLUME_MODELS = (
    Exported("U-Net 3-D", (1, 1, 64, 64, 64)),
    Exported("U-Net 3-D, instance norm", (1, 1, 64, 64, 64)),
)
_STRIDE = 4  # the U-Nets take sides that are multiples of this
_MODEL_SHARE = 0.25  # of the draws


def _resized(rng: Random, model: Exported) -> Exported:
    sides = (_STRIDE * round(side * rng.uniform(0.6, 1.4) / _STRIDE) for side in model.shape[2:])
    return Exported(model.architecture, (*model.shape[:2], *sides))


def _draw_signal(rng: Random) -> FloatCase:
    if rng.random() < _MODEL_SHARE:
        return _resized(rng, rng.choice(_SIGNAL_MODELS))
    channels = rng.choice((32, 48, 64, 96, 128, 192, 256, 384, 512))
    length = round(rng.uniform(0.4e6, 2e6) / channels)
    layer = Conv(channels, rng.choice((3, 5, 7, 9, 11)), dilation=rng.choice((1, 1, 2, 3, 5, 12)))
    stride = rng.choice((2, 4, 8))
    choices = (
        *[single_on((1, channels, length), layer)] * 4,
        single_on((1, channels, length), Conv(channels, rng.choice((3, 5, 7)), stride=2)),
        single_on(
            (1, 2 * channels, length // stride), Conv(channels, 2 * stride, stride, transposed=True)
        ),
    )
    return vary(rng, rng.choice(choices))


def _draw_volume(rng: Random) -> FloatCase:
    if rng.random() < _MODEL_SHARE:
        return _resized(rng, rng.choice(_VOLUME_MODELS))
    filters = rng.choice((16, 24, 32, 48, 64, 96, 128))
    channels = filters * rng.choice((1, 1, 2))
    side = (rng.uniform(2e7, 1e8) / (channels * filters)) ** (1 / 3)
    sides = (round(side * rng.uniform(0.7, 1.4)) for _ in "DHW")
    layer = Conv(filters, 3, dilation=rng.choice((1, 1, 1, 2)))
    return vary(rng, single_on((1, channels, *sides), layer))


SIGNALS = BenchmarkClass[FloatCase](
    "signals",
    _GOALS,
    (
        *_SIGNAL_MODELS,
        single_on((1, 128, 8000), Conv(128, 3)),
        single_on((1, 64, 16_000), Conv(64, 7, dilation=3)),
        single_on((1, 32, 44_000), Conv(32, 5, dilation=6)),
        single_on((1, 256, 2000), Conv(256, 11, dilation=5)),
        single_on((1, 512, 3200), Conv(512, 3, stride=2)),
        single_on((1, 128, 1400), Conv(64, 16, stride=8, transposed=True)),
    ),
    _draw_signal,
)
VOLUMES = BenchmarkClass[FloatCase](
    "volumes",
    _GOALS,
    (
        *_VOLUME_MODELS,
        single_on((1, 16, 64, 64, 64), Conv(16, 3)),
        single_on((1, 32, 64, 64, 64), Conv(16, 3)),
        single_on((1, 32, 32, 32, 32), Conv(32, 3)),
        single_on((1, 64, 16, 16, 16), Conv(64, 3)),
        single_on((1, 128, 12, 20, 20), Conv(128, 3)),
    ),
    _draw_volume,
)
