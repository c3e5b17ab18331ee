"""A float filter counts exactly, also where it runs as a column times a row."""

import numpy as np
import pytest

import convgen
from support.filters import filter_spec

PRODUCT = np.outer([3, 7, 11, 0, -5, 7, 3], [3, 5, 7, 9, 7, 5, 3])
BOX = np.ones((7, 7))
NEARLY_A_PRODUCT = BOX * 2**21 + np.eye(7)
COUNTS = np.random.default_rng(0).integers(0, 256, (20, 70, 1)).astype(np.float32)
ONE_PIXEL = np.pad(np.ones((1, 1, 1), np.float32), ((9, 9), (9, 9), (0, 0)))
CASES = [(BOX, COUNTS), (PRODUCT / 256, COUNTS), (NEARLY_A_PRODUCT, ONE_PIXEL)]


def exact(weights, x):
    return convgen.reference(filter_spec("float32", {"weight": weights}), x)


def test_listed_weights():
    spec = filter_spec("float32", {"weight": PRODUCT})
    assert convgen.explain(spec)["stages"][0]["separable"]
    np.testing.assert_array_equal(convgen.compile(spec)(COUNTS), exact(PRODUCT, COUNTS))


@pytest.mark.parametrize(("weights", "x"), CASES)
def test_bound_weights(weights, x):
    kernel = convgen.compile(filter_spec("float32", {"kernel": 7}))
    np.testing.assert_array_equal(kernel.bind(weight=weights)(x), exact(weights, x))
