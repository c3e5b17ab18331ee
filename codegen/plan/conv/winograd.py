"""Fused Winograd: a block of tiles is transformed, multiplied and transformed back within L2.

A dilated convolution is an undilated one on each of dilation x dilation interleaved grids. The
`dilation` tiles that cover a stretch of a row between them are a cell.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from ...c_text import Constants
from ...expression import ceil_div, round_up, symbol
from ...targets import CACHE_LINE
from ..arithmetic import MARKED_FMA
from ..chain import VectorOp
from ..finish import Finish
from ..formula import ARGUMENT, VALUE
from ..gather import Feeder, Patch, dense, plan_patch
from ..memory import odd_lines
from ..stage import Grain
from ..store import StoredPool, plan_store
from .core import ConvCore
from .layer import Layer
from .lookahead import plan_lookahead, touched_lines
from .microkernel import Loop, Microkernel, microkernel
from .nesting import MOST_NESTED_TAPS, Nested, passes
from .packing import plan_packing
from .tiles import Tile
from .toom_cook import LARGEST_TILE, Transform, error_gain
from .winograd_choice import (
    LARGEST_STRIDED_TILE,
    Choice,
    direct_tile,
    last_tile,
    ranked,
    transforms_for,
)
from .winograd_guard import Guard, plan_guard
from .winograd_weights import LONGEST_SUM, Transformed

LEAST_AUTO_CHANNELS = 8
_MOST_DILATION = 64
_FETCH_TILES = 5  # whose products take as long as fetching the weights from L3
_MAKING_TILES = 8  # the same, for transforming them
_TRANSFORM_FILTERS = 10  # whose products take as long as transforming the input
_TRANSPOSED_COLUMNS = 64  # at once: whole vectors, and runs of several cache lines in each plane
_DIRECT_ERROR_GAIN = 7  # of tiles that err as much as the direct cores, whose sums are longer


@dataclass(frozen=True, kw_only=True)
class Winograd(ConvCore):
    template = "conv/winograd.c.j2"

    deep: Transform
    down: Transform
    across: Transform
    products: tuple[Microkernel, ...]  # the most tiles first
    last_products: Microkernel | None  # for a last panel that is narrower
    transformed: Transformed
    guard: Guard
    direct: Microkernel  # for the tiles that the guard turns away
    patch: Patch
    position_step: int  # elements; the scratch memory is indexed [tile][position][channel]
    kept_step: int  # from pixel to pixel of a tile that is kept as it is
    products_offset: int  # in a position: 0 where the products overwrite the inputs
    block_cells: int
    chunk_cells: int  # gathered, and staged, at once
    unit_panels: int  # panels that are never split among threads
    layer: Layer = field(compare=False, repr=False)
    choice: Choice = field(compare=False, repr=False)

    @property
    def feeders(self) -> tuple[Feeder, ...]:
        return self.layer.feeders

    def with_pool(self, pool: StoredPool, finish: Finish) -> "Winograd | None":
        destination = self.layer.destination.pooled(pool, finish)
        if not destination or any(axis.dilation > 1 for axis in self.conv.axes):
            return None
        layer = replace(self.layer, destination=destination)
        for choice in (self.choice, *ranked(self.layer)):
            if not (choice.down.outputs % pool.rows or choice.across.outputs % pool.columns):
                return replace(winograd(layer, choice), rivals=self.rivals)
        return None

    def with_feeders(self, feeders: tuple[Feeder, ...]) -> "Winograd | None":
        core = winograd(replace(self.layer, feeders=feeders), self.choice)
        return replace(core, rivals=self.rivals) if core.patch.is_dense else None

    @property
    def algorithm(self) -> str:
        return "winograd"

    @property
    def method(self) -> str:
        axes = self.axes if self.deep.taps > 1 else self.axes[1:]
        outputs, taps = zip(*((str(axis.outputs), str(axis.taps)) for axis in axes), strict=True)
        return f"winograd F({'x'.join(outputs)}, {'x'.join(taps)})"

    @property
    def axes(self) -> tuple[Transform, Transform, Transform]:
        return self.deep, self.down, self.across

    @property
    def tile_pixels(self) -> int:
        return math.prod(axis.outputs for axis in self.axes)

    @property
    def headers(self) -> tuple[str, ...]:
        own = ("cells.h", "routes.h", "guard_weights.h.j2", "guard.h.j2")
        return (*super().headers, "sums/folds.h.j2", *(f"conv/{header}" for header in own))

    @property
    def is_nested(self) -> bool:
        return isinstance(self.across, Nested)

    @property
    def passes(self) -> tuple[Transform, Transform]:
        return passes(self.down, self.across)

    @property
    def positions(self) -> int:
        return math.prod(axis.positions for axis in self.axes)

    @property
    def phases(self) -> int:
        """That are merged, and lie side by side as channels do."""
        return self.down.merged * self.across.merged

    @property
    def step_products(self) -> float:
        terms = self.positions * self.phases * self.conv.group_channels
        return terms * self.conv.filters / self.tile_pixels

    @property
    def cell_columns(self) -> int:
        return self.across.outputs * self.conv.columns.dilation

    @property
    def next_tile(self) -> int:
        """Columns of the input from a tile to the next, in most cases."""
        return self.across.outputs * self.across.stride if self.conv.columns.dilation == 1 else 1

    @property
    def weight_of(self) -> list[int] | None:
        """For each position, that of its transformed weights, if some positions share them."""
        down, across = self.down, self.across
        places = product(self.deep.weight_of, across.weight_of, down.weight_of)
        shared = [(s * across.weights + j) * down.weights + i for s, j, i in places]
        return shared if self.transformed.positions < self.positions else None

    @property
    def block_tiles(self) -> int:
        return self.block_cells * self.conv.columns.dilation

    @property
    def tile_step(self) -> int:
        """With room for one more position: each one's products overwrite the one before."""
        kept = math.prod(axis.inputs for axis in self.axes) * self.kept_step
        return odd_lines(max((self.positions + 1) * self.position_step, kept), self.conv.real.bytes)

    @property
    def slots(self) -> int:
        """The last register tile of products may run past the transformed tiles."""
        return self.block_tiles + len((self.last_products or self.products[0]).scalars) - 1

    @property
    def position_weights(self) -> int:
        """Of one panel, at one position or one tap."""
        return self.conv.group_channels * self.packing.panel_filters

    @property
    def own_scratch(self) -> dict[str, int]:
        tiles = self.slots * self.tile_step * self.conv.real.bytes
        made = {} if self.transformed.is_packed else {"transformed": self.transformed.bytes}
        return {"tiles": tiles, "patch": self.deep.inputs * self.patch.bytes, **made}

    @property
    def own_packed(self) -> dict[str, int]:
        kept = {"transformed": self.transformed.bytes} if self.transformed.is_packed else {}
        return {**kept, "guard": self.guard.bytes}

    @property
    def fetched_bytes(self) -> int:
        weights = self.transformed.positions * self.packing.panels * self.position_weights
        return self.phases * weights * self.conv.real.bytes

    @property
    def sharing_positions(self) -> int:
        """Between them, they prefetch one panel's weights at the next position, or at one tap."""
        return self.positions // self.conv.taps if self.transformed.in_pieces else 1

    @property
    def own_constants(self) -> Constants:
        products, direct, (first, second) = self.products[0], self.direct, self.passes
        advance = second.outputs * second.stride
        return {
            "A tile. Those that share a stretch of a dilated row are a cell.": {
                "INPUTS_DEEP": self.deep.inputs,
                "OUTPUTS_DEEP": self.deep.outputs,
                "INPUTS_DOWN": self.down.inputs,
                "INPUTS_ACROSS": self.across.inputs,
                "OUTPUTS_DOWN": self.down.outputs,
                "OUTPUTS_ACROSS": self.across.outputs,
                "CELL_COLUMNS": self.cell_columns,
                "INPUT_COLUMN_STEP": self.conv.columns.dilation * self.patch.column_step,
                "NEXT_TILE_STEP": self.next_tile * self.patch.column_step,
            },
            "The grid that is transformed: the tile itself or, folded, its one row.": {
                "GRID_INPUTS_DOWN": first.inputs,
                "GRID_INPUTS_ACROSS": second.inputs,
                "NEW_INPUTS_ACROSS": min(advance, second.inputs),
                "GRID_OUTPUTS_DOWN": first.outputs,
                "GRID_OUTPUTS_ACROSS": second.outputs,
                "GRID_TAPS_DOWN": first.taps,
                "GRID_TAPS_ACROSS": second.taps,
                "POSITIONS_DOWN": first.positions,
                "POSITIONS_ACROSS": second.positions,
                "POSITIONS": self.positions,
                "MERGED_DOWN": first.merged,
                "MERGED_ACROSS": second.merged,
                "WEIGHTS_DOWN": first.weights,
                "WEIGHTS_ACROSS": second.weights,
            },
            "A block's tiles lie in slots, indexed [tile][position][channel].": {
                "BLOCK_CELLS": self.block_cells,
                "BLOCK_TILES": self.block_tiles,
                "CELL_MULTIPLE": self.cell_multiple,
                "CHUNK_COLUMNS": self.chunk_cells * self.cell_columns,
                "SLOTS": self.slots,
                "TILE_STEP": self.tile_step,
                "POSITION_STEP": self.position_step,
                "SLICE_POSITIONS": self.positions // self.deep.positions,
                "SLICE_STEP": self.positions // self.deep.positions * self.position_step,
                "PRODUCTS_OFFSET": self.products_offset,
                "KEPT_SLICE_STEP": self.down.inputs * self.across.inputs * self.kept_step,
                "KEPT_ROW_STEP": self.across.inputs * self.kept_step,
                "KEPT_COLUMN_STEP": self.kept_step,
            },
            "Register tiles for the products and for direct sums; the units that threads share.": {
                "PRODUCT_TILES": len(products.scalars),
                "FEWER_PRODUCT_TILES": len(self.products[-1].scalars),
                "LAST_PRODUCT_TILES": len((self.last_products or products).scalars),
                "PRODUCT_TURNS": products.terms,
                "LONGEST_SUM": products.longest_sum,
                "TURN_WEIGHTS": products.weights_per_term,
                "TURN_BYTES": self.term_bytes,
                "POSITION_WEIGHTS": self.position_weights,
                "SHARING_POSITIONS": self.sharing_positions,
                "DIRECT_ROWS": direct.tile.rows,
                "DIRECT_COLUMNS": direct.tile.columns,
                "DIRECT_VECTORS": len(direct.results),
                "UNITS": self.units,
                "UNIT_PANELS": self.unit_panels,
            },
            **self.transformed.constants,
            **self.patch.constants,
        }

    @property
    def has_bias(self) -> bool:
        return self.store.vector_ops[:1] == (VectorOp("add", VALUE + ARGUMENT, parameter=0),)

    @property
    def units(self) -> int:
        return ceil_div(self.packing.panels, self.unit_panels)

    @property
    def cell_multiple(self) -> int:
        """Blocks of a multiple of this many cells fill the register tiles."""
        return math.gcd(len(self.products[0].scalars), self.block_cells)

    @property
    def probes_avoid_padding(self) -> bool:
        """A probe in the zeros may move to the nearest pixel, if all its windows hold that too."""
        axes = (*self.conv.axes, *[self.conv.slices] * self.conv.slices_apart)
        return self.conv.border == "constant" and all(axis.windows_touch_image for axis in axes)

    @property
    def term_bytes(self) -> int:
        return self.products[0].weights_per_term * self.conv.real.bytes

    @property
    def weight_prefetches(self) -> int:
        """For each term, so that the passes over one panel of weights fetch all of the next."""
        turns = ceil_div(self.block_tiles, len(self.products[0].scalars))
        return ceil_div(self.term_bytes, turns * self.sharing_positions * CACHE_LINE)

    @property
    def grain(self) -> Grain:
        tiles = _FETCH_TILES if self.transformed.is_packed else _MAKING_TILES
        return Grain(
            images=self.deep.outputs,
            rows=self.down.outputs * self.conv.rows.dilation,
            columns=self.cell_columns,
            units=self.units,
            anchored=True,
            in_order=True,
            box_cost=tiles * self.tile_pixels,
            repeated=min(_TRANSFORM_FILTERS / self.conv.group_filters, 1),
        )

    def is_accurate_for(self, layer: Layer) -> bool:
        """Or at least no less accurate than a direct sum."""
        return error_gain(*self.axes) <= max(layer.most_error_gain, _DIRECT_ERROR_GAIN)

    def tiling(self) -> dict[str, object]:
        tiles = len(self.products[0].scalars)
        return {
            "tile": f"{tiles} tiles x {self.packing.panel_filters} filters",
            "block": f"{self.block_tiles} tiles",
            "weights_transformed_for": self.transformed.made_for,
        }


