"""Reads an image file, whatever its name says, at its full depth."""

import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import OpenImageIO as oiio
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ...errors import Error
from ...files import rereadable, utf8_name
from ...runtime.weights import Array
from ..console import note
from .formats import FORMATS
from .picture import MOST_PIXELS, Picture, bands, rounded, white

_OPENIMAGEIO_FORMATS = ("png", "jpeg", "tiff", "jpeg2000", "pnm", "sgi")
_MOST_MEGABYTES = 4096
# TIFF's photometric interpretations.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _PALETTE, _INKS, _LAB = 0, 1, 3, 5, 8
_PILLOWS_COMPRESSIONS = (34925, 50000)  # LZMA and Zstandard
# libjpeg only warns of these, and makes up the pixels that it lacks.
_LOST_PIXELS = re.compile(r"premature end|bad \w+ code|instead of RST", re.IGNORECASE)
_NOT_PICTURES = (None, "PDF", "MPEG", "HDF5", "GRIB", "BUFR", "PALM")  # that Pillow can't decode
_DEEP_AV1 = re.compile(rb"av1C\x81.[\x40-\x7f\xc0-\xff]", re.DOTALL)  # with high_bitdepth set
_GREY_MODES = ("1", "L", "LA", "La")


class _Unreadable(Exception):
    pass


class Page(NamedTuple):
    picture: Picture
    has_next: bool


def is_image_name(path: Path) -> bool:
    suffix = path.suffix.lower()
    name = FORMATS[suffix].name if suffix in FORMATS else Image.registered_extensions().get(suffix)
    return name not in _NOT_PICTURES


def read(path: Path) -> Picture:
    with opened(path) as (file, pages):
        picture, has_more_frames = next(pages)
        if _is_deep_avif(file):
            note(f"{path} is read in 8 bits a channel; as a PNG or a TIFF it would keep all")
    if has_more_frames:
        note(f"{path} has several frames; using the first")
    return picture


@contextmanager
def opened(path: Path) -> Iterator[tuple[Path, Iterator[Page]]]:
    """A file of its content, and its pages or frames. Each is decoded when it is asked for."""
    try:
        with (
            rereadable(path) as file,
            utf8_name(file) as name,
            closing(_pages(file, name)) as pages,
        ):
            yield file, pages
    except UnidentifiedImageError:
        raise Error(f"{path} is not an image of a known format, nor named .npy") from None
    except (_Unreadable, OSError) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise Error(f"can't read {path}: {reason}") from None


def _pages(file: Path, name: str) -> Generator[Page, None, None]:
    """Some formats, and some kinds of TIFF and JPEG 2000, are left to Pillow."""
    readers = (oiio.ImageInput.create(format_name) for format_name in _OPENIMAGEIO_FORMATS)
    format_name = next((r.format_name() for r in readers if r and r.valid_file(name)), None)
    if format_name is None or (format_name == "jpeg2000" and _is_pillows_jpeg_2000(Path(name))):
        yield from _by_pillow(file)
        return
    oiio.attribute("limits:imagesize_MB", _MOST_MEGABYTES)
    settings = oiio.ImageSpec()
    settings.attribute("oiio:UnassociatedAlpha", 1)
    reader = oiio.ImageInput.open(name, settings)
    if reader is None:
        raise _Unreadable(oiio.geterror())
    try:
        for number in count():
            header = reader.spec()
            _check_header(header)
            if _is_pillows_tiff(header, name):
                yield from _by_pillow(file, number)
                return
            pixels = reader.read_image(number, 0, 0, header.nchannels, header.format)
            complaints = reader.geterror()
            if pixels is None or _LOST_PIXELS.search(complaints):
                raise _Unreadable(complaints or "it is damaged")
            has_next = reader.seek_subimage(number + 1, 0)
            reader.geterror()  # or it is printed at exit
            yield Page(_as_shown(pixels, header, format_name, name), has_next)
            if not has_next:
                return
    finally:
        reader.close()


def _as_shown(pixels: Array, header: oiio.ImageSpec, format_name: str, name: str) -> Picture:
    pixels = _upright(pixels, header.get_int_attribute("Orientation", 1))
    colour, alpha = pixels, None
    if header.alpha_channel > 0:
        colour, alpha = pixels[..., : header.alpha_channel], pixels[..., header.alpha_channel]
    if _photometric(header) == _WHITE_IS_ZERO and pixels.dtype == np.uint16:
        np.invert(colour, out=colour)  # OpenImageIO does so only up to 8 bits
    elif _photometric(header) == _WHITE_IS_ZERO and pixels.dtype == np.uint8 and alpha is not None:
        np.invert(alpha, out=alpha)  # and then to the alpha too
    is_straight = format_name != "tiff" or header.get_int_attribute("oiio:UnassociatedAlpha")
    if alpha is not None and not is_straight and _is_premultiplied(name, colour, alpha):
        _unpremultiply(colour, alpha)
    if (profile := header.getattribute("ICCProfile")) is not None:
        return Picture(colour, alpha, bytes(profile))
    gamma = _gamma(header) if format_name == "png" else None
    return Picture(colour, alpha, None, gamma)


