"""Quantised kernels: the same bits as the reference on every target, and the right values."""

import os
import random
from itertools import cycle, product

import numpy as np
import pytest

import convgen
from support import EMULATED, TARGETS, Checked
from support.convolutions import (
    LAYOUTS,
    conv,
    least_size,
    random_convolution,
    shape_of,
    transposed,
)
from support.marks import quick_first
from support.quantized import q, random_form, random_graph

EVERY_TARGET = [*TARGETS, *EMULATED]
SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))


def spec_of(ops, channels, quantize=None, layout="NHWC", size=("H", "W"), **more):
    given = {
        "shape": shape_of(layout, channels, *size, "N"),
        "layout": layout,
        "quantize": quantize,
    }
    return {"name": "k", "input": given, "ops": ops, **more}


def row(*values, dtype="uint8"):
    return np.array(values, dtype).reshape(1, 1, len(values), -1)


@pytest.mark.parametrize(("seed", "target"), quick_first(2, product(range(SCALE), EVERY_TARGET)))
def test_random_layers_equal_the_reference(target, seed):
    rng = random.Random(f"{target} {seed}")
    op, channels = random_convolution(rng, "auto")
    op["quantize"] = random_form(rng) if rng.random() < 0.85 else None
    layout = rng.choice(LAYOUTS)
    least = 0 if op["padding"] in ("same", "same_lower") else least_size(op)
    kernel = Checked(spec_of([op], channels, random_form(rng), layout), target)
    for height, width in ((1, 1), (7, 16), (3, 50)):
        kernel.random(shape_of(layout, channels, least + height, least + width, 2))


NETWORK = [
    {"op": "cast", "quantize": q(0.02, 120)},
    conv(16, 3, stride=2, name="stem", activation="relu", quantize=q(0.03)),
    conv(16, 3, groups=16, activation="relu6", quantize=q(0.04, -128, "int8")),
    conv(16, 1, name="branch", quantize=q(0.05, 131)),
    {"op": "add", "from": ["stem", "branch"], "name": "sum", "quantize": q(0.07, 99)},
    {"op": "activation", "name": "gate", "activation": "sigmoid", "quantize": q(1 / 256)},
    {"op": "multiply", "from": ["sum", "gate"], "name": "gated", "quantize": q(0.06, 20)},
    {"op": "max_pool", "kernel": 3, "stride": 1, "padding": 1, "name": "pooled"},
    {"op": "concat", "from": ["stem", "pooled"], "name": "joined", "quantize": q(0.06, 20)},
    {"op": "resize", "scale": 1.5, "mode": "linear", "quantize": q(0.05, 30)},
    {"op": "avg_pool", "kernel": 2, "quantize": q(0.05, 30)},
    {"op": "reduce", "quantize": q(0.02, 10)},
    {"op": "linear", "filters": 5, "bias": True, "name": "scores"},
]


@pytest.mark.parametrize("target", quick_first(1, [TARGETS[0], *EMULATED[:1], TARGETS[-1]]))
def test_a_network_equals_the_reference_and_adds_in_the_store(target):
    kernel = Checked(spec_of(NETWORK, 3, layout="NCHW", outputs=["joined", "scores"]), target)
    kernel.random([2, 3, 21, 37])
    assert {("branch", "sum"), ("gate", "gated")} <= {stage.ops for stage in kernel.plan.stages}
    between = (stage.output for stage in kernel.plan.stages if stage.step_pixels == 1)
    assert [tensor.name for tensor in between if not tensor.quantize] == ["scores"]


@pytest.mark.parametrize(
    ("target", "channels", "form"),
    quick_first(
        1, zip(EVERY_TARGET, cycle([448, 6]), cycle([q(1, 0), q(1, 100, "int8"), q(1, 7)]))
    ),
)
def test_winograd_is_exact_for_the_largest_sums(target, channels, form):
    kernel = Checked(spec_of([conv(19, algorithm="winograd")], channels, form), target)
    kernel.random([1, 9, 30, channels])
    signs = np.resize([1, -1], 19)[:, None, None, None] * np.ones((channels, 3, 3))
    weights = {"weight": np.minimum(128 * signs, 127), "weight_scale": 1, "bias": 0}
    limits = np.iinfo(form["dtype"])
    for pixel in (limits.min, limits.max):
        y = kernel(np.full((1, 5, 6, channels), pixel, form["dtype"]), weights)
        assert y[0, 1, 1, 1] == np.float32(-128 * 9 * channels * (pixel - form["zero_point"]))


