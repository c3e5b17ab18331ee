"""Filters and convolutions by FFT, and the choice between that and the other cores."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from ...expression import Integer, slope
from ...graph.nodes import Node
from ...runtime.weights import Weight
from ...spec import limits
from ..chain import Chain, chain_cycles
from ..conv.correlation import Axis, correlations
from ..lowering import Lowering
from ..pointwise import plan_ending
from ..stage import Source, Stage
from .core import FftCore
from .problem import Problem, WeightOrder
from .tiles import choose_tile, step_cycles

if TYPE_CHECKING:
    from ...ops.convolution import Conv
    from ...ops.filter import Filter

Others = Callable[[], list[Stage]]  # lowers the op without an FFT

_LEAST_AUTO_TAPS = 49  # with fewer, no target's estimates favour it
_TYPICAL_SIZE = 720  # stands in for a named extent: large kernels come with large images
_SPECTRUM_GROWTH = 8  # over the window that it is of, which is always allowed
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
    )
    if node.row_qbits or node.divisor > 1:  # a transform's sums can only be shifted, once
        return others()
    return _choose(node, problem, Chain(), lowering, others)


def conv_stages(node: "Conv", lowering: Lowering, others: Others) -> list[Stage]:
    if node.transposed and any(window.stride > 1 for window in node.windows):
        return _without(node, "a stride of 1 when transposed; use auto", others)
    if node.is_exact:
        return _without(node, "floats in a convolution; use auto, or filter2d", others)
    [conv] = correlations(node)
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
    return others()


def _choose(
    node: "Conv | Filter", problem: Problem, chain: Chain, lowering: Lowering, others: Others
) -> list[Stage]:
    if node.algorithm == "fft":
        return [_stage(node, problem, chain, lowering)]
    stages = others()
    cycles = sum(stage.core.step_cycles for stage in stages)
    if node.algorithm != "auto" or problem.taps < _LEAST_AUTO_TAPS:
        return stages
    if not _is_compact(problem):
        return stages
    stage = _stage(node, problem, chain, lowering)
    core = stage.core
    assert isinstance(core, FftCore)
    fits = problem.kernels * core.tile.bytes <= _budget(problem, lowering)
    if problem.weights.form == "factors":  # whose passes need only rows, and are never far behind
        fits = core.scratch_bytes <= lowering.target.cpu.l3_bytes
    if not fits or core.cycles * _caution(problem) >= cycles:
        return stages
    rivals = ("fft", core.cycles), (stages[0].core.describe()["algorithm"], cycles)
    estimates = [{"method": name, "cycles_per_pixel": round(each, 1)} for name, each in rivals]
    return [replace(stage, core=replace(core, shown=core.shown | {"estimates": estimates}))]


def _caution(problem: Problem) -> float:
    pairs = problem.group_channels * problem.group_filters
    saving = 2 * pairs / (problem.group_channels + problem.group_filters + pairs / 4)
    return 1 if problem.is_one_to_one else 1 + _HARD_SHARE * _HARD_TRANSFORMS / 2 * saving


def _is_compact(problem: Problem) -> bool:
    return all(axis.extent <= limits.FFT_SPAN for axis in problem.axes)


def _stage(node: "Conv | Filter", problem: Problem, chain: Chain, lowering: Lowering) -> Stage:
    if not _is_compact(problem):
        needed = f"a kernel that spans at most {limits.FFT_SPAN:,} pixels a side; use auto"
        raise node.origin.error("algorithm", f"fft needs {needed}")
    source, target = node.sources[0], lowering.target
    typical = _typical(node.output.extents[0]), _typical(node.output.extents[1])
    tile = choose_tile(problem, target, typical, _budget(problem, lowering))
    ending = plan_ending(node, lowering, problem.real, chain)
    finishing = chain_cycles(ending.chain.vector_ops) * problem.filters / tile.lanes
    core = FftCore(
        problem=problem,
        tile=tile,
        source=lowering.access(source),
        finish=ending.finish,
        target=target,
        cycles=step_cycles(problem, tile, target.cpu, typical) + finishing,
    )
    reach = problem.rows.reach(problem.border)
    return ending.stage(core, Source(source, reach), weights=(node.weight,))


def _typical(extent: Integer) -> int:
    if isinstance(extent, int):
        return extent
    return max(round(_TYPICAL_SIZE * min(float(slope(extent)), 1)), 1)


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
    return math.prod(weight.shape[-2:]) if weight.axes.endswith("HW") else 1
