"""Filters and convolutions by FFT, and the choice between that and the other cores."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from ...graph.nodes import Node
from ...runtime.weights import Weight
from ...spec import limits
from ..chain import Chain, chain_cycles
from ..conv.correlation import Axis, correlations
from ..conv.layer import typical_extent
from ..conv.winograd import LEAST_AUTO_CHANNELS
from ..filter import FilterCore, filter_source
from ..lowering import Lowering
from ..pointwise import plan_ending
from ..stage import Source, Stage
from .core import FftCore
from .problem import Problem, WeightOrder
from .shortcuts import with_shortcuts
from .tiles import choose_tile, step_cycles, tile_steps

if TYPE_CHECKING:
    from ...ops.convolution import Conv
    from ...ops.filter import Filter

Others = Callable[[], list[Stage]]  # lowers the op without an FFT

_LEAST_AUTO_TAPS = 49  # with fewer, no target's estimates favour it
_SMALL_SIDE = 7
_TYPICAL_SIZE = 720  # stands in for a named extent: large kernels come with large images
_TYPICAL_LENGTH, _TYPICAL_WINDOWS = 2**16, 32  # and for that of a signal, whichever is more
_SPECTRUM_GROWTH = 8  # over the window that it is of, which is always allowed
_SEPARABLE_CACHES = 4  # of scratch memory, most of which only hard data touches
# Hard data loses the spectra that channels and filters share, so those must win by a margin.
_HARD_SHARE = 1 / 16
_HARD_TRANSFORMS = 5  # for each kernel: two in doubles, and its windows' loads


def filter_stages(node: "Filter", lowering: Lowering, others: Others) -> list[Stage]:
    source, weight = node.sources[0], node.weight
    sizes = node.output.height, node.output.width
    rows, columns = (
        Axis(taps, stride, 1, taps // 2, (taps - 1) // 2, steps=size)
        for taps, stride, size in zip(weight.shape, node.stride, sizes, strict=True)
    )
    order = WeightOrder(
        weight.dtype, "fractions" if weight.pixels else "factors" if weight.factored else "taps"
    )
    problem = Problem(
        rows=rows,
        columns=columns,
        groups=source.channels,
        group_channels=1,
        group_filters=1,
        weights=order,
        pixels=source.dtype,
        border=node.border,
        fill=node.border_value,
        is_filter=True,
        qbits=node.qbits,
        depth=node.depth,
        fixed_point=_fixed_point(node),
    )
    if node.row_qbits or node.divisor > 1:  # a transform's sums can only be shifted, once
        return others()
    return _choose(node, problem, Chain(), lowering, others)


def _fixed_point(node: "Filter") -> dict[str, object]:
    """What stands for listed fractions."""
    if node.error_steps is None or node.weight.factored:
        return {}
    weights = node.weight.listed.astype(int).tolist()
    return {"qbits": node.qbits, "error_steps": node.error_steps, "weights": weights}


def conv_stages(node: "Conv", lowering: Lowering, others: Others) -> list[Stage]:
    if node.transposed and any(window.stride > 1 for window in (node.depth, *node.windows)):
        return _without(node, "a stride of 1 when transposed", others)
    if node.is_exact:
        remedy = f"filter{lowering.rank}d also takes integers"
        return _without(node, f"floats in a convolution; {remedy}", others)
    [conv] = correlations(node)
    if conv.gathers_slices:
        return _without(node, "one tap along the depth, with no stride or padding there", others)
    filter_weights = conv.taps * (1 if node.transposed else conv.group_channels)
    order = WeightOrder(
        node.weight.dtype,
        group_step=conv.terms * conv.group_filters,
        filter_step=filter_weights,
        channel_step=conv.channel_weights,
        flipped=node.transposed,
    )
    problem = Problem(
        rows=conv.rows,
        columns=conv.columns,
        groups=conv.groups,
        group_channels=conv.group_channels,
        group_filters=conv.group_filters,
        weights=order,
        pixels=node.sources[0].dtype,
        border=conv.border,
    )
    return _choose(node, problem, node.chain, lowering, others)


def _without(node: "Conv | Filter", needed: str, others: Others) -> list[Stage]:
    if node.algorithm == "fft":
        raise node.origin.error("algorithm", f"fft needs {needed}")
    if _is_long(node) and len(node.weight.kernel) > 1:  # one row is never too much for the others
        problem = f"a side over {limits.KERNEL_SIDE} goes by fft, which needs {needed}"
        raise node.origin.error("kernel", problem)
    return others()


def _is_long(node: "Conv | Filter") -> bool:
    """Whether a convolution goes by FFT whatever the estimates, if it can."""
    if node.weight.is_filter:
        return False
    # The FFT also computes the outputs that a stride drops, as between the frames of an STFT.
    hop = cast("Conv", node).windows[-1].stride if len(node.weight.kernel) == 1 else 1
    return max(node.weight.kernel) > limits.KERNEL_SIDE * hop


def _choose(
    node: "Conv | Filter", problem: Problem, chain: Chain, lowering: Lowering, others: Others
) -> list[Stage]:
    span = limits.FILTER_SIDES[1] if problem.is_signal else limits.FFT_SPAN
    if max(axis.extent for axis in problem.axes) > span:
        needed = f"a kernel that spans at most {span:,} pixels a side"
        return _without(node, needed, others)
    if node.algorithm not in ("auto", "fft"):
        return _without(node, "`algorithm: auto` or `fft`", others)
    if node.algorithm == "fft" or _is_long(node):
        return [_plan(node, problem, chain, lowering)[0]]
    stages = others()
    if problem.taps < _LEAST_AUTO_TAPS or _stays_direct(node, problem, lowering):
        return stages
    rival, cycles = stages[0].core, sum(stage.core.step_cycles for stage in stages)
    direct = rival if isinstance(rival, FilterCore) and node.weight.values is None else None
    stage, core = _plan(node, problem, chain, lowering, fuses=not direct)
    if not _is_lean(core, lowering) or core.cycles * _caution(problem) >= cycles:
        return stages
    methods = ("fft", core.cycles), (rival.describe()["algorithm"], cycles)
    core = replace(core, rivals=methods)
    return [replace(stage, core=with_shortcuts(core, direct) if direct else core)]


def _stays_direct(node: "Conv | Filter", problem: Problem, lowering: Lowering) -> bool:
    """Of a lone convolution with few channels and a small kernel, users expect plain sums."""
    is_small = max(node.weight.kernel) <= _SMALL_SIDE and not node.weight.is_filter
    is_alone = lowering.is_only_one_of_its_kind(node)
    return is_small and is_alone and problem.group_channels < LEAST_AUTO_CHANNELS


def _is_lean(core: FftCore, lowering: Lowering) -> bool:
    if core.problem.weights.form == "factors":  # whose passes need only rows
        return core.scratch_bytes <= _SEPARABLE_CACHES * lowering.target.cpu.l3_bytes
    return core.problem.kernels * core.tile.bytes <= _budget(core.problem, lowering)


def _caution(problem: Problem) -> float:
    pairs = problem.group_channels * problem.group_filters
    saving = 2 * pairs / (problem.group_channels + problem.group_filters + pairs / 4)
    return 1 if problem.is_one_to_one else 1 + _HARD_SHARE * _HARD_TRANSFORMS / 2 * saving


def _plan(
    node: "Conv | Filter", problem: Problem, chain: Chain, lowering: Lowering, fuses: bool = True
) -> tuple[Stage, FftCore]:
    source, target = node.sources[0], lowering.target
    usual = _TYPICAL_SIZE
    if problem.is_signal:
        usual = max(_TYPICAL_LENGTH, _TYPICAL_WINDOWS * problem.columns.extent)
    height, width = node.output.extents[-2:]
    typical = typical_extent(height, usual), typical_extent(width, usual)
    tile = choose_tile(problem, target, typical, _budget(problem, lowering))
    ending = plan_ending(node, lowering, problem.real, chain, fuses=fuses)
    finishing = chain_cycles(ending.chain.vector_ops) * problem.filters / tile.lanes
    core = FftCore(
        problem=problem,
        tile=tile,
        steps=tile_steps(problem, tile),
        source=lowering.access(source),
        finish=ending.finish,
        target=target,
        cycles=step_cycles(problem, tile, target.cpu, typical) + finishing,
    )
    reaches = (axis.reach(problem.border) for axis in problem.axes)
    read = filter_source(cast("Filter", node)) if problem.depth else Source(source, *reaches)
    return ending.stage(core, read, weights=(node.weight,)), core


def _budget(problem: Problem, lowering: Lowering) -> int:
    """Of packed bytes for the spectra. Far past L3, fetching them takes most of the time."""
    shared = (
        lowering.target.cpu.l3_bytes * 3 // 2 // max(sum(map(_is_large, lowering.graph.nodes)), 1)
    )
    windows = problem.kernels * problem.rows.extent * problem.columns.extent * problem.real.bytes
    return max(shared, _SPECTRUM_GROWTH * windows * (problem.group_channels == 1))


def _is_large(node: Node) -> bool:
    return any(_taps(weight) >= _LEAST_AUTO_TAPS for weight in node.weights)


def _taps(weight: Weight) -> int:
    return math.prod(weight.kernel)
