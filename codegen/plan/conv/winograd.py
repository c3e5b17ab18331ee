"""Fused Winograd: a block of tiles is transformed, multiplied and transformed back within L2.

A dilated convolution is an undilated one on each of dilation x dilation interleaved grids. The
`dilation` tiles that cover a stretch of a row between them are a cell.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from ...targets import CACHE_LINE
from ..stage import ceil_div, round_up
from .core import ConvCore
from .layer import Layer
from .lookahead import plan_lookahead, touched_lines
from .microkernel import (
    Loop,
    Microkernel,
    fetch_cycles,
    microkernel,
    overlapped,
    plan_packing,
    register_tiles,
    term_cycles,
)
from .patch import Patch, Strands, dense, plan_patch
from .store import filters_kept_together, is_direct, plan_store
from .toom_cook import LARGEST_TILE, Transform, operations, transform

LEAST_AUTO_CHANNELS = 8
_MOST_DILATION = 64
# The output transform magnifies the products' rounding errors, so their sums are kept short.
_LONGEST_SUM = 128


@dataclass(frozen=True, kw_only=True)
class Winograd(ConvCore):
    template = "conv/winograd.c.j2"

    # A tile whose largest input is this many times some window's largest is summed directly,
    # since its rounding errors would swamp that window's output. So is one that might overflow.
    outlier_ratio = 256
    largest_safe_input = 1e25

    down: Transform
    across: Transform
    products: tuple[Microkernel, ...]  # the most tiles first
    direct: Microkernel
    patch: Patch
    block_cells: int
    chunk_cells: int  # gathered, and staged, at once
    unit_blocks: int  # blocks of filters that are never split among threads

    @property
    def algorithm(self) -> str:
        return "winograd"

    @property
    def method(self) -> str:
        down, across = self.down, self.across
        return f"winograd F({down.outputs}x{across.outputs}, {down.taps}x{across.taps})"

    @property
    def headers(self) -> tuple[str, ...]:
        return (*super().headers, "conv/cells.h")

    @property
    def positions(self) -> int:
        return self.down.inputs * self.across.inputs

    @property
    def cell_columns(self) -> int:
        return self.across.outputs * self.conv.columns.dilation

    @property
    def block_tiles(self) -> int:
        return self.block_cells * self.conv.columns.dilation

    @property
    def input_step(self) -> int:
        """Elements from one transformed tile to the next."""
        return _tile_step(self.conv.channels, self.lanes, self.conv.real.bytes)

    @property
    def product_step(self) -> int:
        return _tile_step(self.packing.slots, self.lanes, self.conv.real.bytes)

    @property
    def plane_elements(self) -> int:
        """One position of all tiles; an odd number of cache lines, to spread over the cache sets."""
        tiles = round_up(self.block_tiles, len(self.products[0].scalars))
        line = CACHE_LINE // self.conv.real.bytes
        return (ceil_div(tiles * max(self.input_step, self.product_step), line) | 1) * line

    @property
    def planes_bytes(self) -> int:
        """Each position's products overwrite the inputs of the position before."""
        return (self.positions + 1) * self.plane_elements * self.conv.real.bytes

    @property
    def own_scratch_bytes(self) -> int:
        return self.planes_bytes + self.patch.bytes

    @property
    def block_weights(self) -> int:
        """Transformed weights of one position and one block of filters."""
        return self.conv.group_channels * self.packing.block_filters

    @property
    def packed_bytes(self) -> int:
        transformed = self.positions * self.packing.blocks * self.block_weights
        return (self.finish_end + transformed) * self.conv.real.bytes

    @property
    def units(self) -> int:
        return ceil_div(self.packing.blocks, self.unit_blocks)

    @property
    def cell_multiple(self) -> int:
        """Blocks of a multiple of this many cells fill the register tiles."""
        return math.gcd(len(self.products[0].scalars), self.block_cells)

    @property
    def few_cells(self) -> int:
        """With fewer, fetching all the weights costs a thread more than transforming all tiles."""
        return self.conv.group_filters // 2 // self.conv.columns.dilation + 2

    @property
    def probes_avoid_padding(self) -> bool:
        """A probe in the zeros may move to the nearest pixel, if all its windows hold that too."""
        conv = self.conv
        return conv.border == "constant" and all(axis.windows_touch_image for axis in conv.axes)

    @property
    def weight_prefetches(self) -> int:
        """For each term, so that the passes over one block of weights fetch all of the next."""
        passes = ceil_div(self.block_tiles, len(self.products[0].scalars))
        return ceil_div(self.packing.block_filters * self.conv.real.bytes, passes * CACHE_LINE)

    @property
    def row_multiple(self) -> int:
        return self.down.outputs * self.conv.rows.dilation * self.conv.rows.scale

    def tiling(self) -> dict[str, object]:
        tiles = len(self.products[0].scalars)
        return {
            "tile": f"{tiles} tiles x {self.packing.block_filters} filters",
            "block": f"{self.block_tiles} tiles",
        }


