"""Moves pointwise stages into the gathers of the stages that read them.

Such a stage is one that no store could take, since its source has other readers or is needed
whole: a squeeze-excite scale, a norm's last step, a gate, or an activation before a convolution.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..targets import Target
from .finish import Finish
from .gather import Prologue
from .pointwise import PointwiseCore
from .stage import Stage
from .views import Access, View


def fuse_prologues(
    stages: Sequence[Stage], views: Mapping[str, View], target: Target
) -> tuple[Stage, ...]:
    reads = Counter(views[each.tensor.name].buffer for stage in stages for each in stage.sources)
    kept: dict[int, Stage] = {}
    offers: dict[View, int] = {}
    for index, stage in enumerate(stages):
        offer = offers.get(views[stage.sources[0].tensor.name]) if stage.sources else None
        if offer is not None and (fused := _fused(kept[offer], stage, target)):
            del kept[offer]
            stage = fused
        kept[index] = stage
        view = views[stage.output.name]
        if view.is_all and view.buffer.port is None and reads[view.buffer] == 1:
            offers[view] = index
    return tuple(kept.values())


def _fused(first: Stage, second: Stage, target: Target) -> Stage | None:
    """None where the second has no gather for the first, or would take longer than both."""
    if not isinstance(first.core, PointwiseCore):
        return None
    finish = first.core.finish
    images = [n for n, access in enumerate(finish.operands) if _is_interleaved_image(access)]
    if not images or finish.output.dtype != finish.real.dtype:
        return None
    prologue = Prologue(finish, len(second.sources), len(second.weights))
    core = second.core.with_prologue(prologue, finish.operands[images[0]])
    window = second.sources[0]
    saved = (
        (first.core.step_cycles + _traffic_cycles(finish, target))
        * window.reach.stride
        * window.across.stride
    )
    if not core or core.step_cycles > second.core.step_cycles + saved:
        return None
    operands = [
        each if each.reach.is_whole else replace(window, tensor=each.tensor)
        for each in first.sources
    ]
    return replace(
        second,
        ops=(*first.ops, *second.ops),
        core=core,
        sources=(operands[images[0]], *second.sources[1:], *operands),
        weights=(*second.weights, *first.weights),
    )


def _is_interleaved_image(access: Access) -> bool:
    return access.pixel_step > 0 and access.channel_step == 1


def _traffic_cycles(finish: Finish, target: Target) -> float:
    """To write a pixel of the tensor between them."""
    return finish.channels * finish.real.bytes / target.cpu.l3_bytes_per_cycle
