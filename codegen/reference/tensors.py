"""Tensors that are computed a few rows at a time, so that none need be whole in float64.

Rows count along the first spatial axis: they are a signal's samples, and a volume's slices.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..runtime.weights import Array

Indices = NDArray[np.int64]
Read = Callable[[Indices], Array]  # gives those rows of a tensor, after the batch and the channels
Weights = Mapping[str, Array]  # of one op, by role

OUTSIDE = -1  # in place of an index: no pixel of the source
PIECE_ELEMENTS = 1 << 19


def _same_rows(rows: Indices) -> Iterable[Indices]:
    return [rows]


@dataclass(frozen=True, eq=False)
class Tensor:
    """How to get any rows of an op's result. Floats may be wider than `dtype`."""

    shape: tuple[int, ...]  # the channels, and each extent
    dtype: str
    sources: tuple["Tensor", ...]
    compute: Callable[..., Array]  # from the rows wanted, and a Read for each source
    # The rows of the sources that these rows read, in any lists.
    reads: Callable[[Indices], Iterable[Indices]] = _same_rows
    reads_all: bool = False  # whichever rows are wanted

    @property
    def rank(self) -> int:
        return len(self.shape) - 1

    def then(self, function: Callable[[Array], Array]) -> "Tensor":
        return replace(self, compute=lambda *arguments: function(self.compute(*arguments)))


def pixelwise(function: Callable[..., Array], *sources: Tensor) -> Tensor:
    """Made by `function` from the same rows of each source. One of a single row serves them all."""

    def compute(rows: Indices, *reads: Read) -> Array:
        pairs = zip(reads, sources, strict=True)
        return function(*(read(np.minimum(rows, source.shape[1] - 1)) for read, source in pairs))

    shape = tuple(map(max, zip(*(source.shape for source in sources), strict=True)))
    return Tensor(shape, sources[0].dtype, sources, compute)


def one_pixel(function: Callable[[Array], Array], source: Tensor, channels: int) -> Tensor:
    """Made by `function` from all of the source."""

    def compute(rows: Indices, read: Read) -> Array:
        return function(read(np.arange(source.shape[1])))

    shape = channels, *[1] * source.rank
    return Tensor(shape, source.dtype, (source,), compute, reads_all=True)


def places_in(rising: Indices, indices: Indices) -> Indices:
    """Where each of `indices` stands in a list. OUTSIDE stays."""
    has_no_gaps = rising.size and rising[-1] - rising[0] == len(rising) - 1
    places = indices - rising[0] if has_no_gaps else np.searchsorted(rising, indices)
    return np.where(indices == OUTSIDE, OUTSIDE, places)


def distinct(indices: Indices) -> Indices:
    """In rising order. Quicker than np.unique where long runs are in order already."""
    rising = np.sort(indices, kind="stable")
    return rising[np.diff(rising, prepend=rising[:1] - 1) > 0]


def compact(indices: Indices) -> slice | Indices:
    """A slice where one picks the same, as NumPy then copies nothing."""
    if not indices.size or indices[0] < 0:
        return indices
    step = indices[1] - indices[0] if indices.size > 1 else 1
    if step > 0 and (np.diff(indices) == step).all():
        return slice(indices[0], indices[-1] + 1, step)
    return indices
