"""Writes an image file, a band of rows at a time."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
from PIL import Image

from ...errors import Error
from ...files import utf8_name
from ..console import note, shape_text
from .formats import Format
from .picture import Raster

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_CHANNEL_TEXTS = {1: "grey", 2: "grey and alpha", 3: "RGB", 4: "RGB and alpha"}
_TYPE_NAMES = {"float16": "half", "float32": "float", "float64": "double"}
_ICON_SIDES = (16, 24, 32, 48, 64, 128, 256)


def write(raster: Raster, draft: Path, path: Path, form: Format) -> str:
    """Fills the `draft` of `path`. Returns what the file holds, in words."""
    size = raster.height, raster.width
    try:
        if form.writer == "openimageio":
            with utf8_name(draft) as name:
                _by_openimageio(raster, name, form)
        else:
            _by_pillow(raster, draft, form)
    except (ValueError, RuntimeError, struct.error) as error:
        raise Error(f"can't write {path}: {error}; try a TIFF or a .npy") from None
    if form.name in ("ICO", "ICNS"):
        with Image.open(draft) as icon:
            icon.load()
            if (icon.height, icon.width) != size:
                note(f"{form.name} has sizes of its own, so {path} is scaled")
            size = icon.height, icon.width
    values = "in up to 256 colours" if form.name == "GIF" else raster.dtype
    return f"{shape_text(size)} {_CHANNEL_TEXTS[raster.channels]}, {values}"


def _by_openimageio(raster: Raster, name: str, form: Format) -> None:
    kind = oiio.TypeDesc(_TYPE_NAMES.get(raster.dtype.name, raster.dtype.name))
    header = oiio.ImageSpec(raster.width, raster.height, raster.channels, kind)
    if raster.channels == 2:
        header.channelnames, header.alpha_channel = ("Y", "A"), 1
    for option, value in {"oiio:UnassociatedAlpha": 1, **form.options}.items():
        header.attribute(option, value)
    if raster.gamma:
        oiio.set_colorspace_rec709_gamma(header, raster.gamma)
    if profile := raster.profile:
        array_type = oiio.TypeDesc(f"uint8[{len(profile)}]")
        header.attribute("ICCProfile", array_type, np.frombuffer(profile, np.uint8))
    writer = oiio.ImageOutput.create(form.codec[1:])
    assert writer
    is_open = writer.open(name, header)
    if not is_open and raster.profile:  # libpng is strict about them
        note(f"the colour profile is left out: {_complaint(writer)}")
        writer.close()
        _by_openimageio(replace(raster, profile=None), name, form)
        return
    try:
        is_written = is_open and all(
            writer.write_scanlines(top, top + len(band), 0, np.ascontiguousarray(band))
            for top, band in raster.bands
        )
    finally:
        is_closed = writer.close()
    if not (is_written and is_closed):
        raise ValueError(_complaint(writer))


def _complaint(writer: oiio.ImageOutput) -> str:
    return writer.geterror().strip().partition("\n")[0]


def _by_pillow(raster: Raster, path: Path, form: Format) -> None:
    size = raster.width, raster.height
    image = Image.new(_MODES[raster.channels], size, None)
    for top, band in raster.bands:
        image.paste(Image.fromarray(band[..., 0] if raster.channels == 1 else band), (0, top))
    options: dict[str, object] = {"icc_profile": raster.profile, **form.options}
    if form.name == "ICO":  # Pillow's own sizes leave out the picture's
        options["sizes"] = [*((side, side) for side in _ICON_SIDES), size]
    if form.name == "GIF" and raster.has_alpha:  # a pixel shows, or does not
        image.putalpha(image.getchannel("A").point([0] * 128 + [255] * 128))
    with path.open("wb") as file:
        image.save(file, form.name, **options)
