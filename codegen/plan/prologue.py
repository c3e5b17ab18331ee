"""Moves pointwise stages into the gathers of the stages that read them.

Such a stage is one that no store could take, since its source has other readers or is needed
whole: a squeeze-excite scale, a norm's last step, a gate, or an activation before a convolution.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..targets import Target
from .finish import Finish
from .gather import Prologue
from .joining import join_stages
from .pointwise import PointwiseCore
from .stage import Stage
from .views import Access, View


def fuse_prologues(
    stages: Sequence[Stage], views: Mapping[str, View], target: Target
) -> tuple[Stage, ...]:
    return join_stages(stages, views, partial(_fused, target=target))


def _fused(writers: Sequence[Stage], second: Stage, target: Target) -> Stage | None:
    """None where the second has no gather for the first, or would take longer than both."""
    first, *others = writers
    if others or not isinstance(first.core, PointwiseCore):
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
