"""The register tiles that a layer could use, and what they cost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from ...expression import ceil_div
from ...targets import CACHE_LINE, Target
from .layer import Layer

FMA_LATENCY = 4.5  # 4 on paper, but a tile with just enough sums to cover that still stalls
_TILE_CALL_CYCLES = 25
_LISTING_CYCLES = 4  # for each pixel
_MOST_HELD = 5
_MOST_SPANNING_VECTORS = 2
_CACHE_WAY_BYTES = 4096  # addresses this far apart compete for one set of L1
_CACHE_WAYS = 8

_T = TypeVar("_T")


@dataclass(frozen=True)
class Tile:
    """With a fold, each filter has that many lanes, one for each of some neighbouring channels.

    They are added at the end. That fills the lanes when filters are no multiple of the vector.
    """

    rows: int
    columns: int
    filters: int
    lanes: int
    pixel_lanes: bool = False
    fold: int = 1
    # With lanes over pixels, a term may be this many rows of taps, which share loads.
    stacked: int = 1
    # With lanes over filters, its pixels may come from a list, and so from several rows.
    listed: bool = False
    # Or a term may be this many columns of taps, and neighbouring pixels share loads.
    spanned: int = 1

    @property
    def pixels(self) -> int:
        return self.rows * self.columns

    @property
    def vectors(self) -> int:
        return (self.pixels if self.pixel_lanes else self.filters * self.fold) // self.lanes

    @property
    def scalars(self) -> int:
        return self.filters if self.pixel_lanes else self.pixels

    @property
    def fold_additions(self) -> float:
        """For each vector of results."""
        halvings = range(1, self.fold.bit_length())
        return sum(ceil_div(self.vectors, 2**n) for n in halvings) / ceil_div(
            self.vectors, self.fold
        )

    def in_order(self, channels: _T, rows: _T, columns: _T) -> list[_T]:
        """The order of a sum's loops: the innermost walks along the patch's memory."""
        if self.stacked > 1:
            return [channels, columns, rows]
        if self.spanned > 1:
            return [columns, rows, channels]
        return [channels, rows, columns] if self.pixel_lanes else [rows, columns, channels]

    def sum_cycles(self, terms: float, vector_loads: float = 1, scalar_loads: float = 1) -> float:
        """For the tile's sums, of this many products each, and their stores."""
        results = self.scalars * ceil_div(self.vectors, self.fold)
        shared = (self.rows + self.stacked - 1) / (self.rows * self.stacked)
        each = term_cycles(self.scalars, self.vectors, vector_loads * shared, scalar_loads)
        return terms / self.fold * each + results * (1 + 1.2 * self.fold_additions)


def term_cycles(
    scalars: int, vectors: int, vector_loads: float = 1, scalar_loads: float = 1
) -> float:
    """Two FMAs and two loads a cycle. Loads near their limit delay the FMAs."""
    products, loads = scalars * vectors / 2, (scalars * scalar_loads + vectors * vector_loads) / 2
    return max(products, loads, FMA_LATENCY) + 0.25 * min(products, loads) ** 4 / products**3 + 0.1


