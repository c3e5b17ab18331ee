"""The order in which a core computes its filters, and where each one's results go.

A filter's number is read as digits: group, output channel, phase down and phase across. They are
ordered as the output is, so that the store moves whole runs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..move.shuffle import Shuffle
from .correlation import Correlation

if TYPE_CHECKING:
    from ...ops.convolution import Conv


@dataclass(frozen=True)
class Digit:
    """What one more of this digit adds to each index."""

    count: int
    weight: int = 0  # in the user's weights
    parameter: int = 0  # in the bias and the like
    row: int = 0  # in the output, as are the next two
    column: int = 0
    channel: int = 0


@dataclass(frozen=True)
class Index:
    """The sum of number // divisor % count * step over the terms. A count of 0 is unbounded."""

    terms: tuple[tuple[int, int, int], ...]

    def of(self, number: str) -> str:
        parts = [
            number
            + (f" / {divisor}" if divisor > 1 else "")
            + (f" % {count}" if count else "")
            + (f" * {step}" if step != 1 else "")
            for divisor, count, step in self.terms
        ]
        return " + ".join(parts) or "0"


def index_of(digits: tuple[Digit, ...], step_of: Callable[[Digit], int]) -> Index:
    merged: list[tuple[int, int]] = []
    for digit in digits:
        count, step = digit.count, step_of(digit)
        if merged and merged[-1][1] == step * count:
            count *= merged.pop()[0]
        merged.append((count, step))
    return Index(
        tuple(
            (math.prod(inner for inner, _ in merged[place + 1 :]), count if place else 0, step)
            for place, (count, step) in enumerate(merged)
            if step
        )
    )


def filter_digits(
    node: "Conv", piece: Correlation, shuffle: Shuffle | None, planar_output: bool
) -> tuple[Digit, ...]:
    """Most significant first."""
    outputs = node.output.channels // node.groups
    area = node.windows[0].kernel * node.windows[1].kernel
    filter_weights = piece.group_channels * area
    group = Digit(node.groups, outputs * filter_weights, outputs, channel=outputs)
    if shuffle is None:
        channel = Digit(outputs, area if node.transposed else filter_weights, 1, channel=1)
        down = Digit(piece.rows.phases, piece.row_weights, row=1)
        across = Digit(piece.columns.phases, 1, column=1)
    else:
        (height, width), count = shuffle.scale, shuffle.output.channels
        crd = shuffle.mode == "crd"
        c, i, j = (height * width, width, 1) if crd else (1, width * count, count)
        channel = Digit(count, c * filter_weights, c, channel=1)
        down = Digit(height, i * filter_weights, i, row=1)
        across = Digit(width, j * filter_weights, j, column=1)
    order = (group, channel, down, across) if planar_output else (group, down, across, channel)
    return tuple(digit for digit in order if digit.count > 1)


def split_run(
    digits: tuple[Digit, ...], planar: bool, channels: int, spans_pixels: bool = True
) -> tuple[tuple[Digit, ...], int]:
    """The digits that pick a line of the output, and how many filters lie side by side in it."""
    run = 1
    while digits:
        last = digits[-1]
        step = last.column if planar else last.column * channels + last.channel
        if step != run or (last.column and not spans_pixels):
            break
        digits, run = digits[:-1], run * last.count
    return digits, run
