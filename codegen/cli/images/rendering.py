"""From a kernel's output to a picture, with as much of it as the format can hold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import Error
from ...graph import Graph
from ...graph.nodes import Port
from ...runtime.axes import LETTERS
from ...runtime.weights import Array
from ..console import note
from .formats import Format, for_size
from .picture import Dtype, Raster, bands, copy_pixels, holds_brightness, rounded, white
from .placement import placement
from .spacing import Spacing
from .tensors import Levels, Source, levels, rescaled
from .transparency import Mask

_PROFILE_SPACES = {1: b"GRAY", 3: b"RGB "}


@dataclass(frozen=True)
class _Tones:
    """How a kernel's values become a file's."""

    dtype: Dtype  # the file's
    colour: Levels
    alpha: Levels
    are_kept: bool = False  # as they are

    @property
    def full(self) -> int:
        return white(self.dtype)


@dataclass(frozen=True)
class Followed:
    """The input that an output follows."""

    port: Port
    source: Source | None  # None for a .npy file
    is_range_given: bool


def fitting_format(graph: Graph, port: Port, path: Path, form: Format) -> Format:
    """Checks that `form` can hold this output of `graph`, which has all its sizes."""
    output, batch = port.tensor, graph.batch
    if output.rank == 1:
        raise Error(f"can't write {path}: the output is a signal, not an image; write a .npy")
    if output.rank == 3 and form.name != "TIFF":
        raise Error(f"can't write {path}: the output is a volume; write a .tif or a .npy")
    assert output.height and output.width
    if output.channels > 4:
        reason = f"the output has {output.channels} channels, too many to show"
        raise Error(f"can't write {path}: {reason}; write a .npy")
    if batch != 1 or np.dtype(output.dtype).kind == "c":
        reason = f"a batch of {batch}, of {output.dtype}, is not one image"
        raise Error(f"can't write {path}: {reason}; write a .npy")
    if max(output.height, output.width) > form.longest_side:
        raise Error(
            f"can't write {path}: the output is {output.size_text}, and a side in {form.name} is "
            f"at most {form.longest_side:,}; choose another format, or a .npy"
        )
    return for_size(form, output.height, output.width)


def mask_under(
    port: Port, followed: Followed, graph: Graph, arrays: Mapping[str, Array]
) -> Mask | None:
    """The transparency that goes round the kernel to this output. `graph` has all its sizes."""
    if not followed.source or followed.source.mask is None:
        return None
    assert port.tensor.height and port.tensor.width
    placements = [placement(graph, arrays, followed.port, port, axis) for axis in (0, 1)]
    return Mask(followed.source.mask, placements, (port.tensor.height, port.tensor.width))


def spacing_under(
    port: Port, followed: Followed, graph: Graph, arrays: Mapping[str, Array]
) -> Spacing:
    """Of this output's voxels. `graph` has all its sizes."""
    spacing = {}
    for axis, length in ((followed.source and followed.source.spacing) or {}).items():
        step = placement(graph, arrays, followed.port, port, LETTERS[3].index(axis)).step
        spacing[axis] = length._replace(size=length.size * abs(step))
    return spacing


def render(
    values: Array, followed: Followed, mask: Mask | None, path: Path, form: Format, normalize: bool
) -> Raster:
    """`values` have a height, a width and channels."""
    height, width, channels = values.shape
    source, channels_in = followed.source, followed.port.tensor.channels
    colour, alpha = values, None
    if channels == 4 or channels == 2 == channels_in:
        colour, alpha = values[..., :-1], values[..., -1:]
    elif channels == 2:
        note(f"the two channels of {path} are written as red and green")
    has_alpha = alpha is not None or mask is not None
    if has_alpha and not form.holds_alpha:
        note(f"{form.name} has no transparency, so {path} is laid on white")
        has_alpha = False
    colours = 1 if colour.shape[2] == 1 and 1 + has_alpha in form.channels else 3

    if not normalize and (dtype := _measurement_dtype(values.dtype, source, form)):
        tones = _Tones(dtype, (0, white(dtype)), (0, white(dtype)), are_kept=True)
    else:
        usual = partial(_output_levels, values.dtype, followed)
        shades = (_extremes(colour) if normalize else None) or usual()
        dtype = _brightness_dtype(values.dtype, followed, path, form)
        tones = _Tones(dtype, shades, shades if alpha is None else usual())
        is_measured = source and not any(map(holds_brightness, (source.dtype, values.dtype)))
        if source and is_measured and channels_in % 2 == 0:
            tones = replace(tones, alpha=(0, source.opaque))

    is_same_colour = colour.shape[2] == colours and (colours < 3) == (channels_in < 3)
    profile = _profile(source, colours, path, form) if is_same_colour else None
    gamma = source.gamma if source and form.name == "PNG" else None
    drawn = _drawn(colour, alpha, mask, tones, colours, has_alpha, path)
    return Raster(height, width, colours + has_alpha, dtype, profile, gamma, drawn)