def why_not(layer: Layer) -> str | None:
    axes = layer.conv.axes
    if layer.conv.rescaling:
        return "floats"
    if not layer.conv.taps or all(axis.taps <= axis.stride for axis in axes):
        return "more taps than the stride along some axis"
    if not all(transforms_for(layer.conv)):
        return (
            f"at most {LARGEST_TILE - 1} taps along an axis, {MOST_NESTED_TAPS} in a single row, "
            f"or taps and a stride that add up to at most {LARGEST_STRIDED_TILE}"
        )
    if any(axis.stride > 1 and axis.dilation > 1 for axis in axes):
        return "no dilation along an axis with a stride"
    if any(axis.dilation > _MOST_DILATION for axis in axes):
        return f"a dilation of at most {_MOST_DILATION}"
    return None


def forms_of(layer: Layer) -> Iterator[Layer]:
    """A volume's slices are more channels; or, where it can be, a third axis of the tiles."""
    yield layer
    deep = layer.conv.slices
    if deep.taps > 1 and (deep.stride, deep.dilation, deep.scale) == (1, 1, 1):
        yield replace(layer, conv=layer.conv.with_slices_apart())


def _direct(layer: Layer, choice: Choice, channel: Loop, column_step: int) -> Microkernel:
    """Reads a tile from its slot, where it lies row by row."""
    tile, row_step = direct_tile(layer, choice), choice.across.inputs * column_step
    slice_step = choice.down.inputs * row_step
    loops = [
        Loop("ky", range(0, choice.down.taps * row_step, row_step)),
        Loop("kx", range(0, choice.across.taps * column_step, column_step)),
        Loop("kz", range(0, choice.deep.taps * slice_step, slice_step)),
        channel,
    ]
    conv = layer.conv
    arithmetic = MARKED_FMA[conv.real.dtype] if conv.has_short_phases else conv.arithmetic
    steps = (
        symbol("KEPT_ROW_STEP") * conv.rows.stride,
        symbol("KEPT_COLUMN_STEP") * conv.columns.stride,
    )
    return microkernel(arithmetic, tile, steps, loops)


