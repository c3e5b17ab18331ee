"""The direct and im2col algorithms: gather a block's patch, then run register tiles over it.

Lanes go over filters where there are enough of them, and over pixels otherwise.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

from ...c_text import Constants
from ...expression import ceil_div, symbol
from ...targets import CACHE_LINE
from ..finish import Finish
from ..gather import Feeder, Patch, Prologue, by_phase, by_tap, dense, plan_patch, smallest
from ..memory import ADDRESS_BYTES, Arena
from ..stage import Grain
from ..store import StoredPool, plan_store
from ..views import Access
from .blocks import block_multiples, largest_block, listed_share
from .core import ConvCore
from .filter_order import filter_values
from .layer import Layer
from .lookahead import plan_lookahead, touched_lines
from .microkernel import LANES, LONGEST_SUM, Loop, Microkernel, microkernel
from .packing import plan_packing
from .tiles import (
    Tile,
    direct_cycles,
    fetch_cycles,
    filter_tiles,
    overlapped,
    pixel_tiles,
    spanning,
)

_BLOCK_CYCLES = 150
_MOST_LISTED = 8  # pixels of a tile: each takes a scalar register
_MOST_UNROLLED_TAPS = 16
_LISTED_TILES_TRIED = 3
_LISTED_TAP_CYCLES = 4  # for each pixel; and half as many again for each panel
_GATHER_PRODUCTS = 32  # that take as long as gathering a value, which another core may hold
_FETCH_PIXELS = 8  # whose products take as long as fetching the weights from L3


@dataclass(frozen=True, kw_only=True)
class Direct(ConvCore):
    template = "conv/direct.c.j2"

    tile: Tile
    microkernel: Microkernel
    patch: Patch
    block: tuple[int, int]  # the most rows and columns
    unit_panels: int  # panels that are never split among threads or blocks
    block_units: int  # the most units that one patch serves
    im2col: bool
    reads_in_place: bool
    has_far_weights: bool
    joins_rows: bool
    joins_images: bool
    layer: Layer = field(compare=False, repr=False)

    @property
    def prologue(self) -> Prologue | None:
        return self.layer.prologue

    def with_prologue(self, prologue: Prologue, source: Access) -> "Direct | None":
        is_deep = self.conv.gathers_slices or self.conv.slices.scale > 1
        if self.patch.planar or self.patch.source.samples or is_deep:
            return None
        layer = replace(self.layer, source=source, prologue=prologue)
        return replace(_plan(layer, self.tile, self.im2col), rivals=self.rivals)

    @property
    def feeders(self) -> tuple[Feeder, ...]:
        return self.layer.feeders

    def with_pool(self, pool: StoredPool, finish: Finish) -> "Direct | None":
        destination = self.layer.destination.pooled(pool, finish)
        if not destination or self.tile.pixel_lanes:
            return None
        layer = replace(self.layer, destination=destination)
        return replace(_plan(layer, self.tile, self.im2col, self.lists_taps), rivals=self.rivals)

    def with_feeders(self, feeders: tuple[Feeder, ...]) -> "Direct | None":
        if self.patch.planar or self.patch.source.samples or self.prologue:
            return None
        core = _plan(replace(self.layer, feeders=feeders), self.tile, self.im2col)
        return replace(core, rivals=self.rivals) if core.patch.is_dense else None

    @property
    def algorithm(self) -> str:
        return "im2col" if self.im2col else "direct"

    @property
    def method(self) -> str:
        return f"{self.algorithm}, lanes over {'pixels' if self.tile.pixel_lanes else 'filters'}"

    @property
    def lists_taps(self) -> bool:
        return self.microkernel.listed_taps > 1

    @property
    def step_products(self) -> float:
        share = self.layer.taps_inside(1) if self.lists_taps else self.conv.summed_share
        return super().step_products * share

    @property
    def list_step(self) -> int:
        return (math.prod(self.block) + self.tile.pixels) * self.tile.listed

    @property
    def units(self) -> int:
        return ceil_div(self.packing.panels, self.unit_panels)

    @property
    def unit_filters(self) -> int:
        if self.conv.groups > 1:
            return self.conv.filters // self.units
        return self.unit_panels * self.tile.filters

    @property
    def joined_pixel_bytes(self) -> tuple[int, ...]:
        """Of the sources and the output, if their rows are to be joined."""
        back = self.store.destination.back
        accesses = (self.patch.source.access, *back.operands, back.output)
        return tuple(access.pixel_bytes for access in accesses) if self.joins_rows else ()

    @property
    def weight_prefetches(self) -> int:
        """Cache lines for each turn, so that a block's tiles fetch all of the next panel."""
        if self.tile.pixel_lanes or self.packing.panels == 1 or not self.has_far_weights:
            return 0
        turn_bytes = self.microkernel.weights_per_term * self.conv.real.bytes
        return ceil_div(turn_bytes * self.tile.pixels, math.prod(self.block) * CACHE_LINE)

    @property
    def own_scratch(self) -> dict[str, int]:
        col_buffer = math.prod(self.block) * self.conv.terms * self.conv.real.bytes
        pixel_bytes = self.conv.channels * self.conv.real.bytes
        return {
            "patch": pixel_bytes if self.lists_taps else self.patch.bytes,
            "col_buffer": col_buffer if self.im2col else 0,
            "inputs": self.microkernel.listed_taps * self.list_step * ADDRESS_BYTES,
            "places": self.list_step * self.store.place_bytes,
        }

    @property
    def own_constants(self) -> Constants:
        rows, columns = block_multiples(self.layer, self.tile)
        return {
            "Tiles, the largest block, and the units that threads share.": {
                "TILE_ROWS": self.tile.rows,
                "TILE_COLUMNS": self.tile.columns,
                "TILE_TURNS": self.microkernel.terms,
                "TURN_WEIGHTS": self.microkernel.weights_per_term,
                "TAP_COLUMN_WEIGHTS": self.packing.panel_weights // self.tile.spanned,
                "ROW_MULTIPLE": rows,
                "COLUMN_MULTIPLE": columns,
                "BLOCK_ROWS": self.block[0],
                "BLOCK_COLUMNS": self.block[1],
                "LIST_STEP": self.list_step,
                "BLOCK_UNITS": self.block_units,
                "UNITS": self.units,
                "UNIT_CHANNELS": self.conv.channels // self.units,
                "UNIT_FILTERS": self.unit_filters,
                "UNIT_PANELS": self.unit_panels,
            },
            **self.patch.constants,
        }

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
        pixels = f"any {tile.pixels}" if tile.listed else f"{tile.rows} x {tile.columns}"
        return {
            "tile": f"{pixels} pixels x {tile.filters} filters",
            "channels_in_a_vector": tile.fold,
            "block": f"{self.block[0]} x {self.block[1]} pixels",
        }


