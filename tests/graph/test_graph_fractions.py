"""The fixed point that is chosen for fractions on an integer image, and the refusals."""

import re

import numpy as np
import pytest
import yaml

import convgen
from convgen.errors import SpecError
from convgen.graph import resolve
from convgen.ops import load
from convgen.runtime.fixed_point import narrowest
from convgen.runtime.weights import WeightError, canonical, struct_bytes
from support.filters import INTEGERS, filter_spec, gaussian

NOISE = np.random.default_rng(0).standard_normal((255, 255))
MEAN = np.full((3, 3), 1 / 9)
KERNELS = {
    "mean": np.full((17, 17), 1 / 289),
    "largest mean": np.full((255, 255), 1 / 255**2),
    "gaussian": gaussian(8),
    "largest gaussian": gaussian(31.7),
    "rounded gaussian": gaussian(2).astype(np.float32).astype(float),
    "largest blur": NOISE**2 / (NOISE**2).sum(),
    "largest noise": NOISE,
    "derivative": np.outer(gaussian(3)[12], np.gradient(gaussian(3)[12])) * 100,
    "large gain": NOISE[:3, :3] * 1e6,
    "one tap": np.array([[0.3]]),
    "next to nothing": MEAN * 1e-30,
}


def node_of(dtype, backend="openmp", **op):
    return resolve(load(filter_spec(dtype, op, backend=backend))).nodes[0]


def values_of(node):
    return np.reshape(node.weight.values, node.weight.shape) / 2**node.qbits


def worst_error(chosen, exact, dtype):
    """Before rounding, on the two images that do the most harm."""
    limits, errors = np.iinfo(dtype), chosen - exact
    ends = (limits.min, limits.max)
    return max(abs((errors * np.where(errors > 0, a, b)).sum()) for a, b in (ends, ends[::-1]))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", KERNELS)
def test_no_image_is_half_a_step_off_before_rounding(name, dtype):
    exact = KERNELS[name]
    weight = node_of(dtype, kernel=list(exact.shape), weight_dtype="float64").weight
    assert worst_error(canonical(weight, exact), exact, dtype) < 0.5


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_least_pixel_counts_though_it_is_larger_than_the_greatest(dtype):
    for exact in (np.array([1 + 1 / 256]), np.array([1 + 0.49999 / np.iinfo(dtype).max])):
        assert worst_error(narrowest(exact, dtype).values, exact, dtype) < 0.5


def test_flat_stays_flat_where_the_sum_is_only_nearly_one():
    for size in range(3, 200):
        exact = np.full(size, (1 + 5e-6) / size)
        assert abs(narrowest(exact, "uint16").values.sum() - 1) * 65535 < 0.5


def test_filters_of_a_convolution_share_a_shift():
    exact = NOISE[:4, :27] / [[1], [10], [100], [1000]]
    chosen = narrowest(exact, "uint8").values
    assert max(worst_error(*pair, "uint8") for pair in zip(chosen, exact, strict=True)) < 0.5


@pytest.mark.parametrize(
    ("weight", "integers", "qbits", "dtype"),
    [
        ([0.25, 0.5, 0.25], (1, 2, 1), 2, "uint8"),
        ([-0.5, 0, 0.5], (-1, 0, 1), 1, "int8"),
        (MEAN, (57,) * 9, 9, "uint8"),
        (KERNELS["mean"], (227,) * 289, 16, "uint8"),
    ],
)
def test_the_integers_are_the_narrowest(weight, integers, qbits, dtype):
    node = node_of("uint8", weight=weight)
    assert (node.weight.values, node.qbits, node.weight.dtype) == (integers, qbits, dtype)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_explain_shows_the_factors_of_a_gaussian(dtype):
    op = {"weight": gaussian(8), "algorithm": "direct"}
    stage = convgen.explain(filter_spec(dtype, op))["stages"][0]
    shown = np.outer(stage["column_weights"], stage["row_weights"]) / 2 ** stage["qbits"]
    assert stage["separable"]
    assert stage["error_steps"] == pytest.approx(0.5 + worst_error(shown, gaussian(8), dtype))
    assert stage["error_steps"] < 1


def test_back_ends_choose_alike():
    host, pva = (node_of("uint8", backend, weight=MEAN) for backend in ("openmp", "pva"))
    assert host == pva


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_the_pva_offers_the_nearest_integers_with_the_right_sum(dtype):
    exact = gaussian(0.8)
    with pytest.raises(SpecError, match="backend: openmp") as caught:
        node_of(dtype, "pva", weight=exact)
    *fields, steps = re.search(
        r"`(weight: .*)` with `(qbits: \d+)`.* by (\S+) steps", str(caught.value)
    ).groups()
    advice = yaml.safe_load("\n".join(fields))
    convgen.explain(filter_spec(dtype, advice, backend="pva"))
    chosen = values_of(node_of(dtype, "pva", **advice))
    assert chosen.sum() == 1
    assert float(steps) - 0.1 < 0.5 + worst_error(chosen, exact, dtype) <= float(steps)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ({"weight": MEAN, "qbits": 8}, "qbits: .*hold fractions; leave it out"),
        ({"kernel": 3, "weight_dtype": "float32", "qbits": 8}, "qbits: is for integer weights"),
        ({"weight": gaussian(2), "weight_dtype": "uint8"}, "weight_dtype: .*leave it out"),
        ({"weight": [300], "weight_dtype": "uint8"}, "outside uint8's range"),
        ({"weight": [1e300, 0.1]}, "64-bit sums"),
        ({"weight": [300.5], "backend": "pva"}, "use `backend: openmp`$"),
        ({"kernel": 3, "weight_dtype": "float32", "backend": "pva"}, "list the weights"),
    ],
)
def test_refusals(op, message):
    with pytest.raises(SpecError, match=message):
        node_of("uint8", **op)


def test_a_weight_dtype_that_is_wide_enough_is_kept():
    assert node_of("uint8", weight=MEAN, weight_dtype="int16").weight.dtype == "int16"


def test_data_is_integers_unless_the_spec_says_otherwise():
    weight = node_of("uint8", kernel=3).weight
    assert struct_bytes([weight], {weight.name: canonical(weight, np.ones((3, 3)))}) == b"\1" * 9
    with pytest.raises(WeightError, match="`weight_dtype: float64` and no `qbits`"):
        canonical(weight, MEAN)
