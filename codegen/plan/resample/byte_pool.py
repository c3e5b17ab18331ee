"""Small max pools of interleaved bytes, which a vector holds four times as many of as floats."""

import math
from dataclasses import dataclass

from ...c_text import Constants
from ...expression import Integer, ceil_div
from ..stage import Core, Grain, streaming_grain
from ..views import Access

LEAST_CHANNELS = 16
MOST_TAPS = 25  # each is loaded for each window, where a sweep shares them


@dataclass(frozen=True, kw_only=True)
class BytePooling(Core):
    template = "resample/byte_pool.c.j2"

    source: Access
    output: Access
    channels: int
    vector_bytes: int
    taps: tuple[int, ...]  # these three are down and across
    strides: tuple[int, ...]
    paddings: tuple[Integer, ...]  # before, in terms of the extents `source` and `output`

    @property
    def lanes(self) -> int:
        return min(self.vector_bytes, 1 << self.channels.bit_length() - 1)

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
        return streaming_grain(self.output.pixel_bytes, 1)

    @property
    def step_cycles(self) -> float:
        return ceil_div(self.channels, self.lanes) * (1 + math.prod(self.taps) / 2) + 2

    def describe(self) -> dict[str, object]:
        return {"core": "pool of bytes"}
