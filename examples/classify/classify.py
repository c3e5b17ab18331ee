"""Prints what a photo most likely shows: classify.py resnet18.yaml labels.txt photo.jpg"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import convgen

spec, labels_file, photo_file = sys.argv[1:]
labels = Path(labels_file).read_text(encoding="utf-8").splitlines()
with Image.open(photo_file) as photo:
    # The network was trained on things that fill about 224 pixels.
    small = ImageOps.cover(ImageOps.exif_transpose(photo).convert("RGB"), (224, 224))

chances = convgen.compile(spec)(np.asarray(small))
for index in np.argsort(-chances)[:3]:
    print(f"{chances[index]:4.0%} {labels[index]}")
