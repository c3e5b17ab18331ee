"""Pixel shuffles and unshuffles, against a plain copy of as many bytes."""

import math
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from ..case import Array, BenchmarkClass, Case, Goal, Runner, Settings

_COPY = "copy"
_LEAST_BYTES = 500_000  # below this the figure is mostly that of the Python call


@dataclass(frozen=True)
class Shuffling(Case):
    channels: int  # of the deep side, as are the height and the width
    height: int
    width: int
    scale: int
    dtype: str = "float32"
    layout: str = "NCHW"
    mode: str = "crd"
    inverse: bool = False
    batch: int = 1

    @property
    def name(self) -> str:
        op = "unshuffle to" if self.inverse else "shuffle"
        shape = f"{self.channels}x{self.height}x{self.width}"
        batch = f", batch {self.batch}" * (self.batch > 1)
        return f"{op} {shape} x{self.scale}, {self.dtype} {self.layout} {self.mode}{batch}"

    @property
    def peers(self) -> tuple[str, ...]:
        return (_COPY,)

    @property
    def _shape(self) -> list[int]:
        grown = self.scale if self.inverse else 1
        sizes = (self.batch, self.channels // grown**2, self.height * grown, self.width * grown)
        return [sizes["NCHW".index(axis)] for axis in self.layout]

    def spec(self) -> dict[str, Any]:
        op = "pixel_unshuffle" if self.inverse else "pixel_shuffle"
        return {
            "name": "benchmark",
            "input": {"shape": self._shape, "layout": self.layout, "dtype": self.dtype},
            "ops": [{"op": op, "scale": self.scale, "mode": self.mode}],
        }

    def input(self) -> Array:
        return np.random.default_rng(0).integers(256, size=self._shape).astype(self.dtype)

    def peer_runner(self, peer: str, settings: Settings) -> Runner:
        x, out = self.input(), self.expected()
        answer = out.copy()
        flat = out.reshape(-1), x.reshape(-1)
        # A copy has no answer of its own to get wrong.
        return Runner(lambda: np.copyto(*flat), lambda: answer)


def _draw(rng: Random) -> Shuffling:
    scale = rng.choice((2, 2, 3, 4))
    dtype = rng.choice(("uint8", "uint16", "float32", "float32", "float64"))
    channels = scale**2 * rng.choice((1, 1, 3, 3, 4, 7, 16, 20, 64))
    width = round(8 * 120 ** rng.random())
    row_bytes = channels * width * np.dtype(dtype).itemsize
    rows = math.ceil(_LEAST_BYTES * 40 ** rng.random() / row_bytes)
    batch = math.ceil(rows / (2 * width))
    return Shuffling(
        channels,
        math.ceil(rows / batch),
        width,
        scale,
        dtype,
        layout=rng.choice(("NCHW", "NHWC")),
        mode=rng.choice(("crd", "dcr")),
        inverse=rng.random() < 0.5,
        batch=batch,
    )


SHUFFLES = BenchmarkClass(
    "shuffles",
    (Goal("numpy.copyto", (_COPY,), 0.8, 0.5),),
    (
        Shuffling(12, 180, 320, 2),
        Shuffling(27, 360, 640, 3),
        Shuffling(48, 270, 480, 4),
        Shuffling(48, 270, 480, 4, inverse=True),
        Shuffling(27, 360, 640, 3, "uint8", "NHWC"),
        Shuffling(256, 45, 80, 2, layout="NHWC"),
        Shuffling(12, 180, 320, 2, layout="NHWC", mode="dcr", inverse=True),
        Shuffling(1024, 14, 14, 2, "uint16", batch=4),
    ),
    _draw,
    most_threads=1,
)
