"""Image files, read upright and at their full depth."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import png
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ..errors import Error
from ..runtime.weights import Array
from .console import note

_LUMA = (0.299, 0.587, 0.114)  # as Pillow converts to grey
_GREY_MODES = ("1", "L", "LA", "La")
_FORMATS_WITH_ALPHA = ("PNG", "TIFF", "WEBP", "TGA", "AVIF")
_SAVE_OPTIONS: dict[str, dict[str, int]] = {
    "JPEG": {"quality": 95},
    "WEBP": {"lossless": True},
    "PNG": {"compress_level": 3},
}


@dataclass(frozen=True)
class Picture:
    pixels: Array  # height, width, channels; uint8, uint16 or, from a float TIFF, float32
    alpha: Array | None = None  # height, width: transparency that the kernel does not see
    profile: bytes | None = None  # ICC, of these very channels


def read(path: Path, channels: int) -> Picture:
    """As 1 (grey), 2 (grey, alpha), 3 (RGB) or 4 (RGB, alpha) channels."""
    if channels > 4:
        raise Error(f"the kernel takes {channels} channels, more than an image has; give it a .npy")
    try:
        with Image.open(path) as image:
            if getattr(image, "n_frames", 1) > 1:
                note(f"{path} has several frames; using the first")
            pixels = _decoded(image, path)
            profile = None if image.mode in ("CMYK", "LAB") else image.info.get("icc_profile")
    except UnidentifiedImageError:
        raise Error(f"{path} is not an image of a known format, nor named .npy") from None
    except Image.DecompressionBombError as error:
        raise Error(f"{path} is too large to decode; save it as .npy. {error}") from None
    except (OSError, ValueError, SyntaxError, png.Error) as error:
        raise Error(f"can't read {path}: {getattr(error, 'strerror', None) or error}") from None

    colour, alpha = (pixels[..., :-1], pixels[..., -1]) if _has_alpha(pixels) else (pixels, None)
    if colour.shape[2] == 3 and channels < 3:
        note(f"the kernel takes one colour channel, so {path} is read as grey")
        colour, profile = _grey(colour), None
    elif colour.shape[2] == 1 and channels >= 3:
        colour, profile = colour.repeat(3, axis=2), None
    if channels % 2:
        return Picture(colour, alpha, profile)
    opaque = np.full(colour.shape[:2], white(colour.dtype), colour.dtype)
    return Picture(np.dstack([colour, opaque if alpha is None else alpha]), None, profile)


def check_writable(path: Path, channels: int) -> None:
    _format(path)
    if channels > 4:
        raise Error(f"the output has {channels} channels, more than an image has; write a .npy")


def encode(picture: Picture, path: Path) -> bytes:
    """In the format that `path` names, with as much as that can hold."""
    kind, pixels = _format(path), picture.pixels
    if picture.alpha is not None:
        alpha = Image.fromarray(picture.alpha.astype(np.float32) / white(picture.alpha.dtype))
        scaled = np.asarray(alpha.resize(pixels.shape[1::-1], Image.Resampling.BILINEAR))
        pixels = np.dstack([pixels, np.rint(scaled * white(pixels.dtype)).astype(pixels.dtype)])
    if _has_alpha(pixels) and kind not in _FORMATS_WITH_ALPHA:
        note(f"{kind} has no transparency, so it is left out")
        pixels = pixels[..., :-1]
    height, width, channels = pixels.shape
    content = io.BytesIO()
    if pixels.dtype == np.uint16 and kind == "PNG" and channels > 1:  # Pillow has no such mode
        grey, has_alpha = channels < 3, _has_alpha(pixels)
        writer = png.Writer(width, height, greyscale=grey, alpha=has_alpha, bitdepth=16)
        writer.write_packed(content, (row.tobytes() for row in pixels.astype(">u2")))
        return content.getvalue()
    if pixels.dtype == np.uint16 and (channels > 1 or kind not in ("PNG", "TIFF", "PPM")):
        note(f"this {kind} gets 8 bits a channel; a PNG would keep 16")
        narrow = np.rint(pixels / 257).astype(np.uint8)
        return encode(replace(picture, pixels=narrow, alpha=None), path)
    image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
    try:
        image.save(content, kind, icc_profile=picture.profile, **_SAVE_OPTIONS.get(kind, {}))
    except (OSError, ValueError) as error:
        raise Error(f"can't write {path}: {error}; try a PNG") from None
    return content.getvalue()


def white(dtype: np.dtype[np.generic]) -> int:
    return 1 if dtype.kind in "fb" else int(np.iinfo(dtype.name).max)


def _decoded(image: Image.Image, path: Path) -> Array:
    if image.format == "PNG" and image.mode in ("RGB", "RGBA"):  # Pillow reads 8 bits of these
        width, height, rows, info = png.Reader(bytes=path.read_bytes()).asDirect()
        if info["bitdepth"] > 8:
            values = np.array(list(rows), np.uint32) * 65535 // (2 ** info["bitdepth"] - 1)
            planes = np.moveaxis(values.astype(np.uint16).reshape(height, width, -1), 2, 0)
            return np.dstack([_upright(Image.fromarray(plane), image) for plane in planes])
    is_wide = image.mode.startswith(("I", "F"))
    if not is_wide and _has_deep_samples(image):
        note(f"only 8 bits a channel of {path} are read; a PNG would keep 16")
    upright = ImageOps.exif_transpose(image)
    if not is_wide:
        mode = ("L" if image.mode in _GREY_MODES else "RGB") + "A" * image.has_transparency_data
        return np.atleast_3d(np.asarray(upright.convert(mode)))
    pixels = np.atleast_3d(np.asarray(upright))
    if pixels.dtype.kind == "f":
        return pixels
    if pixels.min() < 0 or pixels.max() > 65535:
        raise Error(f"{path} has values beyond 0 to 65535; save it as .npy")
    return pixels.astype(np.uint16)


def _has_deep_samples(image: Image.Image) -> bool:
    """Whether the file has more than 8 bits a channel. A PPM says so by its white."""
    return any(
        ";16" in str(arguments) or (image.mode == "RGB" and "ppm" in codec and arguments[-1] > 255)
        for codec, _, _, arguments in getattr(image, "tile", ())
    )


def _upright(plane: Image.Image, source: Image.Image) -> Array:
    tag = ExifTags.Base.Orientation
    plane.getexif()[tag] = source.getexif().get(tag, 1)
    return np.asarray(ImageOps.exif_transpose(plane))


def _grey(colour: Array) -> Array:
    if colour.dtype == np.uint8:
        return np.atleast_3d(np.asarray(Image.fromarray(colour).convert("L")))
    return np.atleast_3d(np.rint(colour @ _LUMA).astype(colour.dtype))


def _has_alpha(pixels: Array) -> bool:
    return pixels.shape[2] in (2, 4)


def _format(path: Path) -> str:
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise Error(f"can't tell what to write to {path}; end it in .png, .jpg, .tif or .npy")
    return kind
