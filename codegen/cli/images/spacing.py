"""The size of a stack's voxels, as TIFF's own tags, ImageJ and OME state it."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

import OpenImageIO as oiio

_TIFF_UNITS = {"in": "inch", "cm": "cm"}  # as OpenImageIO and ImageJ name them


class Length(NamedTuple):
    size: float
    unit: str


Spacing = dict[str, Length]  # by the letter of each axis that has one
_IMAGEJ_UNITS = {"W": "unit", "H": "yunit", "D": "zunit"}
_OME_AXES = {"W": "X", "H": "Y", "D": "Z"}


def stated_spacing(header: oiio.ImageSpec) -> Spacing:
    description = header.get_string_attribute("ImageDescription")
    fields = dict(re.findall(r'(\w+)="?([^"\n]*)', description))
    if "ImageJ" in fields:
        fields.setdefault("spacing", "1")  # which it leaves unsaid
    spacing = {}
    for axis, letter in _OME_AXES.items():
        with suppress(KeyError, ValueError, ZeroDivisionError):
            if (name := f"PhysicalSize{letter}") in fields:
                unit = fields.get(f"{name}Unit", "um").replace("&#181;", "u").replace("\xb5", "u")
                spacing[axis] = Length(float(fields[name]), unit)
                continue
            unit = fields.get(_IMAGEJ_UNITS[axis]) or fields.get("unit") or _tiff_unit(header)
            per_unit = header.get_float_attribute(f"{letter}Resolution")
            spacing[axis] = Length(float(fields["spacing"]) if axis == "D" else 1 / per_unit, unit)
    return {axis: length for axis, length in spacing.items() if 0 < length.size < math.inf}


def spacing_attributes(spacing: Spacing, slices: int) -> dict[str, float | str]:
    """In ImageJ's form, which most viewers of stacks read.

    With `images` among its lines, ImageJ would take the pages to follow each other without a gap.
    """
    lines = ["ImageJ=1.11a", f"slices={slices}"]
    attributes: dict[str, float | str] = {"ResolutionUnit": "none"}
    for axis, (size, unit) in spacing.items():
        lines.append(f"{_IMAGEJ_UNITS[axis]}={unit}")
        if axis == "D":
            lines.append(f"spacing={size!r}")
        else:
            attributes[f"{_OME_AXES[axis]}Resolution"] = 1 / size
    if "H" in spacing and "W" in spacing:  # OpenImageIO derives YResolution from this
        attributes["PixelAspectRatio"] = spacing["W"].size / spacing["H"].size
    return attributes | {"ImageDescription": "\n".join(lines) + "\n"}


def _tiff_unit(header: oiio.ImageSpec) -> str:
    """Raises a KeyError if there is none."""
    return _TIFF_UNITS[header.get_string_attribute("ResolutionUnit")]
