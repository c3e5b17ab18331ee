"""Tensors that are computed a few rows at a time, so that none need be whole in float64.

Rows count along the first spatial axis: they are a signal's samples, and a volume's slices.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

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


def pieces(
    tensors: Sequence[Tensor],
    inputs: Mapping[Tensor, Array],
    results: Sequence[Tensor],
    elements: int,
) -> Iterator[tuple[int, slice, slice, Array]]:
    """The results in pieces: which one, its images, its rows and its values.

    `tensors` are those to compute, in order. A piece covers about `elements` of the largest
    tensor. A tensor that reads all of its source waits for another pass over the image, and only
    what crosses from one pass to another is whole.
    """
    pass_of = _passes(tensors, inputs)
    last_pass = dict(pass_of)
    for tensor, own in pass_of.items():
        last_pass |= {source: max(last_pass[source], own) for source in tensor.sources}
    images = max(elements // max(math.prod(tensor.shape) for tensor in pass_of), 1)
    batch_size = len(next(iter(inputs.values())))
    for first in range(0, batch_size, images):
        batch = slice(first, min(first + images, batch_size))
        whole = {tensor: x[batch] for tensor, x in inputs.items()}
        for turn in range(max(pass_of.values()) + 1):
            due = [t for t, own in pass_of.items() if own == turn and t not in inputs]
            kept = {tensor for tensor in due if last_pass[tensor] > turn}
            wanted = [t for t in dict.fromkeys((*results, *kept)) if pass_of[t] == turn]
            made: dict[Tensor, Array] = {}
            for tensor, rows, values in _one_pass(due, whole, wanted, elements):
                if tensor in kept:
                    if tensor not in made:
                        made[tensor] = np.empty((len(values), *tensor.shape), values.dtype)
                    made[tensor][:, :, rows] = values
                yield from ((n, batch, rows, values) for n, t in enumerate(results) if t is tensor)
            whole = {t: x for t, x in (whole | made).items() if last_pass[t] > turn}


def _passes(tensors: Sequence[Tensor], inputs: Iterable[Tensor]) -> dict[Tensor, int]:
    """Also of the tensors that an op makes on its way. Each comes after its sources."""
    pass_of = dict.fromkeys(inputs, 0)

    def visit(tensor: Tensor) -> int:
        if tensor not in pass_of:
            pass_of[tensor] = max(map(visit, tensor.sources)) + tensor.reads_all
        return pass_of[tensor]

    for tensor in tensors:
        visit(tensor)
    return pass_of


def _one_pass(
    tensors: Sequence[Tensor],
    inputs: Mapping[Tensor, Array],
    results: Sequence[Tensor],
    elements: int,
) -> Iterator[tuple[Tensor, slice, Array]]:
    """Each row is computed once, and kept until its last reader has run."""
    if not results:
        return
    largest = max(math.prod(tensor.shape) for tensor in (*inputs, *tensors))
    count = min(-(-largest // elements), max(result.shape[1] for result in results))
    bands = {result: _shares(result.shape[1], count) for result in results}
    due, last_use = _timetable(tensors, bands, count)
    last_reader = {read: tensor for tensor in tensors for read in tensor.sources}
    held = {tensor: _Rows.none(tensor, len(next(iter(inputs.values())))) for tensor in tensors}
    reads = {tensor: rows.read for tensor, rows in held.items()}
    reads |= {tensor: partial(_rows_of, x) for tensor, x in inputs.items()}
    for band in range(count):
        for tensor in tensors:
            if band in due[tensor]:
                rows = _listed(due[tensor][band])
                with np.errstate(all="ignore"):
                    values = tensor.compute(rows, *(reads[s] for s in tensor.sources))
                held[tensor].add(rows, values)
            for read in tensor.sources:
                if read in held and read not in bands and last_reader[read] is tensor:
                    held[read].keep_after(band, last_use[read])
        for result in results:
            if (rows := _listed(share := bands[result][band])).size:
                yield result, share, reads[result](rows)
            if result in held:
                held[result].keep_after(band, last_use[result])


def _shares(rows: int, count: int) -> list[slice]:
    return [slice(*ends, 1) for ends in pairwise(-(-n * rows // count) for n in range(count + 1))]


def _timetable(
    tensors: Sequence[Tensor], bands: Mapping[Tensor, Sequence[slice]], count: int
) -> tuple[dict[Tensor, dict[int, slice | Indices]], dict[Tensor, Array]]:
    """For each tensor, the rows that a band is the first to need; and each row's last band."""
    narrow = np.min_scalar_type(count)  # a signal has millions of rows
    first = {tensor: np.full(tensor.shape[1], count, narrow) for tensor in tensors}
    last = {tensor: np.zeros(tensor.shape[1], narrow) for tensor in tensors}
    for result in first.keys() & bands.keys():
        for band, share in enumerate(bands[result]):
            first[result][share] = last[result][share] = band
    due: dict[Tensor, dict[int, slice | Indices]] = {tensor: {} for tensor in tensors}
    for tensor in reversed(tensors):
        order = np.argsort(firsts := first.pop(tensor), kind="stable")
        *by_band, _ = np.split(order, np.searchsorted(firsts[order], np.arange(1, count + 1)))
        sources = first.keys() & tensor.sources
        for band, rows in enumerate(by_band):
            if not rows.size:
                continue
            due[tensor][band] = compact(rows)
            for read, source in ((r, s) for s in sources for r in tensor.reads(rows)):
                own = np.minimum(read[read != OUTSIDE], source.shape[1] - 1)
                first[source][own] = np.minimum(first[source][own], band)
                last[source][own] = np.maximum(last[source][own], band)
    return due, last


@dataclass
class _Rows:
    indices: Indices
    values: Array

    @classmethod
    def none(cls, tensor: Tensor, images: int) -> "_Rows":
        channels, _, *others = tensor.shape
        return cls(np.arange(0), np.empty((images, channels, 0, *others), tensor.dtype))

    def add(self, rows: Indices, values: Array) -> None:
        self.values = np.concatenate([self.values, values], axis=2) if self.indices.size else values
        self.indices = np.concatenate([self.indices, rows])

    def keep_after(self, band: int, last_use: Array) -> None:
        kept = last_use[self.indices] > band
        self.indices, self.values = self.indices[kept], self.values.compress(kept, axis=2)

    def read(self, rows: Indices) -> Array:
        order = np.argsort(self.indices, kind="stable")
        return _rows_of(self.values, order[places_in(self.indices[order], rows)])


def _rows_of(x: Array, rows: Indices) -> Array:
    return x[:, :, compact(rows)]


def _listed(rows: slice | Indices) -> Indices:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, slice) else rows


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
