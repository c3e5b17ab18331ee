"""pixel_shuffle, pixel_unshuffle and upsample.

All move elements between a deep tensor, which has the many channels, and a wide one, which has
the many pixels. A step is one row of the deep tensor and `rows` rows of the wide one.
An upsample is a shuffle that takes the whole block from the same deep channel.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, Self

import numpy as np

from ...c_text import Constants
from ...expression import Integer, ceil_div, symbol
from ...graph.nodes import Footprint, ImageAxes, Node, Sides, picked
from ...targets import CACHE_LINE, Target
from ..lowering import Lowering
from ..stage import Grain, Reach, Source, Stage, Stepping, streaming_grain
from .core import Move
from .weave import (
    LONG_ROW,
    MOST_VECTORS,
    Pattern,
    Weave,
    copies_well,
    fits,
    plan_weaves,
)

_MOST_STREAMS = 4  # each holds one of the few write-combining buffers
_OVERFLOW = 1.25  # input and output of this many times the last cache gain nothing from it
_NARROWEST_VECTOR = 16
_MANY_BLOCKS = 3  # in a row; with fewer, the overlap of the last one matters
_ROW_START = 12  # instructions that find a row and enter its loop
_STAGED_BYTES = 8192  # a quarter of L1

Mode = Literal["crd", "dcr", "repeat"]


def deep_steps(mode: Mode, rows: int, columns: int, channels: int) -> tuple[int, int, int]:
    """From one deep channel to that of the next wide channel, row and column."""
    return {
        "crd": (rows * columns, columns, 1),
        "dcr": (1, columns * channels, channels),
        "repeat": (1, 0, 0),
    }[mode]


@dataclass(frozen=True, kw_only=True)
class Shuffle(Node):
    is_separable = True

    scale: Sides
    mode: Mode
    inverse: bool

    def along(self, axes: ImageAxes) -> Self:
        return replace(self, scale=picked(self.scale, axes, 1))

    @property
    def takes_depth_first(self) -> bool:
        """Among the deep tensor's channels, depth is the slowest of the three."""
        return self.mode == "repeat" or (self.mode == "crd") == self.inverse

    @property
    def channels_halfway(self) -> int:
        channels, (deep, *others) = self.sources[0].channels, self.scale
        if self.mode == "repeat":
            return channels
        block = deep if self.takes_depth_first else math.prod(others)
        return channels * block if self.inverse else channels // block

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        scale = self.scale[axis]
        return Footprint(scale, 0, scale - 1) if self.inverse else Footprint(Fraction(1, scale))

    def lower(self, lowering: Lowering) -> list[Stage]:
        planar = all(lowering.view(tensor).planar for tensor in (*self.sources, self.output))
        return [_stage(self, planar, lowering.target)]


