"""A patch: the input of one block, padded, in the layout that its core reads."""

from dataclasses import dataclass, replace

from ...expression import round_up
from ...targets import CACHE_LINE
from ..transposers import Transposer, transposer, transposer_cycles
from .correlation import Axis
from .layer import Layer


@dataclass(frozen=True)
class Strands:
    """One axis of a patch: `count` strands, `offset` apart, each of every `step`-th pixel."""

    count: int
    offset: int
    step: int
    advance: int  # along a strand, from one output to the next
    overhang: int  # the length of a strand that serves one output
    taps: tuple[tuple[int, int], ...]  # each tap's strand, and its place there

    def length(self, outputs: int) -> int:
        return (outputs - 1) * self.advance + self.overhang

    def size(self, outputs: int) -> int:
        return self.count * self.length(outputs)


def dense(axis: Axis) -> Strands:
    taps = tuple((0, tap * axis.dilation) for tap in range(axis.taps))
    return Strands(1, 0, 1, axis.stride, axis.extent, taps)


def by_tap(axis: Axis) -> Strands:
    """Leaves out the pixels that wide strides and dilations skip."""
    taps = tuple((tap, 0) for tap in range(axis.taps))
    return Strands(axis.taps, axis.dilation, axis.stride, 1, 1, taps)


def by_phase(axis: Axis) -> Strands:
    """Puts neighbouring outputs' pixels side by side, whatever the stride."""
    places = (divmod(tap * axis.dilation, axis.stride) for tap in range(axis.taps))
    taps = tuple((phase, place) for place, phase in places)
    return Strands(axis.stride, 1, axis.stride, 1, (axis.extent - 1) // axis.stride + 1, taps)


def smallest(outputs: int, *choices: Strands) -> Strands:
    return min(choices, key=lambda strands: strands.size(outputs))


@dataclass(frozen=True)
class Patch:
    """Indexed [row strand][row][column strand], then [channel][column] if planar, else reversed."""

    rows: Strands
    columns: Strands
    height: int  # of a strand
    width: int
    channels: int
    planar: bool
    planar_source: bool
    source_channels: int
    source_pixel_step: int
    lanes: int
    element_bytes: int
    spare_channels: int = 0  # after each pixel, if it is interleaved

    @property
    def column_step(self) -> int:
        return 1 if self.planar else self.channels + self.spare_channels

    @property
    def channel_step(self) -> int:
        return round_up(self.width, self.lanes) if self.planar else 1

    @property
    def strand_step(self) -> int:
        return round_up(
            max(self.channels * self.channel_step, self.width * self.column_step), self.lanes
        )

    @property
    def row_step(self) -> int:
        """An odd number of cache lines, so that rows fall into different cache sets."""
        line = CACHE_LINE // self.element_bytes
        return (round_up(self.columns.count * self.strand_step, line) // line | 1) * line

    @property
    def bytes(self) -> int:
        return self.rows.count * self.height * self.row_step * self.element_bytes

    @property
    def row_offsets(self) -> tuple[int, ...]:
        return tuple((s * self.height + at) * self.row_step for s, at in self.rows.taps)

    @property
    def column_offsets(self) -> tuple[int, ...]:
        return tuple(s * self.strand_step + at * self.column_step for s, at in self.columns.taps)

    @property
    def source_step(self) -> int:
        """Elements of the source from one column of a strand to the next."""
        return self.columns.step * self.source_pixel_step

    @property
    def takes_all_channels(self) -> bool:
        return self.channels == self.source_channels

    @property
    def routine(self) -> str:
        """How the inside of a row is copied."""
        if self.planar_source and self.planar:
            return "planes" if self.source_step == 1 else "strided_planes"
        if self.planar_source:
            return "transposed" if self.source_step == 1 else "elements"
        if self.planar:
            return "transposed"
        return "run" if self.source_step == self.channels == self.column_step else "pixels"

    @property
    def transposer(self) -> Transposer:
        if self.planar:
            return transposer(self.lanes, from_stride=self.source_step)
        dense = self.takes_all_channels and not self.spare_channels
        return transposer(self.lanes, dense_rows=self.channels if dense else 0)

    def spaced_as_source(self) -> "Patch":
        """So that one register tile reads it, and the source in place."""
        return replace(self, spare_channels=self.source_pixel_step - self.channels)

    def cycles(self, rows: int, columns: int) -> float:
        """To gather all channels for a block of this many outputs."""
        width, channels = self.columns.length(columns), self.source_channels
        vectors = -(-width // self.lanes)
        line = {
            "planes": channels * (1.5 * vectors + 3),
            "strided_planes": channels * (vectors * min(self.source_step + 1, self.lanes * 3) + 4),
            "transposed": transposer_cycles(self.transposer, self.lanes, channels, width),
            "elements": 1.5 * width * channels,
            "run": 1.5 * width * channels / self.lanes,
            "pixels": 1.5 * width * -(-channels // self.lanes),
        }[self.routine]
        return self.rows.size(rows) * self.columns.count * (line + 15)


def plan_patch(
    layer: Layer,
    strands: tuple[Strands, Strands],
    block: tuple[int, int],
    channels: int,
    planar: bool,
) -> Patch:
    conv = layer.conv
    return Patch(
        rows=strands[0],
        columns=strands[1],
        height=strands[0].length(block[0]),
        width=strands[1].length(block[1]),
        channels=channels,
        planar=planar or conv.channels == 1,
        planar_source=layer.source.planar,
        source_pixel_step=layer.source.pixel_step,
        source_channels=conv.channels,
        lanes=layer.lanes,
        element_bytes=conv.real.bytes,
    )
