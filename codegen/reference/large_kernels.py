"""The sums of kernels that have too many taps to take one at a time.

Each row of the source is multiplied by a matrix: the rows of taps that read it. Every product is
still formed, so an output holds nothing from outside its window.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..runtime.weights import Array
from .tensors import OUTSIDE, Indices, Read
from .windows import Window

_LEAST_TAPS = 100
_LEAST_WIDTH = 4


def is_large(window: Window, weight: Array) -> bool:
    height, width = window.taps.shape
    is_wide = height * width >= _LEAST_TAPS and width >= _LEAST_WIDTH
    return is_wide and bool(np.isfinite(weight).all())


@dataclass(frozen=True)
class LargeWindow:
    """On some rows of the output."""

    window: Window
    x: Array  # the rows that those read, with the fill in a last row and column
    rows: Indices  # of x, for each tap and output
    columns: Indices

    @classmethod
    def of(
        cls, window: Window, rows: Indices, read: Read, dtype: type[np.generic]
    ) -> "LargeWindow":
        pixels = np.stack(list(window.down.reads(rows)))
        needed = np.unique(pixels[pixels != OUTSIDE])
        padding = [(0, 0), (0, 0), (0, 1), (0, 1)]
        x = np.pad(read(needed).astype(dtype), padding, constant_values=window.fill)
        places = np.where(pixels == OUTSIDE, len(needed), np.searchsorted(needed, pixels))
        columns = np.stack(list(window.across.reads(np.arange(window.across.outputs))))
        return cls(window, x, places, columns)

    def sums(self, weight: Array) -> Array:
        """`weight` is [groups, outputs, inputs, height, width]."""
        x, finite = self.x, np.isfinite(self.x)
        if x.dtype.kind != "f":
            bound = float(np.abs(x).max()) * np.abs(weight.astype(np.float64)).sum((2, 3, 4)).max()
            dtype = np.float64 if bound < 2**53 else np.int64  # doubles are far faster
            return self._products(x.astype(dtype), weight).astype(np.int64)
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
        for outputs, taps, pixels in self._by_rows(self.x, self.window.taps, np.dtype(np.int32)):
            largest = pixels.max(axis=2, keepdims=True) if taps.all() else _under(taps > 0, pixels)
            y[:, :, outputs] = np.maximum(y[:, :, outputs], largest)
        return y

    def _products(self, x: Array, weight: Array) -> Array:
        groups, filters, inputs, _, width = weight.shape
        y = self._zeros(groups * filters, x.dtype)
        for outputs, taps, pixels in self._by_rows(x, weight, x.dtype):
            matrices = taps.swapaxes(2, 3).reshape(groups, -1, inputs * width)
            products = matrices @ pixels.reshape(len(x), groups, inputs * width, -1)
            y[:, :, outputs] += products.reshape(len(x), groups * filters, len(outputs), -1)
        return y

    def _zeros(self, channels: int, dtype: np.dtype[np.generic]) -> Array:
        return np.zeros((len(self.x), channels, self.rows.shape[1], self.columns.shape[1]), dtype)

    def _by_rows(
        self, x: Array, weight: Array, dtype: np.dtype[np.generic]
    ) -> Iterator[tuple[Indices, Array, Array]]:
        """For each row of x that is not all zeros: the output rows that read it; for each of those,
        the sum of the rows of `weight` that do; and its pixels, as [N, C, tap, output column]."""
        for row in np.flatnonzero(x.any(axis=(0, 1, 3))):
            outputs, taps = np.nonzero(row == self.rows.T)
            if outputs.size:
                outputs, starts = np.unique(outputs, return_index=True)
                matrix = weight[..., taps, :].astype(dtype, copy=False)
                if len(outputs) < len(taps):
                    matrix = np.add.reduceat(matrix, starts, axis=-2)
                yield outputs, matrix, x[:, :, row].take(self.columns, axis=2)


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
