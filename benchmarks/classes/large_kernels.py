"""Dense kernels that are no product of a row and a column, against the libraries' FFTs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np

from ..case import OURS, Array, BenchmarkClass, Case, Goal, Runner, Settings, float_fault

_OPENCV, _NDIMAGE = "opencv", "ndimage"
_SIGNAL = ("fftconvolve", "oaconvolve")
_PEERS = (_OPENCV, *_SIGNAL, _NDIMAGE)
_LONGEST_NDIMAGE_SIDE = 7  # it sums directly, and from here on is far behind the others

Shape = tuple[int, int, int]
Maker = Callable[[np.random.Generator, tuple[int, ...]], Array]


def _clouds(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """From 0 to 1, with a photo's spectrum: amplitudes fall as the frequency rises."""
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))[..., None]
    spectrum = np.fft.rfft2(rng.standard_normal(shape), axes=(0, 1)) / (frequency + 1e-3) ** 1.3
    image = np.fft.irfft2(spectrum, shape[:2], axes=(0, 1))
    return np.asarray((image - image.min()) / np.ptp(image))


def _radii(shape: tuple[int, ...]) -> Array:
    y, x = (np.linspace(-1, 1, side) for side in shape)
    return np.asarray(np.hypot(y[:, None], x))


_IMAGES: dict[str, Maker] = {
    "noise": lambda rng, shape: rng.standard_normal(shape),
    "uniform noise": lambda rng, shape: rng.random(shape),
    "clouds": _clouds,
    "counts": lambda rng, shape: np.rint(255 * _clouds(rng, shape)),
    "stars over black": lambda rng, shape: (rng.random(shape) < 3e-4) * 1e6 ** rng.random(shape),
    "a mask": lambda rng, shape: _clouds(rng, shape) > 0.55,
    "NaN holes": lambda rng, shape: np.where(_clouds(rng, shape) > 0.8, np.nan, rng.random(shape)),
    "outliers": lambda rng, shape: np.where(rng.random(shape) < 1e-4, 1e6, rng.random(shape)),
}
_KERNELS: dict[str, Maker] = {
    "random": lambda rng, shape: (taps := rng.random(shape)) / taps.sum(),
    "signed": lambda rng, shape: rng.standard_normal(shape) / shape[0],
    # Moffat's profile, with speckle.
    "PSF": lambda rng, shape: (
        (taps := rng.uniform(0.8, 1.2, shape) / (1 + 16 * _radii(shape) ** 2) ** 2.5) / taps.sum()
    ),
    "disk of ones": lambda rng, shape: _radii(shape) <= 1,
}


