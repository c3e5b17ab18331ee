"""Convolutions, transposed or not, as ordinary correlations.

A transposed convolution of stride s writes s phases of the output along each axis. Each phase is
an ordinary correlation with every s-th tap, so no inserted zero is ever multiplied. Neighbouring
phases that have the same window become more filters of one correlation, and its store shuffles.
In a volume, the slices that the depth's taps meet are more channels of each group.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import groupby, product
from typing import TYPE_CHECKING

from ...c_text import Constants
from ...expression import ceil_div, known
from ...graph.windows import Window
from ..arithmetic import FMA, REALS, Arithmetic, Real
from ..gather import DepthTaps, WindowAxis
from ..rescaling import Rescaling
from ..stage import Reach, Stepping
from .upsampled import Upsampled

if TYPE_CHECKING:
    from ...ops.convolution import Conv

_MOST_PHASES = 256


@dataclass(frozen=True)
class Axis(WindowAxis):
    """Step q reads from q * stride - pad_before, and writes from q * scale + first_phase - crop.

    It has no taps for phases that none reaches.
    """

    pad_before: int | str = 0  # "same" or "same_lower" where the call decides
    most_pad_after: int = 0
    first_tap: int = 0  # tap t of phase p is the user's first_tap + t * tap_step + p
    tap_step: int = 1
    scale: int = 1
    first_phase: int = 0
    phases: int = 1
    crop: int = 0
    short_phases: int = 0  # this many last phases lack the first tap; see `joined`
    steps: int | None = field(default=None, compare=False)  # where the spec fixes the size

    @property
    def odd_before(self) -> bool:
        """Whether an odd padding that the call decides has its extra pixel first."""
        return {"same": False, "same_lower": True}[str(self.pad_before)]

    @property
    def pad_range(self) -> tuple[int, int]:
        if isinstance(self.pad_before, int):
            return self.pad_before, self.pad_before
        totals = max(self.extent - self.stride, 0), self.extent - 1
        return (totals[0] + self.odd_before) // 2, (totals[1] + self.odd_before) // 2

    @property
    def is_point(self) -> bool:
        """One tap, which never lies outside the image."""
        return self.taps == 1 and self.pad_range == (0, 0) and self.most_pad_after <= 0

    @property
    def windows_touch_image(self) -> bool:
        return max(self.pad_range[1], self.most_pad_after) < self.extent

    @property
    def stepping(self) -> Stepping:
        return Stepping(self.scale, self.crop, self.first_phase, self.phases)

    def taps_of(self, phase: int) -> range:
        is_short = phase >= self.phases - self.short_phases
        return range(1 if is_short else 0, self.taps)

    def uses(self, steps: int) -> dict[int, list[tuple[int, int]]]:
        """For each input of this many steps, in order, the (step, tap) pairs that it serves."""
        uses: dict[int, list[tuple[int, int]]] = {}
        for step, tap in product(range(steps), range(self.taps)):
            uses.setdefault(step * self.stride + tap * self.dilation, []).append((step, tap))
        return dict(sorted(uses.items()))

    def reach(self, border: str) -> Reach:
        least, most = self.pad_range
        first, last = -most, self.extent - 1 - least
        if border != "constant":  # the bottom padding repeats rows this far back
            first = min(first, self.extent - 1 - most - 2 * self.most_pad_after)
        return Reach(self.stride, first, last, border)


@dataclass(frozen=True)
class Correlation:
    arithmetic: Arithmetic
    rows: Axis
    columns: Axis
    groups: int
    group_channels: int  # of all slices
    group_filters: int  # phases included
    border: str
    # Distances in the user's weights between input channels, and between rows and slices of taps.
    channel_weights: int
    row_weights: int
    slice_weights: int = 0
    slices: Axis = Axis(1)
    slices_apart: bool = False  # their taps are taps, and add no channels
    rescaling: Rescaling | None = None  # on integers
    upsampled: Upsampled | None = None
    stacks_rows: bool = False  # a word holds one channel's taps of several rows

    @property
    def real(self) -> Real:
        return REALS["float64" if self.arithmetic.sum_bits == 64 else "float32"]

    @property
    def headers(self) -> tuple[str, ...]:
        return self.rescaling.headers if self.rescaling else ()

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.rows, self.columns

    @property
    def gathers_slices(self) -> bool:
        """Whether a step reads any but its own slice, so that no core can read it in place."""
        return not self.slices_apart and (not self.slices.is_point or self.slices.stride > 1)

    @property
    def slice_channels(self) -> int:
        """Of a group, in the source."""
        return self.group_channels // (1 if self.slices_apart else self.slices.taps)

    @property
    def depth_taps(self) -> DepthTaps:
        axis = self.slices
        return DepthTaps(
            axis.taps, axis.stride, axis.dilation, axis.pad_before, self.slice_channels
        )

    def with_slices_apart(self) -> "Correlation":
        return replace(self, slices_apart=True, group_channels=self.slice_channels)

    @property
    def first_weight(self) -> int:
        """Of a filter's, in the user's array."""
        steps = (self.slices, self.slice_weights), (self.rows, self.row_weights), (self.columns, 1)
        return sum(axis.first_tap * step for axis, step in steps)

    @property
    def channels(self) -> int:
        return self.groups * self.group_channels

    @property
    def filters(self) -> int:
        return self.groups * self.group_filters

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps * (self.slices.taps if self.slices_apart else 1)

    @property
    def terms(self) -> int:
        """Products in each sum."""
        return self.taps * self.group_channels

    @property
    def words_span_columns(self) -> bool:
        """Whether a word may go on from one pixel's channels to the next one's."""
        has_gaps = self.group_channels % self.arithmetic.taps != 0
        return has_gaps and self.groups == 1 and self.columns.dilation == 1 < self.columns.taps

    @property
    def word_run(self) -> int:
        """Terms that lie side by side. Zeros fill up the last of their words."""
        if self.stacks_rows:
            return self.rows.taps
        return self.group_channels * (self.columns.taps if self.words_span_columns else 1)

    @property
    def words(self) -> int:
        """Multiplications for each sum."""
        return self.terms // self.word_run * ceil_div(self.word_run, self.arithmetic.taps)

    @property
    def has_short_phases(self) -> bool:
        return any(axis.short_phases for axis in self.axes)

    @property
    def skips_taps(self) -> bool:
        """Whether a weight of zero can't stand for a tap that a phase lacks: it could meet NaN."""
        return self.has_short_phases and not self.rescaling

    @property
    def summed_share(self) -> float:
        """The share of the products that is left once the missing taps are skipped."""
        if not self.skips_taps:
            return 1
        return math.prod(1 - axis.short_phases / (axis.phases * axis.taps) for axis in self.axes)

    @property
    def is_pointwise(self) -> bool:
        """Pixel for pixel, so that rows can be joined into one."""
        return all(a.is_point and a.stride == 1 and a.scale == 1 for a in (self.slices, *self.axes))

    @property
    def constants(self) -> Constants:
        values: dict[str, int | str] = {
            "CHANNELS": self.channels,
            "FILTERS": self.filters,
            "GROUPS": self.groups,
            "GROUP_CHANNELS": self.group_channels,
            "GROUP_FILTERS": self.group_filters,
            "TAPS": self.taps,
            "TERMS": self.terms,
            "BORDER": f"CG_{self.border.upper()}",
        }
        for way, axis in zip(("DOWN", "ACROSS"), self.axes, strict=True):
            values[f"TAPS_{way}"] = axis.taps
            values[f"STRIDE_{way}"] = axis.stride
            values[f"DILATION_{way}"] = axis.dilation
            values[f"WINDOW_{way}"] = axis.extent
            values[f"FULL_PHASES_{way}"] = axis.phases - axis.short_phases
        return {
            "The convolution.": values,
            **(self.depth_taps.constants if self.slices_apart else {}),
            **(self.rescaling.constants if self.rescaling else {}),
        }