@dataclass(frozen=True, kw_only=True)
class Shuffling(Move):
    template = "move/shuffle.c.j2"

    inverse: bool
    mode: Mode
    rows: int
    columns: int
    channels: int  # of the wide tensor
    strip_pixels: int  # deep pixels that a planar tensor moves as one piece of work
    across_channels: bool = False  # the weaves' record is not a pixel, but a channel of one
    streams_from: int | None = None  # bytes of output, from which stores go past the caches
    stages_below: int = 0  # bytes of a deep row; shorter ones that adjoin are woven as one
    staged_width: int | None = None  # of those, if it is known
    step_weave: Weave | None = None  # for short rows that adjoin; its record is a step

    @property
    def streaming_weave(self) -> Weave:
        """One block at a time, so that each line is complete before the next is begun."""
        return self.weaves[0].longer or self.weaves[0].half or self.weaves[0]

    @property
    def repeats(self) -> bool:
        return self.mode == "repeat"

    @property
    def channels_last(self) -> bool:
        """Among the deep channels."""
        return {"crd": False, "dcr": True, "repeat": True}[self.mode]

    @property
    def rows_at_once(self) -> int:
        """In the plain loops. Where they only do what is too short to weave, one will do."""
        most = _MOST_STREAMS if self.channels_last and not self.weaves else 1
        return max(count for count in range(1, most + 1) if self.rows % count == 0)

    @property
    def strides(self) -> tuple[int, int, int]:
        return deep_steps(self.mode, self.rows, self.columns, self.channels)

    @property
    def block(self) -> list[tuple[int, int]]:
        return [(i, j) for i in range(self.rows) for j in range(self.columns)]

    @property
    def depth(self) -> int:
        """Deep channels for each wide one."""
        return 1 if self.repeats else self.rows * self.columns

    @property
    def run_pixels(self) -> int:
        """Wide pixels in a row that are one run in the deep tensor too, with channels last."""
        return 1 if self.repeats else self.columns

    def to_and_from(self, deep: str | list[Integer], wide: str | list[Integer]) -> str:
        """The arguments of a copy or a weave, from an address or some streams of each tensor."""
        sides = [[symbol(side)] if isinstance(side, str) else side for side in (deep, wide)]
        to, source = sides if self.inverse else reversed(sides)
        return ", ".join(map(str, (*to, *source)))

    def deep_rows(self, first: str) -> list[Integer]:
        """The planes' rows that one wide row interleaves."""
        return [symbol(first) + symbol("pitch") * j for j in range(self.columns)]

    @property
    def deep_planes(self) -> list[Integer]:
        """Those of a whole step."""
        _, row, column = self.strides
        planes = [i * row + j * column for i, j in self.block] if self.planar else [0]
        return [symbol("first") + symbol("deep.plane_pitch") * plane for plane in planes]

    @property
    def wide_rows(self) -> list[Integer]:
        return [symbol(f"wide{i}") for i in range(self.rows)]

    @property
    def wide_pixels(self) -> list[Integer]:
        """Of the step that starts `at` bytes into each row."""
        pixel = symbol("WIDE_PIXEL_BYTES")
        return [symbol(f"wide{i}") + symbol("at") + pixel * j for i, j in self.block]

    @property
    def constants(self) -> Constants:
        size, (channel, row, column) = self.element_bytes, self.strides
        return {
            "A deep pixel stands for ROWS x COLUMNS wide ones.": {
                "ROWS": self.rows,
                "COLUMNS": self.columns,
                "CHANNELS": self.channels,
                "ELEMENT_BYTES": size,
                "WIDE_PIXEL_BYTES": size * (1 if self.planar else self.channels),
                "DEEP_PIXEL_BYTES": size * (1 if self.planar else self.channels * self.depth),
                "RUN_PIXELS": self.run_pixels,
                "ROWS_AT_ONCE": self.rows_at_once,
                "STRIP_PIXELS": self.strip_pixels,
                "STAGES_BELOW": self.stages_below,
                "STAGED_BYTES": _STAGED_BYTES,
                "STREAMS_FROM_BYTES": self.streams_from or 0,
            },
            "Deep channels from one wide channel, row and column to the next.": {
                "CHANNEL_STEP": channel,
                "ROW_STEP": row,
                "COLUMN_STEP": column,
            },
        }

    @property
    def scratch_bytes(self) -> int:
        return _STAGED_BYTES + self.rows * CACHE_LINE if self.stages_below else 0

    def describe(self) -> dict[str, object]:
        return super().describe() | (self.step_weave.describe() if self.step_weave else {})

    @property
    def step_cycles(self) -> float:
        return super().step_cycles * (1 if self.inverse else self.rows * self.columns)

    @property
    def grain(self) -> Grain:
        if self.planar:
            return streaming_grain(self.element_bytes, self.channels)
        return streaming_grain(self.depth * self.channels * self.element_bytes)


def _stage(node: Shuffle, planar: bool, target: Target) -> Stage:
    source, (rows, columns) = node.sources[0], node.scale
    inverse = node.inverse
    deep, wide = (node.output, source) if inverse else (source, node.output)
    orders_agree = wide.channels == 1 or rows * columns == 1
    core = Shuffling(
        planar=planar,
        element_bytes=source.element_bytes,
        output_channels=node.output.channels,
        weaves=(),
        inverse=inverse,
        mode="dcr" if node.mode == "crd" and orders_agree else node.mode,
        rows=rows,
        columns=columns,
        channels=wide.channels,
        strip_pixels=target.cpu.l2_bytes // 4 // (rows * columns * source.element_bytes),
    )
    core = (_planar if planar else _interleaved)(core, deep.width, target)
    core = replace(core, step_weave=_step_weave(core, deep.height, deep.width, target))
    if _can_stream(core, target):
        output_share = rows * columns / (rows * columns + core.depth)
        core = replace(core, streams_from=int(_OVERFLOW * target.cpu.l3_bytes * output_share))
    if inverse:
        sources = (Source(source, Reach(rows, 0, rows - 1), Reach(columns, 0, columns - 1)),)
        return Stage(ops=(node.name,), core=core, sources=sources, output=node.output)
    return Stage(
        ops=(node.name,),
        core=core,
        sources=(Source(source),),
        output=node.output,
        rows=Stepping(rows, phases=rows),
        columns=Stepping(columns, phases=columns),
    )


