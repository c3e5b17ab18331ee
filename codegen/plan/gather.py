"""The gather: it copies the input of one block into a patch, padded, in the layout that its core
reads. Any core that slides a window can use it; see templates/gather.c.j2."""

from dataclasses import dataclass, replace
from typing import Literal

from ..c_text import Constants, c_number
from ..expression import ceil_div, round_up
from ..targets import CACHE_LINE
from .arithmetic import Real, size_of
from .chain import chain_cycles
from .finish import Finish
from .memory import odd_lines
from .stage import Core
from .transposers import Transposer, transposer, transposer_cycles
from .views import Access

Routine = Literal["run", "pixels", "planes", "strided_planes", "elements", "transposed"]

_FEW_CHANNELS = 3  # with a gap after them, which are copied sooner than transposed
_MOST_WOVEN_PLANES = 4
_FEEDING_CYCLES = 15  # for each column, of which a resize works out the place


@dataclass(frozen=True)
class WindowAxis:
    taps: int
    stride: int = 1
    dilation: int = 1

    @property
    def extent(self) -> int:
        return max(self.dilation * (self.taps - 1) + 1, 0)


@dataclass(frozen=True)
class DepthTaps(WindowAxis):
    """The slices of a volume that one patch holds. Its channels are [group][tap][channel]."""

    pad_before: int | str = 0  # "same" or "same_lower" where the call decides
    channels: int = 1  # of a group, in one slice

    @property
    def constants(self) -> Constants:
        values = {
            "TAPS_DEEP": self.taps,
            "STRIDE_DEEP": self.stride,
            "DILATION_DEEP": self.dilation,
            "WINDOW_DEEP": self.extent,
            "SLICE_CHANNELS": self.channels,
        }
        return {"The slices that are gathered, and a group's channels in each.": values}


@dataclass(frozen=True)
class Samples:
    """What a patch holds of an integer source: each pixel less `offset`, as `dtype`."""

    dtype: str
    offset: int = 0


@dataclass(frozen=True)
class Prologue:
    """Pointwise ops whose results the gather works out, in place of reading them."""

    finish: Finish
    first_operand: int  # among the stage's sources
    first_parameter: int  # among its weights


@dataclass(frozen=True)
class Feeder:
    """A core that writes some channels of a patch, in place of the tensor that would hold them."""

    core: Core
    first_byte: int  # in a pixel
    first_source: int  # among the stage's
    step_rows: int
    # The sources that it reads pixel for pixel: each one's number, access and channels.
    streams: tuple[tuple[int, Access, int], ...]


@dataclass(frozen=True)
class PatchSource:
    """The tensor that is gathered, and what lies around it."""

    access: Access
    channels: int
    real: Real
    lanes: int
    border: str
    fill: float = 0  # of a constant border
    samples: Samples | None = None
    prologue: Prologue | None = None  # of an interleaved source and patch
    feeders: tuple[Feeder, ...] = ()  # likewise, and of dense strands
    depth: DepthTaps | None = None

    @property
    def has_whole_pixels(self) -> bool:
        """Whether all channels of a pixel lie side by side, so that a core may read them there."""
        return not (self.access.planar or self.depth or self.feeders)

    @property
    def dtype(self) -> str:
        """Of the patch."""
        return self.samples.dtype if self.samples else self.real.dtype

    @property
    def is_computed(self) -> bool:
        """Then it can't be read in place, and the gather takes the job."""
        return bool(self.prologue or self.feeders)

    @property
    def offset(self) -> int:
        return self.samples.offset if self.samples else 0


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

    def constants(self, axis: str) -> dict[str, int]:
        return {
            f"{axis}_STRANDS": self.count,
            f"{axis}_STRAND_OFFSET": self.offset,
            f"{axis}_STRAND_SPACING": self.step,
            f"{axis}_STRAND_ADVANCE": self.advance,
            f"{axis}_STRAND_OVERHANG": self.overhang,
        }


def dense(axis: WindowAxis) -> Strands:
    taps = tuple((0, tap * axis.dilation) for tap in range(axis.taps))
    return Strands(1, 0, 1, axis.stride, axis.extent, taps)


def by_tap(axis: WindowAxis) -> Strands:
    """Leaves out the pixels that wide strides and dilations skip."""
    taps = tuple((tap, 0) for tap in range(axis.taps))
    return Strands(axis.taps, axis.dilation, axis.stride, 1, 1, taps)


def by_phase(axis: WindowAxis) -> Strands:
    """Puts neighbouring outputs' pixels side by side, whatever the stride."""
    places = (divmod(tap * axis.dilation, axis.stride) for tap in range(axis.taps))
    taps = tuple((phase, place) for place, phase in places)
    return Strands(axis.stride, 1, axis.stride, 1, ceil_div(axis.extent, axis.stride), taps)


def smallest(outputs: int, *choices: Strands) -> Strands:
    return min(choices, key=lambda strands: strands.size(outputs))


