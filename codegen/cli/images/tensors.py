"""From a picture to a kernel's input: channels, layout, and what black and white are."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import Error
from ...graph.nodes import Port
from ...runtime.axes import padded
from ...runtime.weights import Array
from ..console import note
from .picture import Dtype, Picture, bands, copy_pixels, holds_brightness, rounded, white
from .spacing import Spacing
from .transparency import replace_hidden

Levels = tuple[float, float]  # black, white
_LUMA = np.array([19595, 38470, 7471]) / 65536  # ITU-R BT.601, summing to exactly 1


@dataclass(frozen=True)
class Source:
    """What the output needs to know of the picture that went in."""

    dtype: Dtype
    mask: Array | None  # the alpha, where the kernel does not take it
    visible: Array | None  # which pixels are, if any is not
    opaque: float  # in the alpha that the kernel takes
    profile: bytes | None
    gamma: float | None
    spacing: Spacing | None
    is_fractional: bool  # floats that seem to run from 0 to 1

    @property
    def needs_mask(self) -> bool:
        """Whether it has transparency that the kernel does not take."""
        return self.mask is not None and bool(self.mask.min() < white(self.mask.dtype))


def to_tensor(picture: Picture, path: Path, port: Port) -> tuple[Array, Source]:
    """The tensor may be the picture's own memory."""
    channels, dtype = port.tensor.channels, np.dtype(port.tensor.dtype)
    stored = picture.colour.dtype
    picture = _in_colours(picture, path, channels)
    colour, alpha = picture.colour, picture.alpha
    colours = max(colour.shape[2], channels - 1 + channels % 2)
    visible = None if alpha is None or alpha.min() > 0 else alpha > 0

    old = new = (0.0, float(white(stored)))
    if holds_brightness(stored):
        new = levels(dtype, port)
    height, width, _ = colour.shape
    sizes = {"N": 1, "D": picture.pages, "H": height // picture.pages, "W": width, "C": channels}
    shape = [sizes[axis] for axis in port.layout]
    is_in_order = colour.flags.c_contiguous and (channels == 1 or port.layout[-1] == "C")
    is_ready = is_in_order and (stored, colour.shape[2], old) == (dtype, channels, new)
    x = colour.reshape(shape) if is_ready else np.empty(shape, dtype)
    pixels = as_pixels(x, port.layout)
    parts = [] if is_ready else [(colour, pixels[..., :colours])]
    opaque: float = new[1]
    if colours < channels and alpha is not None:
        parts.append((alpha[..., None], pixels[..., colours:]))
    elif colours < channels:
        opaque = opaque if holds_brightness(stored) else white(dtype)
        pixels[..., colours:] = opaque
    for values, place in parts:
        if not holds_brightness(stored):
            _check_fits(values, path, dtype)
        for rows in bands(pixels, is_copy=old == new):
            copy_pixels(place[rows], rounded(rescaled(values[rows], old, new), dtype))
    seen = True if visible is None else visible[..., None]
    is_fractional = stored.kind == "f" and bool(
        0 < np.fmax.reduce(colour, axis=None, initial=0, where=seen) < 2
    )
    mask = alpha if colours == channels else None
    tags = picture.profile, picture.gamma, picture.spacing
    return x, Source(stored, mask, visible, opaque, *tags, is_fractional)


def cover_hidden(x: Array, port: Port, source: Source) -> None:
    """Replaces the colour of a tensor's fully transparent pixels, in place."""
    assert source.visible is not None
    pixels = as_pixels(x, port.layout)
    replace_hidden(pixels if source.mask is not None else pixels[..., :-1], source.visible)


def as_pixels(tensor: Array, layout: str) -> Array:
    """A view of the first image, as height, width and channels. Slices lie one below the other."""
    axes = "".join(axis for axis in "NDC" if axis not in layout) + layout
    whole = tensor.reshape(padded(tensor.shape, len(axes)))
    first: Array = whole.transpose([axes.index(axis) for axis in "NDHWC"])[0]
    return first.reshape(-1, *first.shape[2:])


def has_own_levels(dtype: Dtype) -> bool:
    return dtype.kind in "iub" and dtype.itemsize <= 2


def levels(dtype: Dtype, port: Port) -> Levels:
    """What black and white are in a tensor of `dtype`, on the scale of the input `port`."""
    if has_own_levels(dtype):
        return 0, white(dtype)
    if port.value_range is None:
        raise Error(
            f"the spec does not say what black and white are in `{port.name}`. Give them, as in "
            "`--range 0 1`, or as `range: [0, 1]` in that input; for a model, they are the "
            "values that it was trained on"
        )
    return port.value_range


def rescaled(values: Array, old: Levels, new: Levels) -> Array:
    if old == new:
        return values
    scaled = values.astype(float)
    for step, number, neutral in (
        (np.subtract, old[0], 0),
        (np.multiply, new[1] - new[0], 1),
        (np.divide, old[1] - old[0], 1),
        (np.add, new[0], 0),
    ):
        if number != neutral:  # mostly, only one is needed
            step(scaled, number, out=scaled)
    return scaled


def _in_colours(picture: Picture, path: Path, channels: int) -> Picture:
    """With the kernel's colour channels, or with one that stands for them all."""
    colour = picture.colour
    if (count := colour.shape[2]) == channels:
        return picture
    if channels > 4:
        raise Error(f"the kernel takes {channels} channels, and {path} has {count}; give it a .npy")
    if count not in (1, 3):
        colour = colour[..., : 3 if count > 3 else 1]
        note(f"only {colour.shape[2]} of the {count} channels of {path} are read")
    if colour.shape[2] == 3 and channels < 3:
        note(f"the kernel takes one colour channel, so {path} is read as grey")
        grey = np.empty((*colour.shape[:2], 1), colour.dtype)
        for rows in bands(colour):
            luma = colour[rows] @ _LUMA
            grey[rows, :, 0] = luma if grey.dtype.kind == "f" else np.floor(luma + 0.5)
        colour = grey
    return replace(picture, colour=colour)


def _check_fits(values: Array, path: Path, dtype: Dtype) -> None:
    """Measurements reach a kernel as they are."""
    if dtype.kind in "fc":
        return
    if values.dtype.kind == "f":
        raise Error(f"{path} holds floats, and the kernel takes {dtype}")
    least, most = int(values.min()), int(values.max())
    if most > white(dtype) or least < (-white(dtype) - 1 if dtype.kind == "i" else 0):
        raise Error(f"{path} holds {least} to {most}, which the kernel's {dtype} can't take")
