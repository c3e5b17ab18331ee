"""When Winograd's weights are transformed. That makes them up to seven times as large."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from ...c_text import Constants
from ...expression import ceil_div, known
from ...graph.nodes import Node
from ..arithmetic import size_of
from ..lowering import Lowering
from ..memory import odd_lines
from .layer import TYPICAL_SIZES, Layer, typical_extent
from .tiles import Tile
from .toom_cook import LARGEST_ROW_TILE, LARGEST_TILE

if TYPE_CHECKING:
    from ...ops.convolution import Conv

# The output transform magnifies the products' rounding errors, so their sums are kept short.
LONGEST_SUM = 88
_SHORTEST_PIECE = 16  # channels; in shorter sums, adding to the products costs too much
_NESTED_GROWTH = 5  # about how many transformed weights each tap makes
_MANY_PIXELS = 64 * 64  # more tiles than a block holds


@dataclass(frozen=True)
class Transformed:
    """The transformed weights that exist at one time: [position][panel][channel][filter].

    They are made once, by packing; or all of them for each box; or, for each block of tiles, a
    piece at a time that stays in L2.
    """

    made_for: Literal["all calls", "each box", "each block"]
    positions: int
    panels: int
    channels: int  # of all merged phases
    panel_filters: int
    element_bytes: int

    @property
    def is_packed(self) -> bool:
        return self.made_for == "all calls"

    @property
    def in_pieces(self) -> bool:
        return self.made_for == "each block"

    @property
    def piece_weights(self) -> int:
        return self.channels * self.panel_filters

    @property
    def position_step(self) -> int:
        return odd_lines(self.panels * self.piece_weights, self.element_bytes)

    @property
    def bytes(self) -> int:
        return self.positions * self.position_step * self.element_bytes

    @property
    def constants(self) -> Constants:
        return {
            f"Weights are transformed for {self.made_for}: [position][panel][channel][filter].": {
                "PIECE_CHANNELS": self.channels,
                "PIECE_WEIGHTS": self.piece_weights,
                "TRANSFORMED_STEP": self.position_step,
            }
        }


def ways_to_transform(
    layer: Layer, tile: Tile, positions: int, phases: int
) -> Iterator[Transformed]:
    conv, target, size = layer.conv, layer.target, layer.conv.real.bytes
    panels = conv.groups * ceil_div(conv.group_filters, tile.filters)
    whole = positions, panels, phases * conv.group_channels, tile.filters, size
    whole_bytes = math.prod(whole)
    may_be_cut = phases == 1 and whole_bytes > min(target.cpu.l2_bytes, target.cpu.l3_bytes // 4)
    # Every thread needs room for all of them, which pays only where several blocks use them.
    has_use_for_all = layer.pixels >= _MANY_PIXELS or not may_be_cut
    if whole_bytes <= layer.spare_bytes:
        yield Transformed("all calls", *whole)
    elif whole_bytes <= target.cpu.l3_bytes // 4 and has_use_for_all:
        yield Transformed("each box", *whole)
    if may_be_cut:
        fitting = min(target.cpu.l2_bytes // 2 // (positions * tile.filters * size), LONGEST_SUM)
        lengths = range(fitting - fitting % tile.fold, _SHORTEST_PIECE - 1, -tile.fold)
        channels = next((n for n in lengths if conv.group_channels % n == 0), conv.group_channels)
        yield Transformed("each block", positions, 1, channels, tile.filters, size)


def spare_bytes(lowering: Lowering, node: Node) -> int:
    """How much of the packed memory the node's transformed weights may take."""
    return _shares(lowering)[node.name]


class _Claim(NamedTuple):
    """In the order that they are served."""

    has_few_pixels: bool
    bytes: int


def _claim(lowering: Lowering, node: Node) -> _Claim:
    images = known(lowering.graph.batch) or 1
    usual = TYPICAL_SIZES[lowering.rank]
    pixels = images * math.prod(typical_extent(e, usual) for e in node.output.extents)
    return _Claim(pixels < _MANY_PIXELS, _largest_transformed_bytes(node))


@lru_cache(maxsize=2)  # every layer asks
def _shares(lowering: Lowering) -> dict[str, int]:
    """Far past L3, fetching them is no faster than making them. A layer of few pixels makes them
    only once in a call, which costs little, so it gets no room that is large beside the model."""
    nodes, l3_bytes = lowering.placement.nodes, lowering.target.cpu.l3_bytes
    given = sum(weight.bytes for node in nodes for weight in node.weights)
    # A signal's bands are short, and each fetches them all again.
    most = l3_bytes * 5 // 8 if lowering.rank == 1 and len(nodes) > 1 else l3_bytes * 3 // 2
    modest = min(max(given * 2 // 3, l3_bytes // 2), most)
    claims = {node.name: _claim(lowering, node) for node in nodes}
    if sum(claim.bytes > 0 for claim in claims.values()) == 1:
        modest = most  # a lone layer's weights stay in L3, so fetching them is far quicker
    shares, taken = {}, 0
    for claim, count in sorted(Counter(claims.values()).items()):
        shares[claim] = max((modest if claim.has_few_pixels else most) - taken, 0) // count
        taken += count * min(claim.bytes, shares[claim])
    return {name: shares[claim] for name, claim in claims.items()}


def _largest_transformed_bytes(node: Node) -> int:
    if not node.op.startswith("conv"):
        return 0
    conv = cast("Conv", node)
    weight = conv.weight
    positions = math.prod(
        LARGEST_TILE if window.kernel > (1 if conv.transposed else window.stride) else 1
        for window in conv.windows
    )
    if positions == 1 or conv.is_exact:
        return 0
    if conv.windows[0].kernel == 1:  # a row's tiles are longer, or nested
        across = conv.windows[1]
        taps = ceil_div(across.kernel, across.stride)
        phase = _NESTED_GROWTH * taps if taps >= LARGEST_TILE else min(4 * taps, LARGEST_ROW_TILE)
        positions = across.stride * phase
    positions *= conv.depth.kernel + (conv.depth.kernel > 1)
    return math.prod(weight.shape[:2]) * positions * size_of(weight.dtype)
