"""Which pixel each tap of a sliding kernel reads. Padding is a matter of indices, never a copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..ops.convolution import ConvOp, ConvTransposeOp
from ..ops.filter import FilterOp
from ..runtime.weights import Array
from .tensors import OUTSIDE, Indices, Read, compact


def _folded(places: Indices, period: int, mirror: int) -> Indices:
    return np.minimum(places % period, mirror - places % period)


# The pixel that stands at each place, in or beyond a line of this size.
BORDERS: dict[str, Callable[[Indices, int], Indices]] = {
    "constant": lambda places, size: np.where((places >= 0) & (places < size), places, OUTSIDE),
    "replicate": lambda places, size: np.clip(places, 0, size - 1),
    "reflect": lambda places, size: _folded(places, max(2 * size - 2, 1), 2 * size - 2),
    "symmetric": lambda places, size: _folded(places, 2 * size, 2 * size - 1),
    "wrap": lambda places, size: places % size,
    "pyramid": lambda places, size: _folded(places, 2 * size - 1, 2 * size - 1),
}


@dataclass(frozen=True)
class Axis:
    outputs: int
    taps: int
    pixel: Callable[[Indices, int], Indices]  # that each of these outputs reads through a tap

    def reads(self, outputs: Indices) -> Iterator[Indices]:
        return (self.pixel(outputs, tap) for tap in range(self.taps))


def conv_axis(op: ConvOp, axis: int, size: int, taps: int) -> Axis:
    stride, dilation = op.stride[axis], op.dilation[axis]
    span = (taps - 1) * dilation + 1
    if isinstance(op.padding, str):
        before, after = same_padding(size, stride, span, op.padding)
    else:
        before, after = op.padding[axis]
    starts = range(-before, size + after - span + 1, stride)

    def pixel(outputs: Indices, tap: int) -> Indices:
        return BORDERS[op.border](outputs * stride - before + tap * dilation, size)

    return Axis(len(starts), taps, pixel)


def transposed_axis(op: ConvTransposeOp, axis: int, size: int, taps: int) -> Axis:
    """Every pixel of the input and its border stamps the kernel on a canvas, which is then cut."""
    stride, dilation = op.stride[axis], op.dilation[axis]
    painted = (size - 1) * stride + (taps - 1) * dilation + 1
    if isinstance(op.padding, str):
        start = _halves(painted - size * stride, op.padding)[0]
        stop = start + size * stride
    else:
        start, end_crop = op.padding[axis]
        stop = painted + op.output_padding[axis] - end_crop

    def pixel(outputs: Indices, tap: int) -> Indices:
        stamp, between = np.divmod(outputs + start - tap * dilation, stride)
        return np.where(between, OUTSIDE, BORDERS[op.border](stamp, size))

    return Axis(stop - start, taps, pixel)


def filter_axis(op: FilterOp, axis: int, size: int, taps: int) -> Axis:
    anchor, stride = taps // 2, op.stride[axis]

    def pixel(outputs: Indices, tap: int) -> Indices:
        return BORDERS[op.border](outputs * stride + tap - anchor, size)

    return Axis(len(range(0, size, stride)), taps, pixel)


def same_padding(size: int, stride: int, span: int, word: str) -> tuple[int, int]:
    """Windows start at every stride-th pixel; the padding is what the last one sticks out by."""
    return _halves(range(0, size, stride)[-1] + span - size, word)


def _halves(excess: int, word: str) -> tuple[int, int]:
    half, odd = divmod(max(excess, 0), 2)
    return (half + odd, half) if word == "same_lower" else (half, half + odd)


@dataclass(frozen=True)
class Window:
    down: Axis
    across: Axis
    taps: NDArray[np.bool_]  # which places of the kernel are taps
    fill: float = 0  # the value outside the source

    def slide(
        self, rows: Indices, read: Read, dtype: type[np.generic]
    ) -> Iterator[tuple[tuple[int, int], Any, Array]]:
        """For each tap: its place in the kernel, an index into these rows of the output, and
        the pixels that it reads for them. Outputs for which it reads a fill of 0 are left out.
        """
        pixels = np.stack(list(self.down.reads(rows)))
        needed = np.unique(pixels[pixels != OUTSIDE])
        x = read(needed).astype(dtype, order="C")
        if self.fill:  # in a last row and column, which is where OUTSIDE points
            x = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=self.fill)
        places = np.where(pixels == OUTSIDE, OUTSIDE, np.searchsorted(needed, pixels))
        downs = [self._pairs(tap) for tap in places]
        for column, tap in enumerate(self.across.reads(np.arange(self.across.outputs))):
            if across := self._pairs(tap):
                shifted = x[..., across[1]]
                for row, down in enumerate(downs):
                    if down and self.taps[row, column]:
                        yield (row, column), (..., down[0], across[0]), shifted[:, :, down[1]]

    def _pairs(self, pixels: Indices) -> tuple[slice | Indices, slice | Indices] | None:
        """The outputs that a tap adds to, and the pixels that it reads for them."""
        outputs = np.arange(len(pixels)) if self.fill else np.flatnonzero(pixels != OUTSIDE)
        return (compact(outputs), compact(pixels[outputs])) if outputs.size else None
