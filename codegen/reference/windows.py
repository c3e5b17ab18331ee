"""Which pixel each tap of a sliding kernel reads. Padding is a matter of indices, never a copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..ops.convolution import ConvOp, ConvTransposeOp
from ..ops.filter import FilterOp
from ..runtime.weights import Array
from .tensors import OUTSIDE, Indices, Read, compact, distinct, places_in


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
    """Output i reads, through a tap, the place origin + i * stride + tap * step."""

    outputs: int
    taps: int
    origin: int
    stride: int
    step: int
    pixel: Callable[[Indices], Indices]  # that stands at each of these places
    spacing: int = 1  # of the places that hold pixels; those between are zeros

    def starts(self, outputs: Indices) -> Indices:
        return outputs * self.stride + self.origin

    def reads(self, outputs: Indices) -> Iterator[Indices]:
        """For each tap, the pixel of each output."""
        starts = self.starts(outputs)
        return (self.pixel(starts + tap * self.step) for tap in range(self.taps))

    def needed(self, outputs: Indices) -> Indices:
        """All pixels that they read, in rising order. Each turn doubles the taps that count."""
        places, taps = self.starts(outputs), 1
        while more := min(taps, self.taps - taps):
            places = distinct(np.concatenate([places, places + more * self.step]))
            taps += more
        pixels = self.pixel(places)
        return distinct(pixels[pixels != OUTSIDE])


def _border(op: ConvOp | FilterOp, size: int) -> Callable[[Indices], Indices]:
    return lambda places: BORDERS[op.border](places, size)


def conv_axis(op: ConvOp, axis: int, size: int, taps: int) -> Axis:
    stride, dilation = op.stride[axis], op.dilation[axis]
    span = (taps - 1) * dilation + 1
    if isinstance(op.padding, str):
        before, after = same_padding(size, stride, span, op.padding)
    else:
        before, after = op.padding[axis]
    starts = range(-before, size + after - span + 1, stride)
    return Axis(len(starts), taps, -before, stride, dilation, _border(op, size))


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

    def pixel(places: Indices) -> Indices:
        stamp, between = np.divmod(places, stride)
        return np.where(between, OUTSIDE, BORDERS[op.border](stamp, size))

    return Axis(stop - start, taps, start, 1, -dilation, pixel, stride)


def filter_axis(op: FilterOp, axis: int, size: int, taps: int) -> Axis:
    anchor, stride = taps // 2, op.stride[axis]
    return Axis(len(range(0, size, stride)), taps, -anchor, stride, 1, _border(op, size))


def same_padding(size: int, stride: int, span: int, word: str) -> tuple[int, int]:
    """Windows start at every stride-th pixel; the padding is what the last one sticks out by."""
    if word == "causal":  # each window ends there instead
        return span - 1, 0
    return _halves(range(0, size, stride)[-1] + span - size, word)


def _halves(excess: int, word: str) -> tuple[int, int]:
    half, odd = divmod(max(excess, 0), 2)
    if word == "causal":
        return 0, 2 * half + odd
    return (half + odd, half) if word == "same_lower" else (half, half + odd)


@dataclass(frozen=True)
class Window:
    axes: tuple[Axis, ...]
    taps: NDArray[np.bool_]  # which places of the kernel are taps
    fill: float = 0  # the value outside the source

    def outputs(self, rows: Indices) -> list[Indices]:
        """Along each axis, in these rows."""
        return [rows, *(np.arange(axis.outputs) for axis in self.axes[1:])]

    def phases(self, rows: Indices) -> Iterator[tuple[slice | Indices, slice, "Window", Indices]]:
        """A transposed signal's outputs, grouped by the taps that meet pixels and not zeros.

        For each group: an index of the outputs, one of the taps, and a window and rows for those.
        """
        axis = self.axes[0]
        if self.axes[1:] or axis.spacing == 1 or axis.step != -1:
            yield slice(None), slice(None), self, rows
            return
        stamps, phases = np.divmod(axis.starts(rows), axis.spacing)
        for phase in distinct(phases[phases < axis.taps]):
            outputs, taps = np.flatnonzero(phases == phase), slice(phase, None, axis.spacing)
            met = self.taps[taps]
            dense = Axis(len(outputs), len(met), 0, 1, -1, lambda at: axis.pixel(at * axis.spacing))
            yield outputs, taps, Window((dense,), met), stamps[outputs]

    def filled(self, x: Array) -> Array:
        """With the fill at the end of each axis, which is where OUTSIDE points."""
        return np.pad(x, [(0, 0)] * 2 + [(0, 1)] * len(self.axes), constant_values=self.fill)

    def pixels(self, rows: Indices, needed: Indices) -> list[Iterator[Indices]]:
        """`Axis.reads` for each axis, in an array that holds only the `needed` rows."""
        first, *others = map(Axis.reads, self.axes, self.outputs(rows))
        return [(places_in(needed, tap) for tap in first), *others]

    def slide(
        self, rows: Indices, read: Read, dtype: type[np.generic]
    ) -> Iterator[tuple[tuple[int, ...], Any, Array]]:
        """For each tap: its place in the kernel, an index into these rows of the output, and
        the pixels that it reads for them. Outputs for which it reads a fill of 0 are left out.
        """
        needed = self.axes[0].needed(rows)
        x = read(needed).astype(dtype, order="C")
        *others, last = (map(self._pairs, taps) for taps in self.pixels(rows, needed))
        pairs = [*map(list, others), last]

        def shifted(
            x: Array, place: tuple[int, ...], outputs: tuple[Any, ...]
        ) -> Iterator[tuple[tuple[int, ...], Any, Array]]:
            """Along the axes before those of `place`, from the last."""
            if len(place) == len(pairs):
                yield place, (..., *outputs), x
                return
            for tap, pair in enumerate(pairs[-1 - len(place)]):
                if pair and self.taps.T[place[::-1]][tap].any():
                    picked = x[(..., pair[1], *[slice(None)] * len(place))]
                    yield from shifted(picked, (tap, *place), (pair[0], *outputs))

        return shifted(self.filled(x) if self.fill else x, (), ())

    def _pairs(self, pixels: Indices) -> tuple[slice | Indices, slice | Indices] | None:
        """The outputs that a tap adds to, and the pixels that it reads for them."""
        outputs = np.arange(len(pixels)) if self.fill else np.flatnonzero(pixels != OUTSIDE)
        return (compact(outputs), compact(pixels[outputs])) if outputs.size else None
