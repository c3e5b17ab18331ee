"""Which of Winograd's tiles can be trusted: the numbers behind templates/conv/guard.h.j2.

Winograd errs in proportion to a filter's *load* on the tile: the sum over channels of the filter's
largest weight times the tile's largest input. An output may err by a thousandth of the same sum
over its own window. Every window holds a *probe* of a few pixels, so a tile is safe if, for every
filter, the load on the tile is within some ratio of the load on each probe. The survey
of a tile holds its inputs' part in those sums.

Trying every filter costs several percent, so one *envelope* of them all is tried first. By
Cauchy-Schwarz, a filter's load is at most a norm of its weights times sqrt(sum of upper x input^2);
`lower` is, for each channel, the least of any filter's allowed weight over that norm.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...expression import ceil_div, round_up
from ...targets import CACHE_LINE
from .correlation import Axis, Correlation
from .toom_cook import Transform, error_gain

Pixel = tuple[int, int]  # a row, of all its slices, and a column of the tile

_WINDOW_BOUNDS = {"float32": 1e-3, "float64": 1e-12}
# Roundings of the load, for each unit of error gain. A search for the worst weights and inputs
# found four fifths of this.
_ROUNDINGS_PER_GAIN = 24
_LARGEST_RATIO = 64
_LONG_ROW = 7  # taps, from which a probe of four pixels in a row still serves several outputs
_WORST_TAPS = 1.5  # the variance of their errors, over that of equal taps of the same norm


@dataclass(frozen=True)
class Overlap:
    """Along one axis: inputs that the windows of some neighbouring outputs all hold."""

    inputs: range
    error_gain: float  # of the worst of those outputs


@dataclass(frozen=True)
class Guard:
    """The fields of `cg_guard_plan`, which explains them, that don't come from the packing."""

    quads: tuple[tuple[Pixel, ...], ...]
    slacks: tuple[float, ...]
    ratio: float
    negligible_load: float
    tap_share: float
    group_vectors: int
    envelope_channels: int
    bytes: int  # of the packed memory


def _overlaps(axis: Axis, transform: Transform, length: int, is_alone: bool) -> list[Overlap]:
    first_tap = 1 if axis.short_phases else 0
    taps = transform.taps - first_tap
    stride = transform.stride
    served = max(taps - length, 0) // stride + 1  # so that an overlap is that many inputs long
    if taps == 2 and stride == 1 and not is_alone:  # the other axis adds a pixel to the probe
        served = 2
    overlaps = []
    for first in range(0, transform.outputs, served):
        last = min(first + served, transform.outputs) - 1
        inputs = range(last * stride + first_tap, first * stride + transform.taps)
        overlaps.append(Overlap(inputs[:length], max(transform.error_gains[first : last + 1])))
    return overlaps


def plan_guard(conv: Correlation, transforms: tuple[Transform, ...], lanes: int) -> Guard:
    """The transforms are those deep, down and across."""
    is_row = conv.taps == conv.columns.taps
    lengths = (1, 1, 4) if is_row and conv.taps >= _LONG_ROW else (1, 2, 2)
    axes = zip((conv.slices, *conv.axes), transforms, lengths, strict=True)
    overlaps = list(product(*(_overlaps(*axis, is_row) for axis in axes)))
    worst, (depth, height, width) = error_gain(*transforms), (each.inputs for each in transforms)
    probes = [
        tuple((s * height + y, x) for s, y, x in product(*(each.inputs for each in overlap)))
        for overlap in overlaps
    ]
    slacks = (worst / math.prod(each.error_gain for each in overlap) for overlap in overlaps)
    pixels = set(product(range(depth * height), range(width)))
    others = tuple(sorted(pixels.difference(*probes)))
    quads = (*probes, *(others[first : first + 4] for first in range(0, len(others), 4)))
    roundings, rounding = worst * _ROUNDINGS_PER_GAIN, float(np.finfo(conv.real.dtype).epsneg)
    vectors = ceil_div(conv.group_filters, lanes)
    slots = conv.groups * vectors * lanes
    envelope_channels = round_up(conv.channels, lanes) if conv.groups == 1 else 0
    elements = slots * (conv.group_channels + 3) + 2 * envelope_channels  # three for each filter
    return Guard(
        quads=tuple((quad * 4)[:4] for quad in quads),  # a pixel may be named again
        slacks=tuple(math.floor(slack * 1000) / 1000 for slack in slacks),
        ratio=min(_WINDOW_BOUNDS[conv.real.dtype] / (roundings * rounding), _LARGEST_RATIO),
        negligible_load=1 / (4 * roundings),
        tap_share=_WORST_TAPS / conv.taps,
        group_vectors=vectors,
        envelope_channels=envelope_channels,
        bytes=CACHE_LINE + elements * conv.real.bytes,
    )