def _by_pillow(path: Path, first: int = 0) -> Iterator[Page]:
    # Given a name, Pillow maps the file, and then scrambles a TIFF that is to be turned.
    with path.open("rb") as file:
        # Not in a `catch_warnings` of its own, which threads can't share.
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            image: Image.Image = Image.open(file)
            if not first:
                yield Page(_pillows_picture(image), getattr(image, "is_animated", False))
            pages = getattr(image, "n_frames", 1)
            for number in range(max(first, 1), pages):
                image.seek(number)
                yield Page(_pillows_picture(image), number + 1 < pages)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # its decoders raise many kinds
            raise _Unreadable(str(error)) from None


def _pillows_picture(image: Image.Image) -> Picture:
    profile = image.info.get("icc_profile")
    ImageOps.exif_transpose(image, in_place=True)
    has_alpha = image.has_transparency_data
    if not image.mode.startswith(("I", "F")):
        image = image.convert(("L" if image.mode in _GREY_MODES else "RGB") + "A" * has_alpha)
    pixels = np.atleast_3d(np.asarray(image))
    pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    colour, alpha = (pixels[..., :-1], pixels[..., -1]) if has_alpha else (pixels, None)
    return Picture(colour, alpha, profile)


def _check_header(header: oiio.ImageSpec) -> None:
    width, height = header.width, header.height
    if width * height > MOST_PIXELS:
        raise _Unreadable(
            f"it claims {height}x{width} pixels, and the limit is {MOST_PIXELS:,}; "
            "if that is right, save it as .npy"
        )
    if header.depth > 1:
        raise _Unreadable("it is a volume in one page; save it as .npy, or a page for each slice")
    if header.tile_width and header.format == oiio.DOUBLE:  # OpenImageIO leaves these unread
        raise _Unreadable("in tiles, float64 values would not be kept; save it in strips")


def _is_pillows_jpeg_2000(path: Path) -> bool:
    """Pillow knows more of its colour spaces, but gets white wrong at any depth other than 8."""
    size_segment = path.read_bytes().partition(b"\xff\x4f\xff\x51")[2]
    is_signed, last_bit = divmod(int.from_bytes(size_segment[38:39]), 128)
    if is_signed:  # both libraries shift the values
        raise _Unreadable("in JPEG 2000, signed values would not be kept; save it as TIFF")
    return last_bit + 1 == 8


def _is_deep_avif(path: Path) -> bool:
    """Pillow gives 8 bits of it, and does not say so."""
    with path.open("rb") as file:
        return file.read(8)[4:] == b"ftyp" and bool(_DEEP_AV1.search(file.read()))


def _gamma(header: oiio.ImageSpec) -> float | None:
    is_linear = header.get_string_attribute("oiio:ColorSpace").startswith("lin")
    return 1.0 if is_linear else header.get_float_attribute("oiio:Gamma") or None


def _photometric(header: oiio.ImageSpec) -> int:
    return header.get_int_attribute("tiff:PhotometricInterpretation", _BLACK_IS_ZERO)


def _is_pillows_tiff(header: oiio.ImageSpec, name: str) -> bool:
    """OpenImageIO lacks two compressions, gets Lab wrong, and darkens some palettes by a step."""
    if _photometric(header) == _PALETTE:
        return header.get_int_attribute("tiff:BitsPerSample", 8) <= 8
    if _photometric(header) == _INKS and header.nchannels > 4:  # it converts only plain CMYK
        with suppress(UnidentifiedImageError, Image.DecompressionBombError), Image.open(name):
            return True
        raise _Unreadable("it has inks and further channels; save it as RGB")
    is_lab = _photometric(header) == _LAB
    if not is_lab and header.get_int_attribute("tiff:Compression") not in _PILLOWS_COMPRESSIONS:
        return False
    kind = str(header.format), header.get_int_attribute("oiio:BitsPerSample")
    is_grey = header.nchannels == 1 and _photometric(header) == _BLACK_IS_ZERO
    deep_greys = [("uint16", 16)]
    with Path(name).open("rb") as file:
        if file.read(2) == b"II":  # in a big-endian file, Pillow swaps the bytes of these twice
            deep_greys += [("int16", 16), ("int", 32), ("float", 32)]
    if kind[0] == "uint8" or (is_grey and kind in deep_greys):
        return True
    matter, remedy = ("Lab", "as RGB") if is_lab else ("LZMA or Zstandard", "with Deflate or LZW")
    raise _Unreadable(f"in {matter}, values of this kind would not be kept; save it {remedy}")


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def _is_premultiplied(tiff: str, colour: Array, alpha: Array) -> bool:
    """OpenImageIO also says so of a TIFF that is silent on it, as OpenCV's are."""
    with suppress(UnidentifiedImageError, Image.DecompressionBombError), Image.open(tiff) as image:
        return ExifTags.Base.ExtraSamples in image.getexif()
    return all((colour[rows] <= alpha[rows, :, None]).all() for rows in bands(colour))


def _unpremultiply(colour: Array, alpha: Array) -> None:
    full = white(colour.dtype)
    for rows in bands(colour):
        opacity = alpha[rows, :, None] / full
        straight = colour[rows] / np.where(opacity > 0, opacity, 1)
        if colour.dtype.kind != "f":
            straight = straight.clip(np.iinfo(colour.dtype).min, full)
        colour[rows] = rounded(straight, colour.dtype)
