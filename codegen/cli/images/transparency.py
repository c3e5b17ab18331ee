"""Keeps hidden colour from a kernel, and takes the mask round it."""

import math
from dataclasses import dataclass

import numpy as np

from ...runtime.weights import Array
from .picture import white
from .placement import Placement

_AHEAD, _BEHIND, _ALL = slice(1, None), slice(None, -1), slice(None)
_NEIGHBOURS = [
    ((_ALL, _AHEAD), (_ALL, _BEHIND)),
    ((_ALL, _BEHIND), (_ALL, _AHEAD)),
    ((_AHEAD, _ALL), (_BEHIND, _ALL)),
    ((_BEHIND, _ALL), (_AHEAD, _ALL)),
]


def replace_hidden(colour: Array, visible: Array) -> None:
    """Gives each hidden pixel the colour of a visible one nearby, in place.

    Unlike premultiplying, this suits kernels that are not linear. Colours spread by one pixel,
    then likewise among every second pixel, and so on.
    """
    if visible.all():
        return
    if not visible.any():
        colour[...] = 0
        return
    known = visible.copy()
    for here, beside in _NEIGHBOURS:
        reached = known[beside] & ~known[here]
        colour[here][reached] = colour[beside][reached]
        known[here] |= reached
    coarse = colour[::2, ::2].copy()
    replace_hidden(coarse, known[::2, ::2])
    for top, left in np.ndindex(2, 2):
        unknown = ~known[top::2, left::2, None]
        height, width, _ = unknown.shape
        np.copyto(colour[top::2, left::2], coarse[:height, :width], where=unknown)


@dataclass(frozen=True)
class _Taps:
    """For each output pixel of an axis, the input pixels under it and the share of each."""

    pixels: Array
    shares: Array


class Mask:
    """The input's alpha, as it lies under the output."""

    def __init__(self, alpha: Array, placements: list[Placement], size: tuple[int, int]) -> None:
        self._alpha = alpha
        self._rows, self._columns = map(_taps, placements, alpha.shape, size)

    def opacity(self, rows: slice) -> Array:
        """From 0 to 1, with an axis for the channel."""
        down = zip(self._rows.pixels[:, rows], self._rows.shares[:, rows], strict=True)
        lines: Array = np.sum([self._alpha[at] * share[:, None] for at, share in down], axis=0)
        across = zip(self._columns.pixels, self._columns.shares, strict=True)
        mixed: Array = np.sum([lines[:, at] * share for at, share in across], axis=0)
        return np.clip(mixed[..., None] / white(self._alpha.dtype), 0, 1)


def _taps(placement: Placement, input_size: int, output_size: int) -> _Taps:
    # The mean over a whole input pixel interpolates linearly, and over less it repeats pixels.
    width = max(placement.step, 1) if placement.blends else placement.step
    begins = placement.start + placement.step * np.arange(output_size) + (1 - width) / 2
    pixels = np.floor(begins) + np.arange(math.ceil(width) + 1)[:, None]
    overlaps = np.minimum(pixels + 1, begins + width) - np.maximum(pixels, begins)
    return _Taps(pixels.clip(0, input_size - 1).astype(int), overlaps.clip(0) / width)