def side_by_side(ops, channels, form, layout, target):
    """Each op reads the input, and gives an output."""
    named = [op | {"name": f"y{number}", "from": "input"} for number, op in enumerate(ops)]
    return Checked(
        spec_of(named, channels, form, layout, outputs=[op["name"] for op in named]), target
    )


@pytest.mark.parametrize(
    ("target", "layout", "channels"),
    quick_first(
        1, zip(cycle([TARGETS[0], TARGETS[-1]]), ["NCHW", "NHWC", "NHWC", "NCHW"], [6, 19, 3, 2])
    ),
)
def test_no_op_stores_floats_between_quantised_tensors(target, layout, channels):
    ops = [
        {"op": "avg_pool", "kernel": 3, "padding": 1, "count_padding": True, "ceil_mode": True},
        {"op": "resize", "scale": 2, "mode": "linear"},
        {"op": "reduce", "kind": "sum"},
        {"op": "reduce", "kind": "mean", "over": "channels"},
        {"op": "softmax"},
        {"op": "norm"},
        {"op": "norm", "over": "channels", "weight": True},
        {"op": "affine", "weight": 0.7},
        conv(5, 1, activation="silu"),
    ]
    ops = [op | {"quantize": q(1 / 256) if op["op"] == "softmax" else q(0.04, 90)} for op in ops]
    kernel = side_by_side(ops, channels, q(0.03, -7, "int8"), layout, target)
    kernel.random(shape_of(layout, channels, 7, 22, 2))
    floats = [stage.output.name for stage in kernel.plan.stages if not stage.output.quantize]
    assert all(name.endswith(("(partial)", "(terms)")) for name in floats)


@pytest.mark.parametrize(
    ("target", "form"),
    quick_first(1, zip(EVERY_TARGET, cycle([q(0.1, 7), q(0.1, -3, "int8"), q(0.1, 9, "int8")]))),
)
def test_windows_over_many_channels_of_bytes(target, form):
    ops = [
        conv(83, 3, groups=83, quantize=q(0.2, 100)),
        conv(83, 5, groups=83, stride=2, quantize=form),
        {"op": "max_pool", "kernel": [3, 2], "stride": 2, "padding": 1, "ceil_mode": True},
    ]
    kernel = side_by_side(ops, 83, form, "NHWC", target)
    for size in ((1, 1), (8, 45)):
        kernel.random([2, *size, 83])


@pytest.mark.parametrize("target", quick_first(1, EVERY_TARGET))
def test_few_filters_share_a_vector_among_channels(target):
    ops = [conv(filters, 5, algorithm="direct", quantize=q(0.3, 100)) for filters in (1, 3, 6)]
    kernel = side_by_side(ops, 64, q(0.1), "NHWC", target)
    kernel.random([1, 6, 37, 64])
    folds = [stage.core.describe().get("channels_in_a_vector", 1) for stage in kernel.plan.stages]
    assert max(folds) > 1


@pytest.mark.parametrize("target", quick_first(1, EVERY_TARGET))
def test_a_row_of_grey_taps_takes_several_words(target):
    Checked(spec_of([conv(64, 5)], 1, q(0.1, 3)), target).random([1, 9, 30, 1])


def test_results_round_to_even_before_the_zero_point_and_saturate():
    kernel = Checked(spec_of([{"op": "cast", "quantize": q(1, 1)}], 1))
    x = row(0.5, 1.5, 2.5, -0.5, 1e9, -np.inf, np.nan, dtype="float32")
    assert kernel(x).ravel().tolist() == [1, 3, 3, 1, 255, 0, 1]


