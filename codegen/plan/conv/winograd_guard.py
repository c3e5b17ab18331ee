"""Which of Winograd's tiles can be trusted: the numbers behind templates/conv/winograd_guard.c.j2.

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

from ...c_text import Constants
from ...expression import ceil_div, round_up
from .correlation import Axis, Correlation
from .toom_cook import Transform, error_gain

Pixel = tuple[int, int]  # a row and a column of the tile

_WINDOW_BOUNDS = {"float32": 1e-3, "float64": 1e-12}
# Roundings of the load, for each unit of error gain. A search for the worst weights and inputs
# found four fifths of this.
_ROUNDINGS_PER_GAIN = 24
_LARGEST_RATIO = 64
_WORST_TAPS = 1.5  # the variance of their errors, over that of equal taps of the same norm
_MOST_PARTIAL_SUMS = 4


@dataclass(frozen=True)
class Overlap:
    """Along one axis: inputs that the windows of some neighbouring outputs all hold."""

    inputs: range
    error_gain: float  # of the worst of those outputs


@dataclass(frozen=True)
class Probe:
    pixels: tuple[Pixel, ...]
    slack: float  # how much less its outputs err than the tile's worst


@dataclass(frozen=True)
class Guard:
    """A survey has rows of channels: the tile's peaks, the least probe's, then each probe's."""

    largest_safe_product = 1e22  # of an input and a weight; past it, the transforms might overflow
    largest_share_of_a_tap = 0.55
    # Channels this near a filter's heaviest may give like terms, whose errors add up.
    likeness = 0.9
    free_like_terms = 5

    probes: tuple[Probe, ...]
    other_pixels: tuple[Pixel, ...]
    ratio: float  # the most that a tile's load may be, over a probe's
    negligible_load: float  # as a share of the bias: its error is lost when the two are added
    group_vectors: int  # of filters
    partial_sums: int  # of a load, made at once, to hide latency
    envelope_channels: int
    tap_share: float  # a channel's squared weights, times this, err as its peak squared would
    smallest_normal: float
    elements: int  # of the packed weights

    @property
    def has_envelope(self) -> bool:
        return self.envelope_channels > 0

    @property
    def constants(self) -> Constants:
        return {
            "The guard, which sums a tile directly if the transforms could err too much.": {
                "PROBES": len(self.probes),
                "GROUP_VECTORS": self.group_vectors,
                "PARTIAL_SUMS": self.partial_sums,
                "ENVELOPE_CHANNELS": self.envelope_channels,
                "RATIO_OF_ONE_TERM": self.ratio * self.free_like_terms,
                "FREE_LIKE_TERMS": self.free_like_terms,
                "LIKENESS": self.likeness,
                "NEGLIGIBLE_LOAD": self.negligible_load,
                "TAP_SHARE": self.tap_share,
                "LARGEST_SHARE_OF_A_TAP": self.largest_share_of_a_tap,
                "LARGEST_SAFE_PRODUCT": self.largest_safe_product,
                "SMALLEST_NORMAL": self.smallest_normal,
            }
        }


def _overlaps(axis: Axis, transform: Transform) -> list[Overlap]:
    first_tap = 1 if axis.short_phases else 0
    taps = transform.taps - first_tap
    stride = transform.stride
    served = max(taps - 2, 0) // stride + 1  # so that an overlap is two inputs long
    if taps == 2 and stride == 1:  # where it can be
        served = 2
    overlaps = []
    for first in range(0, transform.outputs, served):
        last = min(first + served, transform.outputs) - 1
        inputs = range(last * stride + first_tap, first * stride + transform.taps)
        overlaps.append(Overlap(inputs[:2], max(transform.error_gains[first : last + 1])))
    return overlaps


def plan_guard(conv: Correlation, transforms: tuple[Transform, Transform], lanes: int) -> Guard:
    overlaps = list(product(*map(_overlaps, conv.axes, transforms)))
    worst = error_gain(*transforms)
    probes = tuple(
        Probe(
            tuple(product(down.inputs, across.inputs)),
            math.floor(worst / (down.error_gain * across.error_gain) * 1000) / 1000,
        )
        for down, across in overlaps
    )
    pixels = set(product(range(transforms[0].inputs), range(transforms[1].inputs)))
    others = tuple(sorted(pixels.difference(*(probe.pixels for probe in probes))))
    limits = np.finfo(conv.real.dtype)
    roundings, rounding = worst * _ROUNDINGS_PER_GAIN, float(limits.epsneg)
    vectors = ceil_div(conv.group_filters, lanes)
    slots = conv.groups * vectors * lanes
    envelope_channels = round_up(conv.channels, lanes) if conv.groups == 1 else 0
    return Guard(
        probes=probes,
        other_pixels=others,
        ratio=min(_WINDOW_BOUNDS[conv.real.dtype] / (roundings * rounding), _LARGEST_RATIO),
        negligible_load=1 / (4 * roundings),
        group_vectors=vectors,
        partial_sums=max(
            n for n in range(1, _MOST_PARTIAL_SUMS + 1) if conv.group_channels % n == 0
        ),
        envelope_channels=envelope_channels,
        tap_share=_WORST_TAPS / conv.taps,
        smallest_normal=float(limits.smallest_normal),
        # For each filter its peaks and three numbers; the envelope; three numbers for the layer.
        elements=slots * (conv.group_channels + 3) + 2 * envelope_channels + 3,
    )
