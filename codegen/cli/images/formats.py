"""What each format can hold, and who writes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ...errors import Error


@dataclass(frozen=True)
class Format:
    name: str  # as Pillow has it, where Pillow writes it
    channels: tuple[int, ...] = (1, 3)
    dtypes: tuple[str, ...] = ("uint8",)  # the first stands in for any other
    longest_side: int = 2**31 - 1
    holds_profile: bool = False
    options: Mapping[str, int | str] = field(default_factory=dict)
    writer: Literal["pillow", "openimageio"] = "pillow"
    codec: str = ""  # a suffix by which OpenImageIO knows it

    @property
    def holds_alpha(self) -> bool:
        return 4 in self.channels


_ANY = (1, 2, 3, 4)
_SHORT = 65_535
_DEEP = Format("", dtypes=("uint8", "uint16"), writer="openimageio")
_MEASUREMENTS = ("int8", "int16", "uint32", "int32", "float16", "float32", "float64")
_JPEG = Format("JPEG", longest_side=65_500, holds_profile=True, options={"quality": 95})
_JPEG_2000 = replace(_DEEP, name="JPEG2000", channels=(1, 3, 4), codec=".jp2")
_BY_SUFFIXES = {
    ".png .apng": replace(
        _DEEP,
        name="PNG",
        codec=".png",
        channels=_ANY,
        longest_side=1_000_000,
        holds_profile=True,
        # Filter 16 is Sub, which is quick. Untold, it would claim sRGB, even beside a profile.
        options={"png:compressionLevel": 2, "png:filter": 16, "oiio:ColorSpace": "unknown"},
    ),
    ".tif .tiff": replace(
        _DEEP,
        name="TIFF",
        codec=".tif",
        channels=_ANY,
        dtypes=(*_DEEP.dtypes, *_MEASUREMENTS),
        longest_side=1 << 20,
        holds_profile=True,
        options={"compression": "none", "tiff:half": 1, "DateTime": ""},
    ),
    ".jp2 .jpf .jpx": _JPEG_2000,
    ".j2k .j2c .jpc": replace(_JPEG_2000, codec=".j2k"),
    ".pbm .pgm .ppm .pnm": replace(_DEEP, name="PNM", codec=".pnm"),
    ".pfm": replace(_DEEP, name="PFM", codec=".pfm", dtypes=("float32",)),
    ".sgi .rgb .rgba .bw": replace(
        _DEEP, name="SGI", codec=".sgi", channels=(1, 3, 4), longest_side=_SHORT
    ),
    ".jpg .jpeg .jpe .jfif": _JPEG,
    ".mpo": replace(_JPEG, name="MPO"),
    ".webp": Format(
        "WEBP", (3, 4), longest_side=16_383, holds_profile=True, options={"lossless": True}
    ),
    ".avif .avifs": Format("AVIF", (1, 3, 4), longest_side=32_768, holds_profile=True),
    ".gif": Format("GIF", (1, 3, 4), longest_side=_SHORT),
    ".tga .icb .vda .vst": Format("TGA", _ANY, longest_side=_SHORT),
    ".bmp": Format("BMP"),
    ".dib": Format("DIB"),
    ".dds": Format("DDS", _ANY),
    ".qoi": Format("QOI", (3, 4)),
    ".pcx": Format("PCX", longest_side=_SHORT - 1),
    ".im": Format("IM", _ANY),
    ".ico": Format("ICO", _ANY),
    ".icns": Format("ICNS", (3, 4)),
    ".eps .ps": Format("EPS"),
    ".pdf": Format("PDF", longest_side=_JPEG.longest_side),
}
FORMATS = {suffix: form for suffixes, form in _BY_SUFFIXES.items() for suffix in suffixes.split()}


def for_size(form: Format, height: int, width: int) -> Format:
    """OpenImageIO writes a broken JPEG 2000 if it can't halve each side five times."""
    if form.name == _JPEG_2000.name and min(height, width) < 32:
        options = {"no_jp2": form.codec == ".j2k"}
        return Format(form.name, form.channels, options=options)
    return form


def output_format(path: Path, rank: int) -> Format:
    if form := FORMATS.get(path.suffix.lower()):
        return form
    endings = {1: ".npy", 2: ".png, .jpg, .tif or .npy", 3: ".tif or .npy"}
    raise Error(f"can't tell what to write to {path}; end it in {endings[rank]}")
