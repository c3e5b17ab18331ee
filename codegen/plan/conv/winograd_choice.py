"""Picks Winograd's tile size, register tile and block, by their estimated cycles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from ...expression import ceil_div
from .layer import Layer
from .tiles import Tile, fetch_cycles, filter_tiles, overlapped
from .toom_cook import LARGEST_TILE, MOST_OUTPUTS, Transform, error_gain, operations, transform

_MOST_REGISTER_TILES = 16  # more would leave much of a small block's last pass empty
_TILE_CYCLES = 60  # calls, and the search for outliers


@dataclass(frozen=True)
class Choice:
    down: Transform
    across: Transform
    tile: Tile  # its columns are Winograd tiles
    block_tiles: int
    cycles: float  # for each pixel


def choose(layer: Layer) -> Choice:
    downs, acrosses = (_transforms(axis.taps) for axis in layer.conv.axes)
    tiles = [
        tile
        for tile in filter_tiles(layer, may_fold=layer.conv.groups == 1)
        if tile.columns <= _MOST_REGISTER_TILES and tile.columns * tile.vectors >= 4
    ]
    gains = {shape: error_gain(*shape) for shape in product(downs, acrosses)}
    limit = max(layer.most_error_gain, min(gains.values()))
    shapes = (shape for shape, gain in gains.items() if gain <= limit)
    choices = (choice for down, across in shapes for choice in _choices(layer, down, across, tiles))
    return min(choices, key=lambda choice: choice.cycles)


def direct_tile(layer: Layer, choice: Choice) -> Tile:
    """The register tile that sums a Winograd tile directly, in equal passes."""
    vectors, outputs = choice.tile.vectors, (choice.down.outputs, choice.across.outputs)
    sides = ([side for side in range(1, count + 1) if count % side == 0] for count in outputs)
    tiles = (replace(choice.tile, rows=rows, columns=columns) for rows, columns in product(*sides))
    return min(
        (t for t in tiles if t.pixels * vectors + min(t.pixels, vectors) < layer.target.registers),
        key=lambda tile: tile.sum_cycles(layer.conv.terms) / tile.pixels,
    )


def _transforms(taps: int) -> list[Transform]:
    counts = range(min(LARGEST_TILE + 1 - taps, MOST_OUTPUTS), 1, -1) if taps > 1 else [1]
    return [transform(outputs, taps) for outputs in counts]


def _choices(
    layer: Layer, down: Transform, across: Transform, tiles: list[Tile]
) -> Iterator[Choice]:
    conv, target = layer.conv, layer.target
    positions = down.inputs * across.inputs
    cover = down.outputs * conv.rows.dilation, across.outputs * conv.columns.dilation
    tiles_per_pixel = layer.padded_share(*cover) / (down.outputs * across.outputs)
    all_tiles = max(round(layer.pixels * tiles_per_pixel), 1)

    input_vectors = ceil_div(conv.channels, layer.lanes)
    output_vectors = conv.groups * ceil_div(conv.group_filters, layer.lanes)
    inward = down.inputs * operations(across.input_sums)
    inward += across.inputs * operations(down.input_sums)
    outward = across.inputs * operations(down.output_sums)
    outward += down.outputs * operations(across.output_sums)
    # Three operations a cycle, and the loads and stores of two passes.
    transforms = _TILE_CYCLES + input_vectors * (inward / 3 + 3 * positions)
    transforms += output_vectors * (outward / 3 + 1.8 * positions)
    tile_bytes = positions * max(input_vectors, output_vectors) * target.vector_bytes

    for tile in tiles:
        panels = conv.groups * ceil_div(conv.group_filters, tile.filters)
        weights_bytes = positions * panels * conv.group_channels * tile.filters * conv.real.bytes
        passes = max(round(_block_tiles(layer, tile_bytes, weights_bytes) / tile.columns), 1)
        block = min(passes, ceil_div(all_tiles, tile.columns)) * tile.columns
        products = positions * panels * (tile.sum_cycles(conv.group_channels) + 15) / tile.columns
        products *= max(block / all_tiles, 1)
        resident = weights_bytes + block * tile_bytes
        fetch = (
            fetch_cycles(weights_bytes, resident, target) * ceil_div(all_tiles, block) / all_tiles
        )
        spilling = 1.3 if resident > target.l2_bytes else 1
        cycles = overlapped(products, fetch) + transforms * spilling
        if all_tiles < conv.group_filters / 2 and panels % 2:  # threads would split these filters
            cycles *= 1 + 0.2 / panels
        if conv.groups > 1 and all_tiles < _MOST_REGISTER_TILES:  # too few for threads to share
            cycles *= 1.4
        yield Choice(down, across, tile, block, cycles * tiles_per_pixel)


def _block_tiles(layer: Layer, tile_bytes: int, weights_bytes: int) -> int:
    """As many as L2 holds beside the weights, or enough to hide their way from further out."""
    target = layer.target
    if weights_bytes <= target.l2_bytes // 2:
        return min(max((target.l2_bytes * 5 // 8 - weights_bytes) // 2 // tile_bytes, 12), 48)
    return 24 if weights_bytes <= target.l3_bytes // 2 else 64
