"""Separable float filters whose pass across has a row in each lane."""

import numpy as np
import pytest

import convgen
from convgen.plan.filter.turned import TurnedCore
from support import TARGETS, Checked
from support.filters import filter_spec, side_by_side
from support.marks import quick_first

BINOMIAL = [tap / 16 for tap in (1, 4, 6, 4, 1)]
OPS = [
    {"weight": {"separable": [BINOMIAL] * 2}, "stride": 2, "border": "reflect"},
    {"weight": {"box": [49, 67]}, "border_value": 3},
    {"weight": {"box": [6, 33]}, "border": "wrap"},
    {"weight": {"separable": [[1, -2, 0, 3, 1, 2], [2, 1, 0, 0, -1, 5, 1, 3]]}, "border_value": -2},
    {"weight": {"box": [40, 3]}, "stride": [1, 3], "border": "symmetric"},
]


@pytest.mark.parametrize(
    ("target", "dtype", "channels", "ops"),
    quick_first(
        1,
        [
            (TARGETS[0], "float32", 3, OPS[:2]),
            (TARGETS[0], "float64", 1, OPS),
            (TARGETS[1], "float32", 1, OPS),
            (TARGETS[-1], "float32", 2, OPS),
        ],
    ),
)
def test_sizes_around_chunks_and_strips(target, dtype, channels, ops, monkeypatch):
    monkeypatch.setattr(TurnedCore, "step_cycles", 0.1)
    kernel = Checked(side_by_side(dtype, ops, channels), target, threads=[3], thin_bands=True)
    cores = [stage.core for stage in kernel.plan.stages]
    assert all(isinstance(core, TurnedCore) for core in cores)
    for shape in [(1, 1), (2, 5), (16, 32), (131, 149), (3, cores[1].strip_pixels + 1)]:
        x = np.random.default_rng(0).standard_normal((*shape, channels)).astype(dtype)
        x[-1, -1, 0], x[shape[0] // 3, shape[1] // 2, -1] = np.nan, 1e20
        kernel(x)


def test_the_largest_number_does_not_overflow_the_pass_down():
    op = {"weight": {"separable": [[3, 5, 7, 5, 3], [0.001, 0.01, 0.02, 0.01, 0.001]]}, "stride": 2}
    spec = filter_spec("float32", op | {"border": "reflect"}, layout="HW")
    largest = np.finfo(np.float32).max
    y = convgen.compile(spec)(np.full((20, 40), largest))
    assert np.allclose(y / largest, 23 * 0.042)


@pytest.mark.parametrize("target", ["avx2", "avx512", "neon"])
def test_a_box_is_turned_unless_its_image_has_few_rows(target):
    def is_turned(side, height):
        spec = filter_spec("float32", {"weight": {"box": side}}, height=height)
        return "core" in convgen.explain(spec, target)["stages"][0]

    assert is_turned(15, "H") and is_turned(2047, "H") and is_turned([1, 101], 480)
    assert not is_turned([1, 101], 1) and not is_turned([1, 101], "H")
