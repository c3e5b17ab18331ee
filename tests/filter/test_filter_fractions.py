"""Fractions on integer images, against sums in doubles."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import convgen
from support import LEAST_SIMD, TARGETS, Checked
from support.filters import filter_spec, gaussian, random_values, worst_image
from support.marks import thorough

NOISE = np.random.default_rng(0).standard_normal((17, 17))
BLURS = [np.full((17, 17), 1 / 289), gaussian(2), NOISE**2 / (NOISE**2).sum()]
SIGNED = [NOISE / 17, np.outer(NOISE[0], NOISE[1]), NOISE * 3e4, NOISE * 1e-9, np.rint(NOISE)]


def assert_within_one_step(y, x, weights):
    """Planes of the result, the input and a kernel whose border wraps."""
    padded = np.pad(x, [(side // 2, (side - 1) // 2) for side in weights.shape], "wrap")
    exact = np.einsum("yxij,ij->yx", sliding_window_view(padded, weights.shape), weights)
    limits = np.iinfo(y.dtype)
    assert np.abs(y - exact.clip(limits.min, limits.max)).max() < 1


def image_for(dtype, weights):
    """Extreme, random and faint pixels, of which the last don't saturate under a large gain."""
    faint = np.zeros((70, 70), dtype)
    faint[35, 35] = 1
    worst = worst_image(dtype, weights, (70, 70, 1))[..., 0]
    return np.hstack([worst, random_values(dtype, (70, 35)), faint])


@pytest.mark.parametrize(
    ("dtype", "output", "kernels"),
    [
        ("uint8", "int16", [BLURS[0], gaussian(8)]),
        thorough("uint16", "uint16", [gaussian(8), SIGNED[2]]),
    ],
)
def test_listed_fractions_give_the_same_bits_on_every_target(dtype, output, kernels):
    ops = [
        {"name": f"f{n}", "from": "input", "weight": w, "border": "wrap", "output_dtype": output}
        for n, w in enumerate(kernels)
    ]
    spec = filter_spec(dtype, *ops, {"op": "concat", "from": [op["name"] for op in ops]})
    x = image_for(dtype, gaussian(8))
    first, last = (convgen.compile(spec, target=target) for target in (TARGETS[0], TARGETS[-1]))
    y = first(x[..., None])
    assert np.array_equal(y, last(x[..., None]))
    for plane, weights in enumerate(kernels):
        assert_within_one_step(y[..., plane], x, weights)
    white = np.iinfo(dtype).max
    assert (first(np.full((3, 3, 1), white, dtype))[..., 0] == white).all()


@pytest.mark.parametrize(
    ("target", "dtype", "output"),
    [(TARGETS[0], "uint8", "uint8"), thorough(LEAST_SIMD, "int16", "int16")],
)
def test_bound_fractions(target, dtype, output):
    op = {"kernel": 17, "weight_dtype": "float64", "border": "wrap", "output_dtype": output}
    op |= {"algorithm": "direct"}
    kernel = convgen.compile(filter_spec(dtype, op, layout="HW"), target=target)
    for weights in [*BLURS, *SIGNED, np.zeros((17, 17))]:
        x = image_for(dtype, weights)
        assert_within_one_step(kernel.bind(weight=weights)(x), x, weights)


def test_fractions_that_are_data_equal_the_reference():
    """Random ones are not rounded by bind, just as a C program's are not."""
    op = {"kernel": 3, "weight_dtype": "float64", "output_dtype": "int16"}
    kernel = Checked(filter_spec("uint8", op))
    for weights in (None, {"weight": NOISE[:3, :3]}, {"weight": NOISE[:3, :3] * 1e9}):
        kernel.random((9, 70, 1), weights)
