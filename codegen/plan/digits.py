"""Where each of a core's filters lands in the output.

A filter is one of the values that a core makes for each step. Its number is read as digits, each
of which moves along some axis. A core that keeps its channels has one digit.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TypeVar

from ..expression import Integer, symbol


@dataclass(frozen=True)
class Digit:
    """What one more of this digit adds to each index."""

    count: int
    _: KW_ONLY
    row: int = 0
    column: int = 0
    channel: int = 0


_Digit = TypeVar("_Digit", bound=Digit)


def index_of(number: str, digits: Sequence[_Digit], step_of: Callable[[_Digit], int]) -> Integer:
    """An index, in terms of the variable `number`. The most significant digit comes first."""
    merged: list[tuple[int, int]] = []
    for digit in digits:
        count, step = digit.count, step_of(digit)
        if merged and merged[-1][1] == step * count:
            count *= merged.pop()[0]
        merged.append((count, step))
    index: Integer = 0
    for place, (count, step) in enumerate(merged):
        value = symbol(number) // math.prod(inner for inner, _ in merged[place + 1 :])
        index += (value % count if place else value) * step
    return index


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
