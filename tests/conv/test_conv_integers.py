"""Convolutions of 8- and 16-bit tensors, which are exact."""

import os
import random
from itertools import product

import cv2
import numpy as np
import pytest

import convgen
from support import EMULATED, TARGETS, Checked
from support.convolutions import (
    INTEGERS,
    LAYOUTS,
    conv,
    least_size,
    random_integer_convolution,
    shape_of,
    spec_of,
    transposed,
)
from support.marks import quick_first

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))
BINOMIAL = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])


def image(*shape, dtype="uint8"):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


@pytest.mark.parametrize(
    ("seed", "target", "few"),
    quick_first(2, product(range(SCALE), [*TARGETS, *EMULATED], [False, True])),
)
def test_random_layers_equal_the_reference(target, seed, few):
    rng = random.Random(f"{target} {seed} {few}")
    op, channels = random_integer_convolution(rng, few)
    layout = rng.choice(LAYOUTS)
    least = 0 if op["padding"] in ("same", "same_lower") else least_size(op)
    kernel = Checked(spec_of([op], channels, layout=layout, dtype=rng.choice(INTEGERS)), target)
    for height, width in ((1, 1), (2, 33), (7, 16), (3, 150)):
        kernel.random(shape_of(layout, channels, least + height, least + width, 2))


@pytest.mark.parametrize(
    ("channels", "dtype"), quick_first(1, [(1, "uint8"), (3, "uint8"), (1, "int16")])
)
def test_a_transposed_convolution_is_pyr_up(channels, dtype):
    weight = [[BINOMIAL.tolist()]] * channels
    fields = {"stride": 2, "padding": 2, "output_padding": 1, "border": "pyramid", "bias": False}
    op = transposed(channels, 5, groups=channels, weight=weight, qbits=6, **fields)
    kernel = Checked(spec_of([op], channels, layout="HWC", dtype=dtype))
    for height, width in ((1, 1), (2, 3), (9, 16), (20, 131)):
        x = image(height, width, channels, dtype=dtype)
        assert np.array_equal(kernel(x), np.atleast_3d(cv2.pyrUp(x)))


@pytest.mark.parametrize(("channels", "layout"), quick_first(1, [(3, "HWC"), (2, "CHW")]))
def test_floats_take_the_same_core_and_keep_nan_in_its_windows(channels, layout):
    op = transposed(channels, 5, groups=channels, stride=2, border="pyramid")
    kernel = Checked(spec_of([op], channels, layout=layout), threads=(5,))
    x = image(*shape_of(layout, channels, 4, 211)).astype("float32") / 7
    x.flat[::97] = np.nan
    assert 0 < np.isnan(kernel(x)).mean() < 0.3
    assert kernel.plan.stages[0].core.describe()["core"] == "direct, lanes over outputs"


@pytest.mark.parametrize(
    ("target", "channels", "layout"),
    quick_first(1, [(TARGETS[0], 3, "HWC"), (TARGETS[0], 1, "HWC"), (TARGETS[1], 2, "CHW")]),
)
def test_a_column_times_the_rest_is_summed_down_first(target, channels, layout):
    across = np.random.default_rng(0).integers(-9, 9, (channels, 1, 1, 6)) / 16
    weight = np.array([1, -3, 0, 5, 2])[:, None] * across
    op = transposed(channels, [5, 6], groups=channels, weight=weight.tolist(), stride=2)
    kernel = Checked(spec_of([op], channels, layout=layout), target, threads=(5,))
    assert kernel.plan.stages[0].core.row_sums
    for height, width in ((1, 1), (7, 2100)):
        x = image(*shape_of(layout, channels, height, width)).astype("float32")
        x.flat[1::97] = np.nan
        kernel(x)


def test_a_pointwise_convolution_is_bgr_to_grey():
    op = conv(1, 1, weight=[[[[3735]], [[19235]], [[9798]]]], qbits=15, bias=False)
    x = image(5, 99, 3)
    y = Checked(spec_of([op], 3, layout="HWC", dtype="uint8"))(x)
    assert np.array_equal(y[..., 0], cv2.cvtColor(x, cv2.COLOR_BGR2GRAY))


