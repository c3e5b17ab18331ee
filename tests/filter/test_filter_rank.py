"""Float kernels that are a sum of a few separable ones."""

import numpy as np
import pytest
from scipy import ndimage

import convgen
from support import Checked
from support.filters import filter_spec, gaussian

WIDE = gaussian(2)
DIFFERENCE = WIDE**2.5 / (WIDE**2.5).sum() - WIDE
NOISE = np.random.default_rng(0).standard_normal(WIDE.shape)


def terms(weights):
    op = {"weight": weights, "algorithm": "direct"}
    return convgen.explain(filter_spec("float32", op), "avx2")["stages"][0]["terms"]


def test_only_kernels_that_lose_nothing_by_it_are_split():
    assert terms(DIFFERENCE) == 2
    assert terms(NOISE[:, :3] @ NOISE[:3]) == 3
    assert terms(DIFFERENCE + 1e-6 * NOISE) == 1
    assert terms(np.add.outer(np.arange(1, 18), np.arange(17))) == 1  # which must count exactly


@pytest.mark.parametrize("listed", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_sums_of_terms_keep_nan_and_the_sign_of_an_infinity(listed):
    op = {"name": "f", "border_value": 2, "stride": [1, 2], "algorithm": "direct"}
    op |= {"weight": DIFFERENCE} if listed else {"kernel": 17}
    kernel = Checked(filter_spec("float32", op, channels=2), threads=[3])
    assert kernel.plan.stages[0].core.methods[0].terms > 1
    x = np.random.default_rng(0).standard_normal((40, 90, 2)).astype(np.float32)
    x[2, 3, 0], x[20, 40, 1], x[25, 45, 1], x[30, 80, 0] = np.inf, -np.inf, np.nan, 1e9
    for weights in [None] if listed else [DIFFERENCE, WIDE, NOISE[:, :3] @ NOISE[:3], NOISE]:
        y = kernel(x, None if listed else {"f.weight": weights})
        assert np.isinf(y[..., 0]).sum() == 11 * 6


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.thorough)])
def test_factors_overflow_only_where_the_plain_sum_does(dtype):
    """The largest number often marks missing data."""
    op = {"name": "f", "kernel": 17, "algorithm": "direct"}
    kernel = convgen.compile(filter_spec(dtype, op, layout="HW"))
    largest, rng = np.finfo(dtype).max, np.random.default_rng(1)
    signs = np.ones((40, 90))
    signs[:, 45:] = rng.choice([-1, 1], (40, 45))
    of_rank = [NOISE[:, :rank] @ NOISE[:rank] for rank in (2, 3, 4)]
    separable = [np.outer(*rng.random((2, 17))) for _ in range(8)]
    for weights in (DIFFERENCE, *of_rank, *separable):
        weights = (0.99 * weights / abs(weights).sum()).astype(dtype)
        y = kernel.bind({"f.weight": weights})((signs * largest).astype(dtype))
        expected = ndimage.correlate(signs, weights, mode="constant")
        assert abs(y / largest - expected).max() < 1e-5