def over_filters(layer: Layer, im2col: bool = False) -> Direct:
    plain = list(filter_tiles(layer))
    in_rows = plain if im2col else [*plain, *spanning(layer, plain)]
    cores = [_plan(layer, min(in_rows, key=partial(_cycles_in_rows, layer)), im2col)]
    if not im2col and not layer.joins_rows and layer.conv.channels > 1 and layer.conv.taps:
        listed = [replace(tile, listed=True) for tile in plain if 1 < tile.pixels <= _MOST_LISTED]
        listed = sorted(listed, key=partial(direct_cycles, layer))[:_LISTED_TILES_TRIED]
        cores += [_plan(layer, tile, im2col) for tile in listed]
        if _is_readable(layer) and layer.conv.taps > 1 and _pads_with_zeros(layer):
            cores += [_plan(layer, tile, im2col, lists_taps=True) for tile in listed[:2]]
    return min(cores, key=lambda core: core.cycles)


def _is_readable(layer: Layer) -> bool:
    """Whether a tile with lanes over filters can take the source's pixels as they are."""
    conv, source = layer.conv, layer.source
    whole_words = conv.word_run % conv.arithmetic.taps == 0  # or the last reads past the source
    as_samples = source.dtype == conv.arithmetic.sample and not layer.prologue
    return layer.has_whole_pixels and as_samples and whole_words


