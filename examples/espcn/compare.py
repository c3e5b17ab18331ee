"""Compares specs/espcn.yaml with bicubic interpolation, on photos that it was not trained on.

    python examples/espcn/compare.py [--picture docs/images/espcn.png]

Needs scikit-image.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import convgen

SPEC = Path(__file__).parents[2] / "specs/espcn.yaml"
HELD_OUT = ("coffee", "chelsea", "immunohistochemistry", "coins")
DETAIL = (290, 215, 430, 335)  # the spoon beside the cup
ZOOM = 2
CAPTION_HEIGHT = 24


def versions(name: str) -> dict[str, Image.Image]:
    """The photo, and its half-size copy enlarged in both ways."""
    photo = Image.fromarray(getattr(data, name)()).convert("RGB")
    photo = photo.crop((0, 0, photo.width // 2 * 2, photo.height // 2 * 2))
    small = photo.resize((photo.width // 2, photo.height // 2), Image.Resampling.BICUBIC)
    return {
        "bicubic": small.resize(photo.size, Image.Resampling.BICUBIC),
        "ESPCN": Image.fromarray(convgen.compile(SPEC)(np.asarray(small))),
        "original": photo,
    }


def side_by_side(images: dict[str, Image.Image]) -> Image.Image:
    left, top, right, bottom = DETAIL
    width, height = (right - left) * ZOOM, (bottom - top) * ZOOM
    sheet = Image.new("RGB", ((width + 4) * len(images) - 4, height + CAPTION_HEIGHT), "white")
    for index, (caption, image) in enumerate(images.items()):
        x = index * (width + 4)
        sheet.paste(image.crop(DETAIL).resize((width, height), Image.Resampling.NEAREST), (x, 0))
        ImageDraw.Draw(sheet).text((x + 4, height + 3), caption, "black", font_size=15)
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, help="where to save a detail of each version")
    options = parser.parse_args()
    for name in HELD_OUT:
        bicubic, espcn, original = map(np.asarray, versions(name).values())
        scores = [peak_signal_noise_ratio(original, image) for image in (bicubic, espcn)]
        print(f"{name:22} bicubic {scores[0]:.2f} dB   ESPCN {scores[1]:.2f} dB")
    if options.picture:
        side_by_side(versions(HELD_OUT[0])).save(options.picture, optimize=True)


if __name__ == "__main__":
    main()