def _weaves(
    core: Shuffling, pattern: Pattern, count: int | None, target: Target
) -> tuple[Weave, ...]:
    return plan_weaves(pattern.inverse() if core.inverse else pattern, count, target)


def _planar(core: Shuffling, width: int | None, target: Target) -> Shuffling:
    """A wide row interleaves `columns` deep rows."""
    if core.columns > MOST_VECTORS:
        return core
    columns = core.columns
    pattern = Pattern.of(core.element_bytes, [1] * columns, [columns], range(columns))
    if (
        width or 1
    ) * core.element_bytes < _NARROWEST_VECTOR and core.rows * columns <= MOST_VECTORS:
        core, width = replace(core, stages_below=_NARROWEST_VECTOR, staged_width=width), None
    return replace(core, weaves=_weaves(core, pattern, width, target))


def _interleaved(core: Shuffling, width: int | None, target: Target) -> Shuffling:
    """A deep pixel is dealt out to `rows` wide rows."""
    size, block = core.element_bytes, core.rows * core.columns
    run = core.columns * core.channels
    if core.channels_last and copies_well(core.run_pixels * core.channels * size, target):
        return core
    by_pixel: tuple[Weave, ...] = ()
    if fits(core.rows * run * size, target):
        order = _deep_channels(core).ravel()
        pattern = Pattern.of(size, [core.depth * core.channels], [run] * core.rows, order)
        by_pixel = _weaves(core, pattern, width, target)
    if core.channels_last or block > MOST_VECTORS:
        return replace(core, weaves=by_pixel)
    # In crd order a pixel is a matrix to transpose, which can be done some channels at a time.
    pattern = Pattern.of(size, [block], [1] * block, range(block))
    by_channel = _weaves(core, pattern, core.channels, target)
    pixels = width or LONG_ROW
    if by_channel and (
        not by_pixel
        or pixels * by_channel[0].cost(core.channels, target) < by_pixel[0].cost(pixels, target)
    ):
        return replace(core, weaves=by_channel, across_channels=True)
    return replace(core, weaves=by_pixel)


def _step_weave(
    core: Shuffling, height: int | None, width: int | None, target: Target
) -> Weave | None:
    if width is None:
        return None
    size, block = core.element_bytes, core.rows * core.columns
    channels = 1 if core.planar else core.channels
    shortest_row = width * size * (1 if core.planar else core.columns * channels)
    step = width * block * channels
    fills_vectors = shortest_row >= 2 * target.vector_bytes or copies_well(shortest_row, target)
    if core.weaves and not core.planar and not core.across_channels:
        fills_vectors &= width >= _MANY_BLOCKS * core.weaves[0].records
    if fills_vectors or not fits(step * size, target):
        return None
    if core.planar:
        order = np.arange(step).reshape(core.rows, core.columns, width).transpose(0, 2, 1)
        pattern = Pattern.of(size, [width] * block, [step], order.ravel())
    else:
        pixels = np.arange(width).reshape(1, width, 1, 1) * core.depth * channels
        order = pixels + _deep_channels(core)[:, np.newaxis]
        pattern = Pattern.of(size, [width * core.depth * channels], [step], order.ravel())
    weave = next(iter(_weaves(core, pattern, height, target)), None)
    if weave and core.weaves and not core.across_channels:
        steps, rows = height or LONG_ROW, core.rows if core.planar else 1
        other = steps * rows * (core.weaves[0].cost(width, target) + _ROW_START)
        if core.stages_below:
            copies = steps * ceil_div(width * core.columns * size, target.vector_bytes)
            other = rows * (core.weaves[0].cost(steps * width, target) + 2 * copies)
        if other < weave.cost(steps, target):
            return None
    return weave


def _can_stream(core: Shuffling, target: Target) -> bool:
    """x86 reads a line before it writes it, unless told not to. Arm cores notice by themselves."""
    if target.machine != "x86_64" or not core.weaves or core.across_channels:
        return False
    weave = core.streaming_weave
    whole_vectors = all(
        weave.records * size % weave.vector_bytes == 0 for size in weave.output_bytes
    )
    return whole_vectors and weave.vector_bytes >= 16 and len(weave.output_bytes) <= _MOST_STREAMS


def _deep_channels(core: Shuffling) -> np.typing.NDArray[np.int_]:
    """The deep channel of each row, column and wide channel."""
    i, j, c = np.indices((core.rows, core.columns, core.channels))
    channel, row, column = core.strides
    return np.asarray(c * channel + i * row + j * column)
