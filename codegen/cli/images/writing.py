"""Writes an image file, a band of rows at a time."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
from PIL import Image

from ...errors import Error
from ...files import utf8_name
from ...runtime.weights import Array
from ..console import note, shape_text
from .formats import Format
from .picture import Raster
from .spacing import spacing_attributes

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_CHANNEL_TEXTS = {1: "grey", 2: "grey and alpha", 3: "RGB", 4: "RGB and alpha"}
_TYPE_NAMES = {"float16": "half", "float32": "float", "float64": "double"}
_LARGEST_PLAIN_TIFF = 4 * 10**9  # bytes of pixels; its offsets have 32 bits
_ICON_SIDES = (16, 24, 32, 48, 64, 128, 256)


def write(raster: Raster, draft: Path, path: Path, form: Format) -> str:
    """Fills the `draft` of `path`. Returns what the file holds, in words."""
    size = raster.height // (raster.pages or 1), raster.width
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
    pages = f"{raster.pages} page{'s' * (raster.pages > 1)} of " if raster.pages else ""
    return f"{pages}{shape_text(size)} {_CHANNEL_TEXTS[raster.channels]}, {values}"


def _by_openimageio(raster: Raster, name: str, form: Format) -> None:
    kind = oiio.TypeDesc(_TYPE_NAMES.get(raster.dtype.name, raster.dtype.name))
    height = raster.height // (raster.pages or 1)
    header = oiio.ImageSpec(raster.width, height, raster.channels, kind)
    if header.image_bytes() * (raster.pages or 0) > _LARGEST_PLAIN_TIFF:
        header.attribute("tiff:bigtiff", 1)  # OpenImageIO itself judges by the first page
    if raster.channels == 2:
        header.channelnames, header.alpha_channel = ("Y", "A"), 1
    spacing = spacing_attributes(raster.spacing, raster.pages or 1) if raster.spacing else {}
    for option, value in {"oiio:UnassociatedAlpha": 1, **form.options, **spacing}.items():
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

    def write_rows(top: int, rows: Array) -> bool:
        page, top = divmod(top, height)
        if page and not top and not writer.open(name, header, "AppendSubimage"):
            return False
        return writer.write_scanlines(top, top + len(rows), 0, np.ascontiguousarray(rows))

    try:
        is_written = is_open and all(starmap(write_rows, _within_pages(raster.bands, height)))
    finally:
        is_closed = writer.close()
    if not (is_written and is_closed):
        raise ValueError(_complaint(writer))


def _within_pages(bands: Iterator[tuple[int, Array]], height: int) -> Iterator[tuple[int, Array]]:
    for top, band in bands:
        for rows in np.split(band, range(height - top % height, len(band), height)):
            yield top, rows
            top += len(rows)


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
