"""Separable float filters, summed down for as many rows at once as a vector has lanes.

The sums are transposed, so that the pass across has a row in each lane. It then takes whole vectors
as the pass down does, and a stride, interleaved channels and a running sum cost it nothing.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...c_text import Constants
from ...expression import ceil_div, round_up
from ...targets import Target
from ..arithmetic import size_of
from ..memory import odd_lines
from ..stage import Grain, streaming_grain
from .box import equal_weight, prescale
from .geometry import Geometry
from .lines import LineCore
from .taps import float_factors

if TYPE_CHECKING:
    from ...ops.filter import Filter

_MOST_TAPS = 17  # of a pass, which is unrolled for every lane
_MOST_STRIDE = 4
_MOST_STEP = 16
_LEAST_SLIDING = 5  # fewer taps are quicker to add up one by one
_TURNING_CYCLES = 2.3  # for a vector to be transposed, and to pass through the second cache


@dataclass(frozen=True)
class Weighed:
    """A pass that multiplies by each weight."""

    kept: ClassVar[int] = 0
    whole_chunks: ClassVar[int] = 0
    chunks_before: ClassVar[int] = 0

    lanes: int
    weights: tuple[float, ...]
    stride: int

    @property
    def gains(self) -> tuple[float, ...]:
        return tuple(filter(None, self.weights))

    @property
    def reads(self) -> int:
        return (self.lanes - 1) * self.stride + len(self.weights)

    @property
    def cycles(self) -> float:
        """For a vector of sums."""
        return len(self.gains) / 2


@dataclass(frozen=True)
class Sliding:
    """A pass of equal weights, in three additions for each sum at any size.

    It subtracts nothing, so a NaN or an outlier stays in its windows.
    """

    cycles: ClassVar[float] = 2

    lanes: int
    side: int
    prescale: float

    @property
    def gains(self) -> tuple[float, ...]:
        return (self.prescale * self.side,)

    @property
    def reads(self) -> int:
        return 2 * self.lanes

    @property
    def chunk(self) -> int:
        """So many windows share all but their ends."""
        return min(1 << (self.side - 1).bit_length() - 1, self.lanes)

    @property
    def whole_chunks(self) -> int:
        return (self.side - 1) // self.chunk - 1

    @property
    def chunk_ends(self) -> int:
        """Which of those windows ends where a chunk does."""
        return -self.side % self.chunk

    @property
    def chunks_before(self) -> int:
        """That it takes in before the first window."""
        return self.whole_chunks + 1

    @property
    def kept(self) -> int:
        """Vectors: the rest of a chunk, and a ring of totals with two sums of them."""
        return self.whole_chunks + 3 if self.whole_chunks else 1


@dataclass(frozen=True)
class TurnedCore(LineCore):
    template: ClassVar[str] = "box/turned.c.j2"

    down: Weighed | Sliding
    across: Weighed | Sliding
    factor: float = 1

    @property
    def headers(self) -> tuple[str, ...]:
        return ("simd/math.h.j2", "simd/rearrange.h.j2", "box/strip.h")

    @property
    def lanes(self) -> int:
        return self.down.lanes

    @property
    def constant_column(self) -> float:
        return sum(gain * self.border_value for gain in self.down.gains)

    @property
    def cached_elements(self) -> int:
        return self.target.cpu.l2_bytes // 4 // self.target.vector_bytes

    @property
    def strip_pixels(self) -> int:
        return round_up(super().strip_pixels, self.lanes)

    @property
    def spare_elements(self) -> int:
        return self.lanes * self.geometry.stride[1] * self.geometry.step

    @property
    def kept_step(self) -> int:
        vector_bytes = self.target.vector_bytes
        return odd_lines(self.all_elements // self.lanes, vector_bytes)

    @property
    def regions(self) -> dict[str, int]:
        step = self.geometry.step
        vectors = {
            "line": self.all_elements,
            "kept_down": self.down.kept * self.kept_step,
            "kept_across": self.across.kept * step,
            "padded": self.down.reads,
            "spare": ceil_div(self.strip_pixels * step, self.lanes),
        }
        return {name: count * self.target.vector_bytes for name, count in vectors.items()}

    @property
    def constants(self) -> Constants:
        return {
            **super().constants,
            "A pass makes LANES sums at once. What a column keeps is KEPT_STEP vectors apart.": {
                "LANES": self.lanes,
                "READ_ROWS": self.down.reads,
                "KEPT_STEP": self.kept_step,
                "CHUNKS_BEFORE_DOWN": self.down.chunks_before,
                "CHUNKS_BEFORE_ACROSS": self.across.chunks_before,
            },
        }

    @property
    def grain(self) -> Grain:
        geometry = self.geometry
        grain = streaming_grain(geometry.step * self.real.bytes, geometry.planes, self.lanes)
        return replace(
            grain,
            extra_rows=(geometry.height / geometry.advance + self.lanes) / 4,
            extra_columns=grain.extra_columns + geometry.width / geometry.stride[1],
        )

    @property
    def step_cycles(self) -> float:
        geometry = self.geometry
        vector = (self.down.cycles + _TURNING_CYCLES) * geometry.stride[1]
        vector += self.across.cycles + _TURNING_CYCLES
        height = geometry.output_height or self.lanes
        empty_lanes = round_up(height, self.lanes) / height
        return geometry.planes * geometry.step * vector / self.lanes * empty_lanes

    def describe(self) -> dict[str, object]:
        is_box = any(isinstance(each, Sliding) for each in (self.down, self.across))
        return {
            "algorithm": "box" if is_box else "filter",
            "core": "separable, lanes over rows",
            "separable": True,
            "accumulator": self.geometry.input,
            "strip_pixels": self.strip_pixels,
        }


def turned_core(node: "Filter", geometry: Geometry, target: Target) -> TurnedCore | None:
    """For listed weights that are equal, or a short column times a short row."""
    may_be_one_row = geometry.height == 1 and not geometry.output_height
    if not geometry.is_float or node.weight.values is None or may_be_one_row:
        return None
    if geometry.step > _MOST_STEP or max(geometry.stride) > _MOST_STRIDE:
        return None
    lanes, sides = target.lanes(size_of(geometry.input)), (geometry.height, geometry.width)
    passes: list[Weighed | Sliding] = []
    if weight := equal_weight(node):
        scale = prescale(weight)
        factor = weight / scale
        for side, stride, gain in zip(sides, geometry.stride, (scale, 1.0), strict=True):
            slides = stride == 1 and side >= _LEAST_SLIDING
            passes += [
                Sliding(lanes, side, gain) if slides else Weighed(lanes, (gain,) * side, stride)
            ]
    elif max(sides) <= _MOST_TAPS and (
        split := float_factors(node.weight.listed.astype(np.float64).T, geometry.input)
    ):
        factor = 1
        passes += (Weighed(lanes, *each) for each in zip(split, geometry.stride, strict=True))
    if not passes or any(isinstance(p, Weighed) and len(p.weights) > _MOST_TAPS for p in passes):
        return None
    down, across = passes
    return TurnedCore(geometry, target, node.border, node.border_value, down, across, factor)
