"""The sums of kernels that have too many taps to take one at a time.

Each line of the source, along its last axis, is multiplied by a matrix: the lines of taps that
read it. Every product is still formed, so an output holds nothing from outside its window.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..runtime.weights import Array
from .tensors import Indices, Read, compact, places_in
from .windows import Window

_LEAST_TAPS = {1: 20, 2: 100, 3: 300}  # by the rank
_LEAST_WIDTH = 4
_STRETCH_ELEMENTS = 1 << 20
_LEAST_STRETCH = 16
_LEAST_DIGIT_BITS = 8
_MOST_GAP = 16  # a line is padded in memory, also at the places that no tap reads


def is_large(window: Window, weight: Array) -> bool:
    across = window.axes[-1]
    is_wide = window.taps.size >= _LEAST_TAPS[window.taps.ndim] and across.taps >= _LEAST_WIDTH
    is_dense = max(across.stride // across.taps, abs(across.step)) <= _MOST_GAP
    return is_wide and is_dense and bool(np.isfinite(weight).all())


@dataclass(frozen=True)
class LargeWindow:
    """On some rows of the output."""

    window: Window
    shape: tuple[int, ...]  # of those
    x: Array  # [N, C, line, place]: the lines that they read, padded; some hold only the fill
    lines: Indices  # of x, for each line of the output and each of taps
    starts: Indices  # the first place of each output's window

    @classmethod
    def of(
        cls, window: Window, rows: Indices, read: Read, dtype: type[np.generic]
    ) -> "LargeWindow":
        needed, outputs, across = window.axes[0].needed(rows), window.outputs(rows), window.axes[-1]
        x = window.filled(read(needed).astype(dtype))
        lines = np.zeros((1, 1), np.int64)
        for size, taps in zip(x.shape[2:-1], window.pixels(rows, needed), strict=False):
            own = np.stack(list(taps), axis=1) % size
            lines = lines[:, None, :, None] * size + own[:, None]
            lines = lines.reshape(-1, lines.shape[2] * lines.shape[3])
        starts, reach = across.starts(outputs[-1]), (across.taps - 1) * across.step
        pixels = across.pixel(np.arange(starts[0] + min(reach, 0), starts[-1] + max(reach, 0) + 1))
        if len(outputs) == 1:  # of a signal, only what lies in some window was read
            pixels = places_in(needed, pixels).clip(-1, len(needed))
        x = x.reshape(*x.shape[:2], -1, x.shape[-1]).take(pixels, axis=3)
        return cls(window, tuple(map(len, outputs)), x, lines, starts - starts[0])

    def sums(self, weight: Array) -> Array:
        """`weight` is [groups, outputs, inputs, *kernel]."""
        x, finite = self.x, np.isfinite(self.x)
        if x.dtype.kind != "f":
            return self._whole_products(weight.astype(np.int64))
        y = self._products(np.where(finite, x, 0), weight)
        if finite.all():
            return y
        # A window's infinite products agree if their signs add up to their count.
        count = self._products(1.0 - finite, np.broadcast_to(self.window.taps, weight.shape))
        signs = self._products(np.where(np.isinf(x), np.sign(x), 0), np.sign(weight))
        return np.where(count == 0, y, np.where(abs(signs) == count, signs * np.inf, np.nan))

    def largest(self) -> Array:
        """Of each channel's values in each window, which are not negative."""
        y = self._zeros(self.x.shape[1], self.x.dtype)
        for index, taps, pixels in self._by_lines(self.x, self.window.taps, np.dtype(np.int32)):
            largest = pixels.max(axis=2, keepdims=True) if taps.all() else _under(taps > 0, pixels)
            y[index] = np.maximum(y[index], largest)
        return y.reshape(*y.shape[:2], *self.shape)

    def _whole_products(self, weight: Array) -> Array:
        """Doubles are far faster than int64, so long weights are cut into digits that suit them."""
        largest = int(np.abs(self.x).max())
        if largest * np.abs(weight).reshape(-1, weight[0, 0].size).sum(1, float).max() < 2**53:
            return self._products(self.x.astype(np.float64), weight).astype(np.int64)
        bits = 52 - (largest * weight[0, 0].size).bit_length()
        if bits < _LEAST_DIGIT_BITS:
            return self._products(self.x, weight)
        high, low = map(self._whole_products, np.divmod(weight, 1 << bits))
        return np.asarray((high << bits) + low)

    def _products(self, x: Array, weight: Array) -> Array:
        groups, filters, inputs, *_, width = weight.shape
        y = self._zeros(groups * filters, x.dtype)
        for index, taps, pixels in self._by_lines(x, weight, x.dtype):
            matrices = taps.swapaxes(2, 3).reshape(groups, -1, inputs * width)
            columns = np.ascontiguousarray(pixels).reshape(len(x), groups, inputs * width, -1)
            y[index] += (matrices @ columns).reshape(len(x), groups * filters, taps.shape[3], -1)
        return y.reshape(*y.shape[:2], *self.shape)

    def _zeros(self, channels: int, dtype: np.dtype[np.generic]) -> Array:
        return np.zeros((len(self.x), channels, len(self.lines), len(self.starts)), dtype)

    def _by_lines(
        self, x: Array, weight: Array, dtype: np.dtype[np.generic]
    ) -> Iterator[tuple[Any, Array, Array]]:
        """For each stretch of each line of x that is not all zeros: an index of the outputs that
        read it; for each of their lines, the sum of the lines of `weight` that do; and its pixels,
        as [N, C, tap, output]."""
        across = self.window.axes[-1]
        weight = weight.reshape(*weight.shape[: -len(self.shape)], -1, across.taps)
        span = (across.taps - 1) * abs(across.step) + 1
        windows = sliding_window_view(x, span, axis=3)[..., :: across.step].swapaxes(3, 4)
        length = max(_STRETCH_ELEMENTS // (len(x) * x.shape[1] * across.taps), _LEAST_STRETCH)
        stretches = [slice(at, at + length) for at in range(0, len(self.starts), length)]
        starts = [compact(self.starts[stretch]) for stretch in stretches]
        order = np.argsort(self.lines, axis=None, kind="stable")
        ends = np.searchsorted(self.lines.flat[order], np.arange(x.shape[2] + 1))
        for line in np.flatnonzero(x.any(axis=(0, 1, 3)) & (np.diff(ends) > 0)):
            outputs, taps = np.divmod(order[ends[line] : ends[line + 1]], self.lines.shape[1])
            outputs, firsts = np.unique(outputs, return_index=True)
            matrix = weight[..., taps, :].astype(dtype, copy=False)
            if len(outputs) < len(taps):
                matrix = np.add.reduceat(matrix, firsts, axis=-2)
            for stretch, own in zip(stretches, starts, strict=True):
                yield (..., outputs, stretch), matrix, windows[:, :, line][..., own]


def _under(masks: Array, pixels: Array) -> Array:
    """The largest pixel that each mask picks. Two stretches of a power of two cover a run."""
    edges = np.nonzero(np.diff(masks, axis=1, prepend=False, append=False))
    owners, (begins, ends) = edges[0][::2], edges[1].reshape(-1, 2).T
    runs = np.zeros((*pixels.shape[:2], len(owners), pixels.shape[3]), pixels.dtype)
    length = 1
    while (ends - begins >= length).any():
        own = (ends - begins) // length == 1
        runs[:, :, own] = np.maximum(pixels[:, :, begins[own]], pixels[:, :, ends[own] - length])
        pixels, length = np.maximum(pixels[:, :, :-length], pixels[:, :, length:]), 2 * length
    largest = np.zeros((*runs.shape[:2], len(masks), runs.shape[3]), runs.dtype)
    if owners.size:
        used, starts = np.unique(owners, return_index=True)
        largest[:, :, used] = np.maximum.reduceat(runs, starts, axis=2)
    return largest