def _pads_with_zeros(layer: Layer) -> bool:
    """Whether a tap that meets padding adds nothing, and has words of its own."""
    conv = layer.conv
    return not (conv.words_span_columns or (conv.rescaling and conv.rescaling.zero))


def _cycles_in_rows(layer: Layer, tile: Tile) -> float:
    return direct_cycles(layer, tile) * layer.padded_share(tile.rows, tile.columns)


def over_pixels(layer: Layer) -> Direct | None:
    conv = layer.conv
    if conv.arithmetic.taps > 1 or (conv.skips_taps and conv.taps > _MOST_UNROLLED_TAPS):
        return None
    tiles = list(pixel_tiles(layer))
    if conv.skips_taps:  # all panels share one tile's code
        phases = _phases(layer)
        tiles = [tile for tile in tiles if phases[tile.filters :] == phases[: -tile.filters]]
    if not tiles:
        return None
    return _plan(layer, min(tiles, key=partial(_cycles_in_rows, layer)), im2col=False)


def _phases(layer: Layer) -> list[tuple[int, int]]:
    """Down and across, for each filter of a group."""
    count = layer.conv.group_filters
    down, across = (filter_values(layer.digits, axis, count) for axis in ("row", "column"))
    return list(zip(down, across, strict=True))


def _plan(layer: Layer, tile: Tile, im2col: bool, lists_taps: bool = False) -> Direct:
    conv, planar = layer.conv, tile.pixel_lanes
    group_panels = ceil_div(conv.group_filters, tile.filters)
    together = layer.destination.filters_kept_together(planar)
    if conv.groups > 1:
        unit_groups = math.lcm(conv.group_filters, together) // conv.group_filters
        unit_panels, units = unit_groups * group_panels, conv.groups // unit_groups
    else:
        unit_panels = min(math.lcm(tile.filters, together) // tile.filters, group_panels)
        units = ceil_div(group_panels, unit_panels)

    # Planes of different groups have nothing in common, so they are taken a few at a time.
    by_groups = conv.groups > 1 and planar and layer.source.planar
    unit_channels = conv.channels // units if by_groups else conv.channels
    block = largest_block(layer, tile, unit_channels, conv.terms if im2col else 0)
    rows = smallest(block[0], dense(conv.rows), by_tap(conv.rows))
    point = conv.rows.is_point and conv.columns.is_point
    compact = dense(conv.columns).size(block[1]) <= 4 * by_tap(conv.columns).size(block[1])
    in_place = point and compact and not planar and not im2col and _is_readable(layer)
    in_place &= layer.source.pixel_step <= 4 * conv.channels  # or the patch is mostly gaps
    by_vectors = compact and layer.source.planar and conv.columns.stride > 1
    if planar:
        columns = smallest(block[1], by_phase(conv.columns), by_tap(conv.columns))
    elif in_place or by_vectors or conv.words_span_columns or tile.spanned > 1:
        columns = dense(conv.columns)
    else:
        columns = smallest(block[1], dense(conv.columns), by_tap(conv.columns))
    block_units = units
    if by_groups:
        unit_bytes = plan_patch(
            layer.patch_source, (rows, columns), block, unit_channels, planar
        ).bytes
        block_units = min(max(layer.target.cpu.l1_bytes // 2 // max(unit_bytes, 1), 1), units)
    block_channels = unit_channels * block_units if by_groups else conv.channels
    block_filters = conv.filters // units * block_units if by_groups else conv.filters

    patch = plan_patch(layer.patch_source, (rows, columns), block, block_channels, planar)
    patch = patch.spaced_as_source() if in_place else patch
    packing = plan_packing(layer, tile)
    store = plan_store(layer.destination, planar, block, block_filters, packing.slots)

    height, width = (min(size or most, most) for size, most in zip(layer.size, block, strict=True))
    gather = 0 if in_place else patch.cycles(height, width)
    sums = direct_cycles(layer, tile)
    if lists_taps:
        gather = conv.taps * height * width * _LISTED_TAP_CYCLES * (1 + packing.panels / 2)
        sums *= layer.taps_inside(tile.pixels)
    weights_bytes = Arena(packing.regions).bytes
    fetch = fetch_cycles(weights_bytes, weights_bytes, layer.target) / (height * width)
    share = layer.padded_share(tile.rows, tile.columns)
    share = listed_share(layer, tile, block) if tile.listed else share
    cycles = (
        overlapped(sums * share, fetch)
        + (gather + _BLOCK_CYCLES * units / block_units) / (height * width)
        + (store.vector_cycles - 1) * packing.slots / layer.lanes
        + store.staging_cycles(conv.filters, width)
        + (1.5 * conv.taps * conv.channels if im2col else 0)
    )
    kernel = _by_taps(layer, tile) if lists_taps else _microkernel(layer, tile, patch, im2col)
    terms = math.prod(block) // tile.pixels * packing.panels * kernel.terms
    lookahead = plan_lookahead(layer, store, touched_lines(layer, *block), terms)
    return Direct(
        conv=conv,
        lanes=layer.lanes,
        packing=packing,
        store=store,
        # A few whole planes at a time is a pattern that the hardware follows by itself.
        lookahead=None if by_groups or lists_taps else lookahead,
        cycles=cycles,
        tile=tile,
        microkernel=kernel,
        patch=patch,
        block=block,
        unit_panels=unit_panels,
        block_units=block_units,
        im2col=im2col,
        reads_in_place=in_place or lists_taps,
        has_far_weights=weights_bytes > layer.target.cpu.l2_bytes // 8,
        joins_rows=layer.joins_rows,
        joins_images=layer.joins_images,
        layer=layer,
    )


def _by_taps(layer: Layer, tile: Tile) -> Microkernel:
    channel = Loop("c", range(0, layer.conv.group_channels, tile.fold * layer.conv.arithmetic.taps))
    kernel = microkernel(layer.conv.arithmetic, tile, (0, 0), [channel])
    return replace(kernel, listed_taps=layer.conv.taps)


def _microkernel(layer: Layer, tile: Tile, patch: Patch, im2col: bool) -> Microkernel:
    conv, arithmetic = layer.conv, layer.conv.arithmetic
    if im2col:
        terms = Loop("k", range(0, conv.terms, tile.fold))
        return microkernel(arithmetic, tile, (0, symbol("TERMS")), [terms])
    step = 1 if conv.words_span_columns else max(patch.channel_step, 1)  # one channel is a plane
    channel = Loop("c", range(0, conv.word_run * step, step * tile.fold * arithmetic.taps))
    across = Loop("kx", (0,) if conv.words_span_columns else patch.column_offsets)
    loops = tile.in_order(channel, Loop("ky", patch.row_offsets), across)
    steps = symbol("WINDOW_ROW_STEP"), LANES if tile.pixel_lanes else symbol("WINDOW_COLUMN_STEP")
    if conv.skips_taps:
        return microkernel(arithmetic, tile, steps, [channel, _unrolled_taps(layer, tile, patch)])
    if tile.spanned > 1:
        kernel = microkernel(arithmetic, tile, steps, loops[1:], LONGEST_SUM // tile.spanned)
        uses = conv.columns.uses(tile.columns).items()
        offsets = tuple((symbol("PATCH_COLUMN_STEP") * x, tuple(pairs)) for x, pairs in uses)
        return replace(kernel, spanned_uses=offsets)
    if tile.stacked == 1:
        return microkernel(arithmetic, tile, steps, loops)
    return microkernel(arithmetic, tile, steps, loops[:-1], LONGEST_SUM // tile.stacked)


def _unrolled_taps(layer: Layer, tile: Tile, patch: Patch) -> Loop:
    """All taps of the joined phases, each with the tile's filters whose phase lacks it."""
    (rows, columns), phases = layer.conv.axes, _phases(layer)[: tile.filters]
    owned = [set(product(rows.taps_of(down), columns.taps_of(across))) for down, across in phases]
    taps = product(range(rows.taps), range(columns.taps))
    idle = (frozenset(n for n, own in enumerate(owned) if tap not in own) for tap in taps)
    return Loop("tap", tuple(map(sum, product(patch.row_offsets, patch.column_offsets))), (*idle,))
