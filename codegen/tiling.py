"""A kernel on Dask arrays, tile by tile. Needs the `dask` extra."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any

import numpy as np

from .extras import require_extra
from .runtime.kernel import Kernel
from .runtime.locality import AxisLocality
from .runtime.signature import input_array
from .runtime.weights import brief


@dataclass(frozen=True)
class _Cut:
    """Of one axis of the inputs into stretches."""

    local: AxisLocality
    edges: tuple[int, ...]  # from 0 to the size

    @property
    def chunks(self) -> tuple[int, ...]:
        return _lengths(self.edges)

    @property
    def depth(self) -> tuple[int, int]:
        """The context of a stretch. With it, a tile has the same remainder as the image."""
        if not self.edges[2:]:
            return 0, 0
        after = self.local.after
        return self.local.before, after + (self.edges[-1] - after) % self.local.period

    def output_edges(self, output: int, size: int) -> list[int]:
        return [*(self._scaled(edge, output) for edge in self.edges[:-1]), size]

    def own_part(self, stretch: int, output: int) -> slice:
        """Of what the kernel gives for the stretch with its context."""
        start = self._scaled(self.local.before, output) if stretch else 0
        if stretch == len(self.edges) - 2:
            return slice(start, None)
        length = self.edges[stretch + 1] - self.edges[stretch]
        return slice(start, start + self._scaled(length, output))

    def _scaled(self, length: int, output: int) -> int:
        return length // self.local.period * self.local.output_periods[output]


def map_tiles(kernel: Kernel, x: Any, *more: Any, threads: int | None = 1) -> Any:
    """What `kernel(x, *more)` would give, as a Dask array; a tuple if there are several outputs.

    Each task runs the kernel on about a chunk of `x` and its context, on `threads` threads.
    """
    if not hasattr(kernel, "signature"):  # a built module has a class of its own
        raise TypeError(f"map_tiles takes a kernel, as from compile, not {type(kernel).__name__}")
    require_extra("dask", "map_tiles")
    import dask.array
    from dask.delayed import delayed

    da: Any = dask.array  # which has few types
    ports, arrays = kernel.signature.inputs, [da.asanyarray(each) for each in (x, *more)]
    outputs, shapes = kernel.signature.outputs, kernel.output_shape(*(a.shape for a in arrays))
    shapes = shapes if outputs[1:] else (shapes,)
    _check_early(kernel, arrays)
    layout = ports[0].layout
    chunks = {
        axis: own if _is_free(kernel, axis, arrays) else (sum(own),)
        for axis, own in zip(layout, arrays[0].chunks, strict=True)
    }
    cuts = {axis: _cut(kernel, axis, chunks[axis]) for axis in kernel.locality}

    operands = []
    for axis, cut in cuts.items():
        operands += [da.arange(len(cut.chunks), chunks=1), axis]
    for array, port in zip(arrays, ports, strict=True):
        sizes = dict(zip(port.layout, array.shape, strict=True))
        own = {axis: cut for axis, cut in cuts.items() if sizes[axis] == cut.edges[-1]}
        wanted = {"N": chunks.get("N")} | {axis: cut.chunks for axis, cut in own.items()}
        array = array.rechunk(tuple(wanted.get(axis, -1) for axis in port.layout))
        depth = {port.layout.index(axis): cut.depth for axis, cut in own.items()}
        operands += [da.overlap.overlap(array, depth, "none", allow_rechunk=False), port.layout]
    tuples = da.blockwise(
        _run_tile,
        layout,
        *(delayed(kernel, traverse=False), None),  # so that a worker gets it only once
        *operands,
        cuts=list(cuts.items()),
        threads=threads,
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(layout), object),
    )

    results = []
    for index, (port, shape) in enumerate(zip(outputs, shapes, strict=True)):
        sizes = dict(zip(layout, shape, strict=True))
        parts = {axis: _lengths(cut.output_edges(index, sizes[axis])) for axis, cut in cuts.items()}
        own_chunks = list(map((chunks | {"C": (sizes.get("C"),)} | parts).get, layout))
        meta = np.empty((0,) * len(layout), port.dtype)
        results.append(tuples.map_blocks(getitem, index, chunks=own_chunks, meta=meta))
    return tuple(results) if outputs[1:] else results[0]


def _check_early(kernel: Kernel, arrays: Sequence[Any]) -> None:
    """What would fail in every task, and only when the result is computed."""
    if names := kernel.missing_weights:
        raise ValueError(f"{kernel.name} lacks the weights {brief(names)}; give them to bind()")
    for array, port in zip(arrays, kernel.signature.inputs, strict=True):
        input_array(np.empty(0, array.dtype), port.dtype)


def _is_free(kernel: Kernel, axis: str, arrays: Sequence[Any]) -> bool:
    """Whether the kernel takes other sizes there, as a spec may fix one, or tie it to another."""
    ports, local = kernel.signature.inputs, kernel.locality.get(axis)
    own = axis, arrays[0].shape[ports[0].layout.index(axis)]
    step = local.period if local else 1
    longer = (
        [
            size + step * ((letter, size) == own)
            for letter, size in zip(p.layout, a.shape, strict=True)
        ]
        for p, a in zip(ports, arrays, strict=True)
    )
    try:
        kernel.output_shape(*longer)
    except ValueError:
        return False
    return True


def _cut(kernel: Kernel, axis: str, chunks: Sequence[int]) -> _Cut:
    """As near to the chunks' edges as the kernel allows."""
    local, size = kernel.locality[axis], sum(chunks)
    edges = [0]
    for edge in accumulate(chunks):
        edge -= edge % local.period
        if min(edge - edges[-1], size - edge) >= local.least:
            edges.append(edge)
    if edges[1:] and size % local.period not in local.remainders:
        raise ValueError(
            f"{kernel.name} resizes by a ratio that depends on the image's size, so its tiles "
            f"don't add up where {axis} is {size}; pad it to a multiple of {local.period}"
        )
    return _Cut(local, (*edges, size))


def _run_tile(
    kernel: Kernel, *blocks: Any, cuts: Sequence[tuple[str, _Cut]], threads: int | None
) -> tuple[Any, ...]:
    """`blocks` are the number of the stretch along each axis, and then the inputs' tiles."""
    layout, tiles = kernel.signature.inputs[0].layout, blocks[len(cuts) :]
    results = kernel(*tiles, threads=threads)
    parts = []
    for output, y in enumerate(results if isinstance(results, tuple) else [results]):
        numbered = zip(cuts, blocks, strict=False)
        own = {axis: cut.own_part(number.item(), output) for (axis, cut), number in numbered}
        parts.append(y[tuple(own.get(axis, slice(None)) for axis in layout)])
    return tuple(parts)


def _lengths(edges: Sequence[int]) -> tuple[int, ...]:
    return tuple(end - start for start, end in pairwise(edges))
