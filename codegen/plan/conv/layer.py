"""What every core is planned from: one correlation, its store's work and its surroundings."""

import math
from dataclasses import dataclass
from statistics import fmean

from ...expression import Integer, known, slope
from ...targets import Target
from ..gather import Feeder, PatchSource, Prologue, Samples
from ..store import Destination
from ..views import Access
from .correlation import Correlation
from .filter_order import FilterDigit

TYPICAL_SIZES = {1: 2**16, 2: 360, 3: 128}  # by the rank, for a named extent in estimates


def typical_extent(extent: Integer, usual: int) -> int:
    """A named extent is smaller than the input's usual one after strides and pools."""
    return known(extent) or max(round(usual * min(float(slope(extent)), 1)), 1)


@dataclass(frozen=True)
class Layer:
    target: Target
    conv: Correlation
    steps: tuple[int | None, int | None]  # down and across, where the spec fixes them
    typical_steps: tuple[int, int]  # for estimates
    digits: tuple[FilterDigit, ...]
    source: Access
    destination: Destination
    images: int
    in_network: bool  # a layer by itself is more often a filter, of which users expect plain sums
    joins_rows: bool  # a pointwise layer between the caller's tensors runs as one long row
    most_error_gain: float  # of Winograd's tiles, for the network to keep its bound
    spare_bytes: int  # of packed memory, for Winograd's transformed weights
    prologue: Prologue | None = None
    feeders: tuple[Feeder, ...] = ()

    @property
    def lanes(self) -> int:
        return self.target.lanes(self.conv.real.bytes)

    @property
    def patch_source(self) -> PatchSource:
        conv = self.conv
        samples = Samples(conv.arithmetic.sample, conv.rescaling.offset) if conv.rescaling else None
        zero = conv.rescaling.zero if conv.rescaling else 0
        return PatchSource(
            self.source,
            conv.channels,
            conv.real,
            self.lanes,
            conv.border,
            zero,
            samples,
            self.prologue,
            self.feeders,
            conv.depth_taps if conv.gathers_slices else None,
        )

    @property
    def has_whole_pixels(self) -> bool:
        return self.patch_source.has_whole_pixels

    @property
    def joins_images(self) -> bool:
        return self.joins_rows and not self.source.planar and not self.destination.back.planar

    @property
    def size(self) -> tuple[int | None, int | None]:
        """The steps as the core sees them."""
        height, width = self.steps
        if self.joins_rows:
            images = self.images if self.joins_images else 1
            return 1, images * height * width if height and width else None
        return height, width

    @property
    def pixels(self) -> int:
        return self.images * math.prod(self.typical_steps)

    def taps_inside(self, tile_columns: int) -> float:
        """The share of a tile's taps that meet some pixel, and not only zero padding."""
        if self.conv.border != "constant":
            return 1
        share = 1.0
        for axis, steps, tile in zip(
            self.conv.axes, self.typical_steps, (1, tile_columns), strict=True
        ):
            starts = (tap * axis.dilation - axis.pad_range[0] for tap in range(axis.taps))
            size = steps * axis.stride + axis.extent - 1 - axis.pad_range[0] - axis.most_pad_after
            inside = (min(size - start, steps * axis.stride) - max(-start, 0) for start in starts)
            share *= fmean(min((n / axis.stride + tile - 1) / steps, 1) * (n > 0) for n in inside)
        return share

    def padded_share(self, tile_rows: int, tile_columns: int) -> float:
        """Pixels that whole tiles compute, for each that is wanted."""
        share = 1.0
        tiles = tile_rows, tile_columns
        for size, typical, tile in zip(self.size, self.typical_steps, tiles, strict=True):
            share *= 1 + (-size % tile / size if size else (tile - 1) / 2 / typical)
        return share
