"""Images and kernels on which a transform could leak from one window into another."""

import numpy as np


def _grid(shape):
    return np.ogrid[: shape[0], : shape[1]]


def _blobs(shape):
    y, x = _grid(shape)
    return np.sin(y / 23) * np.cos(x / 31) > 0.4


def _few(shape, rng, share=3e-4):
    return rng.random(shape) < share


def _glow(shape, rng):
    """Stars whose light falls through every exponent, down to zero."""
    y, x = _grid(shape)
    centres = rng.random((3, 2)) * shape
    return sum(1e4 * np.exp(-((y - a) ** 2 + (x - b) ** 2) / 30) for a, b in centres)


def _infinities(shape, rng):
    image = rng.standard_normal(shape)
    return np.where(_few(shape, rng), rng.choice([np.inf, -np.inf, np.nan], shape), image)


def _stripes(shape, rng):
    """Sums cancel where the stripes are, and their errors are alike down each column."""
    y, x = _grid(shape)
    return np.where(x < shape[1] // 3, 3e3 * np.cos(x * 2.1), rng.random(shape)) + 0 * y


IMAGES = {
    "noise": lambda shape, rng: rng.standard_normal(shape),
    "far from zero": lambda shape, rng: 1e5 + rng.standard_normal(shape),
    "stars over black": lambda shape, rng: _few(shape, rng) * 10 ** rng.uniform(-3, 9, shape),
    "crowded stars": lambda shape, rng: _few(shape, rng, 0.1) * _blobs(shape) * rng.random(shape),
    "glowing stars": _glow,
    "outliers": lambda shape, rng: np.where(_few(shape, rng), 1e30, rng.standard_normal(shape)),
    "mask": lambda shape, rng: _blobs(shape) * 1.0,
    "holes": lambda shape, rng: np.where(_blobs(shape), np.nan, rng.random(shape)),
    "infinities": _infinities,
    "stripes": _stripes,
    "tiny": lambda shape, rng: rng.standard_normal(shape) * 1e-39,
    "huge": lambda shape, rng: rng.standard_normal(shape) * 1e34,
    "counts": lambda shape, rng: rng.integers(0, 256, shape) * 1.0,
    "counts with outliers and holes": lambda shape, rng: np.where(
        _few(shape, rng), rng.choice([3e22, np.nan], shape), rng.integers(-9999, 9999, shape)
    ),
    "black": lambda shape, rng: np.zeros(shape),
}


def _radii(shape):
    y, x = _grid(shape)
    return np.hypot((y - shape[0] // 2) / shape[0], (x - shape[1] // 2) / shape[1]) * 2


KERNELS = {
    "signed": lambda shape, rng: rng.standard_normal(shape),
    "bell": lambda shape, rng: np.exp(-20 * _radii(shape) ** 2),
    "disk of ones": lambda shape, rng: (_radii(shape) <= 1) * 1.0,
    "ring": lambda shape, rng: (abs(_radii(shape) - 0.8) < 0.1) / 7,
    "scattered": lambda shape, rng: rng.integers(-2, 3, shape) / 256,
    "zeros": lambda shape, rng: np.zeros(shape),
}
