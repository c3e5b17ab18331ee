"""The order in which a convolution computes its filters.

The digits of a filter's number are its group, output channel, phase down and phase across. They
are ordered as the output is, so that the store moves whole runs.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING

from ...expression import evaluate
from ..digits import Digit, index_of
from ..move.shuffle import Shuffle, deep_steps
from .correlation import Correlation

if TYPE_CHECKING:
    from ...ops.convolution import Conv


@dataclass(frozen=True)
class FilterDigit(Digit):
    weight: int = 0  # in the user's weights
    parameter: int = 0  # in the bias and the like


def filter_digits(
    node: "Conv", piece: Correlation, shuffle: Shuffle | None, planar_output: bool
) -> tuple[FilterDigit, ...]:
    """Most significant first."""
    outputs = node.output.channels // node.groups
    area = node.depth.kernel * piece.slice_weights
    filter_weights = piece.slice_channels * area
    group = FilterDigit(node.groups, outputs * filter_weights, outputs, channel=outputs)
    if shuffle is None:
        channel = FilterDigit(outputs, area if node.transposed else filter_weights, 1, channel=1)
        down = FilterDigit(piece.rows.phases, piece.row_weights, row=1)
        across = FilterDigit(piece.columns.phases, 1, column=1)
    else:
        (height, width), count = shuffle.scale, shuffle.output.channels
        c, i, j = deep_steps(shuffle.mode, height, width, count)
        channel = FilterDigit(count, c * filter_weights, c, channel=1)
        down = FilterDigit(height, i * filter_weights, i, row=1)
        across = FilterDigit(width, j * filter_weights, j, column=1)
    order = (group, channel, down, across) if planar_output else (group, down, across, channel)
    return tuple(digit for digit in order if digit.count > 1)


def filter_values(digits: tuple[FilterDigit, ...], field: str, count: int) -> list[int]:
    """That field of each of the first `count` filters, such as its phase's row."""
    index = index_of("n", digits, attrgetter(field))
    return [evaluate(index, {"n": n}) for n in range(count)]
