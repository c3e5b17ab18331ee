"""Reductions over space, in two stages.

The first goes along in the source's bands, and makes a partial result for each piece of a grid
that only the image's size fixes. The second joins those in reading order.

Partial results are the pixels of an interleaved tensor. Each holds a value for every channel; for
moments that is the mean, and then come the sums of squares about it. Last is the count of pixels,
where that matters. Sums are float64.
"""

import math
from dataclasses import dataclass
from typing import Literal

from ...expression import ceil_div, round_up, slope
from ...graph.nodes import Node, Tensor
from ...targets import CACHE_LINE
from ..arithmetic import REALS, Real
from ..chain import Chain
from ..finish import Finish
from ..lowering import Lowering
from ..pointwise import plan_ending
from ..stage import Grain, Reach, Source, Stage
from ..views import Access
from .core import FOLDS, Kind, SumCore

Statistic = Kind | Literal["moments"]

_PIECE_COLUMNS = 256
_LONG_PIECE_COLUMNS = 1024  # where lanes hold several pixels, and are folded after each piece
_MOST_PIECE_ROWS = 8
_LEAST_PIECE_PIXELS = 96  # that take far longer to sum than their result does to join
_TYPICAL_INPUT_SIZE = 256
_TYPICAL_SIZE = 64  # stands in for a named extent in estimates
_STRIP_VECTORS = 8
_LEAST_VECTORS = 4  # to cover the latency of an addition
_UNIT_CHANNELS = 64


@dataclass(frozen=True, kw_only=True)
class SpaceCore(SumCore):
    statistic: Statistic
    channels: int
    wide: Real  # of the partial results
    lanes: int  # of those

    @property
    def fold(self) -> str:
        return FOLDS[self.statistic]

    @property
    def counts_pixels(self) -> bool:
        return self.statistic in ("mean", "moments")

    @property
    def partial_elements(self) -> int:
        return self.channels * (2 if self.statistic == "moments" else 1) + self.counts_pixels


@dataclass(frozen=True, kw_only=True)
class Partials(SpaceCore):
    """A step is a piece. It is summed in strips: the channels whose results fit in registers."""

    template = "sums/partials.c.j2"

    source: Access
    piece: tuple[int, int]  # rows and columns
    strip_channels: int
    strip_pixels: int  # that its vectors hold at once

    @property
    def takes_planes(self) -> bool:
        """Several at once."""
        return self.source.planar and self.strip_channels > 1

    @property
    def strip_vectors(self) -> int:
        return ceil_div(self.strip_pixels * self.strip_channels, self.lanes)

    @property
    def grain(self) -> Grain:
        units = ceil_div(self.channels, self.strip_channels)
        # A thread that takes only some channels of each pixel uses less of what it fetches.
        repeated = 0 if self.source.planar else 0.1
        return Grain(units=units, repeated=repeated, extra_rows=0, extra_columns=0)

    def describe(self) -> dict[str, object]:
        return {
            "core": f"partial {self.statistic}",
            "computes_in": self.wide.dtype,
            "piece": f"{self.piece[0]} x {self.piece[1]} pixels",
        }


