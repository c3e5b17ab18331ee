"""Picks Winograd's tile size, register tile and block, by their estimated cycles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from ...expression import ceil_div, round_up
from .correlation import Axis, Correlation
from .layer import Layer
from .nesting import MOST_INPUTS, Nested, passes, row_transforms
from .tiles import Tile, fetch_cycles, filter_tiles, overlapped
from .toom_cook import (
    LARGEST_TILE,
    MOST_OUTPUTS,
    Transform,
    error_gain,
    largest_error_gain,
    merged,
    operations,
    transform,
)
from .winograd_weights import Transformed, ways_to_transform

# Inputs along an axis. A few larger tiles would fill L2.
LARGEST_STRIDED_TILE = 15
_MOST_TILE_PIXELS = 256  # inputs of a volume's tile
_MOST_MERGED_CHANNELS = 32  # with more, the products that merging adds outweigh its gain
_MOST_REGISTER_TILES = 16  # more would leave much of a small block's last pass empty
_TILE_CYCLES = 150  # calls, and the guard's verdict
_L2_STORE_CYCLES, _L3_STORE_CYCLES = 3, 4.5  # for each vector of weights that is transformed
_BOX_TILES = 128  # that one thread has of one band
_USUAL_BLOCK_TILES, _MOST_BLOCK_TILES = 24, 96
_TYPICAL_DEPTH = 24


@dataclass(frozen=True)
class Choice:
    deep: Transform
    down: Transform
    across: Transform
    tile: Tile  # its columns are Winograd tiles
    transformed: Transformed
    block_tiles: int
    cycles: float  # for each pixel


def ranked(layer: Layer) -> list[Choice]:
    """The best first."""
    downs, acrosses = transforms_for(layer.conv)
    tiles = [
        tile
        for tile in filter_tiles(layer, may_fold=layer.conv.groups == 1)
        if tile.columns <= _MOST_REGISTER_TILES and tile.columns * tile.vectors >= 4
    ]
    pairs = list(product(downs, acrosses))
    if layer.conv.groups == 1 and layer.conv.channels <= _MOST_MERGED_CHANNELS:
        pairs += [(_merged(down), _merged(across)) for down, across in pairs]
    shapes = [(transform(1, 1), *pair) for pair in pairs]
    if layer.conv.slices_apart:
        deeps = _transforms_of(layer.conv.slices)
        shapes = list(filter(_may_be_deep, product(deeps, downs, acrosses)))
    gains = {shape: error_gain(*shape) for shape in shapes}
    limit = max(layer.most_error_gain, min(gains.values(), default=0))
    allowed = (shape for shape, gain in gains.items() if gain <= limit)
    choices = (choice for shape in allowed for choice in _choices(layer, *shape, tiles))
    return sorted(choices, key=lambda choice: choice.cycles)


def _may_be_deep(shape: tuple[Transform, Transform, Transform]) -> bool:
    deep, down, across = shape
    is_small = math.prod(each.inputs for each in shape) <= _MOST_TILE_PIXELS
    is_small &= deep.inputs * down.inputs <= MOST_INPUTS
    is_even = deep.outputs % 2 == 0  # so that bands hold whole tiles
    is_accurate = error_gain(*shape) <= largest_error_gain()
    return is_small and is_even and is_accurate and not isinstance(across, Nested)


def direct_tile(layer: Layer, choice: Choice) -> Tile:
    """The register tile that sums a Winograd tile directly, in equal passes."""
    vectors, outputs = choice.tile.vectors, (choice.down.outputs, choice.across.outputs)
    sides = ([side for side in range(1, count + 1) if count % side == 0] for count in outputs)
    tiles = (replace(choice.tile, rows=rows, columns=columns) for rows, columns in product(*sides))
    return min(
        (t for t in tiles if t.pixels * vectors + min(t.pixels, vectors) < layer.target.registers),
        key=lambda tile: tile.sum_cycles(layer.conv.terms) / tile.pixels,
    )


def last_tile(layer: Layer, tile: Tile) -> Tile | None:
    """For a last panel that has empty vectors: one without them, and of more Winograd tiles."""
    vectors = ceil_div(layer.conv.filters % tile.filters, tile.lanes)
    if layer.conv.groups > 1 or tile.fold > 1 or not 0 < vectors < tile.vectors:
        return None
    fitting = min((layer.target.registers - 1 - vectors) // vectors, _MOST_REGISTER_TILES)
    columns = max(fitting // tile.columns, 1) * tile.columns
    return replace(tile, columns=columns, filters=vectors * tile.lanes)


def transforms_for(conv: Correlation) -> tuple[list[Transform], list[Transform]]:
    """Down and across."""
    downs, acrosses = map(_transforms_of, conv.axes)
    if conv.rows.taps == 1:
        acrosses = row_transforms(acrosses, conv.columns.taps, conv.columns.stride)
    return downs, acrosses


def _transforms_of(axis: Axis) -> list[Transform]:
    taps, stride = axis.taps, axis.stride
    most = min(
        MOST_OUTPUTS,
        LARGEST_TILE + 1 - ceil_div(taps, stride),
        (LARGEST_STRIDED_TILE - taps) // stride + 1,
    )
    counts = range(most, 1, -1) if taps > stride else [1] * (taps <= LARGEST_TILE)
    return [transform(outputs, taps, stride) for outputs in counts]


def _merged(apart: Transform) -> Transform:
    has_phases = apart.taps > apart.stride > 1 and not isinstance(apart, Nested)
    return merged(apart.outputs, apart.taps, apart.stride) if has_phases else apart


def _choices(
    layer: Layer, deep: Transform, down: Transform, across: Transform, tiles: list[Tile]
) -> Iterator[Choice]:
    conv, target = layer.conv, layer.target
    positions = deep.positions * down.positions * across.positions
    weights = deep.weights * down.weights * across.weights
    pixels, phases = deep.inputs * down.inputs * across.inputs, down.merged * across.merged
    terms = phases * conv.group_channels
    cover = down.outputs * conv.rows.dilation, across.outputs * conv.columns.dilation
    tiles_per_pixel = layer.padded_share(*cover) / (down.outputs * across.outputs)
    depth = conv.slices.steps or _TYPICAL_DEPTH
    tiles_per_pixel *= ceil_div(depth, deep.outputs) / depth
    all_tiles = max(round(layer.pixels * tiles_per_pixel), 1)

    input_vectors = ceil_div(conv.channels, layer.lanes)
    output_vectors = conv.groups * ceil_div(conv.group_filters, layer.lanes)
    first, second = passes(down, across)
    inward = first.inputs * operations(second.input_sums)
    inward += second.inputs * operations(first.input_sums)
    outward = second.positions * operations(first.output_sums)
    outward += first.outputs * operations(second.output_sums)
    # Three operations a cycle, the loads and stores of two passes, and the survey.
    face, face_positions = down.inputs * across.inputs, down.positions * across.positions
    each_input = deep.inputs * (inward / 3 + 4.7 * (face + first.inputs * second.inputs) / 2)
    each_output = deep.outputs * (outward / 3 + 1.8 * face_positions)
    if deep.taps > 1:
        each_input += face_positions * (operations(deep.input_sums) / 3 + deep.inputs)
        each_output += face_positions * (operations(deep.output_sums) / 3 + deep.inputs)
    transforms = _TILE_CYCLES + input_vectors * each_input + output_vectors * each_output
    mixed_vectors = ceil_div(phases * conv.channels, layer.lanes)
    tile_bytes = positions * max(mixed_vectors, output_vectors) * target.vector_bytes

    is_repeated = isinstance(across, Nested) and first.taps == 1
    if is_repeated and _USUAL_BLOCK_TILES * tile_bytes > target.cpu.l2_bytes // 2:
        return  # the calls that it saves cost less than a block that outgrows L2

    for tile in tiles:
        panels = conv.groups * ceil_div(conv.group_filters, tile.filters)
        weights_bytes = weights * panels * terms * tile.filters * conv.real.bytes
        for way in ways_to_transform(layer, tile, weights, phases):
            wanted = _block_tiles(layer, tile_bytes, weights_bytes, way)
            turns = max(round(wanted / tile.columns), 1)
            needed = min(turns, ceil_div(all_tiles, tile.columns)) * tile.columns
            sums = positions * terms / way.channels
            last = last_tile(layer, tile) or tile
            products = sums * (panels - 1) * _pass_cycles(layer, tile, way)
            last_share = round_up(needed, last.columns) / needed
            products += sums * _pass_cycles(layer, last, way) * last_share
            products *= max(needed / all_tiles, 1)
            resident = weights_bytes + needed * tile_bytes
            fetch, making = _supply_cycles(layer, way, weights_bytes, resident, needed, all_tiles)
            with_inputs = resident + needed * pixels * input_vectors * target.vector_bytes
            spilling = 1.3 if with_inputs > target.cpu.l2_bytes else 1
            cycles = overlapped(products, fetch) + making + transforms * spilling
            if all_tiles < conv.group_filters / 2 and panels % 2:  # threads would split the filters
                cycles *= 1 + 0.2 / panels
            if conv.groups > 1 and all_tiles < _MOST_REGISTER_TILES:  # too few for threads to share
                cycles *= 1.4
            block = needed if all(layer.steps) else turns * tile.columns
            yield Choice(deep, down, across, tile, way, block, cycles * tiles_per_pixel)


def _pass_cycles(layer: Layer, tile: Tile, way: Transformed) -> float:
    """For each Winograd tile of a register tile."""
    adding = tile.columns * tile.vectors * way.in_pieces
    cpu, cycles = layer.target.cpu, tile.sum_cycles(way.channels)
    piece_bytes = way.channels * tile.filters * way.element_bytes
    if piece_bytes > cpu.l1_bytes:  # every pass fetches it again
        cycles = overlapped(cycles, piece_bytes / cpu.l2_bytes_per_cycle)
    return (cycles + 15 + adding) / tile.columns


def _supply_cycles(
    layer: Layer, way: Transformed, weights_bytes: int, resident: int, block: int, tiles: int
) -> tuple[float, float]:
    """For each of the tiles: to fetch the weights, and to transform them."""
    target, blocks = layer.target, ceil_div(tiles, block) / tiles
    vectors = weights_bytes / target.vector_bytes
    if way.in_pieces:  # a network that is short of room for them has pushed its taps out of L3
        taps_bytes = weights_bytes * layer.conv.taps / way.positions
        store = _L2_STORE_CYCLES if way.bytes <= target.cpu.l2_bytes * 0.6 else 2 * _L3_STORE_CYCLES
        return fetch_cycles(taps_bytes, math.inf, target) * blocks, vectors * store * blocks
    making = 0 if way.is_packed else vectors * _L3_STORE_CYCLES / min(tiles, _BOX_TILES)
    return fetch_cycles(weights_bytes, resident, target) * blocks, making


def _block_tiles(layer: Layer, tile_bytes: int, weights_bytes: int, way: Transformed) -> int:
    """As many as L2 holds beside the weights, or enough to hide their way from further out."""
    target = layer.target
    if way.in_pieces:
        room = min(target.cpu.l3_bytes * 3 // 8, weights_bytes // 3)  # more would only take memory
        return min(max(room // tile_bytes, _USUAL_BLOCK_TILES), _MOST_BLOCK_TILES)
    if weights_bytes <= target.cpu.l2_bytes // 2:
        return min(max((target.cpu.l2_bytes * 5 // 8 - weights_bytes) // 2 // tile_bytes, 12), 48)
    return _USUAL_BLOCK_TILES if weights_bytes <= target.cpu.l3_bytes // 2 else 64