def correlations(node: "Conv", rescaling: Rescaling | None = None) -> list[Correlation]:
    source, output = node.sources[0], node.output
    sizes = (output.height, output.width)
    depth = known(output.extents[0]) if output.rank == 3 else 1
    if node.transposed:
        if max(window.stride for window in (node.depth, *node.windows)) > _MOST_PHASES:
            raise node.origin.error("stride", f"must be at most {_MOST_PHASES} when transposed")
        rows, columns = map(_phase_axes, node.windows, sizes)
        slices = _phase_axes(node.depth, depth, joins=False)
        if (count := len(slices) * len(rows) * len(columns)) > _MOST_PHASES:
            raise node.origin.error(
                "dilation",
                f"with this stride it makes {count} different convolutions, "
                f"and the limit is {_MOST_PHASES}; use a smaller stride or no dilation",
            )
    else:
        rows, columns = ([_axis(w, size)] for w, size in zip(node.windows, sizes, strict=True))
        slices = [_axis(node.depth, depth)]
    group_outputs = output.channels // node.groups
    area = node.windows[0].kernel * node.windows[1].kernel
    return [
        Correlation(
            arithmetic=rescaling.arithmetic if rescaling else FMA[source.dtype],
            rescaling=rescaling,
            upsampled=node.upsampled,
            # A phase that no tap reaches has no terms.
            rows=down if deep.taps else replace(down, taps=0),
            slices=replace(deep, taps=max(deep.taps, 1)),
            columns=across,
            groups=node.groups,
            group_channels=source.channels // node.groups * max(deep.taps, 1),
            group_filters=group_outputs * down.phases * across.phases,
            border=node.border,
            channel_weights=area * node.depth.kernel * (group_outputs if node.transposed else 1),
            slice_weights=area,
            row_weights=node.windows[1].kernel,
        )
        for deep, down, across in product(slices, rows, columns)
    ]


