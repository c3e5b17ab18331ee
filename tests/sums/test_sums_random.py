"""Random graphs with reduce, norm, softmax and linear. CONVGEN_TEST_SCALE multiplies them."""

import os
import random

import pytest

from support import TARGETS, Checked
from support.marks import quick_first
from support.sums import random_spec

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))


@pytest.mark.parametrize("seed", quick_first(1, range(8 * SCALE)))
def test_random_graphs_match_the_reference_on_any_threads_and_bands(seed):
    rng = random.Random(seed)
    size = ("H", "W") if seed % 3 else (rng.choice([1, 7, 30]), rng.choice([1, 5, 18]))
    spec, threads = random_spec(rng, size), [rng.choice([4, 5, 7, 16, 64])]
    kernel = Checked(spec, TARGETS[seed % len(TARGETS)], thin_bands=True, threads=threads)
    for height, width in [(1, 1), (5, 3), (41, 19), (9, 270)]:
        named = {"H": height, "W": width} if seed % 3 else {}
        kernel.random({"N": rng.choice([1, 2, 9])} | named)
