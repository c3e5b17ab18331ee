"""Specs, kernels and images for the tests of filter2d."""

import numpy as np

INTEGERS = ("uint8", "int8", "uint16", "int16")


def filter_spec(dtype, *ops, channels=1, layout="HWC", height="H", width="W", **top):
    """Each op is a filter2d, unless it says otherwise. Its `weight` may be an array."""
    sizes = {"N": "N", "C": channels, "H": height, "W": width}
    listed = [
        {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in o.items()} for o in ops
    ]
    return {
        "name": "filtered",
        "input": {"shape": [sizes[axis] for axis in layout], "layout": layout, "dtype": dtype},
        "ops": [{"op": "filter2d", **op} for op in listed],
        **top,
    }


def side_by_side(dtype, ops, channels):
    """Each op reads the input, and is an output."""
    named = [{"name": f"f{n}", "from": "input", **op} for n, op in enumerate(ops)]
    return filter_spec(dtype, *named, channels=channels, outputs=[op["name"] for op in named])


def random_values(dtype, shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape, dtype)


def worst_image(dtype, weights, shape, seed=0):
    """An HWC image of extreme pixels, holding the windows with the largest and smallest sums."""
    limits, (rows, columns) = np.iinfo(dtype), np.shape(weights)
    image = np.random.default_rng(seed).choice([limits.min, limits.max], shape).astype(dtype)
    rising = np.asarray(weights)[..., None] > 0
    image[:rows, :columns] = np.where(rising, limits.max, limits.min)
    image[-rows:, -columns:] = np.where(rising, limits.min, limits.max)
    return image


def gaussian(sigma):
    """SciPy's."""
    radius = int(4 * sigma + 0.5)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.outer(bell, bell) / bell.sum() ** 2
