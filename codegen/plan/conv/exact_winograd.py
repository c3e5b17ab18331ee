"""Winograd's F(4x4, 3x3) on 8-bit tensors, in whole numbers and so without error.

Its matrices are scaled until they are whole, which keeps inputs and weights within 16 bits and
multiplies each result by 576 = 9 * 64. Sums may wrap: 9 has an inverse modulo 2^32, so any result
under 2^25 is recovered. Channels are summed in chunks that can't reach that.

Weights are packed as for a direct sum, and two rows of positions are transformed for each
block. That costs as much as the products of a few tiles, and keeps them a quarter the size.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...c_text import Constants
from ...expression import ceil_div, round_up, symbol
from ...targets import Target
from ..arithmetic import Span, short_pairs
from ..gather import Patch, dense, plan_patch
from ..memory import Arena, odd_lines
from ..rescaling import Rescaling, data_span, is_exact, rescaling_for
from ..stage import Grain
from ..store import plan_store
from .core import ConvCore
from .layer import Layer
from .microkernel import Loop, Microkernel, microkernel
from .packing import plan_packing
from .tiles import Tile, fetch_cycles, filter_tiles, overlapped

if TYPE_CHECKING:
    from ...ops.convolution import Conv

NEEDS = "8-bit tensors, int8 weights, 3x3 taps, no stride, dilation or groups, and even channels"

_SIDE, _POSITIONS, _TAPS = 4, 36, 9
_POSITIONS_AT_ONCE = 12  # whose weights are transformed
_LARGEST_CHUNK = (2**25 - 1) // (_TAPS * 128 * 128)  # of channels, whose samples are centred
_USUAL_CHUNK = 128  # half as many run as fast, in L1 but with twice the transforms of sums
_FEWEST_TILES, _MOST_TILES = 24, 96  # in a block, which share each transform of the weights
_INPUT_CYCLES, _OUTPUT_CYCLES = 100, 110  # for one vector of a tile's inputs, and of its sums
_LEAST_WEIGHT_CYCLES, _WRITTEN_BYTES_PER_CYCLE = 45, 16  # the transformed weights go through L2
_BLOCK_CYCLES = 300


@dataclass(frozen=True, kw_only=True)
class ExactWinograd(ConvCore):
    template = "conv/exact_winograd.c.j2"

    microkernel: Microkernel
    patch: Patch
    block: tuple[int, int]  # of tiles
    chunks: int
    unit_panels: int
    has_far_weights: bool
    holds_sums: bool  # in registers, between the two halves of their transform

    @property
    def algorithm(self) -> str:
        return "winograd"

    @property
    def method(self) -> str:
        return "winograd F(4x4, 3x3), exact"

    @property
    def headers(self) -> tuple[str, ...]:
        return (*super().headers, "conv/exact_winograd.h")

    @property
    def block_tiles(self) -> int:
        return round_up(math.prod(self.block), self.microkernel.tile.pixels)

    @property
    def tile_step(self) -> int:
        return round_up(self.conv.channels, 2 * self.lanes)

    @property
    def position_step(self) -> int:
        return odd_lines(self.block_tiles * self.tile_step, 2)

    @property
    def weights_step(self) -> int:
        """Words from one position's transformed weights to the next one's."""
        return odd_lines(self.microkernel.terms * self.packing.panel_filters, 4)

    @property
    def units(self) -> int:
        return ceil_div(self.packing.panels, self.unit_panels)

    @property
    def fetched_bytes(self) -> int:
        """Transforming the weights takes as long as fetching the results would."""
        return self.packed_bytes * _POSITIONS // _TAPS

    @property
    def own_scratch(self) -> dict[str, int]:
        panel_bytes = 4 * self.packing.panel_filters
        return {
            "patch": self.patch.bytes,
            "inputs": 2 * _POSITIONS * self.position_step,
            "weights": 4 * _POSITIONS_AT_ONCE * self.weights_step,
            "sums": self.block_tiles * _POSITIONS * panel_bytes,
            "totals": self.block_tiles * _SIDE**2 * panel_bytes * (self.chunks > 1),
        }

    @property
    def own_constants(self) -> Constants:
        return {
            "A product takes some tiles, and a chunk of the channels in words of two.": {
                "PRODUCT_TILES": self.microkernel.tile.pixels,
                "TURN_WEIGHTS": self.microkernel.weights_per_term,
                "WEIGHTS_STEP": self.weights_step,
                "CHUNKS": self.chunks,
                "CHUNK_WORDS": self.microkernel.terms,
            },
            "Transformed inputs are indexed [position][tile][channel].": {
                "POSITION_STEP": self.position_step,
                "TILE_STEP": self.tile_step,
            },
            "The largest block, and the units that threads share.": {
                "BLOCK_ROWS": _SIDE * self.block[0],
                "BLOCK_COLUMNS": _SIDE * self.block[1],
                "UNITS": self.units,
                "UNIT_PANELS": self.unit_panels,
            },
            **self.patch.constants,
        }

    @property
    def grain(self) -> Grain:
        inputs = _input_cycles(self.conv.channels, self.lanes) / self.cycles
        weights = (
            _SIDE**2 * _weight_cycles(self.lanes) / (_POSITIONS * self.conv.arithmetic.cost / 2)
        )
        return Grain(_SIDE, _SIDE, self.units, box_cost=weights, repeated=inputs)

    def tiling(self) -> dict[str, object]:
        tile = self.microkernel.tile
        return {
            "tile": f"{tile.pixels} tiles x {tile.filters} filters",
            "block": f"{_SIDE * self.block[0]} x {_SIDE * self.block[1]} pixels",
            "chunks": self.chunks,
        }


def winograd_rescaling(node: "Conv", target: Target) -> Rescaling | None:
    """None unless its pixels and weights have 8 bits, and its sums 32."""
    pixels, weight = Span.of(node.sources[0].dtype), node.weight
    rescaling = rescaling_for(node, short_pairs(target), target)
    given = Span(min(weight.values), max(weight.values)) if weight.values else data_span(weight)
    is_narrow = node.sources[0].element_bytes == 1 and Span.of("int8").holds(given)
    if not (rescaling and is_narrow and is_exact(node, rescaling)):
        return None
    return replace(rescaling, offset=int(pixels.low) + 128)


def exact_winograd(node: "Conv", layer: Layer) -> ExactWinograd | None:
    conv, target, chunks = layer.conv, layer.target, _chunks(layer.conv.channels)
    is_plain = all((a.taps, a.stride, a.dilation) == (3, 1, 1) for a in conv.axes)
    if not is_plain or conv.groups > 1 or not chunks:
        return None
    block, usual = _block(layer)
    words = conv.channels // chunks // 2

    def product_cycles(tile: Tile) -> float:
        products = _POSITIONS * ceil_div(usual, tile.pixels) * tile.sum_cycles(words)
        each = products * conv.arithmetic.cost + tile.vectors * (
            words * _weight_cycles(layer.lanes) + usual * _OUTPUT_CYCLES
        )
        return chunks * ceil_div(conv.filters, tile.filters) * each / (usual * _SIDE**2)

    tile = min(filter_tiles(layer, may_fold=False), key=product_cycles)
    steps = _SIDE * block[0], _SIDE * block[1]
    strands = dense(conv.rows), dense(conv.columns)
    patch = plan_patch(layer.patch_source, strands, steps, conv.channels, planar=False)
    packing = plan_packing(layer, tile)
    store = plan_store(layer.destination, False, steps, conv.filters, packing.slots)
    weights_bytes = Arena(packing.regions).bytes
    fetch = fetch_cycles(weights_bytes, weights_bytes, target) / (usual * _SIDE**2)
    cycles = (
        overlapped(product_cycles(tile), fetch)
        + _input_cycles(conv.channels, layer.lanes)
        + (patch.cycles(*steps) + _BLOCK_CYCLES) / math.prod(steps)
    ) * layer.padded_share(_SIDE, _SIDE)
    cycles += store.vector_cycles * packing.slots / layer.lanes
    channels = Loop("c", range(0, 2 * words, 2))
    return ExactWinograd(
        conv=conv,
        lanes=layer.lanes,
        packing=packing,
        store=store,
        cycles=cycles + store.staging_cycles(conv.filters, steps[1]),
        microkernel=microkernel(conv.arithmetic, tile, (0, symbol("TILE_STEP")), [channels]),
        patch=patch,
        block=block,
        chunks=chunks,
        unit_panels=1 if layer.destination.filters_kept_together(False) == 1 else packing.panels,
        holds_sums=target.registers > 6 * _SIDE,
        has_far_weights=weights_bytes > target.cpu.l2_bytes // 8,
    )


def _input_cycles(channels: int, lanes: int) -> float:
    return ceil_div(channels, 2 * lanes) * _INPUT_CYCLES / _SIDE**2


def _weight_cycles(lanes: int) -> float:
    """To transform one vector of each tap."""
    return max(_POSITIONS * 4 * lanes / _WRITTEN_BYTES_PER_CYCLE, _LEAST_WEIGHT_CYCLES)


def _chunks(channels: int) -> int | None:
    """Equal ones, of whole words."""
    sizes = [size for size in range(2, _LARGEST_CHUNK + 1, 2) if channels % size == 0]
    return channels // min(sizes, key=lambda size: abs(size - _USUAL_CHUNK)) if sizes else None


def _block(layer: Layer) -> tuple[tuple[int, int], int]:
    """The most tiles down and across, and how many a block usually has.

    Each panel reads their inputs once and slowly, so those may lie in L3."""
    fitting = layer.target.cpu.l3_bytes // 8 // (2 * _POSITIONS * layer.conv.channels)
    tiles = min(max(fitting, _FEWEST_TILES), _MOST_TILES)
    height, width = (ceil_div(size, _SIDE) for size in layer.typical_steps)
    across = ceil_div(width, ceil_div(width, tiles // 2))
    down = ceil_div(height, ceil_div(height, ceil_div(tiles, across)))
    return (down, across), down * across