def why_not(layer: Layer) -> str | None:
    axes = layer.conv.axes
    if any(axis.stride > 1 for axis in axes):
        return "a stride of 1"
    if layer.conv.taps < 2 or any(axis.taps >= LARGEST_TILE for axis in axes):
        return f"more than one tap, and at most {LARGEST_TILE - 1} along each axis"
    if any(axis.dilation > _MOST_DILATION for axis in axes):
        return f"a dilation of at most {_MOST_DILATION}"
    return None


def winograd(layer: Layer) -> Winograd:
    shapes = (
        [transform(outputs, axis.taps) for outputs in _output_counts(axis.taps)]
        for axis in layer.conv.axes
    )
    return _plan(layer, min(_choices(layer, *shapes), key=lambda choice: choice.cycles))


def _output_counts(taps: int) -> range:
    return range(LARGEST_TILE + 1 - taps, 1, -1) if taps > 1 else range(1, 2)


@dataclass(frozen=True)
class _Choice:
    down: Transform
    across: Transform
    tiles: int  # of the register tile
    vectors: int
    block_cells: int
    cycles: float


def _tile_step(channels: int, lanes: int, element_bytes: int) -> int:
    """Tiles that are a multiple of 1 KiB apart would crowd a few cache sets."""
    step = round_up(channels, lanes)
    return step + CACHE_LINE // element_bytes if step * element_bytes % 1024 == 0 else step


def _choices(layer: Layer, downs: list[Transform], acrosses: list[Transform]) -> Iterator[_Choice]:
    conv, target, lanes = layer.conv, layer.target, layer.lanes
    rows, columns = conv.axes
    group_vectors = ceil_div(conv.group_filters, lanes)
    input_vectors = ceil_div(conv.channels, lanes)
    registers = [
        (vectors, tiles, term_cycles(tiles, vectors))
        for vectors, tiles in register_tiles(target, most_held=min(4, group_vectors))
        if tiles <= 16 and tiles * vectors >= 4
    ]
    for down, across in product(downs, acrosses):
        positions = down.inputs * across.inputs
        share = layer.padded_share(down.outputs * rows.dilation, across.outputs * columns.dilation)
        tiles_per_pixel = share / (down.outputs * across.outputs)
        all_tiles = max(round(layer.pixels * tiles_per_pixel), 1)
        inward = down.inputs * operations(across.input_sums) + across.inputs * operations(
            down.input_sums
        )
        outward = across.inputs * operations(down.output_sums) + down.outputs * operations(
            across.output_sums
        )
        transforms = 60 + input_vectors * (inward / 3 + 2.2 * positions)
        transforms += conv.groups * group_vectors * (outward / 3 + 1.8 * positions)

        tile_bytes = (
            positions * max(input_vectors, conv.groups * group_vectors) * target.vector_bytes
        )
        weights_bytes = positions * conv.channels * group_vectors * target.vector_bytes
        wanted = _block_tiles(layer, tile_bytes, weights_bytes)
        for vectors, tiles, term in registers:
            block = round_up(min(max(round(wanted / tiles), 1) * tiles, all_tiles), tiles)
            blocks = ceil_div(all_tiles, block)
            computed = round_up(all_tiles, tiles) / all_tiles if blocks == 1 else 1
            each = conv.group_channels * term + tiles * vectors + 15
            products = positions * conv.groups * ceil_div(group_vectors, vectors) * each / tiles
            resident = weights_bytes + block * tile_bytes
            fetch = fetch_cycles(weights_bytes, resident, target) * blocks / all_tiles
            spills = 1.3 if resident > target.l2_bytes else 1
            cycles = (
                overlapped(products * computed, fetch) + transforms * spills
            ) * tiles_per_pixel
            yield _Choice(down, across, tiles, vectors, ceil_div(block, columns.dilation), cycles)