def winograd(layer: Layer, choice: Choice) -> Winograd:
    conv, lanes, destination = layer.conv, layer.lanes, layer.destination
    (rows, columns), down, across, tile = conv.axes, choice.down, choice.across, choice.tile
    cell_columns = across.outputs * columns.dilation
    block_cells = max(choice.block_tiles // columns.dilation, 1)  # more would take another pass
    chunk_cells = 1
    if not layer.has_whole_pixels or not (destination.is_direct(planar=False) or destination.pool):
        chunk_cells = max((_TRANSPOSED_COLUMNS - (columns.extent - 1)) // cell_columns, 1)
    if layer.feeders:
        cell_bytes = down.inputs * across.inputs * conv.channels * conv.real.bytes
        chunk_cells = min(max(layer.target.cpu.l2_bytes // 4 // cell_bytes, 1), block_cells)
    chunk = (down.outputs, chunk_cells * cell_columns)

    tile_rows = replace(dense(replace(rows, dilation=1)), step=rows.dilation)
    strands = tile_rows, dense(columns)
    patch = plan_patch(layer.patch_source, strands, chunk, conv.channels, planar=False)
    if not (layer.has_whole_pixels or layer.feeders) and conv.channels > lanes:  # to align stores
        patch = replace(patch, spare_channels=-conv.channels % lanes)
    if layer.has_whole_pixels:
        patch = patch.spaced_as_source()
    packing = plan_packing(layer, tile)
    store = plan_store(layer.destination, False, chunk, conv.filters, packing.slots, rows.dilation)

    together = layer.destination.filters_kept_together(planar=False)
    unit_panels = math.lcm(tile.filters, together) // tile.filters
    unit_panels = packing.panels if conv.groups > 1 else unit_panels
    in_pieces = choice.transformed.in_pieces
    # Units that are multiplied one after the other all need the inputs.
    products_offset = round_up(conv.channels, lanes) * in_pieces
    products_end = products_offset + unit_panels * tile.filters if in_pieces else packing.slots
    position_step = round_up(max(down.merged * across.merged * conv.channels, products_end), lanes)
    channel = Loop("c", range(0, conv.group_channels, tile.fold))
    piece = Loop("c", range(0, choice.transformed.channels, tile.fold))
    if position_step * conv.real.bytes % 1024 == 0:  # a tile would crowd a few cache sets
        position_step += CACHE_LINE // conv.real.bytes
    kept_step = (
        position_step if down.merged * across.merged == 1 else round_up(conv.channels, lanes)
    )

    def products(tile: Tile) -> Microkernel:
        return microkernel(conv.arithmetic, tile, (0, symbol("TILE_STEP")), [piece], LONGEST_SUM)

    counts, last = dict.fromkeys((tile.columns, ceil_div(tile.columns, 2))), last_tile(layer, tile)

    width = min(layer.steps[1] or chunk[1], chunk[1])
    deep = choice.deep
    cycles = choice.cycles + store.vector_cycles * ceil_div(packing.slots, lanes)
    cycles += store.staging_cycles(conv.filters, width)
    if not layer.has_whole_pixels:
        cycles += (
            patch.cycles(down.outputs, width) / (down.outputs * width) * deep.inputs / deep.outputs
        )
    lines = deep.inputs * touched_lines(layer, down.outputs, block_cells * cell_columns)
    positions = deep.positions * down.positions * across.positions
    sums = positions * packing.panels * (choice.block_tiles // tile.columns)
    return Winograd(
        conv=conv,
        lanes=lanes,
        packing=packing,
        store=store,
        lookahead=None if in_pieces else plan_lookahead(layer, store, lines, sums * piece.count),
        cycles=cycles,
        deep=deep,
        down=down,
        across=across,
        products=tuple(products(replace(tile, columns=count)) for count in counts),
        last_products=products(last) if last else None,
        transformed=choice.transformed,
        guard=plan_guard(conv, (deep, down, across), lanes),
        direct=_direct(layer, choice, channel, kept_step),
        patch=patch,
        position_step=position_step,
        kept_step=kept_step,
        products_offset=products_offset,
        block_cells=block_cells,
        chunk_cells=chunk_cells,
        unit_panels=unit_panels,
        layer=layer,
        choice=choice,
    )
