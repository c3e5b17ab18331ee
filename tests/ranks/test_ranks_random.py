"""Random signals and volumes against the reference. CONVGEN_TEST_SCALE multiplies their number."""

import os
import random
from itertools import cycle, product

import pytest

import convgen
from convgen import targets
from support import EMULATED, TARGETS
from support.marks import quick_first, quick_if
from support.ranks import KINDS, check_random

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))
DRAWS = [(seed, kind, rank) for seed, rank, kind in product(range(SCALE), (1, 3), KINDS)]
CASES = [(*draw, target) for draw, target in zip(DRAWS, cycle([*TARGETS, *EMULATED, TARGETS[0]]))]


def is_quick(seed, kind, rank, target):
    return seed == 0 and kind in ("convolution", "graph", "pool", "move") and target in TARGETS


@pytest.mark.parametrize(("seed", "kind", "rank", "target"), quick_if(is_quick, CASES))
def test_matches_the_reference_on_any_threads_and_bands(seed, kind, rank, target):
    check_random(random.Random(f"{kind} {rank} {seed}"), kind, rank, target, runs=3)


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("seeds", quick_first(1, [range(25, 28), range(30, 30 + 8 * SCALE)]))
def test_every_draw_has_a_plan(seeds, rank):
    """That needs no compiler, so far more are drawn."""
    for seed, (kind, draw) in product(seeds, KINDS.items()):
        spec = draw(random.Random(f"{kind} {rank} {seed}"), rank)
        target = list(targets.TARGETS)[seed % len(targets.TARGETS)]
        assert convgen.explain(spec, target)["stages"], spec
