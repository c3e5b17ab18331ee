"""Computes tensors a band of rows at a time, and keeps each row only while it has readers."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from ..runtime.weights import Array
from .tensors import OUTSIDE, Indices, Tensor, compact, places_in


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