def test_padding_is_the_zero_point_and_sums_do_not_saturate():
    kernel = Checked(spec_of([conv(1, 3)], 2, q(1, 128)))
    weights = {"weight": np.full((1, 2, 3, 3), 127), "weight_scale": 1, "bias": 0}
    assert not kernel(np.full((1, 3, 3, 2), 128, "uint8"), weights).any()
    kernel = Checked(spec_of([conv(1, 1, weight=[[[[127]], [[127]]]], weight_scale=1)], 2, q()))
    assert kernel(row([255, 255]), {"bias": 0}).item() == 64770
    assert kernel(row([0, 0]), {"bias": 0.25}).item() == 0.25  # it is no multiple of the scales
    assert kernel(row([0, 0]), {"bias": 2.0**40}).item() == 2.0**40


def test_a_linear_layer_takes_more_features_than_a_kernel_has_taps():
    spec = spec_of([{"op": "linear", "filters": 300}], 2, q(0.1, 9), "NCHW", size=(1, 260))
    Checked(spec).random([2, 2, 1, 260])


def reference(ops, x, quantize):
    return convgen.reference(spec_of(ops, x.shape[-1], quantize), x).ravel().tolist()


def test_ops_work_on_the_values_that_the_integers_stand_for():
    x, given = row(0, 10, 20, 50), q(0.5, 20)  # -10, -5, 0 and 15
    assert reference([{"op": "activation", "activation": "relu", "quantize": given}], x, given) == [
        *[20] * 3,
        50,
    ]
    other = {"op": "cast", "name": "other", "quantize": q(5, -1, "int8")}
    joining = {"from": ["input", "other"], "quantize": q(1, 100)}
    assert reference([other, {"op": "add"} | joining], x, given) == [80, 90, 100, 130]
    assert reference([other, {"op": "multiply"} | joining], x, given) == [200, 125, 100, 255]
    assert reference([other, {"op": "concat"} | joining], x, given)[::3] == [90, 95, 115]
    assert reference([{"op": "pad", "padding": [0, 1]}], x, given) == [20, 0, 10, 20, 50, 20]
    mean = {"op": "avg_pool", "kernel": [1, 2], "quantize": q(0.1, 10)}
    assert reference([mean], row(0, 1, 1, 2), q(0.1)) == [10, 12]  # ties, though 0.1 is inexact


def test_a_transposed_layer_has_a_scale_for_each_output_channel():
    op = transposed(2, 1, weight=[[[[1]], [[1]]]], weight_scale=[1, 4], bias=False)
    assert reference([op | {"weight_layout": "IOHW"}], row(3), q()) == [3, 12]


@pytest.mark.parametrize(
    ("op", "quantize", "words"),
    [
        ({"op": "cast", "quantize": q(0)}, None, "must be from 1e-12"),
        ({"op": "cast", "quantize": q(1, 200, "int8")}, None, "must be from -128 to 127"),
        ({"op": "cast", "quantize": {"scale": 1, "zero": 1}}, None, "zero_point"),
        ({"op": "cast", "dtype": "uint8"}, q(), "can be cast to floats"),
        ({"op": "filter2d", "kernel": 3}, q(), "can't take the quantised input"),
        (conv(1, qbits=3), q(), "is not for a quantised source"),
        (conv(1, weight_scale=2), None, "leave it out"),
        (conv(1, weight_scale=0), q(), "must be above 0"),
        (conv(1, 1, weight=0.5), q(), "holds fractions"),
        (conv(1, 255), q(), "at most 32,768"),
    ],
)
def test_mistakes_are_named(op, quantize, words):
    with pytest.raises(convgen.SpecError, match=words):
        convgen.explain(spec_of([op], 1, quantize))


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(2 * SCALE))
def test_random_graphs_equal_the_reference(seed):
    rng = random.Random(seed)
    (ops, channels), layout = random_graph(rng, 7), rng.choice(["NHWC", "NCHW"])
    spec = spec_of(ops, channels, random_form(rng), layout, outputs=["n4", "n6"])
    kernel = Checked(spec, TARGETS[-(seed % 2)], thin_bands=True)
    kernel.random(shape_of(layout, channels, 23, 19, 2))