def _block_tiles(layer: Layer, tile_bytes: int, weights_bytes: int) -> int:
    """As many as L2 holds beside the weights; or enough to hide the weights' way from further out."""
    target = layer.target
    if weights_bytes <= target.l2_bytes // 2:
        return min(max((target.l2_bytes * 5 // 8 - weights_bytes) // 2 // tile_bytes, 12), 48)
    return 24 if weights_bytes <= target.l3_bytes // 2 else 64


def _plan(layer: Layer, choice: _Choice) -> Winograd:
    conv, lanes = layer.conv, layer.lanes
    rows, columns = conv.axes
    down, across, block_filters = choice.down, choice.across, choice.vectors * lanes
    cell_columns = across.outputs * columns.dilation
    chunk_cells = 1
    if layer.planar_source or not is_direct(
        layer, False
    ):  # transposes want whole vectors of pixels
        chunk_cells = max((max(2 * lanes, 32) - (columns.extent - 1)) // cell_columns, 1)
    chunk_columns = chunk_cells * cell_columns

    tile_rows = Strands(1, 0, rows.dilation, 1, rows.taps, tuple((0, t) for t in range(rows.taps)))
    block = (down.outputs, chunk_columns)
    patch = plan_patch(layer, (tile_rows, dense(columns)), block, conv.channels, planar=False)
    store = plan_store(layer, False, block, conv.filters, row_spacing=rows.dilation)
    packing = plan_packing(conv, block_filters, store.parameters, channels_first=False)

    channel = Loop("c", range(conv.group_channels))
    step = _tile_step(conv.channels, lanes, conv.real.bytes)
    products = (
        microkernel(tuple(range(0, tiles * step, step)), block_filters, lanes, [channel], False)
        for tiles in dict.fromkeys((choice.tiles, ceil_div(choice.tiles, 2)))
    )
    pixels = tuple(x * columns.dilation * patch.column_step for x in range(across.outputs))
    taps = [Loop("ky", patch.row_offsets), Loop("kx", patch.column_offsets), channel]

    together = filters_kept_together(layer, False)
    unit_blocks = math.lcm(block_filters, together) // block_filters
    width = min(columns.steps or chunk_columns, chunk_columns)
    gather = (
        patch.cycles(down.outputs, width) / (down.outputs * width) if layer.planar_source else 0
    )
    lines = touched_lines(layer, down.outputs, choice.block_cells * cell_columns)
    passes = ceil_div(choice.block_cells * columns.dilation, choice.tiles)
    terms = down.inputs * across.inputs * packing.blocks * passes * conv.group_channels
    return Winograd(
        conv=conv,
        lanes=lanes,
        packing=packing,
        store=store,
        lookahead=plan_lookahead(layer, lines, terms),
        cycles=choice.cycles
        + gather
        + store.vector_cycles * packing.slots / lanes
        + store.staging_cycles(conv.filters, width),
        down=down,
        across=across,
        products=tuple(replace(kernel, longest_sum=_LONGEST_SUM) for kernel in products),
        direct=microkernel(pixels, block_filters, lanes, taps, False),
        patch=patch,
        block_cells=choice.block_cells,
        chunk_cells=chunk_cells,
        unit_blocks=packing.blocks if conv.groups > 1 else unit_blocks,
    )
