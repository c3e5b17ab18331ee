"""A pool whose windows tile its source happens in the store of the convolution before it."""

import numpy as np
import pytest

import convgen
from support import TARGETS, Checked
from support.convolutions import conv, spec_of
from support.marks import thorough

MAX = {"op": "max_pool", "name": "pool", "kernel": 2}
MEAN = {"op": "avg_pool", "name": "pool", "kernel": 2}
LINEAR = {"op": "resize", "mode": "linear", "scale": 2}
CASES = {
    "winograd": [conv(24, algorithm="winograd", activation="relu"), MAX],
    "direct, with ops after": [
        conv(40, algorithm="direct", stride=2, activation="prelu"),
        MEAN | {"kernel": [3, 2]},
        {"op": "affine"},
        {"op": "cast", "dtype": "int16", "scale": 50},
    ],
    "groups": [conv(44, 5, groups=2, algorithm="winograd", border="reflect"), MEAN | {"kernel": 4}],
    "im2col": [conv(16, algorithm="im2col", dilation=2), MAX | {"kernel": [1, 3]}],
    "prologue": [{"op": "affine"}, conv(32, 1), MEAN],
    "feeder": [LINEAR | {"scale": 3}, conv(64, algorithm="winograd"), MAX],
    "residual": [
        conv(32, 2, name="side", stride=2, padding=0),
        conv(32, **{"from": "input"}),
        MAX,
        {"op": "add", "from": ["pool", "side"]},
    ],
}


def stage_of_pool(spec, target="avx2"):
    return next(s for s in convgen.explain(spec, target)["stages"] if "pool" in s["ops"])


@pytest.mark.parametrize(
    ("case", "target"),
    [
        ("winograd", TARGETS[0]),
        ("direct, with ops after", TARGETS[0]),
        thorough("groups", TARGETS[0]),
        thorough("im2col", TARGETS[-2]),
        thorough("residual", TARGETS[0]),
        # Whether a gather takes those ops depends on the target's estimates.
        *(thorough(case, "avx512") for case in ("prologue", "feeder")),
    ],
)
def test_results_match_the_reference(case, target):
    spec = spec_of(CASES[case], 20)
    stage = stage_of_pool(spec, target)
    assert {"max_pool", "avg_pool"} & set(stage["steps"])
    assert ("gather_steps" in stage) == (case in ("prologue", "feeder"))
    kernel = Checked(spec, target, thin_bands=True, threads=[7])
    for batch, height, width in [(3, 6, 6), (1, 53, 91)]:
        kernel.random((batch, height, width, 20))
    x = np.random.default_rng(0).standard_normal((1, 20, 30, 20), np.float32)
    x.flat[::2501] = np.nan
    kernel(x)


@pytest.mark.parametrize(
    "pool",
    [{"kernel": 3, "stride": 2}, {"ceil_mode": True}, {"padding": 1}, {"dilation": 2}],
    ids=str,
)
def test_other_windows_have_a_stage(pool):
    assert stage_of_pool(spec_of([conv(32), MAX | pool], 20))["ops"] == ["pool"]


def test_a_tensor_that_has_another_reader_is_stored():
    spec = spec_of([conv(32, name="a"), MAX, conv(8, name="b", **{"from": "a"})], 20)
    assert stage_of_pool(spec | {"outputs": ["pool", "b"]})["ops"] == ["pool"]