@dataclass(frozen=True, kw_only=True)
class Join(SpaceCore):
    """Joins each channel's partial results, and then the channels of each group."""

    group_channels: int

    @property
    def unit_channels(self) -> int:
        return round_up(_UNIT_CHANNELS, self.group_channels)

    @property
    def grain(self) -> Grain:
        units = ceil_div(self.channels, self.unit_channels)
        return Grain(units=units, extra_rows=0, extra_columns=0)

    @property
    def array_elements(self) -> int:
        """The scratch memory holds two arrays, each with room for a unit's whole vectors."""
        return round_up(self.unit_channels, CACHE_LINE // self.wide.bytes)

    @property
    def scratch_bytes(self) -> int:
        return 2 * self.array_elements * self.wide.bytes


@dataclass(frozen=True, kw_only=True)
class Totals(Join):
    template = "sums/totals.c.j2"

    finish: Finish

    @property
    def packed_bytes(self) -> int:
        return self.finish.packed_bytes

    def describe(self) -> dict[str, object]:
        return {"core": f"joined {self.statistic}", "steps": self.finish.steps}


@dataclass(frozen=True, kw_only=True)
class NormTerms(Join):
    """For each channel, the terms of y = (x - centre) * scale + shift."""

    template = "sums/norm_terms.c.j2"

    epsilon: float
    parameters: tuple[str, ...]  # of weight and bias, those that there are

    @property
    def packed_bytes(self) -> int:
        return len(self.parameters) * self.channels * self.real.bytes

    def describe(self) -> dict[str, object]:
        return {"core": "joined moments", "groups": self.channels // self.group_channels}


def lower_reduce(node: Node, kind: Kind, lowering: Lowering) -> list[Stage]:
    """Over the channels too, if the node's output has fewer than its source."""
    partials, stage = _partials(node, kind, lowering)
    ending = plan_ending(node, lowering, partials.real, Chain())
    core = Totals(
        real=partials.real,
        cycles=_join_cycles(partials, stage.output),
        statistic=kind,
        channels=partials.channels,
        wide=partials.wide,
        lanes=partials.lanes,
        group_channels=partials.channels // node.output.channels,
        finish=ending.finish,
    )
    return [stage, ending.stage(core, Source.whole(stage.output))]


def lower_norm_terms(
    node: Node, groups: int, epsilon: float, lowering: Lowering
) -> tuple[list[Stage], tuple[Tensor, ...]]:
    """The stages, and the centre, scale and shift that they give, as tensors of one pixel."""
    partials, stage = _partials(node, "moments", lowering)
    channels = partials.channels
    core = NormTerms(
        real=partials.real,
        cycles=2 * _join_cycles(partials, stage.output),
        statistic="moments",
        channels=channels,
        wide=partials.wide,
        lanes=partials.lanes,
        group_channels=channels // groups,
        epsilon=epsilon,
        parameters=tuple(weight.name.rpartition(".")[2] for weight in node.weights),
    )
    terms = Tensor(f"{node.name} (terms)", core.real.dtype, 3 * channels, (1,) * node.output.rank)
    lowering.add_interleaved(terms)
    sources = (Source.whole(stage.output),)
    join = Stage(ops=(node.name,), core=core, sources=sources, output=terms, weights=node.weights)
    parts = (range(first, first + channels) for first in range(0, terms.channels, channels))
    return [stage, join], tuple(lowering.slice_of(terms, part) for part in parts)


def _partials(node: Node, statistic: Statistic, lowering: Lowering) -> tuple[Partials, Stage]:
    (source,), real = node.sources, REALS[node.output.dtype]
    wide = REALS["float64"] if FOLDS[statistic] == "add" else real
    access, lanes = lowering.values(source), lowering.target.lanes(wide.bytes)
    # Moments keep three vectors for each that they load.
    most_vectors = min(
        _STRIP_VECTORS, lowering.target.registers // (4 if statistic == "moments" else 2)
    )
    channels = 1 if access.planar else min(source.channels, most_vectors * lanes)
    pixels = 1
    if access.is_dense(channels) and math.lcm(channels, lanes) <= most_vectors * lanes:
        period = math.lcm(channels, lanes)
        pixels = period * max(_LEAST_VECTORS * lanes // period, 1) // channels
    if access.planar and source.channels >= _LEAST_VECTORS:
        channels, pixels = _LEAST_VECTORS, lanes
    rows = _piece_rows(source, lowering)
    piece = rows, _LONG_PIECE_COLUMNS if pixels > 1 else _PIECE_COLUMNS
    sizes = source.height or _TYPICAL_SIZE, source.width or _TYPICAL_SIZE
    core = Partials(
        real=real,
        cycles=math.prod(map(min, piece, sizes)) * source.channels / lanes
        + 15 * source.channels / channels,
        statistic=statistic,
        channels=source.channels,
        wide=wide,
        lanes=lanes,
        source=access,
        piece=piece,
        strip_channels=channels,
        strip_pixels=pixels,
    )
    extents = (*source.extents[:-2], *map(ceil_div, source.extents[-2:], piece))
    output = Tensor(f"{node.name} (partial)", wide.dtype, core.partial_elements, extents)
    lowering.add_interleaved(output)
    sources = (Source(source, *(Reach(side, 0, side - 1) for side in piece)),)
    across = min(piece[1], sizes[1])
    return core, Stage(
        ops=(node.name,), core=core, sources=sources, output=output, step_pixels=across
    )


def _piece_rows(source: Tensor, lowering: Lowering) -> int:
    """Tall pieces make bands tall, which costs little where the source is likely kept whole."""
    if lowering.view(source).buffer.port is not None:
        return _MOST_PIECE_ROWS
    if lowering.has_one_reader(source):
        return 1
    width = source.width or slope(source.extents[-1]) * _TYPICAL_INPUT_SIZE
    rows = 1
    while rows < _MOST_PIECE_ROWS and rows * width < _LEAST_PIECE_PIXELS:
        rows *= 2
    return rows


def _join_cycles(partials: Partials, tensor: Tensor) -> float:
    pieces = (tensor.height or _TYPICAL_SIZE // partials.piece[0]) * (tensor.width or 1)
    return (3 * pieces + 10) * ceil_div(partials.channels, partials.lanes)
