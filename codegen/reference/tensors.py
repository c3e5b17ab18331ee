"""Tensors that are computed a few rows at a time, so that none need be whole in float64."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..runtime.weights import Array

Indices = NDArray[np.int64]
Read = Callable[[Indices], Array]  # gives those rows of a tensor, as NCHW
Weights = Mapping[str, Array]  # of one op, by role

OUTSIDE = -1  # in place of an index: no pixel of the source
PIECE_ELEMENTS = 1 << 19
_NEVER = np.iinfo(np.int64).max


def _same_rows(rows: Indices) -> Iterable[Indices]:
    return [rows]


@dataclass(frozen=True, eq=False)
class Tensor:
    """How to get any rows of an op's result. Floats may be wider than `dtype`."""

    shape: tuple[int, int, int]  # channels, height, width
    dtype: str
    sources: tuple["Tensor", ...]
    compute: Callable[..., Array]  # from the rows wanted, and a Read for each source
    # For each tap, the row of the sources that each of these rows reads.
    reads: Callable[[Indices], Iterable[Indices]] = _same_rows

    def then(self, function: Callable[[Array], Array]) -> "Tensor":
        return replace(self, compute=lambda *arguments: function(self.compute(*arguments)))


def pixelwise(function: Callable[..., Array], *sources: Tensor) -> Tensor:
    """Like its first source, and made by `function` from the same rows of each."""

    def compute(rows: Indices, *reads: Read) -> Array:
        return function(*(read(rows) for read in reads))

    return Tensor(sources[0].shape, sources[0].dtype, sources, compute)


def pieces(
    tensors: Sequence[Tensor], x: Array, elements: int
) -> Iterator[tuple[slice, slice, Array]]:
    """The last of `tensors` in pieces: their images, their rows and their values.

    The first is the input, whose values are `x`. A piece covers about `elements` of the largest
    tensor. Each row is computed once, and kept until its last reader has run.
    """
    source, *computed = tensors
    result, largest = tensors[-1], max(math.prod(tensor.shape) for tensor in tensors)
    height = result.shape[1]
    images, band_rows = max(elements // largest, 1), max(height * elements // largest, 1)
    due, last_use = _timetable(tensors, np.arange(height) // min(band_rows, height))
    last_reader = {read: tensor for tensor in computed for read in tensor.sources}
    for first in range(0, len(x), images):
        batch = slice(first, first + images)
        held = {tensor: _Rows.none(tensor, len(x[batch])) for tensor in computed}
        held[source] = _Rows(np.arange(source.shape[1]), x[batch])
        for band, top in enumerate(range(0, height, band_rows)):
            for tensor in computed:
                if (rows := np.flatnonzero(due[tensor] == band)).size:
                    with np.errstate(all="ignore"):
                        values = tensor.compute(rows, *(held[s].read for s in tensor.sources))
                    held[tensor].add(rows, values)
                for read in tensor.sources:
                    if read is not source and last_reader[read] is tensor:
                        held[read].keep(last_use[read] > band)
            yield batch, slice(top, top + band_rows), held[result].values
            held[result].keep(last_use[result] > band)


def _timetable(
    tensors: Sequence[Tensor], bands: Indices
) -> tuple[dict[Tensor, Indices], dict[Tensor, Indices]]:
    """The first and last band that needs each row of each tensor, given those of the result."""
    first = {tensor: np.full(tensor.shape[1], _NEVER) for tensor in tensors}
    last = {tensor: np.full(tensor.shape[1], -1) for tensor in tensors}
    first[tensors[-1]] = bands
    for tensor in reversed(tensors):
        rows = np.flatnonzero(first[tensor] != _NEVER)
        for read in tensor.reads(rows):
            inside = read != OUTSIDE
            when = first[tensor][rows[inside]]
            for source in tensor.sources:
                np.minimum.at(first[source], read[inside], when)
                np.maximum.at(last[source], read[inside], when)
    return first, last


@dataclass
class _Rows:
    indices: Indices
    values: Array

    @classmethod
    def none(cls, tensor: Tensor, images: int) -> "_Rows":
        channels, _, width = tensor.shape
        return cls(np.arange(0), np.empty((images, channels, 0, width), tensor.dtype))

    def add(self, rows: Indices, values: Array) -> None:
        self.values = np.concatenate([self.values, values], axis=2) if self.indices.size else values
        self.indices = np.concatenate([self.indices, rows])

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        kept = wanted[self.indices]
        self.indices, self.values = self.indices[kept], self.values.compress(kept, axis=2)

    def read(self, rows: Indices) -> Array:
        order = np.argsort(self.indices, kind="stable")
        return self.values[:, :, compact(order[np.searchsorted(self.indices, rows, sorter=order)])]


def compact(indices: Indices) -> slice | Indices:
    """A slice where one picks the same, as NumPy then copies nothing."""
    if not indices.size or indices[0] < 0:
        return indices
    step = indices[1] - indices[0] if indices.size > 1 else 1
    if step > 0 and (np.diff(indices) == step).all():
        return slice(indices[0], indices[-1] + 1, step)
    return indices
