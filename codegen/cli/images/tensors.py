"""From a picture to a kernel's input: channels, layout, and what black and white are."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...errors import Error
from ...graph import Graph
from ...runtime.weights import Array
from ..console import note
from .picture import Dtype, Picture, bands, holds_brightness, rounded, white
from .transparency import replace_hidden

Levels = tuple[float, float]  # black, white
_LUMA = np.array([19595, 38470, 7471]) / 65536  # ITU-R BT.601, summing to exactly 1


@dataclass(frozen=True)
class Source:
    """What the output needs to know of the picture that went in."""

    dtype: Dtype
    mask: Array | None  # the alpha, where the kernel does not take it
    opaque: float  # in the alpha that the kernel takes
    profile: bytes | None
    gamma: float | None
    is_fractional: bool  # floats that seem to run from 0 to 1


def to_tensor(picture: Picture, path: Path, graph: Graph, is_shown: bool) -> tuple[Array, Source]:
    """If the result `is_shown` as an image, the picture's hidden colour is replaced."""
    channels, dtype = graph.inputs[0].tensor.channels, np.dtype(graph.inputs[0].tensor.dtype)
    stored = picture.colour.dtype
    picture = _in_colours(picture, path, channels)
    colour, alpha = picture.colour, picture.alpha
    colours = max(colour.shape[2], channels - 1 + channels % 2)
    if is_shown and alpha is not None:
        replace_hidden(colour, alpha > 0)

    old = new = (0.0, float(white(stored)))
    if holds_brightness(stored):
        new = levels(dtype, graph.inputs[0].value_range)
    sizes = {"N": 1, "H": colour.shape[0], "W": colour.shape[1], "C": channels}
    x = np.empty([sizes[axis] for axis in graph.inputs[0].layout], dtype)
    pixels = as_pixels(x, graph.inputs[0].layout)
    parts = [(colour, pixels[..., :colours])]
    opaque: float = new[1]
    if colours < channels and alpha is not None:
        parts.append((alpha[..., None], pixels[..., colours:]))
    elif colours < channels:
        opaque = opaque if holds_brightness(stored) else white(dtype)
        pixels[..., colours:] = opaque
    for values, place in parts:
        if not holds_brightness(stored):
            _check_fits(values, path, dtype)
        for rows in bands(pixels):
            place[rows] = rounded(rescaled(values[rows], old, new), dtype)
    is_fractional = stored.kind == "f" and bool(0 < np.fmax.reduce(colour, axis=None) < 2)
    mask = alpha if colours == channels else None
    return x, Source(stored, mask, opaque, picture.profile, picture.gamma, is_fractional)


def as_pixels(tensor: Array, layout: str) -> Array:
    """A view of the first image, as height, width and channels."""
    axes = "".join(axis for axis in "NC" if axis not in layout) + layout
    whole = tensor.reshape((1,) * (len(axes) - tensor.ndim) + tensor.shape)
    first: Array = whole.transpose([axes.index(axis) for axis in "NHWC"])[0]
    return first


def has_own_levels(dtype: Dtype) -> bool:
    return dtype.kind in "iub" and dtype.itemsize <= 2


def levels(dtype: Dtype, value_range: Levels | None) -> Levels:
    """What black and white are to a kernel, in a tensor of `dtype`."""
    if has_own_levels(dtype):
        return 0, white(dtype)
    if value_range is None:
        raise Error(
            "the spec does not say what black and white are to the kernel. Give them, as in "
            "`--range 0 1`, or as `range: [0, 1]` in the spec's input; for a model, they are the "
            "values that it was trained on"
        )
    return value_range


def rescaled(values: Array, old: Levels, new: Levels) -> Array:
    if old == new:
        return values
    scaled: Array = np.subtract(values, old[0], dtype=float, order="C")
    scaled *= new[1] - new[0]
    scaled /= old[1] - old[0]
    scaled += new[0]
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
