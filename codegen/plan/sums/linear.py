"""A linear layer, on the convolutions' register tile with images in the place of pixels.

Features are taken in the order that the source holds them, and the weights are packed to match:
[part of the features][block of filters][feature][filter]. A part of a block stays in cache for
all images, and is then added to their totals. So one image reads the weights once, in order.
"""

import math
from dataclasses import dataclass

from ...expression import ceil_div, evaluate, known, round_up, symbol
from ...graph.nodes import Node
from ...runtime.weights import Weight
from ...targets import CACHE_LINE
from ..arithmetic import FLOAT_HEADERS, FMA, REALS
from ..chain import Chain
from ..conv.microkernel import Loop, Microkernel, microkernel
from ..conv.tiles import Tile, fetch_cycles
from ..finish import Finish
from ..lowering import Lowering
from ..pointwise import plan_ending
from ..stage import Grain, Source, Stage
from ..views import Access
from .core import SumCore

_MOST_PART_FEATURES = 256
_MOST_TILE_IMAGES = 8
_MOST_IMAGES = 96  # whose totals are kept at once, as are the next
_MOST_FILTERS = 512
_FETCH_IMAGES = 12  # whose products take as long as fetching the weights
_GATHER_PRODUCTS = 8


@dataclass(frozen=True, kw_only=True)
class Dense(SumCore):
    template = "sums/linear.c.j2"

    source: Access
    shape: tuple[int, int, int]  # the source's channels, rows and width
    block_filters: int
    tile_images: tuple[int, ...]  # rising; each gives the same bits
    most_images: int
    finish: Finish

    @property
    def headers(self) -> tuple[str, ...]:
        return (*super().headers, *FLOAT_HEADERS)

    @property
    def features(self) -> int:
        return math.prod(self.shape)

    @property
    def parts(self) -> int:
        return ceil_div(self.features, _MOST_PART_FEATURES)

    @property
    def part_features(self) -> int:
        """The last part is filled up with zeros."""
        return ceil_div(self.features, self.parts)

    @property
    def input_step(self) -> int:
        """From one image's gathered part to the next."""
        return round_up(self.part_features, CACHE_LINE // self.real.bytes)

    @property
    def run_features(self) -> int:
        """That lie side by side in the source."""
        channels, _, width = self.shape
        if self.source.planar:
            return width
        return channels * width if self.source.is_dense(channels) else channels

    @property
    def blocks(self) -> int:
        return ceil_div(self.finish.channels, self.block_filters)

    @property
    def most_blocks(self) -> int:
        return min(_MOST_FILTERS // self.block_filters, self.blocks)

    @property
    def microkernels(self) -> dict[int, Microkernel]:
        return {
            images: microkernel(
                FMA[self.real.dtype],
                Tile(1, images, self.block_filters, self.finish.lanes),
                (0, symbol("INPUT_STEP")),
                [Loop("feature", range(self.part_features))],
            )
            for images in self.tile_images
        }

    @property
    def weights_start(self) -> int:
        """In packed elements. The finish's parameters come first."""
        return round_up(self.finish.packed_bytes, CACHE_LINE) // self.real.bytes

    @property
    def packed_bytes(self) -> int:
        weights = self.parts * self.part_features * self.blocks * self.block_filters
        return (self.weights_start + weights) * self.real.bytes

    @property
    def scratch_bytes(self) -> int:
        each = self.input_step + self.most_blocks * self.block_filters
        return self.most_images * each * self.real.bytes

    @property
    def grain(self) -> Grain:
        return Grain(
            units=self.blocks,
            box_cost=_FETCH_IMAGES,
            repeated=min(_GATHER_PRODUCTS / self.finish.channels, 1),
            extra_rows=0,
            extra_columns=0,
        )

    def describe(self) -> dict[str, object]:
        return {
            "core": "linear",
            "tile": f"{self.tile_images[-1]} images x {self.block_filters} filters",
            "steps": [op.name for op in self.finish.vector_ops],
            "scratch_bytes": self.scratch_bytes,
        }


def lower_linear(node: Node, weight: Weight, chain: Chain, lowering: Lowering) -> list[Stage]:
    (source,), real, target = node.sources, REALS[node.output.dtype], lowering.target
    *others, width = (evaluate(extent, {}) for extent in source.extents)
    ending, lanes = plan_ending(node, lowering, real, chain), target.lanes(real.bytes)
    vectors = min(ceil_div(node.output.channels, lanes), 4 if target.registers > 16 else 3)
    batch = max(known(lowering.graph.batch) or _MOST_IMAGES, 1)
    tile = min((target.registers - 1 - vectors) // vectors, _MOST_TILE_IMAGES, batch)
    weights_bytes = math.prod(weight.shape) * real.bytes
    core = Dense(
        real=real,
        cycles=fetch_cycles(weights_bytes, weights_bytes, target),
        source=lowering.access(source),
        shape=(source.channels, math.prod(others), width),
        block_filters=vectors * lanes,
        tile_images=tuple(sorted({1, ceil_div(tile, 2), tile})),
        most_images=round_up(min(batch, _MOST_IMAGES), tile),
        finish=ending.finish,
    )
    # A segment of its own also takes many images at a time, where bands would take one.
    return [ending.stage(core, Source.whole(source), weights=(weight,))]
