"""Filters of every kind, with strides, on the targets that take other methods than this CPU."""

import numpy as np
import pytest

from support import EMULATED, TARGETS, Checked
from support.filters import side_by_side

BORDERS = ("constant", "replicate", "reflect", "symmetric", "wrap")
IMAGES = [("uint8", 1), ("uint16", 1), ("int8", 3), ("float32", 1), ("uint8", 2), ("int16", 3)]


def draw_ops(dtype, rng):
    def size(most):
        return rng.integers(1, most + 1, 2).tolist()

    def shifted(qbits):
        return {} if dtype == "float32" else {"qbits": qbits}

    kinds = [
        {"weight": {"gaussian": rng.uniform(1, 3, 2).tolist()}},
        {"weight": {"box": size(40)}},
        {"weight": {"separable": [rng.integers(-2, 5, n).tolist() for n in size(5)]}},
        {"weight": rng.integers(-128, 128, size(4)), **shifted(8)},
    ]
    return [
        kind | {"stride": size(3), "border": str(rng.choice(BORDERS)), "algorithm": "direct"}
        for kind in kinds
    ]


@pytest.mark.thorough
@pytest.mark.parametrize(("seed", "target"), list(enumerate([*TARGETS, *EMULATED])))
def test_random_filters(seed, target):
    (dtype, channels), rng = IMAGES[seed % len(IMAGES)], np.random.default_rng(seed)
    kernel = Checked(side_by_side(dtype, draw_ops(dtype, rng), channels), target)
    for shape in [(1, 1), (5, 3), (37, 301)]:
        kernel.random((*shape, channels))
