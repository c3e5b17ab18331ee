"""Fused Winograd: a block of tiles is transformed, multiplied and transformed back within L2.

A dilated convolution is an undilated one on each of dilation x dilation interleaved grids. The
`dilation` tiles that cover a stretch of a row between them are a cell.
"""

import math
from dataclasses import dataclass, replace

from ...targets import CACHE_LINE
from ..stage import ceil_div, round_up
from .core import ConvCore
from .layer import Layer
from .lookahead import plan_lookahead, touched_lines
from .microkernel import Loop, Microkernel, microkernel, plan_packing
from .patch import Patch, Strands, dense, plan_patch
from .store import filters_kept_together, is_direct, plan_store
from .toom_cook import LARGEST_TILE, Transform
from .winograd_choice import choose

LEAST_AUTO_CHANNELS = 8
_MOST_DILATION = 64
_TRANSPOSED_COLUMNS = 64  # at once: whole vectors, and runs of several cache lines in each plane
# The output transform magnifies the products' rounding errors, so their sums are kept short.
_LONGEST_SUM = 88


@dataclass(frozen=True, kw_only=True)
class Winograd(ConvCore):
    template = "conv/winograd.c.j2"

    # A tile whose largest input is this many times some window's largest is summed directly,
    # since its rounding errors would swamp that window's output. So is one that might overflow.
    outlier_ratio = 64
    # Each channel counts by its largest weight, but never for so little that an overflow hides.
    largest_safe_input = 1e22
    least_importance = 1e-9
    largest_share_of_a_tap = 0.55

    down: Transform
    across: Transform
    products: tuple[Microkernel, ...]  # the most tiles first
    direct: Microkernel
    patch: Patch
    position_step: int  # elements; the scratch memory is indexed [tile][position][channel]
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
    def tile_step(self) -> int:
        return _tile_step(self.positions, self.position_step, self.conv.real.bytes)

    @property
    def tiles_bytes(self) -> int:
        tiles = round_up(self.block_tiles, len(self.products[0].scalars))
        return tiles * self.tile_step * self.conv.real.bytes

    @property
    def own_scratch_bytes(self) -> int:
        return self.tiles_bytes + self.patch.bytes

    @property
    def block_weights(self) -> int:
        """Transformed weights of one position and one block of filters."""
        return self.conv.group_channels * self.packing.block_filters

    @property
    def importance_start(self) -> int:
        """In packed elements: after the transformed weights, how much each channel counts."""
        return self.finish_end + self.positions * self.packing.blocks * self.block_weights

    @property
    def packed_bytes(self) -> int:
        channels = round_up(self.conv.channels, self.lanes)
        return (self.importance_start + channels) * self.conv.real.bytes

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
    def probes(self) -> list[range]:
        """Of a tile's rows and columns, such that every window holds one."""
        return [
            range(tile.taps - 1, tile.inputs, tile.taps - 1) if axis.short_phases else tile.probes
            for axis, tile in zip(self.conv.axes, (self.down, self.across), strict=True)
        ]

    @property
    def probes_avoid_padding(self) -> bool:
        """A probe in the zeros may move to the nearest pixel, if all its windows hold that too."""
        conv = self.conv
        return conv.border == "constant" and all(axis.windows_touch_image for axis in conv.axes)

    @property
    def term_bytes(self) -> int:
        return self.products[0].weights_per_term * self.conv.real.bytes

    @property
    def weight_prefetches(self) -> int:
        """For each term, so that the passes over one block of weights fetch all of the next."""
        passes = ceil_div(self.block_tiles, len(self.products[0].scalars))
        return ceil_div(self.term_bytes, passes * CACHE_LINE)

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


def _tile_step(positions: int, position_step: int, element_bytes: int) -> int:
    """An odd number of cache lines, to use all cache sets.

    There is room for one more position: each one's products overwrite the inputs of the one before.
    """
    line = CACHE_LINE // element_bytes
    return (ceil_div((positions + 1) * position_step, line) | 1) * line


def winograd(layer: Layer) -> Winograd:
    conv, lanes, choice = layer.conv, layer.lanes, choose(layer)
    (rows, columns), down, across, tile = conv.axes, choice.down, choice.across, choice.tile
    cell_columns = across.outputs * columns.dilation
    block_cells = ceil_div(choice.block_tiles, columns.dilation)
    chunk_cells = 1
    if layer.planar_source or not is_direct(layer, planar=False):
        chunk_cells = max((_TRANSPOSED_COLUMNS - (columns.extent - 1)) // cell_columns, 1)
    chunk = (down.outputs, chunk_cells * cell_columns)

    tile_rows = Strands(1, 0, rows.dilation, 1, rows.taps, tuple((0, t) for t in range(rows.taps)))
    patch = plan_patch(layer, (tile_rows, dense(columns)), chunk, conv.channels, planar=False)
    if layer.planar_source and conv.channels > lanes:  # so that the transposes' stores are aligned
        patch = replace(patch, spare_channels=-conv.channels % lanes)
    store = plan_store(layer, False, chunk, conv.filters, row_spacing=rows.dilation)
    packing = plan_packing(conv, tile, store.parameters)

    channel = Loop("c", range(0, conv.group_channels, tile.fold))
    position_step = round_up(max(conv.channels, packing.slots), lanes)
    if position_step * conv.real.bytes % 1024 == 0:  # a tile would crowd a few cache sets
        position_step += CACHE_LINE // conv.real.bytes
    tile_step = _tile_step(down.inputs * across.inputs, position_step, conv.real.bytes)
    products = (
        microkernel(tile, tuple(range(0, count * tile_step, tile_step)), [channel])
        for count in dict.fromkeys((tile.columns, ceil_div(tile.columns, 2)))
    )
    pixels = tuple(x * columns.dilation * patch.column_step for x in range(across.outputs))
    taps = [Loop("ky", patch.row_offsets), Loop("kx", patch.column_offsets), channel]

    width = min(layer.steps[1] or chunk[1], chunk[1])
    cycles = choice.cycles + store.vector_cycles * ceil_div(packing.slots, lanes)
    cycles += store.staging_cycles(conv.filters, width)
    if layer.planar_source:
        cycles += patch.cycles(down.outputs, width) / (down.outputs * width)
    lines = touched_lines(layer, down.outputs, block_cells * cell_columns)
    sums = down.inputs * across.inputs * packing.blocks * (choice.block_tiles // tile.columns)
    unit_blocks = math.lcm(tile.filters, filters_kept_together(layer, False)) // tile.filters
    return Winograd(
        conv=conv,
        lanes=lanes,
        packing=packing,
        store=store,
        lookahead=plan_lookahead(layer, lines, sums * channel.count),
        cycles=cycles,
        down=down,
        across=across,
        products=tuple(replace(kernel, longest_sum=_LONGEST_SUM) for kernel in products),
        direct=replace(microkernel(tile, pixels, taps), skips_absent_taps=conv.has_short_phases),
        patch=patch,
        position_step=position_step,
        block_cells=block_cells,
        chunk_cells=chunk_cells,
        unit_blocks=packing.blocks if conv.groups > 1 else unit_blocks,
    )
