"""The blocks of pixels that a direct core takes at a time."""

import math

from ...expression import ceil_div, round_up
from .layer import Layer
from .tiles import Tile

_MOST_BLOCK_PIXELS = 2048


def block_multiples(layer: Layer, tile: Tile) -> tuple[int, int]:
    """Of rows and of columns: whole tiles, unless those are listed, and whole windows of a pool."""
    rows, columns = layer.destination.window
    return math.lcm(tile.rows, rows), math.lcm(1 if tile.listed else tile.columns, columns)


def largest_block(layer: Layer, tile: Tile, channels: int, col_terms: int) -> tuple[int, int]:
    """Its patch takes a part of L2; more if many weights must pass for each block."""
    conv, target = layer.conv, layer.target
    weights_bytes = conv.words * conv.filters * conv.real.bytes
    budget = target.cpu.l2_bytes // (3 if weights_bytes > target.cpu.l2_bytes // 8 else 8)
    if channels < conv.channels:
        budget = target.cpu.l1_bytes * 3 // 4
    read = channels * min(conv.rows.stride * conv.columns.stride, max(conv.taps, 1)) + col_terms
    written = channels * conv.filters // conv.channels
    if not layer.destination.is_direct(tile.pixel_lanes):  # it is staged as floats
        written *= conv.real.bytes // conv.arithmetic.sample_bytes
    pixels = min(
        budget // (max(read, written // 2) * conv.arithmetic.sample_bytes), _MOST_BLOCK_PIXELS
    )
    # Tall enough that the rows above and below are a small part of the patch.
    least_rows = 4 * max(conv.rows.extent - conv.rows.stride, 0) // conv.rows.stride
    height, width = layer.size
    least_rows = max(min(least_rows, math.isqrt(pixels // 2), height or pixels), 1)
    rows, columns = block_multiples(layer, tile)
    least_rows = max(least_rows, layer.destination.window[0])
    across = max(pixels // least_rows // columns, 1)
    if width:
        tiles = ceil_div(width, columns)
        across = ceil_div(tiles, ceil_div(tiles, across + across // 4))
    down = max(round(pixels / (across * columns * rows)), 1)
    if height:
        tiles = ceil_div(height, rows)
        down = ceil_div(tiles, ceil_div(tiles, down + down // 4))
    return down * rows, across * columns


def listed_share(layer: Layer, tile: Tile, block: tuple[int, int]) -> float:
    """Pixels that a block's whole tiles compute, for each that is wanted."""
    (height, width), (rows, columns) = layer.steps, block
    if not (height and width):
        return 1 + (tile.pixels - 1) / 2 / min(rows * columns, layer.pixels)
    counts = [h * w for h in _shares(height, rows) for w in _shares(width, columns)]
    return sum(round_up(count, tile.pixels) for count in counts) / sum(counts)


def _shares(size: int, most: int) -> list[int]:
    """The first few of an axis's blocks."""
    count = ceil_div(size, most)
    return [size * (n + 1) // count - size * n // count for n in range(min(count, 4))]