def joined(node: "Conv", pieces: list[Correlation]) -> list[Correlation]:
    """The pieces of a transposed convolution as one, if their windows differ by just a first tap.
    A volume has one for each phase of its depth.

    Lanes over pixels leave those taps out. Winograd sums directly, without them, wherever they
    could matter. All integer cores take it, since a weight of zero is exact for them.
    """
    firsts = [next(alike) for _, alike in groupby(pieces, lambda piece: piece.slices)]
    is_regular = all(w.dilation == 1 and w.kernel >= w.stride for w in node.windows)
    if len(firsts) == len(pieces) or not is_regular or not all(piece.taps for piece in firsts):
        return []
    rows, columns = (
        replace(
            axis,
            phases=axis.scale,
            short_phases=axis.scale - axis.phases,
            steps=size and _steps(size, axis.crop, [0, axis.scale - 1], axis.scale),
        )
        for axis, size in zip(pieces[0].axes, (node.output.height, node.output.width), strict=True)
    )
    filters = node.output.channels // node.groups * rows.phases * columns.phases
    return [replace(piece, rows=rows, columns=columns, group_filters=filters) for piece in firsts]


def _axis(window: Window, size: int | None) -> Axis:
    padding = window.padding
    before, after = (padding, window.extent // 2) if isinstance(padding, str) else padding
    return Axis(window.kernel, window.stride, window.dilation, before, after, steps=size)


def _phase_axes(window: Window, size: int | None, joins: bool = True) -> list[Axis]:
    assert not isinstance(window.padding, str)
    scale, crop = window.stride, window.padding[0]
    # Input i and tap k meet at uncropped output i * scale + k * dilation.
    taps_of: list[list[int]] = [[] for _ in range(scale)]
    for tap in reversed(range(window.kernel)):
        taps_of[tap * window.dilation % scale].append(tap)

    def likeness(phase: int) -> tuple[int, ...]:
        taps = taps_of[phase]
        return (taps[0] - phase, *(t * window.dilation // scale for t in taps)) if taps else ()

    axes = []
    for _, alike in groupby(range(scale), likeness if joins else None):
        phases = list(alike)
        taps = taps_of[phases[0]]
        back = [tap * window.dilation // scale for tap in taps] or [0]
        steps_past_input = ceil_div(window.surplus + crop - phases[0], scale)
        # Without phases the crop is only less padding, and steps are pixels of the output.
        shift = crop if scale == 1 else 0
        axes.append(
            Axis(
                taps=len(taps),
                dilation=back[0] - back[1] if len(taps) > 1 else 1,
                pad_before=back[0] - shift,
                most_pad_after=steps_past_input - back[-1],
                first_tap=taps[0] if taps else 0,
                tap_step=taps[1] - taps[0] if len(taps) > 1 else 1,
                scale=scale,
                first_phase=phases[0],
                phases=len(phases),
                crop=crop - shift,
                steps=None if size is None else _steps(size, crop, phases, scale),
            )
        )
    return axes


def _steps(size: int, crop: int, phases: list[int], scale: int) -> int:
    return max(ceil_div(size + crop - phases[0], scale) - ceil_div(crop - phases[-1], scale), 1)
