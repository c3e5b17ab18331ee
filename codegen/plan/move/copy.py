"""Copies: of some channels, rows and columns, with a border, or into the other layout."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...c_text import Constants
from ...expression import Integer, evaluate, symbol
from ...graph.nodes import Border, Footprint, ImageAxes, Node, picked
from ...targets import Target
from ..lowering import Lowering
from ..runs import Runs
from ..stage import WHOLE, Grain, Reach, Source, Stage, streaming_grain
from ..views import Access
from .core import Move
from .weave import (
    Pattern,
    Weave,
    copies_well,
    fits,
    plan_plane_weaves,
    plan_record_weave,
    plan_weaves,
)

SIZE = "size"  # the symbol for the source's extent, in a picking's start
_NARROWEST_VECTOR = 16
_ROWS_AT_ONCE = 128
_MOST_WOVEN_PLANES = 8  # of elements that vectors can be transposed for


@dataclass(frozen=True)
class Picking:
    """Along one axis, output i is input start + i * step, or the border where there is none."""

    start: Integer = 0
    step: int = 1
    most_after: int = 0  # outputs past the input's end

    def reach(self, border: Border) -> Reach:
        if not isinstance(self.start, int) or self.step < 0:
            return WHOLE
        mirrored = 2 * self.most_after if border != "constant" else 0
        return Reach(self.step, self.start - mirrored, self.start, border)


@dataclass(frozen=True, kw_only=True)
class Copy(Node):
    takes_views = True

    axes: tuple[Picking, ...] = ()  # none where each pixel stays in its place
    depth: Picking | None = None  # of a volume, once `axes` are those of its slices
    channels: Sequence[int] | None = None  # of the source; None for all of them
    border: Border = "constant"
    fill: float = 0

    @property
    def is_separable(self) -> bool:  # type: ignore[override]
        """One stage does a volume, if its slices come in order."""
        return len(self.axes) < 3 or self.axes[0].reach(self.border) == WHOLE

    def along(self, axes: ImageAxes) -> Self:
        if not self.axes:
            return self
        depth = None if self.is_separable else self.axes[0]
        return replace(self, axes=picked(self.axes, axes, Picking()), depth=depth)

    @property
    def _pickings(self) -> tuple[Picking, ...]:
        return (*self.axes, self.depth) if self.depth else self.axes

    def as_second_half(self) -> Self:
        return replace(self, channels=None)

    @property
    def _keeps_pixels(self) -> bool:
        unmoved = all((axis.start, axis.step) == (0, 1) for axis in self._pickings)
        return unmoved and self.output.extents == self.sources[0].extents

    @property
    def first_channels(self) -> tuple[int, ...] | None:
        channels = self.channels or (0,)
        return (-channels[0],) if self._keeps_pixels and _is_run(channels) else None

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        picking = self.axes[axis] if self.axes else Picking()
        before, after = self.extents_along(axis, sizes)
        start = evaluate(picking.start, {SIZE: before})
        if picking.step < 0 or (self.border == "wrap" and after > before):
            return None
        return Footprint(picking.step, start, start)

    def lower(self, lowering: Lowering) -> list[Stage]:
        (source,), output = self.sources, self.output
        read, written = lowering.view(source), lowering.view(output)
        place = (read.channels.start - written.channels.start,)
        if read.buffer == written.buffer and self.first_channels == place:
            return []
        accesses = lowering.access(source), lowering.access(output)
        if source.channels == 1 and not written.planar:  # one plane is interleaved too
            accesses = replace(accesses[0], channel_step=1), accesses[1]
        if accesses[0].planar != written.planar and output.channels > 1:
            core: Move = _transposing(*accesses, output.channels, lowering.target)
        else:
            core = copying(
                *accesses,
                self.channels or range(source.channels),
                lowering.target,
                axes=None if self._keeps_pixels else self.axes,
                depth=self.depth,
                border=self.border,
                fill=np.array(self.fill, output.dtype).tobytes(),
            )
        sources = (Source(source, *(axis.reach(self.border) for axis in self._pickings)),)
        return [Stage(ops=(self.name,), core=core, sources=sources, output=output)]


@dataclass(frozen=True, kw_only=True)
class Copying(Move):
    template = "move/copy.c.j2"

    source: Access
    output: Access
    channels: Sequence[int]  # of the source
    axes: tuple[Picking, ...] | None  # None where each pixel stays in its place
    depth: Picking | None
    border: Border
    fill: bytes  # one element
    pixel_weave: Weave | None  # picks one pixel's channels, from the lowest on
    reversals: tuple[tuple[int, Weave], ...]  # each turns round so many pixels, the most first

    @property
    def may_feed(self) -> bool:
        return not self.axes

    @property
    def is_run(self) -> bool:
        return _is_run(self.channels)

    @property
    def pixel_elements(self) -> int:
        """That are copied, in one plane."""
        return 1 if self.planar else self.output_channels

    @property
    def source_step(self) -> int:
        """Bytes of the source from one pixel of the output to the next."""
        return self.source.pixel_bytes * (self.axes[-1].step if self.axes else 1)

    @property
    def is_contiguous(self) -> bool:
        run_bytes = self.pixel_elements * self.element_bytes
        in_order = self.planar or self.is_run
        return in_order and self.source_step == self.output.pixel_bytes == run_bytes

    @property
    def constants(self) -> Constants:
        values: dict[str, int | str] = {
            "ELEMENT_BYTES": self.element_bytes,
            "PIXEL_ELEMENTS": self.pixel_elements,
            "FIRST_CHANNEL": min(self.channels),
            "SOURCE_PIXEL_BYTES": self.source.pixel_bytes,
            "FROM_STEP": self.source_step,
            "TO_STEP": self.output.pixel_bytes,
            "STRIDE_DOWN": self.axes[0].step if self.axes else 1,
            "BORDER": f"CG_{self.border.upper()}",
            "BORDER_STEP": {"replicate": 0, "wrap": 1}.get(self.border, -1),
            "ROWS_AT_ONCE": _ROWS_AT_ONCE,
        }
        if self.depth:
            values |= {"FRONT": str(self.depth.start), "STRIDE_DEEP": self.depth.step}
        return {"What is copied of a pixel. Steps are bytes from one to the next.": values}

    @property
    def runs(self) -> Runs:
        planes = self.output_channels if self.planar else 1
        is_all = planes == 1 or self.channels == range(planes)
        return Runs((self.source,), self.output, planes, planes_alike=is_all)

    @property
    def grain(self) -> Grain:
        return self.runs.grain

    def describe(self) -> dict[str, object]:
        weave = self.reversals[0][1] if self.reversals else self.pixel_weave
        if weave and not self.weaves:
            return {"core": "vector shuffles", **weave.describe()}
        return super().describe()


def copying(
    source: Access,
    output: Access,
    channels: Sequence[int],
    target: Target,
    axes: tuple[Picking, ...] | None = None,
    depth: Picking | None = None,
    border: Border = "constant",
    fill: bytes = b"",
) -> Copying:
    size, planar = np.dtype(source.dtype).itemsize, source.planar and output.planar
    picked = [0] if source.planar else list(channels)
    record = source.pixel_step * (axes[-1].step if axes else 1)
    weaves, pixel_weave = tuple[Weave, ...](), None
    if _is_run(picked):
        is_quick = record == len(picked) or copies_well(len(picked) * size, target)
    else:
        first = min(picked)
        order = (channel - first for channel in picked)
        pixel = Pattern.of(size, [max(picked) + 1 - first], [len(picked)], order)
        pixel_weave = plan_record_weave(pixel, target)
        is_wide = pixel_weave is not None and pixel_weave.vector_bytes == target.vector_bytes
        is_quick = is_wide and copies_well(len(picked) * size, target)
    is_woven = not is_quick and output.pixel_step == len(picked)
    if is_woven and record > 0 and fits(record * size, target):
        weaves = plan_weaves(Pattern.of(size, [record], [len(picked)], picked), None, target)
    return Copying(
        planar=planar,
        element_bytes=size,
        output_channels=len(channels),
        weaves=weaves,
        source=source,
        output=output,
        channels=channels,
        axes=axes,
        depth=depth,
        border=border,
        fill=fill,
        pixel_weave=pixel_weave,
        reversals=_reversals(size, -record, picked, target) if is_woven and record < 0 else (),
    )


def _reversals(
    size: int, record: int, picked: list[int], target: Target
) -> tuple[tuple[int, Weave], ...]:
    """For pixels that share a vector in the source, where they lie `record` elements apart."""
    found = {}
    for vector_bytes in (target.vector_bytes, _NARROWEST_VECTOR):
        pixels = vector_bytes // math.gcd(vector_bytes, len(picked) * size)
        if 2 * record * size <= vector_bytes:
            order = [x * record + channel for x in reversed(range(pixels)) for channel in picked]
            pattern = Pattern.of(size, [max(order) + 1], [len(order)], order)
            found[pixels] = plan_record_weave(pattern, target)
    return tuple((pixels, weave) for pixels, weave in found.items() if weave)


@dataclass(frozen=True, kw_only=True)
class Transposing(Move):
    """From one layout to the other. `planar` is the output's."""

    template = "move/transpose.c.j2"

    runs: Runs

    @property
    def pixel_step(self) -> int:
        return max(self.runs.sources[0].pixel_step, self.runs.output.pixel_step)

    @property
    def streams(self) -> list[Integer]:
        """Of its weaves, outputs first."""
        planes = [symbol("planes") + symbol("pitch") * n for n in range(self.output_channels)]
        return [*planes, symbol("pixels")] if self.planar else [symbol("pixels"), *planes]

    @property
    def constants(self) -> Constants:
        return {
            "The elements of a pixel, and from one pixel to the next.": {
                "CHANNELS": self.output_channels,
                "ELEMENT_BYTES": self.element_bytes,
                "PIXEL_STEP": self.pixel_step,
            }
        }

    @property
    def headers(self) -> tuple[str, ...]:
        return (*super().headers, "simd/math.h.j2", "simd/rearrange.h.j2")

    @property
    def grain(self) -> Grain:
        return streaming_grain(self.element_bytes)


def _transposing(source: Access, output: Access, channels: int, target: Target) -> Transposing:
    size, weaves = np.dtype(source.dtype).itemsize, tuple[Weave, ...]()
    is_dense = source.is_dense(channels) and output.is_dense(channels)
    if is_dense and channels <= (_MOST_WOVEN_PLANES if size == 4 else target.registers):
        weaves = plan_plane_weaves(size, channels, output.planar, target)
    return Transposing(
        planar=output.planar,
        element_bytes=size,
        output_channels=channels,
        weaves=weaves,
        runs=Runs((source,), output, planes=1, planes_alike=False),
    )


def _is_run(channels: Sequence[int]) -> bool:
    return all(channel == channels[0] + place for place, channel in enumerate(channels))
