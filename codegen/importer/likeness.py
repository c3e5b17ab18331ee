"""Finds the step that `like` can name, for a size that the model computes."""

from collections.abc import Sequence

from ..runtime.axes import NAMES
from .sizes import Shape, Size, Sizes, at_round_sizes, ratio
from .steps import Step, in_order

_LARGEST_TERM = 64  # of a ratio between two sizes


def step_of_size(size: Shape, earlier: Sequence[Step], sizes: Sizes) -> Step | None:
    """The first that has this size, or else a new one. That costs nothing, as no op reads it."""
    firsts: dict[Shape, Step] = {}
    for step in in_order(earlier):
        if not step.is_open:
            firsts.setdefault(step.size, step)
    if size in firsts:
        return firsts[size]
    scaled = (each for step in firsts.values() for each in _scaled(step, size))
    for step in (*firsts.values(), *scaled):
        differences = [mine - wanted for mine, wanted in zip(step.size, size, strict=True)]
        if all(at_round_sizes(each) == 0 for each in differences) and all(
            sizes.always(each) == 0 for each in differences
        ):
            return step
    return None


def _scaled(step: Step, size: Shape) -> list[Step]:
    """The step enlarged and thinned to about that size, rounding down and rounding up."""
    ratios: list[Size] = [
        at_round_sizes(ratio(*pair)) for pair in zip(size, step.size, strict=True)
    ]
    if not all(each and each > 0 and max(each.p, each.q) <= _LARGEST_TERM for each in ratios):
        return []
    scale, strides = zip(*((each.p, each.q) for each in ratios), strict=True)
    if max(scale) > 1:
        larger = (side * factor for side, factor in zip(step.size, scale, strict=True))
        step = step.then("upsample", {"scale": scale}, larger)
    if max(strides) == 1:
        return [step]
    thinned = []
    for starts in ([stride - 1 for stride in strides], [0] * step.rank):
        axes = list(zip(NAMES[step.rank], step.size, starts, strides, strict=True))
        fields = {name: slice(start, None, stride) for name, _, start, stride in axes}
        counts = ((side - start + stride - 1) // stride for _, side, start, stride in axes)
        thinned.append(step.then("slice", fields, counts))
    return thinned
