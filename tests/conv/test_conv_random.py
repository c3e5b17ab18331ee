"""Random convolutions against the reference. CONVGEN_TEST_SCALE multiplies their number."""

import os
import random

import pytest

from support import FLOAT_TARGETS, Checked
from support.convolutions import LAYOUTS, least_size, random_convolution, shape_of, spec_of
from support.marks import quick_if

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))
CASES = [
    (target, algorithm, seed)
    for target in FLOAT_TARGETS
    for algorithm, count in (("auto", 3), ("direct", 3), ("winograd", 3), ("im2col", 1))
    for seed in range(SCALE * count)
]
# Below, on and above multiples of the vector lengths and of the tiles.
WIDTHS = [1, 2, 5, 6, 7, 13, 14, 15, 16, 17, 31, 32, 33, 63, 65, 97, 150]
HEIGHTS = [1, 2, 3, 5, 6, 7, 12, 13, 25]


def is_quick(target, algorithm, seed):
    if target == FLOAT_TARGETS[0]:
        return seed == 0
    return seed == 0 and algorithm == "auto"


@pytest.mark.parametrize(("target", "algorithm", "seed"), quick_if(is_quick, CASES))
def test_matches_the_reference(target, algorithm, seed):
    rng = random.Random(f"{target} {algorithm} {seed}")
    op, channels = random_convolution(rng, algorithm)
    layout, dtype = rng.choice(LAYOUTS), rng.choice(["float32"] * 4 + ["float64"])
    least = 0 if op["padding"] in ("same", "same_lower") else least_size(op)

    def sizes():
        return least + rng.choice(HEIGHTS), least + rng.choice(WIDTHS), rng.choice([1, 1, 3])

    if seed % 3 == 2:
        Checked(spec_of([op], channels, *sizes(), layout, dtype), target).random()
        return
    kernel = Checked(spec_of([op], channels, layout=layout, dtype=dtype), target)
    for _ in range(8):
        kernel.random(shape_of(layout, channels, *sizes()))