def demosaic():
    """RGGB cells, as a convolution to twelve filters and a shuffle."""
    cross, square = [[0, 1, 0], [1, 4, 1], [0, 1, 0]], np.outer([1, 2, 1], [1, 2, 1])
    colours = np.tile([[2, 1], [1, 0]], (2, 2))
    weight = np.zeros((3, 2, 2, 4, 4), int)
    for colour, i, j in np.ndindex(3, 2, 2):
        weight[colour, i, j, i : i + 3, j : j + 3] = cross if colour == 1 else square
        weight[colour, i, j] *= colours == colour
    fields = {"stride": 2, "padding": 1, "border": "reflect", "qbits": 2, "bias": False}
    op = conv(12, 4, weight=weight.reshape(12, 1, 4, 4).tolist(), **fields)
    shuffle = {"op": "pixel_shuffle", "scale": 2, "mode": "crd"}
    return spec_of([op, shuffle], 1, layout="HWC", dtype="uint8")


@pytest.mark.parametrize("target", quick_first(1, [*TARGETS, *EMULATED[:1]]))
def test_a_strided_convolution_and_a_shuffle_demosaic_in_one_stage(target):
    kernel, x = Checked(demosaic(), target), image(10, 302, 1)
    inside = np.s_[1:-1, 1:-1]
    assert np.array_equal(kernel(x)[inside], cv2.cvtColor(x, cv2.COLOR_BayerRGGB2RGB)[inside])
    [stage] = kernel.plan.stages
    assert target == "portable" or stage.core.describe()["core"] == "direct, lanes over outputs"


def test_fractions_are_within_one_step_and_bind_as_they_list():
    matrix = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
    weight, bias, x = matrix[..., None, None], [0.25, 128, 127.5], image(4, 70, 3)
    listed = spec_of(
        [conv(3, 1, weight=weight.tolist(), bias=bias)], 3, layout="HWC", dtype="uint8"
    )
    bound = listed | {"ops": [conv(3, 1, weight_dtype="float64")]}
    y = Checked(listed)(x)
    assert np.abs(y - np.clip(x @ matrix.T + bias, 0, 255)).max() < 1
    kernel = Checked(bound)
    assert np.array_equal(kernel(x, {"weight": weight, "bias": bias}), y)
    kernel(x, {"weight": [[[[1000.3]], [[-1000.1]], [[0.7]]]] * 3, "bias": bias})  # over 16 bits
    assert convgen.explain(listed)["ops"][0]["error_steps"] < 1


def test_bound_fractions_are_summed_in_32_bits_with_64_to_fall_back_on():
    spec = spec_of([conv(3, 3, weight_dtype="float64")], 3, dtype="uint8")
    [stage] = convgen.explain(spec, "avx2")["stages"]
    assert (stage["instruction"], stage["fallback"]) == ("pair_s16", "s64")


def test_the_largest_sums_and_biases_neither_wrap_nor_saturate_early():
    op = conv(2, 1, qbits=1, output_dtype="uint16")
    kernel = Checked(spec_of([op], 4, layout="HWC", dtype="uint8"))
    x, weight = np.full((1, 1, 4), 255, "uint8"), np.full((2, 4, 1, 1), 127)
    assert kernel(x, {"weight": weight, "bias": [0, -1]}).tolist() == [[[64770, 64770]]]
    extremes = [2**31 - 1, -(2**31)]
    assert kernel(x, {"weight": weight, "bias": extremes}).tolist() == [[[65535, 0]]]


@pytest.mark.parametrize(
    ("fields", "dtype", "words"),
    [
        ({"activation": "tanh"}, "uint8", "on integers it may be relu, relu6 or clip"),
        ({"algorithm": "winograd"}, "uint8", "winograd needs"),
        ({"qbits": 4}, "float32", "is for integer images"),
        ({"output_dtype": "int32"}, "uint8", "takes uint8, int8, uint16, int16 here"),
        ({"qbits": 2, "kernel": 1, "weight": 0.5}, "uint8", "these hold fractions"),
        ({"border": "pyramid"}, "uint8", "pyramid"),
    ],
)
def test_what_integers_do_not_take_is_refused(fields, dtype, words):
    with pytest.raises(convgen.SpecError, match=words):
        convgen.explain(spec_of([conv(1) | fields], 1, dtype=dtype))
