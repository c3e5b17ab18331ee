"""Winograd for a kernel of one row, which may be long: the row is folded into a grid.

Output i * m + j is the sum over a and b of tap a * m + b times input (i + a) * m + j + b. That is a
convolution in two axes, whose rows overlap. The inner transform runs along them, and the outer one
across. Where all taps fit the inner one, the outer only repeats it, for fewer and larger tiles.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ...expression import ceil_div
from .toom_cook import LARGEST_ROW_TILE, LARGEST_TILE, Transform, largest_error_gain, transform

MOST_NESTED_TAPS = 32
MOST_INPUTS = 64  # columns of a tile, or rows of all its slices: conv/guard.h has room for no more
_REPEATS = (2, 4)
_FOLDS = (3, 4, 5)  # taps in a row of the grid


@dataclass(frozen=True, kw_only=True)
class Nested(Transform):
    """It has no sums of its own."""

    outer: Transform
    inner: Transform

    @cached_property
    def error_gains(self) -> tuple[float, ...]:
        return tuple(a * b for a in self.outer.error_gains for b in self.inner.error_gains)


def passes(down: Transform, across: Transform) -> tuple[Transform, Transform]:
    """The transforms down and across a tile's grid."""
    return (across.outer, across.inner) if isinstance(across, Nested) else (down, across)


def row_transforms(plain: list[Transform], taps: int, stride: int) -> list[Transform]:
    """`plain` are those that an axis of an image may have."""
    # With two taps, longer tiles would seldom pass the guard's envelope.
    longer = range(LARGEST_ROW_TILE, LARGEST_TILE, -2) if taps > 2 and stride == 1 else ()
    whole = [transform(inputs + 1 - taps, taps) for inputs in longer if inputs > taps] + plain
    repeated = [
        _nested(transform(count, 1), inner, taps)
        for inner in whole[:3]
        for count in _REPEATS
        if taps > stride
    ]
    folded = _folded(taps) if stride == 1 and LARGEST_TILE - 1 <= taps <= MOST_NESTED_TAPS else ()
    return [
        each
        for each in (*whole, *repeated, *folded)
        if each.inputs <= MOST_INPUTS and max(each.error_gains) <= largest_error_gain()
    ]


def _folded(taps: int) -> Iterator[Nested]:
    for fold in _FOLDS:
        rows = ceil_div(taps, fold)
        for inputs in range(max(LARGEST_TILE - 2, rows + 1), LARGEST_TILE + 2):
            yield _nested(transform(inputs + 1 - rows, rows), transform(fold, fold), taps)


def _nested(outer: Transform, inner: Transform, taps: int) -> Nested:
    weight_of = tuple(j * outer.weights + i for j in inner.weight_of for i in outer.weight_of)
    outputs = outer.outputs * inner.outputs
    return Nested(outputs, taps, (), (), (), weight_of, inner.stride, outer=outer, inner=inner)
