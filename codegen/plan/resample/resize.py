"""Where a resize's outputs lie in its source, and which rows a band of them needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple, Self

from ...c_text import Constants
from ...expression import Integer, evaluate, greatest, slope, symbol, variation
from ...graph.nodes import Footprint, ImageAxes, Pair, picked
from ..finish import Finish
from ..stage import WHOLE, Reach
from ..views import Access
from .core import Resample, Resampling, Taps

Mode = Literal["nearest", "linear", "cubic"]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Coordinates = Literal[
    "half_pixel",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
]

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_MOST_FRACTION_STEP = (16, 1024)  # rows, or a signal's columns, unless the scale is whole
_LEAST_ENLARGING = 1.5  # at which it pays to resize across first
_MOST_DRIFT = 2  # in rows of the smaller tensor, for sizes in numbers to count as in proportion


class Position(NamedTuple):
    """Output i lies at (step * i + start) / divisor in the source."""

    step: Integer
    start: Integer
    divisor: Integer


def position(
    coordinates: Coordinates, scale: Fraction | None, source: Integer, output: Integer
) -> Position:
    """Without a `scale`, the extents give it. Only `half_pixel_symmetric` needs one."""
    across, over = (scale.denominator, scale.numerator) if scale else (source, output)
    match coordinates:
        case "align_corners":
            return Position(source - 1, 0, greatest(output - 1, 1))
        case "asymmetric":
            return Position(across, 0, over)
        case "tf_half_pixel_for_nn":
            return Position(across * 2, across, over * 2)
        case "half_pixel_symmetric" if scale:
            start = (source - 1) * scale.numerator - (output - 1) * scale.denominator
            return Position(across * 2, start, over * 2)
        case "half_pixel" | "pytorch_half_pixel" | "half_pixel_symmetric":
            return Position(across * 2, across - over, over * 2)


@dataclass(frozen=True)
class Interpolation:
    mode: Mode
    coordinates: Coordinates
    rounding: Rounding
    scales: tuple[Fraction | None, ...]
    cubic_coefficient: float = 0
    excludes_outside: bool = False
    still: tuple[bool, ...] = (False, False)  # down and across: whether it leaves that alone


@dataclass(frozen=True, kw_only=True)
class Resize(Resample):
    interpolation: Interpolation

    @property
    def repeats(self) -> Pair | None:
        how = self.interpolation
        down, across = how.scales
        if not (down and across) or down % 1 or across % 1 or how.mode != "nearest":
            return None
        is_centred = how.coordinates.startswith(("half", "pytorch")) and "round" in how.rounding
        is_floored = (how.coordinates, how.rounding) == ("asymmetric", "floor")
        return (int(down), int(across)) if is_centred or is_floored else None

    def along(self, axes: ImageAxes) -> Self:
        down, across = (None if axis is None or self._leaves(axis) else axis for axis in axes)
        scales = picked(self.interpolation.scales, (down, across), Fraction(1))
        how = replace(self.interpolation, scales=scales, still=(down is None, across is None))
        return replace(self, interpolation=how)

    def _leaves(self, axis: int) -> bool:
        how = self.interpolation
        is_as_large = self.sources[0].extents[axis] == self.output.extents[axis]
        return is_as_large and how.scales[axis] in (None, 1) and "_for_nn" not in how.coordinates

    def _extents(self, axis: int) -> tuple[Integer, Integer]:
        """Of the source and the output, down or across."""
        return self.sources[0].extents[axis - 2], self.output.extents[axis - 2]

    def _ratio(self, axis: int) -> Fraction | None:
        """Of the output's extent to the source's, give or take a few pixels."""
        source, output = self._extents(axis)
        if scale := self.interpolation.scales[axis]:
            return scale
        if not (isinstance(source, int) and isinstance(output, int)):
            return slope(output) / slope(source) if slope(source) > 0 < slope(output) else None
        smaller, larger = sorted((source, output))
        times = round(larger / smaller)
        if larger % smaller and abs(larger - smaller * times) <= min(_MOST_DRIFT * times, smaller):
            return Fraction(times) if output > source else Fraction(1, times)
        return Fraction(output, source)

    def step(self, axis: int) -> tuple[int, Reach]:
        if self.interpolation.still[axis]:
            return 1, Reach()
        (source, output), ratio = self._extents(axis), self._ratio(axis)
        if not ratio or source == 1:
            return 1, WHOLE
        written, read = ratio.numerator, ratio.denominator
        shortfall = variation(source * written - output * read)
        if not shortfall or (read > 1 and written > _MOST_FRACTION_STEP[axis]):
            return 1, WHOLE
        # Output i lies at i / ratio, plus the first one's place, plus a share of the last one's
        # drift. Those are bounded, so the rows of step q lie near row q * read.
        pitch, interpolation = 1 / ratio, self.interpolation
        drifts = [Fraction(0), *(each / written for each in shortfall)]
        starts: list[Fraction] = {
            "half_pixel": [(pitch - 1) / 2],
            "half_pixel_symmetric": [(pitch - 1) / 2],
            "pytorch_half_pixel": [(pitch - 1) / 2, Fraction(0)],
            "align_corners": [pitch - 1, Fraction(0)],
            "asymmetric": [Fraction(0)],
            "tf_half_pixel_for_nn": [pitch / 2],
        }[interpolation.coordinates]
        top = min(starts) + min(drifts)
        bottom = max(starts) + max(drifts) + (written - 1) * pitch
        beyond = interpolation.mode == "cubic"
        return written, Reach(read, math.floor(top) - beyond, math.ceil(bottom) + beyond)

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        how = self.interpolation
        at = position(how.coordinates, how.scales[axis], *self.extents_along(axis, sizes))
        step, start, divisor = (evaluate(part, {}) for part in at)
        pitch, first = Fraction(step, divisor), Fraction(start, divisor)
        if how.mode != "nearest":
            half = _TAPS[how.mode] // 2
            return Footprint(pitch, first + 1 - half, first + half)
        nudge = Fraction(1, 2 * math.lcm(pitch.denominator, first.denominator))  # less than a gap
        first += {
            "floor": Fraction(0),
            "ceil": 1 - nudge,
            "round_prefer_ceil": Fraction(1, 2),
            "round_prefer_floor": Fraction(1, 2) - nudge,
        }[how.rounding]
        return Footprint(pitch, first, first)

    def core(self, source: Access, finish: Finish) -> Resampling:
        return Resizing(
            source=source,
            finish=finish,
            interpolation=self.interpolation,
            likely_stride=float(1 / (self._ratio(1) or 1)),
            adds_rows=(self._ratio(0) or 1) >= _LEAST_ENLARGING,
        )


@dataclass(frozen=True, kw_only=True)
class Resizing(Resampling):
    template = "resample/resize.c.j2"
    repeats_edges = True

    interpolation: Interpolation
    likely_stride: float
    adds_rows: bool

    @property
    def may_feed(self) -> bool:
        return self.adds_rows and not self.packed_bytes

    @property
    def across_first(self) -> bool:
        return self.adds_rows and self.lanes_hold == "picked" and not self.source.quantize

    @property
    def taps(self) -> tuple[Taps, ...]:
        count = _TAPS[self.interpolation.mode]
        return (Taps(count, weights=count if count > 1 else 0),) * len(self.interpolation.scales)

    @property
    def column_stride(self) -> float:
        return self.likely_stride

    @property
    def positions(self) -> list[Position]:
        coordinates, sizes = self.interpolation.coordinates, (symbol("source"), symbol("output"))
        return [
            Position(1, 0, 1) if still else position(coordinates, scale, *sizes)
            for scale, still in zip(
                self.interpolation.scales, self.interpolation.still, strict=True
            )
        ]

    @property
    def headers(self) -> tuple[str, ...]:
        return (*super().headers, "resample/position.h")

    @property
    def own_constants(self) -> Constants:
        return {}

    def describe(self) -> dict[str, object]:
        return {"core": "resize", "mode": self.interpolation.mode, **super().describe()}
