"""The direct and im2col algorithms: gather a block's patch, then run register tiles over it.

Lanes go over filters where there are enough of them, and over pixels otherwise.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

from ...expression import ceil_div, round_up
from ...targets import CACHE_LINE
from ..stage import Grain
from .core import ConvCore
from .layer import Layer
from .lookahead import plan_lookahead, touched_lines
from .microkernel import LONGEST_SUM, Loop, Microkernel, in_order, microkernel, plan_packing
from .patch import Patch, by_phase, by_tap, dense, plan_patch, smallest
from .store import filters_kept_together, plan_store
from .tiles import Tile, direct_cycles, fetch_cycles, filter_tiles, overlapped, pixel_tiles

_BLOCK_CYCLES = 150
_MOST_BLOCK_PIXELS = 2048
_GATHER_PRODUCTS = 8  # that take as long as gathering a value, which another core may hold
_FETCH_PIXELS = 8  # whose products take as long as fetching the weights from L3


@dataclass(frozen=True, kw_only=True)
class Direct(ConvCore):
    template = "conv/direct.c.j2"

    tile: Tile
    microkernel: Microkernel
    patch: Patch
    block: tuple[int, int]  # the most rows and columns
    unit_blocks: int  # blocks of filters that are never split among threads or parts
    part_units: int  # the most units that one patch serves
    im2col: bool
    reads_in_place: bool
    joins_rows: bool
    joins_images: bool

    @property
    def algorithm(self) -> str:
        return "im2col" if self.im2col else "direct"

    @property
    def method(self) -> str:
        return f"{self.algorithm}, lanes over {'pixels' if self.tile.pixel_lanes else 'filters'}"

    @property
    def units(self) -> int:
        return ceil_div(self.packing.blocks, self.unit_blocks)

    @property
    def unit_filters(self) -> int:
        if self.conv.groups > 1:
            return self.conv.filters // self.units
        return self.unit_blocks * self.tile.filters

    @property
    def joined_pixel_bytes(self) -> tuple[int, ...]:
        """Of the sources and the output, if their rows are to be joined."""
        source = self.patch.source_step * self.conv.real.bytes
        others = (access.pixel_bytes for access in (*self.store.beside, self.store.output))
        return (source, *others) if self.joins_rows else ()

    @property
    def col_buffer_bytes(self) -> int:
        """Caffe's col_buffer, for one block and one group."""
        size = math.prod(self.block) * self.conv.terms * self.conv.real.bytes
        return round_up(size, CACHE_LINE) if self.im2col else 0

    @property
    def own_scratch_bytes(self) -> int:
        return self.patch.bytes + self.col_buffer_bytes

    @property
    def grain(self) -> Grain:
        conv = self.conv
        gathering = min(_GATHER_PRODUCTS / max(conv.taps * conv.group_filters, 1), 1)
        return Grain(
            rows=self.tile.rows,
            columns=self.tile.columns,
            units=self.units,
            in_order=self.joins_rows,
            box_cost=_FETCH_PIXELS,
            repeated=gathering if self.patch.takes_all_channels else 0,
            extra_rows=0 if self.joins_rows else Grain.extra_rows,
            extra_columns=self.block[1] if self.joins_rows else Grain.extra_columns,
        )

    def tiling(self) -> dict[str, object]:
        tile = self.tile
        return {
            "tile": f"{tile.rows} x {tile.columns} pixels x {tile.filters} filters",
            "channels_in_a_vector": tile.fold,
            "block": f"{self.block[0]} x {self.block[1]} pixels",
        }


def over_filters(layer: Layer, im2col: bool = False) -> Direct:
    return _plan(layer, min(filter_tiles(layer), key=partial(direct_cycles, layer)), im2col)


def over_pixels(layer: Layer) -> Direct:
    return _plan(layer, min(pixel_tiles(layer), key=partial(direct_cycles, layer)), im2col=False)