def _register_counts(layer: Layer) -> Iterator[tuple[int, int]]:
    """Every (held, streamed) count that fits: accumulators, the held side, and one streaming."""
    registers = layer.target.registers - (layer.conv.arithmetic.operations > 1)  # for a product
    for held in range(1, _MOST_HELD + 1):
        for streamed in range((registers - 1 - held) // held, 0, -1):
            yield held, streamed


def filter_tiles(layer: Layer, may_fold: bool = True) -> Iterator[Tile]:
    conv, lanes = layer.conv, layer.lanes
    may_fold &= conv.arithmetic.word in ("float32", "uint32")
    folds = [fold for fold in (2, 4, 8, 16) if may_fold and fold in (2, 4, lanes)]
    for vectors, pixels in _register_counts(layer):
        if vectors <= ceil_div(conv.group_filters, lanes):
            yield Tile(1, pixels, vectors * lanes, lanes)
        if _MOST_HELD < pixels == ceil_div(conv.group_filters, lanes):  # hold the pixels instead
            yield Tile(1, vectors, pixels * lanes, lanes)
        for fold in folds:
            if vectors == ceil_div(conv.group_filters * fold, lanes) and not conv.group_channels % (
                fold * conv.arithmetic.taps
            ):
                yield Tile(1, pixels, vectors * lanes // fold, lanes, fold=fold)


def spanning(layer: Layer, tiles: list[Tile]) -> Iterator[Tile]:
    """Tiles of few vectors wait for loads. These forms of them keep a row of taps in registers."""
    conv, across = layer.conv, layer.conv.columns
    if conv.rescaling or across.dilation > 1 or across.taps <= across.stride:
        return
    for tile in tiles:
        fits = (tile.pixels + across.taps) * tile.vectors + 2 <= layer.target.registers
        if fits and tile.vectors <= _MOST_SPANNING_VECTORS and tile.filters >= conv.group_filters:
            yield replace(tile, spanned=across.taps)


def pixel_tiles(layer: Layer) -> Iterator[Tile]:
    """Tall ones first: they read fewer rows for each output."""
    down = layer.conv.rows
    if layer.conv.group_filters == 1 and down.stride == down.dilation == 1 < down.taps:
        for vectors in range(layer.target.registers - 1 - down.taps, 7, -1):
            for rows in (rows for rows in (8, 6, 4) if vectors % rows == 0):
                yield Tile(rows, vectors // rows * layer.lanes, 1, layer.lanes, True, 1, down.taps)
    for held, streamed in _register_counts(layer):
        for filters, vectors in ((held, streamed), (streamed, held)):
            if filters <= layer.conv.group_filters:
                for rows in (rows for rows in (6, 4, 3, 2, 1, 7) if vectors % rows == 0):
                    yield Tile(rows, vectors // rows * layer.lanes, filters, layer.lanes, True)


def crowds_l1(lines: int, step_bytes: int) -> bool:
    """Whether cache lines this far apart push each other out."""
    return lines > _CACHE_WAY_BYTES // math.gcd(step_bytes, _CACHE_WAY_BYTES) * _CACHE_WAYS


def direct_cycles(layer: Layer, tile: Tile) -> float:
    """For each pixel of whole tiles, all filters."""
    conv, cpu = layer.conv, layer.target.cpu
    panels = conv.groups * ceil_div(conv.group_filters, tile.filters)
    if tile.pixel_lanes:
        # All columns of taps but the first straddle cache lines, at two accesses a load.
        straddling = layer.target.vector_bytes / CACHE_LINE * (1 - 1 / max(conv.columns.taps, 1))
        cycles = (
            tile.sum_cycles(conv.words * conv.summed_share, 1 + straddling) * conv.arithmetic.cost
        )
        if panels > conv.groups:  # each panel goes through the whole patch, which is in L2
            rows = (tile.rows - 1) * conv.rows.stride + conv.rows.taps
            row_bytes = max(tile.columns * conv.real.bytes, CACHE_LINE) * conv.columns.stride
            cycles = overlapped(
                cycles, conv.group_channels * rows * row_bytes / cpu.l2_bytes_per_cycle
            )
    else:
        step_bytes = conv.channels * conv.columns.stride * conv.arithmetic.sample_bytes
        loads = 1.0  # of an input, for each product
        if tile.spanned > 1:
            loads = len(conv.columns.uses(tile.pixels)) / tile.pixels / tile.spanned
        cycles = tile.sum_cycles(conv.words, 1, loads) * conv.arithmetic.cost
        cycles *= 1.5 if crowds_l1(tile.pixels, step_bytes) else 1
        # Passes that each write some of every pixel touch the output's lines out of order.
        cycles += 2 * tile.pixels if panels > 1 else 0
        panel_bytes = conv.words * tile.filters * conv.real.bytes
        if panel_bytes > cpu.l1_bytes * 0.6:
            cycles = overlapped(cycles, panel_bytes / cpu.l2_bytes_per_cycle)
    each = (cycles + _TILE_CALL_CYCLES) / tile.pixels
    return panels * (each + tile.listed) + _LISTING_CYCLES * tile.listed


def fetch_cycles(size: float, resident: float, target: Target) -> float:
    """To stream `size` bytes of data that takes up `resident` bytes in all."""
    cpu = target.cpu
    if resident <= cpu.l2_bytes * 0.6:
        return size / cpu.l2_bytes_per_cycle
    return size / (
        cpu.l3_bytes_per_cycle if resident <= cpu.l3_bytes else cpu.memory_bytes_per_cycle
    )


def overlapped(first: float, second: float) -> float:
    """Arithmetic and memory traffic hide most of each other."""
    return max(first, second) + 0.2 * min(first, second)
