"""Fixed-point filters with a replicated border, on the host and on the PVA's emulation."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Literal

import numpy as np

from ..case import OURS, Array, BenchmarkClass, Case, Goal, Runner, Settings

_OPENCV, _BLUR, _HALIDE, _LISTED = "opencv", "GaussianBlur", "halide", "listed"


@dataclass(frozen=True)
class Filtering(Case):
    dtype: str
    size: int
    # A blur's random weights sum to one; signed ones span int8; a Gaussian is separable.
    kind: Literal["blur", "signed", "gaussian"]
    shape: tuple[int, int, int] = (1080, 1920, 1)
    backend: str = "openmp"
    bound: bool = False
    against: tuple[str, ...] = (_OPENCV, _HALIDE)

    @property
    def name(self) -> str:
        shape = "x".join(map(str, self.shape))
        return f"{shape} {self.dtype}, {self.size}x{self.size} {self.kind}"

    @property
    def peers(self) -> tuple[str, ...]:
        return self.against

    @property
    def _sigma(self) -> float:
        return self.size / 6

    def _kernel(self) -> tuple[Array, int]:
        """The weights, and their qbits."""
        rng, taps = np.random.default_rng(self.size), self.size**2
        bits = 8 * np.dtype(self.dtype).itemsize
        if self.kind == "signed":
            return rng.integers(-128, 128, (self.size, self.size)), 8
        if self.kind == "blur":
            return rng.multinomial(1 << bits, [1 / taps] * taps).reshape(self.size, -1), bits
        # The factors that cv2.GaussianBlur itself uses: binomial up to 5 taps, else of 8 bits.
        if self.size <= 5:
            row = np.array([math.comb(self.size - 1, i) for i in range(self.size)])
            return np.outer(row, row), 2 * (self.size - 1)
        bell = np.exp(-((np.arange(self.size) - self.size // 2) ** 2) / (2 * self._sigma**2))
        row = np.round(256 * bell / bell.sum()).astype(np.int64)
        row[self.size // 2] += 256 - row.sum()
        return np.outer(row, row), 16

    def spec(self) -> dict[str, Any]:
        weights, qbits = self._kernel()
        narrow = self.dtype.endswith("8") and weights.max() < 256
        op = {
            "op": "filter2d",
            "name": "filter",
            "weight_dtype": ("u" if weights.min() >= 0 else "") + ("int8" if narrow else "int16"),
            "qbits": qbits,
            "border": "replicate",
        }
        op |= {"kernel": self.size} if self.bound else {"weight": weights.tolist()}
        return {
            "name": "benchmark",
            "input": {"shape": list(self.shape), "layout": "HWC", "dtype": self.dtype},
            "backend": self.backend,
            "ops": [op],
        }

    def weights(self) -> dict[str, Array]:
        return {"filter.weight": self._kernel()[0]} if self.bound else {}

    def input(self) -> Array:
        pixels = np.iinfo(self.dtype)
        return np.random.default_rng(0).integers(pixels.min, pixels.max + 1, self.shape, self.dtype)

    def fault(self, contender: str, output: Array, expected: Array) -> str | None:
        if contender not in (_OPENCV, _BLUR):
            return super().fault(contender, output, expected)
        # OpenCV sums in floats and rounds ties to even; its Gaussians are rounded differently.
        allowed = 1 + np.iinfo(self.dtype).max // (64 if contender == _BLUR else 16384)
        error = np.abs(output.astype(np.int64) - expected).max()
        return None if error <= allowed else f"is off by {error}"

    def peer_runner(self, peer: str, settings: Settings) -> Runner:
        if peer == _LISTED:
            return replace(self, bound=False).runner(OURS, settings)
        x, (weights, qbits) = self.input(), self._kernel()
        if peer == _HALIDE:
            from ..peers import halide

            return halide.prepare(x, weights, qbits, settings)

        import cv2

        cv2.setNumThreads(settings.threads)
        out, border = np.empty_like(x), cv2.BORDER_REPLICATE
        scaled = (weights / (1 << qbits)).astype(np.float32)
        sigma = self._sigma if self.size > 5 else 0

        def call() -> Array:
            if peer == _BLUR:
                cv2.GaussianBlur(x, (self.size, self.size), sigma, dst=out, borderType=border)
            else:
                cv2.filter2D(x, -1, scaled, dst=out, borderType=border)
            return out

        return Runner(call, call)


def _draw(rng: Random) -> Filtering:
    width = round(300 * 13 ** rng.random())
    height = 2 * round(width * rng.uniform(0.25, 0.4))
    return Filtering(
        rng.choice(("uint8", "uint8", "uint16", "int16")),
        rng.choice((3, 5, 7)),
        rng.choice(("blur", "signed")),
        (height + 2 * (height % 128 == 2), width, rng.choice((1, 1, 3))),  # the PVA takes this too
    )


def _on_pva(case: Filtering) -> Filtering:
    return replace(case, backend="pva", against=(_OPENCV,))


def _bound(case: Filtering) -> Filtering:
    return replace(case, bound=True, against=(_LISTED,))


def _gaussian(case: Filtering) -> Filtering:
    return replace(case, kind="gaussian", against=(_BLUR,))


_FULL_HD = tuple(Filtering(dtype, n, "blur") for dtype in ("uint8", "uint16") for n in (3, 5, 7))
_RGB = Filtering("uint8", 3, "signed", (1080, 1920, 3))
_WIDE = Filtering("uint8", 15, "gaussian")

FILTERS = BenchmarkClass(
    "filters",
    (Goal("OpenCV filter2D", (_OPENCV,), 10, 5), Goal("Halide", (_HALIDE,), 2, 1.2)),
    (
        *_FULL_HD,
        _RGB,
        Filtering("uint8", 5, "signed", (2160, 3840, 1)),
        Filtering("uint8", 5, "blur", (427, 641, 3)),
    ),
    _draw,
)
GAUSSIANS = BenchmarkClass(
    "gaussians",
    (Goal("cv2.GaussianBlur", (_BLUR,), 2, 2),),
    tuple(map(_gaussian, (*_FULL_HD, replace(_RGB, size=5), _WIDE))),
    lambda rng: _gaussian(_draw(rng)),
)
BOUND_FILTERS = BenchmarkClass(
    "bound-filters",
    (Goal("the same weights, listed", (_LISTED,), 0.5, 0.5),),
    tuple(map(_bound, (*_FULL_HD[::2], replace(_WIDE, size=5), replace(_WIDE, size=7), _WIDE))),
    lambda rng: _bound(_draw(rng)),
)
PVA = BenchmarkClass(
    "pva",
    (Goal("OpenCV filter2D", (_OPENCV,), 3, 1.5),),
    tuple(map(_on_pva, (*_FULL_HD, _RGB))),
    lambda rng: _on_pva(_draw(rng)),
)
