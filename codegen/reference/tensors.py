"""Tensors that are computed a few rows at a time, so that none need be whole in float64."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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
    reads_all: bool = False  # whichever rows are wanted

    def then(self, function: Callable[[Array], Array]) -> "Tensor":
        return replace(self, compute=lambda *arguments: function(self.compute(*arguments)))


def pixelwise(function: Callable[..., Array], *sources: Tensor) -> Tensor:
    """Made by `function` from the same rows of each source. One of a single row serves them all."""

    def compute(rows: Indices, *reads: Read) -> Array:
        pairs = zip(reads, sources, strict=True)
        return function(*(read(np.minimum(rows, source.shape[1] - 1)) for read, source in pairs))

    channels, height, width = map(max, zip(*(source.shape for source in sources), strict=True))
    return Tensor((channels, height, width), sources[0].dtype, sources, compute)


def one_pixel(function: Callable[[Array], Array], source: Tensor, channels: int) -> Tensor:
    """Made by `function` from all of the source."""

    def compute(rows: Indices, read: Read) -> Array:
        return function(read(np.arange(source.shape[1])))

    return Tensor((channels, 1, 1), source.dtype, (source,), compute, reads_all=True)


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
    bands = {result: np.arange(result.shape[1]) * count // result.shape[1] for result in results}
    due, last_use = _timetable(inputs, tensors, bands)
    last_reader = {read: tensor for tensor in tensors for read in tensor.sources}
    held = {tensor: _Rows.none(tensor, len(next(iter(inputs.values())))) for tensor in tensors}
    held |= {tensor: _Rows(np.arange(tensor.shape[1]), x) for tensor, x in inputs.items()}
    for band in range(count):
        for tensor in tensors:
            if (rows := np.flatnonzero(due[tensor] == band)).size:
                with np.errstate(all="ignore"):
                    values = tensor.compute(rows, *(held[s].read for s in tensor.sources))
                held[tensor].add(rows, values)
            for read in tensor.sources:
                if read not in inputs and read not in bands and last_reader[read] is tensor:
                    held[read].keep(last_use[read] > band)
        for result in results:
            if (rows := np.flatnonzero(bands[result] == band)).size:
                yield result, slice(rows[0], rows[-1] + 1), held[result].read(rows)
            if result not in inputs:
                held[result].keep(last_use[result] > band)


def _timetable(
    inputs: Collection[Tensor], tensors: Sequence[Tensor], bands: Mapping[Tensor, Indices]
) -> tuple[dict[Tensor, Indices], dict[Tensor, Indices]]:
    """The first and last band that needs each row of each tensor, given those of the results."""
    first = {tensor: np.full(tensor.shape[1], _NEVER) for tensor in (*inputs, *tensors)}
    last = {tensor: np.full(tensor.shape[1], -1) for tensor in first}
    for result, own in bands.items():
        first[result], last[result] = own.copy(), own.copy()
    for tensor in reversed(tensors):
        rows = np.flatnonzero(first[tensor] != _NEVER)
        for read in tensor.reads(rows):
            inside = read != OUTSIDE
            when = first[tensor][rows[inside]]
            for source in tensor.sources:
                own = np.minimum(read[inside], source.shape[1] - 1)
                np.minimum.at(first[source], own, when)
                np.maximum.at(last[source], own, when)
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
