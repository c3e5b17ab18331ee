"""A volume from a TIFF that has a page for each slice."""

import json
import math
import re
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import OpenImageIO as oiio

from ...errors import Error
from ...files import utf8_name
from ...graph.nodes import Port
from ..console import note, shape_text
from .picture import Picture
from .reading import opened
from .spacing import stated_spacing

_MOST_BYTES = 16 << 30  # that are read, as a few bytes can claim any size


class _Form(NamedTuple):
    order: Literal["little", "big"]
    place_bytes: int  # of an offset in the file
    count_bytes: int  # of the number of a page's tags


_FORMS = {  # by a file's first bytes; the last two are BigTIFF
    b"II*\0": _Form("little", 4, 2),
    b"MM\0*": _Form("big", 4, 2),
    b"II+\0": _Form("little", 8, 8),
    b"MM\0+": _Form("big", 8, 8),
}


def read_stack(path: Path, port: Port) -> Picture:
    """Its pages one below the other."""
    with opened(path) as (file, pages):
        first = next(pages).picture
        depth = _count_pages(file, path)
        header = _header(file)
        _check_axes(header.get_string_attribute("ImageDescription"), depth, first, path)
        if depth * first.colour.nbytes > _MOST_BYTES:
            raise Error(f"{path} claims over {_MOST_BYTES >> 30} GB; save it as .npy")
        has_alpha = first.alpha is not None and port.tensor.channels in (2, 4)
        if first.alpha is not None and not has_alpha:
            note(f"the transparency of {path} is left out")
        height, *rest = first.colour.shape
        colour = np.empty((depth * height, *rest), first.colour.dtype)
        alpha = np.empty(colour.shape[:2], colour.dtype) if has_alpha else None
        pictures = chain([first], (page.picture for page in pages))
        for number in range(depth):
            if not (picture := next(pictures, None)):
                raise Error(f"can't read {path}: page {number + 1} is damaged")
            if _kind(picture) != _kind(first):
                raise Error(
                    f"{path} is no volume: page 1 is {_kind(first)}, but page {number + 1} is "
                    f"{_kind(picture)}"
                )
            rows = slice(number * height, (number + 1) * height)
            colour[rows] = picture.colour
            if alpha is not None:
                alpha[rows] = picture.alpha
    return Picture(colour, alpha, first.profile, pages=depth, spacing=stated_spacing(header))


def _kind(picture: Picture) -> str:
    alpha = "" if picture.alpha is None else " with alpha"
    return f"{shape_text(picture.colour.shape)} {picture.colour.dtype}{alpha}"


def _count_pages(file: Path, path: Path) -> int:
    """A decoder takes a page that it can't find for the end, and so hides that some are lost."""
    with file.open("rb") as tiff:
        if not (form := _FORMS.get(tiff.read(4))):
            raise Error(f"{path} is no TIFF; the kernel takes a volume, as a TIFF or a .npy")

        def number(size: int) -> int:
            if len(data := tiff.read(size)) < size:
                raise Error(f"can't read {path}: it is damaged, or cut short")
            return int.from_bytes(data, form.order)

        end, places = file.stat().st_size, set()
        tiff.seek(form.place_bytes)
        while (place := number(form.place_bytes)) and place not in places:
            places.add(place)
            tiff.seek(min(place, end))
            tags = number(form.count_bytes)
            tiff.seek(min(tiff.tell() + tags * (4 + 2 * form.place_bytes), end))
    return len(places)


def _header(file: Path) -> oiio.ImageSpec:
    with utf8_name(file) as name:
        return oiio.ImageBuf(name).spec().copy()


def _check_axes(description: str, pages: int, first: Picture, path: Path) -> None:
    """ImageJ, OME and tifffile also make pages of channels and of times, and say so there."""
    stated = re.findall(r'\b(channels|slices|frames|Size[CZT])="?(\d{1,18})', description)
    axes = {name: int(size) for name, size in stated}
    samples = first.colour.shape[2] + (first.alpha is not None)
    channels = axes.pop("channels", 1) * max(axes.pop("SizeC", 1) // samples, 1)
    sizes = list(axes.values())
    with suppress(ValueError, KeyError, TypeError):
        shape = [int(size) for size in json.loads(description)["shape"]]
        sizes = [size for size in shape if size > 1]
        for own in (*first.colour.shape[:2], samples):
            if own in sizes:
                sizes.remove(own)
    if channels > 1 or sum(size > 1 for size in sizes) > 1:
        raise Error(f"the pages of {path} are not only slices, but channels or times; save a .npy")
    if (slices := math.prod(sizes)) > pages:
        raise Error(f"{path} has {pages} of the {slices} pages that it states; save a .npy")
