"""Moves pools whose windows tile their source into the store of the convolution before them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..targets import Target
from .coarse import Coarse, coarse_reach
from .joining import join_stages
from .resample.pool import Pooling
from .stage import Source, Stage, Stepping, traffic_cycles
from .store import StoredPool
from .views import View

_LARGEST_WINDOW = 4  # along an axis; tiles and blocks must be multiples of it


def fuse_pools(
    stages: Sequence[Stage], views: Mapping[str, View], target: Target
) -> tuple[Stage, ...]:
    return join_stages(stages, views, partial(_fused, target=target))


def _fused(writers: Sequence[Stage], second: Stage, target: Target) -> Stage | None:
    """None where the first has no store for the second, or would take longer than both."""
    (first, *others), pool = writers, second.core
    if not isinstance(pool, Pooling) or pool.source.planar or second.rank != 2:
        return None
    if others or not first.rows == first.columns == Stepping() or first.sources[1:]:
        return None
    sizes = zip(pool.windows, first.output.extents, second.output.extents, strict=True)
    if not all(
        window.kernel == window.stride <= _LARGEST_WINDOW
        and (window.dilation, window.padding, pooled) == (1, (0, 0), whole // window.stride)
        for window, whole, pooled in sizes
    ):
        return None
    rows, columns = (window.kernel for window in pool.windows)
    core = first.core.with_pool(StoredPool(rows, columns, pool.averages), pool.finish)
    saved = pool.step_cycles / (rows * columns) + traffic_cycles(first.output, target)
    if not core or core.step_cycles > first.core.step_cycles + saved:
        return None
    (source,) = first.sources
    return replace(
        second,
        ops=(*first.ops, *second.ops),
        core=Coarse(core, rows, columns, writes_each=False),
        sources=(Source(source.tensor, coarse_reach(source.reach, rows)), *second.sources[1:]),
        weights=(*first.weights, *second.weights),
    )
