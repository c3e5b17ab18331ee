"""Max pools in their tensor's own type. A vector holds more integers than it does floats."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...c_text import Constants
from ...expression import Integer, ceil_div
from ...targets import KIB, Target
from ..arithmetic import REALS, Real
from ..lowering import Lowering
from ..memory import odd_lines
from ..stage import Core, Grain, streaming_grain
from ..views import Access

if TYPE_CHECKING:
    from .pool import Pool

_LEAST_PIXEL_BYTES = 16
_MOST_TAPS_IN_PLACE = 25  # each is loaded for each window, where a sweep shares them
_LEAST_FLOAT_SIDE = 7  # below this a sweep is as fast, and does the ops after it too
_MOST_ROWS = 8  # each has a register
_LINES_BYTES = 24 * KIB
_LEAST_WINDOWS = 4  # side by side in a line, so that little of it is made twice
_PASS_TAPS = 4


@dataclass(frozen=True, kw_only=True)
class Maxima(Core):
    source: Access
    output: Access
    channels: int
    target: Target
    taps: tuple[int, ...]  # these three are down and across
    strides: tuple[int, ...]
    paddings: tuple[Integer, ...]  # before, in terms of the extents `source` and `output`

    @property
    def element_bytes(self) -> int:
        return np.dtype(self.source.dtype).itemsize

    @property
    def real(self) -> Real | None:
        return REALS.get(self.source.dtype)

    @property
    def lanes(self) -> int:
        return self.target.lanes(self.element_bytes)

    @property
    def headers(self) -> tuple[str, ...]:
        return ("simd/math.h.j2",) * bool(self.real)

    @property
    def constants(self) -> Constants:
        values = {
            "CHANNELS": self.channels,
            "LANES": self.lanes,
            "SOURCE_STEP": self.source.pixel_step,
            "OUTPUT_STEP": self.output.pixel_step,
        }
        for axis, taps, stride in zip(("ROW", "COLUMN"), self.taps, self.strides, strict=True):
            values |= {f"{axis}_TAPS": taps, f"{axis}_STRIDE": stride}
        return {"The window. A tensor's step is the elements from pixel to pixel.": values}

    @property
    def grain(self) -> Grain:
        return streaming_grain(self.output.pixel_bytes)


@dataclass(frozen=True, kw_only=True)
class PixelMaxima(Maxima):
    """Lanes hold a pixel's channels, and small windows are read in place."""

    template = "resample/pixel_maxima.c.j2"

    @property
    def lanes(self) -> int:
        return min(super().lanes, 1 << self.channels.bit_length() - 1)

    @property
    def step_cycles(self) -> float:
        return ceil_div(self.channels, self.lanes) * (1 + math.prod(self.taps) / 2) + 2

    def describe(self) -> dict[str, object]:
        return {"core": "pool of integers"}


@dataclass(frozen=True, kw_only=True)
class SlidingMaxima(Maxima):
    """At a stride of 1. Some rows of windows share the source's rows that all of them hold, and
    give a line each. Passes along a line then make maxima of a few pixels, of those, and so on."""

    template = "resample/sliding_maxima.c.j2"

    @property
    def rows(self) -> int:
        return min(self.taps[0], _MOST_ROWS)

    @property
    def planes(self) -> int:
        return self.channels if self.output.planar else 1

    @property
    def passes(self) -> list[tuple[list[int], int]]:
        """The pixels that each takes, and how many of the source's its results then stand for."""
        passes, span, taps = [], 1, self.taps[1]
        while taps > (_PASS_TAPS + 1) * span:
            passes.append((list(range(0, _PASS_TAPS * span, span)), span := _PASS_TAPS * span))
        return [*passes, ([*range(0, taps - span, span), taps - span], taps)]

    @property
    def line_pixels(self) -> int:
        fitting = _LINES_BYTES // self.rows // self.output.pixel_bytes
        return max(fitting, _LEAST_WINDOWS * self.taps[1])

    @property
    def line_pitch(self) -> int:
        """Vectors are loaded and stored whole, past a line's end."""
        return odd_lines(self.line_pixels * self.output.pixel_step + self.lanes, self.element_bytes)

    @property
    def lowest(self) -> str:
        return "-__builtin_inff()" if self.real else str(np.iinfo(self.source.dtype).min)

    @property
    def constants(self) -> Constants:
        held = {"ROWS": self.rows, "LINE_PIXELS": self.line_pixels, "LINE_PITCH": self.line_pitch}
        return {**super().constants, "The lines that are held at once.": held}

    @property
    def scratch_bytes(self) -> int:
        return self.rows * self.line_pitch * self.element_bytes

    @property
    def grain(self) -> Grain:
        return streaming_grain(self.output.pixel_bytes, self.planes, self.rows)

    @property
    def step_cycles(self) -> float:
        loads = 1 + self.taps[0] / self.rows + sum(len(pixels) for pixels, _ in self.passes)
        return self.channels / self.lanes * loads

    def describe(self) -> dict[str, object]:
        return {"core": "sliding maximum"}


def maxima_core(node: "Pool", paddings: tuple[Integer, ...], lowering: Lowering) -> Maxima | None:
    source, output = lowering.access(node.sources[0]), lowering.access(node.output)
    channels, is_float = node.output.channels, source.dtype in REALS
    taps, strides = tuple(w.kernel for w in node.windows), tuple(w.stride for w in node.windows)
    if lowering.rank != 2 or any(window.dilation > 1 for window in node.windows):
        return None
    has_vectors = not source.planar and channels * node.output.element_bytes >= _LEAST_PIXEL_BYTES
    slides = set(strides) == {1} and source.is_dense(channels) and output.is_dense(channels)
    kind: type[Maxima]
    if has_vectors and not is_float and math.prod(taps) <= _MOST_TAPS_IN_PLACE:
        kind = PixelMaxima
    elif slides and (not is_float or max(taps) >= _LEAST_FLOAT_SIDE):
        kind = SlidingMaxima
    else:
        return None
    return kind(
        source=source,
        output=output,
        channels=channels,
        target=lowering.target,
        taps=taps,
        strides=strides,
        paddings=paddings,
    )