def _plan(layer: Layer, tile: Tile, im2col: bool) -> Direct:
    conv, planar = layer.conv, tile.pixel_lanes
    group_blocks = ceil_div(conv.group_filters, tile.filters)
    together = filters_kept_together(layer, planar)
    if conv.groups > 1:
        unit_groups = math.lcm(conv.group_filters, together) // conv.group_filters
        unit_blocks, units = unit_groups * group_blocks, conv.groups // unit_groups
    else:
        unit_blocks = min(math.lcm(tile.filters, together) // tile.filters, group_blocks)
        units = ceil_div(group_blocks, unit_blocks)

    # Planes of different groups have nothing in common, so they are taken a few at a time.
    by_groups = conv.groups > 1 and planar and layer.source.planar
    unit_channels = conv.channels // units if by_groups else conv.channels
    block = _block(layer, tile, unit_channels, conv.terms if im2col else 0)
    rows = smallest(block[0], dense(conv.rows), by_tap(conv.rows))
    point = conv.rows.is_point and conv.columns.is_point
    compact = dense(conv.columns).size(block[1]) <= 4 * by_tap(conv.columns).size(block[1])
    in_place = point and compact and not planar and not im2col and not layer.source.planar
    in_place &= layer.source.pixel_step <= 4 * conv.channels  # or the patch is mostly gaps
    if planar:
        columns = smallest(block[1], by_phase(conv.columns), by_tap(conv.columns))
    elif in_place or (compact and layer.source.planar and conv.columns.stride > 1):  # vector moves
        columns = dense(conv.columns)
    else:
        columns = smallest(block[1], dense(conv.columns), by_tap(conv.columns))
    part_units = units
    if by_groups:
        unit_bytes = plan_patch(layer, (rows, columns), block, unit_channels, planar).bytes
        part_units = min(max(layer.target.l1_bytes // 2 // max(unit_bytes, 1), 1), units)
    part_channels = unit_channels * part_units if by_groups else conv.channels
    part_filters = conv.filters // units * part_units if by_groups else conv.filters

    patch = plan_patch(layer, (rows, columns), block, part_channels, planar)
    patch = patch.spaced_as_source() if in_place else patch
    store = plan_store(layer, planar, block, part_filters)
    packing = plan_packing(conv, tile, store.parameters)

    height, width = (min(size or most, most) for size, most in zip(layer.size, block, strict=True))
    gather = 0 if in_place else patch.cycles(height, width)
    weights_bytes = packing.elements * conv.real.bytes
    fetch = fetch_cycles(weights_bytes, weights_bytes, layer.target) / (height * width)
    cycles = (
        overlapped(direct_cycles(layer, tile), fetch)
        + (gather + _BLOCK_CYCLES * units / part_units) / (height * width)
        + (store.vector_cycles - 1) * packing.slots / layer.lanes
        + store.staging_cycles(conv.filters, width)
        + (1.5 * conv.taps * conv.channels if im2col else 0)
    )
    kernel = _microkernel(layer, tile, patch, im2col)
    terms = math.prod(block) // tile.pixels * packing.blocks * kernel.terms
    return Direct(
        conv=conv,
        lanes=layer.lanes,
        packing=packing,
        store=store,
        # A few whole planes at a time is a pattern that the hardware follows by itself.
        lookahead=None if by_groups else plan_lookahead(layer, touched_lines(layer, *block), terms),
        cycles=cycles,
        tile=tile,
        microkernel=kernel,
        patch=patch,
        block=block,
        unit_blocks=unit_blocks,
        part_units=part_units,
        im2col=im2col,
        reads_in_place=in_place,
        joins_rows=layer.joins_rows,
        joins_images=layer.joins_images,
    )


def _block(layer: Layer, tile: Tile, channels: int, col_terms: int) -> tuple[int, int]:
    """Its patch takes a part of L2; more if the weights must come from beyond it each time."""
    conv, target = layer.conv, layer.target
    weights_bytes = conv.terms * conv.filters * conv.real.bytes
    budget = target.l2_bytes // (3 if weights_bytes > target.l2_bytes // 2 else 8)
    if channels < conv.channels:
        budget = target.l1_bytes * 3 // 4
    read = channels * min(conv.rows.stride * conv.columns.stride, max(conv.taps, 1)) + col_terms
    written = channels * conv.filters // conv.channels
    pixels = min(budget // (max(read, written // 2) * conv.real.bytes), _MOST_BLOCK_PIXELS)
    # Tall enough that the rows above and below are a small part of the patch.
    least_rows = 4 * max(conv.rows.extent - conv.rows.stride, 0) // conv.rows.stride
    height, width = layer.size
    least_rows = max(min(least_rows, math.isqrt(pixels // 2), height or pixels), 1)
    across = max(pixels // least_rows // tile.columns, 1)
    if width:
        tiles = ceil_div(width, tile.columns)
        across = ceil_div(tiles, ceil_div(tiles, across + across // 4))
    down = max(round(pixels / (across * tile.columns * tile.rows)), 1)
    if height:
        down = min(down, ceil_div(height, tile.rows))
    return down * tile.rows, across * tile.columns


def _microkernel(layer: Layer, tile: Tile, patch: Patch, im2col: bool) -> Microkernel:
    conv, lanes = layer.conv, layer.lanes
    if im2col:
        pixels = tuple(pixel * conv.terms for pixel in range(tile.columns))
        return microkernel(tile, pixels, [Loop("k", range(0, conv.terms, tile.fold))])
    step = max(patch.channel_step, 1)
    channel = Loop("c", range(0, conv.group_channels * step, step * tile.fold))
    taps = [Loop("ky", patch.row_offsets), Loop("kx", patch.column_offsets)]
    pixels = tuple(
        row * patch.rows.advance * patch.row_step
        + column * patch.columns.advance * patch.column_step
        for row in range(tile.rows)
        for column in range(0, tile.columns, lanes if tile.pixel_lanes else 1)
    )
    loops = in_order(tile, channel, *taps)
    if tile.stacked == 1:
        return microkernel(tile, pixels, loops)
    kernel = microkernel(tile, pixels, loops[:-1])
    return replace(kernel, row_step=patch.row_step, longest_sum=LONGEST_SUM // tile.stacked)
