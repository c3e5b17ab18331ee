"""FIR filters of signals, and Gaussians of volumes, against SciPy."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from ..case import (
    OURS,
    Array,
    BenchmarkClass,
    Case,
    Goal,
    Runner,
    Settings,
    float_fault,
    largest_error,
)

_NDIMAGE = "ndimage"
_BY_FFT, _DIRECT = ("fftconvolve", "oaconvolve"), ("lfilter", _NDIMAGE)
_MOST_DIRECT_TAPS = 300  # from here on, direct sums are far behind the others


def _sound(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Notes that fade through 60 dB in a second of 48,000 samples, over a faint hiss."""
    time = np.arange(shape[-1])
    pitch = rng.uniform(0.01, 0.3, shape[-1] // 48_000 + 1)[time // 48_000]
    notes = np.sin(pitch * time) * 1e-3 ** (time % 48_000 / 48_000)
    return np.asarray(notes + 1e-4 * rng.standard_normal(shape))


_SIGNALS: dict[str, Callable[[np.random.Generator, tuple[int, ...]], Array]] = {
    "noise": lambda rng, shape: rng.standard_normal(shape),
    "sound": _sound,
}


@dataclass(frozen=True)
class Fir(Case):
    """A low-pass filter with bound weights. `taps` is odd, so that all agree on its middle."""

    taps: int
    length: int = 1_000_000
    channels: int = 1
    dtype: str = "float32"
    signal: str = "noise"

    @property
    def name(self) -> str:
        return f"{self.channels}x{self.length} {self.dtype} {self.signal}, {self.taps} taps"

    @property
    def peers(self) -> tuple[str, ...]:
        return _BY_FFT + _DIRECT * (self.taps <= _MOST_DIRECT_TAPS)

    def spec(self) -> dict[str, Any]:
        return {
            "name": "benchmark",
            "input": {"shape": [self.channels, "L"], "layout": "CW", "dtype": self.dtype},
            "ops": [{"op": "filter1d", "name": "filter", "kernel": self.taps}],
        }

    def weights(self) -> dict[str, Array]:
        taps = np.sinc((np.arange(self.taps) - self.taps // 2) / 7.3) * np.hamming(self.taps)
        return {"filter.weight": (taps / taps.sum()).astype(self.dtype)}

    def input(self) -> Array:
        shape = self.channels, self.length
        return _SIGNALS[self.signal](np.random.default_rng(0), shape).astype(self.dtype)

    def expected(self) -> Array:
        from scipy import signal

        x, [taps] = self.input().astype(float), self.weights().values()
        return np.asarray(signal.fftconvolve(x, taps[None].astype(float), "same", axes=1))

    def error(self, output: Array, expected: Array) -> float:
        return largest_error(output, expected)

    def fault(self, contender: str, output: Array, expected: Array) -> str | None:
        return float_fault(self.error(output, expected))

    def peer_runner(self, peer: str, settings: Settings) -> Runner:
        from scipy import ndimage, signal

        x, [taps] = self.input(), self.weights().values()
        out, delay, one = np.empty_like(x), self.taps // 2, np.ones(1, x.dtype)
        padded = np.pad(x, [(0, 0), (0, delay)])

        def call() -> Any:
            if peer == _NDIMAGE:
                return ndimage.correlate1d(x, taps, output=out, mode="constant")
            if peer == "lfilter":
                return signal.lfilter(taps, one, padded)[:, delay:]
            return getattr(signal, peer)(x, taps[None], "same", axes=1)

        return Runner(call, call)


@dataclass(frozen=True)
class VolumeGaussian(Case):
    sigma: float
    dtype: str = "float32"
    shape: tuple[int, int, int] = (96, 256, 256)

    @property
    def name(self) -> str:
        return f"{'x'.join(map(str, self.shape))} {self.dtype}, sigma {self.sigma}"

    @property
    def peers(self) -> tuple[str, ...]:
        return (_NDIMAGE,)

    def spec(self) -> dict[str, Any]:
        return {
            "name": "benchmark",
            "input": {"shape": ["D", "H", "W"], "layout": "DHW", "dtype": self.dtype},
            "ops": [{"op": "filter3d", "weight": {"gaussian": self.sigma}, "border": "symmetric"}],
        }

    def input(self) -> Array:
        white = 1 if self.dtype.startswith("float") else np.iinfo(self.dtype).max
        return np.asarray(np.random.default_rng(0).random(self.shape) * white, self.dtype)

    def expected(self) -> Array:
        from scipy import ndimage

        return np.asarray(ndimage.gaussian_filter(self.input().astype(float), self.sigma))

    def fault(self, contender: str, output: Array, expected: Array) -> str | None:
        """On integers, SciPy cuts off the fraction after each of its three passes."""
        if self.dtype.startswith("float"):
            return float_fault(largest_error(output, expected))
        off = float(np.abs(output - expected).max())
        return None if off < (1 if contender == OURS else 3) else f"is off by {off}"

    def peer_runner(self, peer: str, settings: Settings) -> Runner:
        from scipy import ndimage

        x = self.input()
        out = np.empty_like(x)

        def call() -> Any:
            return ndimage.gaussian_filter(x, self.sigma, output=out)

        return Runner(call, call)


def _draw_fir(rng: Random) -> Fir:
    taps = round(50 * 1000 ** rng.random()) | 1
    return Fir(
        taps,
        length=max(round(50_000 * 50 ** rng.random()), 4 * taps),
        channels=rng.choice((1, 1, 2)),
        dtype=rng.choice(("float32", "float64")),
        signal=rng.choice(list(_SIGNALS)),
    )


def _draw_gaussian(rng: Random) -> VolumeGaussian:
    depth, height, width = (round(48 * 5 ** rng.random()) for _ in range(3))
    dtype = rng.choice(("uint8", "uint16", "float32", "float64"))
    return VolumeGaussian(round(0.8 * 8 ** rng.random(), 1), dtype, (depth, height, width))


FIRS = BenchmarkClass(
    "firs",
    (Goal("best of SciPy", _BY_FFT + _DIRECT, 4, 2),),
    (
        *(Fir(taps) for taps in (51, 255, 1023, 4095, 16_383, 65_535)),
        *(Fir(taps, dtype="float64") for taps in (51, 1023, 65_535)),
        *(Fir(taps, signal="sound") for taps in (101, 4095)),
        Fir(255, 16_000),
        Fir(511, 100_000, channels=16),
    ),
    _draw_fir,
)
VOLUME_GAUSSIANS = BenchmarkClass(
    "gaussians-3d",
    (Goal("ndimage.gaussian_filter", (_NDIMAGE,), 4, 2),),
    (
        *(VolumeGaussian(sigma) for sigma in (1, 2, 5)),
        *(VolumeGaussian(2, dtype) for dtype in ("uint8", "uint16", "float64")),
    ),
    _draw_gaussian,
)
