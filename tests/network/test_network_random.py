"""Random graphs in thin bands. CONVGEN_TEST_SCALE multiplies their number."""

import os
import random

import pytest

from support import TARGETS, Checked
from support.graphs import random_graph
from support.marks import quick_first

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))


@pytest.mark.parametrize("seed", quick_first(2, range(16 * SCALE)))
def test_matches_the_reference_on_any_threads_and_rows(seed):
    rng = random.Random(seed)
    spec = random_graph(rng, rng.choice(["NCHW", "NHWC"]), ports=seed % 4 > 0)
    threads = [rng.choice([4, 5, 6, 7, 8, 12, 16, 31, 48, 64])]
    kernel = Checked(spec, TARGETS[seed % len(TARGETS)], thin_bands=True, threads=threads)
    unit = max(segment.unit_rows for segment in kernel.plan.schedule.segments)
    band = min(-(-max(unit, 4) // 4) * 4, 48)
    for height in (4, band, band + 4, 3 * band - 4, 60):
        width, batch = rng.choice([4, 12, 36, 132]), rng.choice([1, 1, 2, 5])
        kernel.random({"N": batch, "H": height, "W": width})