def _drawn(
    colour: Array,
    alpha: Array | None,
    mask: Mask | None,
    tones: _Tones,
    colours: int,
    has_alpha: bool,
    path: Path,
) -> Iterator[tuple[int, Array]]:
    full, clipped = tones.full, 0
    is_unchanged = colour.dtype == tones.dtype and tones.colour == (0, full)
    for rows in bands(colour, is_copy=is_unchanged and alpha is None and not mask):
        shades = rescaled(colour[rows], tones.colour, (0, full))
        if not (tones.are_kept or tones.dtype.kind == "f" or is_unchanged):
            shades = np.rint(shades, dtype=np.result_type(shades, np.float32))
            if not 0 <= shades.min() <= shades.max() <= full:
                clipped += shades.size - int(np.count_nonzero((shades >= 0) & (shades <= full)))
                shades = _within(shades, full)
        if shades.shape[2] == 2:
            shades = np.dstack([shades, np.zeros_like(shades[..., 0])])

        cover = None
        if alpha is not None:
            cover = rescaled(alpha[rows], tones.alpha, (0, full))
            cover = cover if tones.are_kept else _within(cover.astype(float), full)
        if mask:
            cover = mask.opacity(rows) * (full if cover is None else cover)

        band = np.empty((*shades.shape[:2], colours + has_alpha), tones.dtype)
        if cover is not None and has_alpha:
            band[..., colours:] = rounded(cover, tones.dtype)
        elif cover is not None:
            on_white = full + np.subtract(shades, full, dtype=float) * (cover / full)
            shades = rounded(on_white, tones.dtype)
        copy_pixels(band[..., :colours], shades)
        yield rows.start, band
    if clipped:
        note(
            f"{100 * clipped / colour.size:.3g}% of the values are outside {tones.colour[0]:g} to "
            f"{tones.colour[1]:g}, and are clipped in {path}; --normalize or a .npy keeps them"
        )


def _within(values: Array, full: int) -> Array:
    """NaN becomes 0."""
    clipped: Array = values.clip(0, full)
    clipped[np.isnan(clipped)] = 0
    return clipped


def _measurement_dtype(dtype: Dtype, source: Source | None, form: Format) -> Dtype | None:
    """Measurements stay as they are, where the format has a type for them."""
    if source is None or holds_brightness(source.dtype) or holds_brightness(dtype):
        return None
    if dtype.name in form.dtypes:
        return dtype
    return np.dtype(np.float32) if "float32" in form.dtypes and dtype.kind == "f" else None


def _brightness_dtype(dtype: Dtype, followed: Followed, path: Path, form: Format) -> Dtype:
    source = followed.source
    given = source.dtype if source else np.dtype(followed.port.tensor.dtype)
    if not holds_brightness(dtype):
        is_deep = given.kind in "iu" and given.itemsize > 1 if source else given == np.uint16
        dtype = np.dtype(np.uint16 if is_deep else np.uint8)
    if dtype.name in form.dtypes:
        return dtype
    if np.dtype(form.dtypes[0]).itemsize < dtype.itemsize:
        note(f"{path} gets 8 bits a channel; a PNG or a TIFF would keep 16")
    return np.dtype(form.dtypes[0])


def _output_levels(dtype: Dtype, followed: Followed) -> Levels:
    port, source, input_dtype = followed.port, followed.source, np.dtype(followed.port.tensor.dtype)
    if source and not holds_brightness(dtype) and not followed.is_range_given:
        if source.is_fractional:  # under the default range it would be black
            port = replace(port, value_range=None)
        elif source.dtype.kind in "iu" and not holds_brightness(source.dtype):
            return 0, 255 if source.dtype.itemsize == 1 else 65535  # so the values stay
    # A signed result, such as a gradient, is on the scale of the integers that it came from.
    is_signed = dtype.kind == "i" and input_dtype.kind in "iu"
    return levels(input_dtype if is_signed else dtype, port)


def _extremes(values: Array) -> Levels | None:
    """None if there are not two finite values that differ."""
    least, most = np.inf, -np.inf
    for rows in bands(values):
        if (finite := values[rows][np.isfinite(values[rows])]).size:
            least, most = min(least, float(finite.min())), max(most, float(finite.max()))
    return (least, most) if least < most else None


def _profile(source: Source | None, colours: int, path: Path, form: Format) -> bytes | None:
    profile = source.profile if source else None
    if not profile or profile[16:20] != _PROFILE_SPACES[colours]:
        return None
    if not form.holds_profile:
        note(f"{path} gets no colour profile; a PNG or a TIFF would keep it")
        return None
    return profile
