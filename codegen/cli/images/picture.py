"""Pictures in memory, whole or in bands of rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.weights import Array
from .spacing import Spacing

Dtype = np.dtype[np.generic]
MOST_PIXELS = 1 << 28  # of a file that is read, as a few bytes can claim any size
_BAND_VALUES = 1 << 17  # a band's arithmetic stays in the cache
_COPIED_VALUES = 1 << 20  # with no arithmetic, fewer bands mean fewer waits for the GIL


@dataclass(frozen=True)
class Picture:
    """As a viewer shows it: upright, with black at zero."""

    colour: Array  # height, width, channels; not premultiplied
    alpha: Array | None  # height, width
    profile: bytes | None  # ICC
    gamma: float | None = None  # that a PNG gives in place of a profile
    pages: int = 1  # of a stack, which lie one below the other
    spacing: Spacing | None = None  # of a stack


@dataclass(frozen=True)
class Raster:
    """A picture to be written, which is never held whole."""

    height: int
    width: int
    channels: int  # grey or RGB, then any alpha
    dtype: Dtype
    profile: bytes | None
    gamma: float | None
    bands: Iterator[tuple[int, Array]]  # each with its first row
    pages: int | None = None  # of a stack, which lie one below the other
    spacing: Spacing | None = None  # of a stack

    @property
    def has_alpha(self) -> bool:
        return self.channels % 2 == 0


def white(dtype: Dtype) -> int:
    """Which is also opaque."""
    return 1 if dtype.kind in "fb" else int(np.iinfo(dtype.name).max)


def holds_brightness(dtype: Dtype) -> bool:
    """Whether a file's values run from black to white. Others are measurements."""
    return dtype in (np.uint8, np.uint16)


def bands(pixels: Array, is_copy: bool = False) -> Iterator[slice]:
    step = max(1, (_COPIED_VALUES if is_copy else _BAND_VALUES) // pixels[0].size)
    return (slice(top, min(top + step, len(pixels))) for top in range(0, len(pixels), step))


def copy_pixels(place: Array, values: Array) -> None:
    """Floats that go to integers must be whole, and fit."""
    values = np.broadcast_to(values, place.shape)
    if place.flags.c_contiguous and values.flags.c_contiguous:
        place[...] = values
        return
    for channel in range(place.shape[2]):  # or NumPy's inner loop is over one pixel's channels
        place[..., channel] = values[..., channel]


def rounded(values: Array, dtype: Dtype) -> Array:
    """`values` must fit."""
    needs_rounding = values.dtype.kind == "f" and dtype.kind not in "fc"
    return (np.rint(values) if needs_rounding else values).astype(dtype, copy=False)
