"""The trained example does what it is there for."""

from pathlib import Path

import numpy as np
from PIL import Image

import convgen

SPECS = Path(__file__).parents[2] / "specs"


def test_espcn_beats_bicubic_on_a_photo_it_was_not_trained_on():
    photo = Image.open(SPECS / "photo.jpg")
    small = photo.resize((photo.width // 2, photo.height // 2), Image.Resampling.BICUBIC)

    def psnr(image):
        return -10 * np.log10(np.mean((np.asarray(image) / 255 - np.asarray(photo) / 255) ** 2))

    upscaled = convgen.compile(SPECS / "espcn.yaml")(np.asarray(small))
    assert psnr(upscaled) > psnr(small.resize(photo.size, Image.Resampling.BICUBIC)) + 1.5
    assert (SPECS / "espcn.npz").stat().st_size < 300_000
