"""Random graphs in thin bands. CONVGEN_TEST_SCALE multiplies their number."""

import os
import random

import pytest

import convgen
from support import TARGETS, Checked
from support.graphs import random_graph
from support.marks import quick_first

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))


def drawn(rng, seed):
    return random_graph(rng, rng.choice(["NCHW", "NHWC"]), ports=seed % 4 > 0)


@pytest.mark.thorough
def test_the_graphs_draw_what_gathers_fuse():
    plans = [convgen.explain(drawn(random.Random(seed), seed), "avx2") for seed in range(20)]
    stages = [(plan, stage) for plan in plans for stage in plan["stages"] if "algorithm" in stage]
    firsts = {op["op"] for plan, s in stages for op in plan["ops"] if op["name"] == s["ops"][0]}
    assert firsts >= {"upsample", "multiply", "norm", "affine", "resize"}
    assert any({"max_pool", "avg_pool"} & set(stage.get("steps", ())) for _, stage in stages)


@pytest.mark.parametrize("seed", quick_first(2, range(16 * SCALE)))
def test_matches_the_reference_on_any_threads_and_rows(seed):
    rng = random.Random(seed)
    spec = drawn(rng, seed)
    threads = [rng.choice([4, 5, 6, 7, 8, 12, 16, 31, 48, 64])]
    kernel = Checked(spec, TARGETS[seed % len(TARGETS)], thin_bands=True, threads=threads)
    unit = max(segment.unit_rows for segment in kernel.plan.schedule.segments)
    band = min(-(-max(unit, 4) // 4) * 4, 48)
    for height in (4, band, band + 4, 3 * band - 4, 60):
        width, batch = rng.choice([4, 12, 36, 132]), rng.choice([1, 1, 2, 5])
        kernel.random({"N": batch, "H": height, "W": width})
