"""Trains specs/espcn.npz, a 2x ESPCN for RGB, in about three minutes of one core.

    python examples/espcn/train.py [--seconds N]

Needs torch and scikit-image. A run that stops after --seconds is taken up by the next one.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage import data
from torch import nn

ROOT = Path(__file__).parents[2]
# All CC0 or public domain; README.md has the credits. compare.py tests on other photos.
PHOTOS = ("astronaut", "rocket", "hubble_deep_field", "camera", "brick", "grass", "gravel", "text")
SCALE = 2
PATCH = 32  # side of a low-resolution patch
MARGIN = 4  # what the three unpadded convolutions take off each side of it
BATCH = 8
STEPS = 32_000
LEARNING_RATE = 2e-3


class Espcn(nn.Module):
    """Shi et al., 2016, with ReLU. Works on values from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Conv2d(3, 64, 5)
        self.mapping = nn.Conv2d(64, 32, 3)
        self.subpixels = nn.Conv2d(32, 3 * SCALE**2, 3)
        self._start_as_nearest_neighbour()

    @torch.no_grad()
    def _start_as_nearest_neighbour(self) -> None:
        """Three channels carry the colours through and the rest see only edges.

        Training then has just the detail to learn, which is what makes minutes enough.
        """
        self.features.weight -= self.features.weight.mean((2, 3), keepdim=True)
        self.features.weight *= 3
        self.mapping.weight[:, :3] = 0
        self.subpixels.weight.zero_()
        for layer in (self.features, self.mapping):
            nn.init.dirac_(layer.weight[:3])
            nn.init.zeros_(layer.bias)
            layer.bias[:3] = 0.5  # keeps the colours clear of the ReLU
        for colour in range(3):
            self.subpixels.weight[colour * SCALE**2 : (colour + 1) * SCALE**2, colour, 1, 1] = 1
        nn.init.constant_(self.subpixels.bias, -1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.mapping(self.features(x).relu_()).relu_()
        return nn.functional.pixel_shuffle(self.subpixels(x), SCALE)


def training_pairs() -> list[tuple[np.ndarray, np.ndarray]]:
    """Each photo at a few sizes, with its bicubic reduction."""
    pairs = []
    for name in PHOTOS:
        photo = Image.fromarray(getattr(data, name)()).convert("RGB")
        for zoom in (1.0, 0.8, 0.6):
            width, height = (int(side * zoom / SCALE) for side in photo.size)
            large = photo.resize((width * SCALE, height * SCALE), Image.Resampling.LANCZOS)
            small = large.resize((width, height), Image.Resampling.BICUBIC)
            # Colour photos are the few, and the portrait is the most like everyday pictures.
            repeats = {"astronaut": 6, "rocket": 2, "camera": 2}.get(name, 1)
            pairs += [(np.asarray(small), np.asarray(large))] * repeats
    return pairs


def batch(pairs: list[tuple[np.ndarray, np.ndarray]], step: int) -> list[torch.Tensor]:
    """Random patches, turned, mirrored and recoloured so that a few photos go a long way."""
    random = np.random.default_rng(step)
    patches = []
    for index in random.integers(len(pairs), size=BATCH):
        small, large = pairs[index]
        top, left = (random.integers(side - PATCH + 1) for side in small.shape[:2])
        rows, columns = (
            slice((at + MARGIN) * SCALE, (at + PATCH - MARGIN) * SCALE) for at in (top, left)
        )
        turns, mirror, colours = random.integers(4), random.choice([1, -1]), random.permutation(3)
        gain = random.uniform(0.5, 1, 3) if random.random() < 0.5 else np.ones(3)
        offset = random.uniform(0, 1 - gain)
        patches.append(
            [
                np.rot90(patch, turns)[:, ::mirror, colours] * (gain / 255) + offset
                for patch in (small[top : top + PATCH, left : left + PATCH], large[rows, columns])
            ]
        )
    sides = zip(*patches, strict=True)
    return [torch.from_numpy(np.array(side, np.float32)).permute(0, 3, 1, 2) for side in sides]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=math.inf)
    parser.add_argument("--checkpoint", type=Path, default=ROOT / "build/espcn-training.pt")
    parser.add_argument("--output", type=Path, default=ROOT / "specs/espcn.npz")
    options = parser.parse_args()

    torch.manual_seed(0)
    model = Espcn().to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)
    step = 0
    if options.checkpoint.exists():
        step, model_state, optimizer_state = torch.load(options.checkpoint)
        model.load_state_dict(model_state)
        optimizer.load_state_dict(optimizer_state)

    pairs = training_pairs()
    deadline = time.monotonic() + options.seconds
    while step < STEPS and time.monotonic() < deadline:
        warm_up, decay = min(step / 300, 1), 1 - step / STEPS
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * warm_up * decay
        small, large = batch(pairs, step)
        optimizer.zero_grad()
        nn.functional.mse_loss(model(small), large).sqrt().backward()
        optimizer.step()
        step += 1

    print(f"step {step} of {STEPS}")
    if step < STEPS:
        torch.save((step, model.state_dict(), optimizer.state_dict()), options.checkpoint)
    else:
        arrays = {name: tensor.contiguous().numpy() for name, tensor in model.state_dict().items()}
        np.savez(options.output, **arrays)
        options.checkpoint.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