@dataclass(frozen=True)
class LargeKernel(Case):
    side: int
    kernel: str = "random"
    image: str = "uniform noise"
    dtype: str = "float32"
    shape: Shape = (1024, 1024, 1)
    border: str = "constant"
    against: tuple[str, ...] = _PEERS

    @property
    def name(self) -> str:
        image = f"{'x'.join(map(str, self.shape))} {self.dtype} {self.image}"
        return f"{image}, {self.side}x{self.side} {self.kernel}, {self.border}"

    @property
    def peers(self) -> tuple[str, ...]:
        is_small = self.side <= _LONGEST_NDIMAGE_SIDE
        return tuple(peer for peer in self.against if peer != _NDIMAGE or is_small)

    @property
    def _is_float(self) -> bool:
        return self.dtype.startswith("float")

    def spec(self) -> dict[str, Any]:
        op = {"op": "filter2d", "name": "filter", "kernel": self.side, "border": self.border}
        return {
            "name": "benchmark",
            "input": {"shape": list(self.shape), "layout": "HWC", "dtype": self.dtype},
            "ops": [op if self._is_float else op | {"weight_dtype": "float64"}],
        }

    def weights(self) -> dict[str, Array]:
        taps = _KERNELS[self.kernel](np.random.default_rng(1), (self.side, self.side))
        return {"filter.weight": taps.astype(self.dtype if self._is_float else np.float32)}

    def input(self) -> Array:
        image = _IMAGES[self.image](np.random.default_rng(0), self.shape)
        return (image if self._is_float else image * np.iinfo(self.dtype).max).astype(self.dtype)

    def error(self, output: Array, expected: Array) -> float | None:
        """Where the peers' FFTs spread a NaN beyond its windows, that is not held against them."""
        differences = np.nan_to_num(np.abs(output.astype(np.float64) - expected))
        return float(differences.max() / np.nanmax(np.abs(expected))) if self._is_float else None

    def fault(self, contender: str, output: Array, expected: Array) -> str | None:
        if contender == OURS and not np.array_equal(np.isnan(output), np.isnan(expected)):
            return "has NaN in other places than the reference"
        if (error := self.error(output, expected)) is not None:
            return float_fault(error)
        steps = np.abs(output.astype(np.float64) - expected).max()
        return None if steps <= (0 if contender == OURS else 2) else f"is off by {steps}"

    def peer_runner(self, peer: str, settings: Settings) -> Runner:
        x, [taps] = self.input(), self.weights().values()
        out = np.empty_like(x)
        if peer == _OPENCV:
            import cv2

            cv2.setNumThreads(settings.threads)
            border = {"constant": cv2.BORDER_CONSTANT, "reflect": cv2.BORDER_REFLECT_101}

            def call() -> Array:
                cv2.filter2D(x, -1, taps, dst=out, borderType=border[self.border])
                return out

            return Runner(call, call)

        from scipy import ndimage, signal

        def by_ndimage() -> Array:
            mode = {"constant": "constant", "reflect": "mirror"}[self.border]
            ndimage.correlate(x, taps[..., None], out, mode)
            return out

        flipped, margins = taps[::-1, ::-1, None].copy(), [(self.side // 2,) * 2] * 2 + [(0, 0)]

        def by_signal() -> Array:
            padded = self.border == "reflect"
            image = np.pad(x, margins, "reflect") if padded else x
            mode = "valid" if padded else "same"
            return np.asarray(getattr(signal, peer)(image, flipped, mode, axes=(0, 1)))

        chosen = by_ndimage if peer == _NDIMAGE else by_signal
        return Runner(chosen, chosen)


def _draw(rng: Random) -> LargeKernel:
    width = round(400 * 5 ** rng.random())
    return LargeKernel(
        side=round(17 * 10 ** rng.random()) | 1,
        kernel=rng.choice(("random", "signed", "PSF")),
        image=rng.choice(("noise", "uniform noise", "clouds")),
        dtype=rng.choice(("float32", "float32", "float32", "float64")),
        shape=(round(width * rng.uniform(0.5, 1)), width, rng.choice((1, 1, 3))),
        border=rng.choice(("constant", "reflect")),
    )


_HARD = (
    ("PSF", "stars over black"),
    ("random", "a mask"),
    ("PSF", "NaN holes"),
    ("PSF", "outliers"),
    ("disk of ones", "a mask"),
    ("disk of ones", "counts"),
    ("disk of ones", "stars over black"),
)


def _draw_hard(rng: Random) -> LargeKernel:
    kernel, image = rng.choice(_HARD)
    return replace(_draw(rng), kernel=kernel, image=image, against=(_OPENCV,))


def _draw_side(rng: Random) -> LargeKernel:
    case = replace(_draw(rng), side=round(3 * 85 ** rng.random()) | 1)
    dtype = rng.choice(("uint8", "uint16", case.dtype))
    return replace(case, dtype=dtype, kernel="PSF", image="clouds")


LARGE_KERNELS = BenchmarkClass(
    "large-kernels",
    (Goal("best of OpenCV and SciPy", _PEERS, 4, 2),),
    (
        *(LargeKernel(side) for side in (17, 31, 63, 101, 255)),
        LargeKernel(127, "PSF", "noise", shape=(2048, 2048, 1)),
        LargeKernel(51, "PSF", "clouds", shape=(1080, 1920, 3), border="reflect"),
        LargeKernel(45, "random", "clouds", border="reflect"),
        LargeKernel(25, "signed", "noise", shape=(256, 256, 1)),
        LargeKernel(63, "PSF", "clouds", "float64"),
    ),
    _draw,
    most_threads=1,
)
HARD_DATA = BenchmarkClass(
    "large-kernels-hard",
    (Goal("OpenCV filter2D", (_OPENCV,), 1, 1),),
    tuple(LargeKernel(side, *each, against=(_OPENCV,)) for side in (31, 101) for each in _HARD),
    _draw_hard,
    most_threads=1,
)
KERNEL_SIDES = BenchmarkClass(
    "large-kernels-sweep",
    (Goal("best of OpenCV and SciPy", _PEERS, 1, 1),),
    tuple(
        LargeKernel(side, "PSF", "clouds", dtype, border="reflect")
        for dtype in ("float32", "uint8")
        for side in (3, 5, 7, 9, 11, 13, 15, 21, 33, 65, 129, 255)
    ),
    _draw_side,
    most_threads=1,
)