@dataclass(frozen=True)
class Patch:
    """Indexed [row strand][row][column strand], then [channel][column] if planar, else reversed."""

    headers = ("simd/math.h.j2", "simd/rearrange.h.j2")

    rows: Strands
    columns: Strands
    height: int  # of a strand
    width: int
    channels: int
    planar: bool
    source: PatchSource
    spare_channels: int = 0  # after each pixel, if it is interleaved

    @property
    def lanes(self) -> int:
        return self.source.lanes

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
        return odd_lines(self.columns.count * self.strand_step, size_of(self.source.dtype))

    @property
    def bytes(self) -> int:
        """Words of several samples may reach past the last pixel, with weights of zero."""
        slack = CACHE_LINE if self.source.samples else 0
        return self.rows.count * self.height * self.row_step * size_of(self.source.dtype) + slack

    @property
    def row_offsets(self) -> tuple[int, ...]:
        return tuple((s * self.height + at) * self.row_step for s, at in self.rows.taps)

    @property
    def column_offsets(self) -> tuple[int, ...]:
        return tuple(s * self.strand_step + at * self.column_step for s, at in self.columns.taps)

    @property
    def source_step(self) -> int:
        """Elements of the source from one column of a strand to the next."""
        return self.columns.step * self.source.access.pixel_step

    @property
    def takes_all_channels(self) -> bool:
        return self.channels == self.source.channels

    @property
    def is_dense(self) -> bool:
        """Whether it holds a rectangle of the source, with no pixel left out."""
        return all(axis.count == axis.step == 1 for axis in (self.rows, self.columns))

    @property
    def routine(self) -> Routine:
        """How the inside of a row is copied."""
        if self.source.access.planar and self.planar:
            return "planes" if self.source_step == 1 else "strided_planes"
        depth = self.source.depth
        if self.source.access.planar:
            is_few = depth and depth.channels <= _FEW_CHANNELS
            return "transposed" if self.source_step == 1 and not is_few else "elements"
        if self.planar:
            return "transposed"
        if depth:
            return "pixels"
        if prologue := self.source.prologue:
            adjoin = self.columns.step == 1 and self.channels == self.column_step
            return "run" if adjoin and prologue.finish.spans_pixels else "pixels"
        return "run" if self.source_step == self.channels == self.column_step else "pixels"

    @property
    def widens(self) -> bool:
        """Whether bytes become samples of 16 bits."""
        return self.source.dtype == "int16" and size_of(self.source.access.dtype) == 1

    @property
    def weaves_planes(self) -> bool:
        """Whether a few planes of integers become pixels, many at a time."""
        is_few = self.column_step == self.source.channels <= _MOST_WOVEN_PLANES
        is_few &= not (self.planar or self.source.depth)
        return bool(self.source.samples) and self.routine == "transposed" and is_few

    @property
    def transposer(self) -> Transposer:
        if self.planar:
            return transposer(self.lanes, from_stride=self.source_step)
        dense = self.takes_all_channels and not (self.spare_channels or self.source.depth)
        return transposer(self.lanes, dense_rows=self.channels if dense else 0)

    @property
    def constants(self) -> Constants:
        source = self.source
        return {
            **(source.depth.constants if source.depth else {}),
            "The source. Steps count elements.": {
                "SOURCE_PIXEL_STEP": source.access.pixel_step,
                "SOURCE_STRAND_STEP": self.source_step,
                "BORDER": f"CG_{source.border.upper()}",
                "FILL": c_number(source.fill - source.offset, source.dtype),
                "SAMPLE_OFFSET": source.offset,
            },
            "A patch holds a block's input, as strands of evenly spaced rows and columns.": {
                **self.rows.constants("ROW"),
                **self.columns.constants("COLUMN"),
                "PATCH_CHANNELS": self.channels,
                "PATCH_STRAND_ROWS": self.height,
                "PATCH_ROW_STEP": self.row_step,
                "PATCH_STRAND_STEP": self.strand_step,
                "PATCH_COLUMN_STEP": self.column_step,
                "PATCH_CHANNEL_STEP": self.channel_step,
            },
            "From the window of one output to that of the next.": {
                "WINDOW_ROW_STEP": self.rows.advance * self.row_step,
                "WINDOW_COLUMN_STEP": self.columns.advance * self.column_step,
            },
        }

    def spaced_as_source(self) -> "Patch":
        """So that one register tile reads it, and the source in place."""
        spare = self.source.access.pixel_step - self.channels
        return replace(self, spare_channels=spare, planar=self.planar and not spare)

    def cycles(self, rows: int, columns: int) -> float:
        """To gather all channels for a block of this many outputs."""
        width, depth = self.columns.length(columns), self.source.depth
        channels = depth.channels if depth else self.source.channels
        vectors = ceil_div(width, self.lanes)
        if feeders := self.source.feeders:
            each_pixel = sum(each.core.step_cycles / each.step_rows for each in feeders)
            return width * (self.rows.size(rows) * each_pixel + _FEEDING_CYCLES)
        line = {
            "planes": channels * (1.5 * vectors + 3),
            "strided_planes": channels * (vectors * min(self.source_step + 1, self.lanes * 3) + 4),
            "transposed": transposer_cycles(self.transposer, self.lanes, channels, width),
            "elements": 1.5 * width * channels,
            "run": 1.5 * width * channels / self.lanes,
            "pixels": 1.5 * width * ceil_div(channels, self.lanes),
        }[self.routine]
        if self.source.samples and self.routine == "transposed" and not self.planar:
            line = width * channels / (8 if self.weaves_planes else 1)
        if prologue := self.source.prologue:
            line *= 1 + chain_cycles(prologue.finish.vector_ops) / 1.5
        return (
            self.rows.size(rows)
            * self.columns.count
            * (line + 15)
            * (self.source.channels // channels)
        )


def plan_patch(
    source: PatchSource,
    strands: tuple[Strands, Strands],
    block: tuple[int, int],
    channels: int,
    planar: bool,
) -> Patch:
    """For blocks of at most this many rows, columns and channels."""
    return Patch(
        rows=strands[0],
        columns=strands[1],
        height=strands[0].length(block[0]),
        width=strands[1].length(block[1]),
        channels=channels,
        planar=planar or source.channels == 1,
        source=source,
    )
