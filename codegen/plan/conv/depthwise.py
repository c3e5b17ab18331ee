"""Depthwise convolution of an interleaved tensor: lanes over channels, read in place."""

from dataclasses import dataclass, replace

from ...expression import ceil_div
from ..stage import Grain
from .core import ConvCore
from .layer import Layer
from .microkernel import LONGEST_SUM, plan_packing
from .store import plan_store
from .tiles import Tile, crowds_l1

_MOST_UNROLLED_PRODUCTS = 256
_BLOCK_BYTES = 6 * 1024  # of one row, so that the rows above it are still in L1


@dataclass(frozen=True, kw_only=True)
class Depthwise(ConvCore):
    template = "conv/depthwise.c.j2"

    tile_columns: int
    block: tuple[int, int]
    source_pixel_step: int

    @property
    def algorithm(self) -> str:
        return "direct"

    @property
    def method(self) -> str:
        return "direct, lanes over channels"

    @property
    def own_scratch_bytes(self) -> int:
        return 0

    @property
    def grain(self) -> Grain:
        return Grain(columns=self.tile_columns, extra_rows=1, extra_columns=3)

    @property
    def uses(self) -> dict[int, list[tuple[int, int]]]:
        return self.conv.columns.uses(self.tile_columns)

    def tiling(self) -> dict[str, object]:
        return {"tile": f"1 x {self.tile_columns} pixels x {self.lanes} channels"}


def over_channels(layer: Layer) -> Depthwise | None:
    conv, taps = layer.conv, layer.conv.columns.taps
    depthwise = conv.groups > 1 and conv.group_channels == conv.group_filters == 1
    most = min(
        layer.target.registers - 2 - taps,
        _MOST_UNROLLED_PRODUCTS // max(taps, 1),
        max(8, 3 * taps - 1),
    )
    if not depthwise or layer.source.planar or not 0 < conv.taps <= LONGEST_SUM or most < 4:
        return None
    if conv.columns.scale > 1 or conv.rows.scale > 1:
        return None
    vectors = ceil_div(conv.channels, layer.lanes)

    def cycles(pixels: int) -> float:
        loads = len(conv.columns.uses(pixels)) + taps
        row = max(taps * pixels / 2, loads * 1.2)
        tile = vectors * (conv.rows.taps * row + 1.5 * pixels) + 20
        tile *= 2 if crowds_l1(conv.rows.taps * (loads - taps), layer.source.pixel_bytes) else 1
        return tile / pixels * layer.padded_share(1, pixels)

    pixels = min(range(most, 1, -1), key=cycles)
    across = max(_BLOCK_BYTES // (conv.channels * conv.real.bytes * pixels), 1)
    if width := conv.columns.steps:
        across = min(across, ceil_div(width, pixels))
    store = plan_store(layer, False, (1, across * pixels), conv.filters)
    packing = plan_packing(conv, Tile(1, pixels, layer.lanes, layer.lanes), store.parameters)
    return Depthwise(
        conv=conv,
        lanes=layer.lanes,
        packing=replace(packing, groups=1, group_filters=conv.filters),
        store=store,
        cycles=cycles(pixels) + store.staging_cycles(conv.filters, across * pixels),
        tile_columns=pixels,
        block=(64, across * pixels),
        source_pixel_step=layer.source.pixel_step,
    )
