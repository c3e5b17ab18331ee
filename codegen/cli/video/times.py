"""The times of a video's frames in the output."""

import math
from fractions import Fraction

_ROUNDED_TICK = Fraction(1, 1000)  # or less, in formats whose clock ignores the frame rate
_MOST_TICKS = 1 << 20  # a second


class Clock:
    """Gives each frame its own time, in ticks of `time_base`, and later than the one before.

    Matroska rounds to milliseconds, which in an MP4 would turn an even rate into an uneven one
    with another average. So a time that rounds from a whole number of periods is made exact.
    """

    def __init__(self, source_base: Fraction, rate: Fraction) -> None:
        finer = (1 / rate / source_base).denominator
        is_rounded = source_base <= _ROUNDED_TICK and finer / source_base <= _MOST_TICKS
        self._finer = finer if is_rounded else 1  # ticks in one of the source's
        self.time_base = source_base / self._finer
        self._period = max(round(1 / rate / self.time_base), 1)
        self._first: int | None = None
        self._last = -self._period

    def next_time(self, stated: int | None) -> int:
        """A bare stream states no times, and an encoder takes no two that are equal."""
        time = self._last + self._period if stated is None else stated * self._finer
        if self._first is None:
            self._first = self._last = time
            return time
        past = int(math.remainder(time - self._first, self._period))
        self._last = max(time - past * (2 * abs(past) <= self._finer), self._last + 1)
        return self._last

    def duration(self, stated: int) -> int:
        ticks = stated * self._finer
        return self._period if abs(ticks - self._period) < self._finer else ticks
