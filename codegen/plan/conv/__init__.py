"""Lowers a convolution, with the ops fused into it, to stages, and picks each one's core."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from ...expression import ceil_div, known
from ...graph.nodes import Pair
from ..chain import ends_whole
from ..finish import Finish
from ..lowering import Lowering
from ..move.shuffle import Shuffle
from ..pointwise import operand_source
from ..rescaling import Rescaling, tile_rescalings
from ..schedule.heights import likely_band
from ..stage import Core, Source, Stage
from ..store import Destination
from .core import ConvCore
from .correlation import Correlation, correlations, joined
from .depth import most_error_gain
from .depthwise import over_channels
from .direct import over_filters, over_pixels
from .exact_winograd import NEEDS, exact_winograd, winograd_rescaling
from .filter_order import filter_digits
from .fusion import fuse
from .layer import TYPICAL_SIZES, Layer, typical_extent
from .narrowed import Narrowed
from .outputwise_choice import over_outputs
from .planewise import over_planes
from .upsampled import as_transposed
from .winograd import LEAST_AUTO_CHANNELS, forms_of, why_not, winograd
from .winograd_choice import ranked
from .winograd_weights import spare_bytes

if TYPE_CHECKING:
    from ...ops.convolution import Conv

_Planner = Callable[["Conv", Layer], Core | None]

_FEW_CHANNELS = 4  # of a float image, whose phases the register tile would store one by one
_MAY_PICK = ("auto", "direct")  # the algorithms that allow lanes over outputs
_LONG_ROW = 96  # steps; fewer don't save what transforming the weights for them costs
_TYPICAL_SLICES = 8  # in a band

_DIRECT_CORES = (over_filters, over_pixels, over_channels, over_planes)
_OTHER_CORES: dict[str, tuple[Callable[[Layer], ConvCore | None], ...]] = {
    "auto": _DIRECT_CORES,
    "direct": _DIRECT_CORES,
    "winograd": _DIRECT_CORES,  # for the phases of a transposed convolution that it can't take
    "im2col": (partial(over_filters, im2col=True),),
}


def lower_conv(node: "Conv", lowering: Lowering) -> list[Stage]:
    if node.is_exact:
        return _exact_stages(node, lowering)
    apart = _float_stages(node, lowering)
    is_image = max(node.sources[0].channels, node.output.channels) <= _FEW_CHANNELS
    if node.transposed and is_image and node.algorithm in _MAY_PICK:
        pieces = correlations(node)
        picked = _stages(node, joined(node, pieces) or pieces, lowering, over_outputs)
        apart = min(apart, picked or apart, key=_cycles)
    before = lowering.leader(node)
    if not before or not (whole := as_transposed(before, node)):
        return apart
    together = _float_stages(whole, lowering)
    if _cycles(together) > _cycles(apart) * math.prod(w.stride for w in whole.windows):
        return apart
    return [replace(stage, ops=(before.name, *stage.ops)) for stage in together]


def _float_stages(node: "Conv", lowering: Lowering) -> list[Stage]:
    pieces = correlations(node)
    apart = _stages(node, pieces, lowering)
    whole = joined(node, pieces)
    together = _stages(node, whole, lowering) if whole else []
    return min(together or apart, apart, key=_cycles)


def _exact_stages(node: "Conv", lowering: Lowering) -> list[Stage]:
    ways = _exact_ways(node, lowering)
    if not ways:
        message = f"on integers winograd needs {NEEDS}; use auto or direct"
        raise node.origin.error("algorithm", message)
    if not node.weight.pixels or node.sources[0].element_bytes > 1:
        return ways[0]
    narrow = _exact_ways(replace(node, weight=replace(node.weight, dtype="int16")), lowering)[0]
    wide = next(way for way in ways if len(way) == len(narrow))
    return [
        replace(stage, core=Narrowed(fast.core, stage.core, math.prod(node.weight.shape)))
        for fast, stage in zip(narrow, wide, strict=True)
    ]


def _exact_ways(node: "Conv", lowering: Lowering) -> list[list[Stage]]:
    """The fastest first."""
    target, algorithm = lowering.target, node.algorithm
    planners: list[tuple[Rescaling, _Planner | None]] = []
    rescalings = tile_rescalings(node, target)
    if algorithm != "winograd":
        usable = (each for each in rescalings if algorithm != "im2col" or each.arithmetic.taps == 1)
        planners += [(each, None) for each in usable]
    if algorithm in _MAY_PICK and node.fixed:
        planners.append((rescalings[0], over_outputs))
    if algorithm in ("auto", "winograd") and (own := winograd_rescaling(node, target)):
        planners.append((own, exact_winograd))
    ways = []
    for rescaling, planner in planners:
        pieces = correlations(node, rescaling)
        ways.append(_stages(node, pieces, lowering, planner))
        if whole := joined(node, pieces):
            ways.append(_stages(node, whole, lowering, planner))
    return sorted(filter(None, ways), key=_cycles)


def _cycles(stages: list[Stage]) -> float:
    return sum(stage.core.step_cycles for stage in stages)


def _stages(
    node: "Conv",
    pieces: list[Correlation],
    lowering: Lowering,
    plan_core: _Planner | None = None,
) -> list[Stage]:
    """With the best cores, or with those of `plan_core`. Empty if none can take the pieces."""
    source = node.sources[0]
    fusion = fuse(node, pieces, lowering.followers(node), lowering.view(node.output).planar)
    output, front, back = fusion.nodes[-1].output, fusion.front, fusion.back
    operands = tuple(lowering.access(operand, output) for operand in back.operands)
    outer = all(lowering.view(tensor).buffer.port is not None for tensor in (source, output))
    real = pieces[0].real
    finish = Finish(
        real=real,
        lanes=lowering.target.lanes(real.bytes),
        channels=output.channels,
        vector_ops=back.vector_ops,
        operands=operands,
        output=lowering.access(output),
        staged=True,
        starts_whole=ends_whole(front.vector_ops),
    )
    layers = []
    for piece in pieces:
        conv = _shuffled(piece, fusion.shuffle) if fusion.shuffle else piece
        digits = filter_digits(node, piece, fusion.shuffle, lowering.view(output).planar)
        steppings = conv.rows.stepping, conv.columns.stepping
        layers.append(
            Layer(
                target=lowering.target,
                conv=conv,
                steps=(conv.rows.steps, conv.columns.steps),
                typical_steps=_typical_steps(node, conv, lowering),
                digits=digits,
                source=lowering.access(source),
                destination=Destination(
                    steppings, digits, front.vector_ops, finish, conv.rescaling
                ),
                in_network=not lowering.is_only_one_of_its_kind(node),
                images=_images(node, lowering),
                joins_rows=outer and conv.is_pointwise and all(a.pixel_step for a in operands),
                most_error_gain=most_error_gain(lowering, node, real.dtype),
                spare_bytes=spare_bytes(lowering, node) // len(pieces),
            )
        )
    cores = [core for layer in layers if (core := (plan_core or _best_core)(node, layer))]
    if len(cores) < len(layers):
        return []
    needs = [why_not(layer) for layer in layers]
    if node.algorithm == "winograd" and not plan_core and all(needs):
        raise node.origin.error("algorithm", f"winograd needs {needs[0]}; use auto or direct")

    return [
        Stage(
            ops=tuple(fused.name for fused in fusion.nodes),
            core=core,
            sources=(
                Source(source, *(axis.reach(node.border) for axis in axes)),
                *(
                    operand_source(operand, output, *(axis.stepping for axis in axes))
                    for operand in back.operands
                ),
            ),
            output=output,
            weights=(*fusion.own_weights, *front.parameters, *back.parameters),
            rows=axes[0].stepping,
            columns=axes[1].stepping,
            slices=axes[2].stepping,
        )
        for layer, core in zip(layers, cores, strict=True)
        for axes in [(*layer.conv.axes, layer.conv.slices)]
    ]


def _typical_steps(node: "Conv", conv: Correlation, lowering: Lowering) -> Pair:
    """Down and across, of which a core gets all at once; but of a signal only a band."""
    down, across = (
        axis.steps or typical_extent(extent, TYPICAL_SIZES[lowering.rank])
        for axis, extent in zip(conv.axes, node.output.extents[-2:], strict=True)
    )
    if lowering.rank == 1 and len(lowering.graph.nodes) > 1:
        band = likely_band(node.output, lowering.graph, lowering.target)
        across = min(across, ceil_div(band, conv.columns.scale if node.transposed else 1))
    return down, across


def _images(node: "Conv", lowering: Lowering) -> int:
    """About how many a core gets at once."""
    if lowering.rank == 3:
        return min(known(node.output.extents[0]) or _TYPICAL_SLICES, _TYPICAL_SLICES)
    return known(lowering.graph.batch) or 1


def _best_core(node: "Conv", layer: Layer) -> Core | None:
    return _choose(layer, node.algorithm)


def _shuffled(conv: Correlation, shuffle: Shuffle) -> Correlation:
    rows, columns = (
        replace(axis, scale=scale, phases=scale)
        for axis, scale in zip(conv.axes, shuffle.scale, strict=True)
    )
    return replace(conv, rows=rows, columns=columns)


@lru_cache(maxsize=256)  # networks repeat their layers
def _winograd(layer: Layer, algorithm: str) -> ConvCore | None:
    conv = layer.conv
    may_choose = conv.slice_channels >= LEAST_AUTO_CHANNELS or (
        layer.in_network and conv.groups == 1
    )
    allowed = {"auto": may_choose, "winograd": True, "direct": False, "im2col": False}
    if why_not(layer) or not allowed[algorithm]:
        return None
    cores = [winograd(form, best) for form in forms_of(layer) for best in ranked(form)[:1]]
    core = min(cores, key=lambda core: (not core.is_accurate_for(layer), core.cycles))
    suits = core.scratch_bytes <= layer.target.cpu.l3_bytes and core.is_accurate_for(layer)
    suits &= core.transformed.is_packed or conv.rows.taps > 1 or layer.pixels >= _LONG_ROW
    return core if suits or algorithm == "winograd" else None


@lru_cache(maxsize=256)
def _choose(layer: Layer, algorithm: str) -> ConvCore | None:
    cores = [_winograd(layer, algorithm)]
    if layer.conv.skips_taps:
        cores += [over_pixels(layer)] if algorithm in _MAY_PICK else []
    elif not (cores[0] and algorithm == "winograd"):
        cores += [plan(layer) for plan in _OTHER_CORES[algorithm]]
    in_order = sorted(filter(None, cores), key=lambda core: core.cycles)
    rivals = tuple((core.method, core.cycles) for core in in_order)
    return replace(in_order[0], rivals=rivals) if in_order else None
