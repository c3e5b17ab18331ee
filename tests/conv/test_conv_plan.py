"""What the planner works out for convolutions, checked without a compiler."""

import numpy as np
import pytest

import convgen
from convgen.plan.conv.toom_cook import LARGEST_TILE, transform
from support.convolutions import conv, spec_of, transposed


def explain(op, channels, *sizes, target="avx512", **options):
    return convgen.explain(spec_of([op], channels, *sizes, **options), target=target)


def test_caffes_example():
    caffe = explain(conv(64, padding=1), 3, 224, 224, 1, layout="NCHW")["ops"][0]["caffe"]
    assert caffe == {
        "num_axes": 4,
        "num": 1,
        "channels": 3,
        "bottom_shape": [1, 3, 224, 224],
        "top_shape": [1, 64, 224, 224],
        "conv_input_shape": [3, 224, 224],
        "conv_out_spatial_dim": 50176,
        "kernel_dim": 27,
        "weight_offset": 1728,
        "col_offset": 1354752,
        "output_offset": 3211264,
        "col_buffer_shape": [27, 224, 224],
        "bottom_dim": 150528,
        "top_dim": 3211264,
        "num_kernels_im2col": 150528,
        "num_kernels_col2im": 150528,
        "out_spatial_dim": 50176,
        "bias_multiplier": 50176,
    }


def test_caffes_quantities_are_reversed_when_transposed():
    op = transposed(6, 4, stride=2, padding=1, groups=2)
    caffe = explain(op, 8, 5, 7, 1)["ops"][0]["caffe"]
    assert caffe["conv_input_shape"] == [6, 10, 14]
    assert caffe["col_buffer_shape"] == [96, 5, 7]
    assert (caffe["kernel_dim"], caffe["weight_offset"], caffe["output_offset"]) == (48, 192, 140)
    assert (caffe["num_kernels_col2im"], caffe["out_spatial_dim"]) == (840, 140)


def test_what_depends_on_named_extents_is_null():
    op = explain(conv(4, 7, stride=[2, 1]), 3)["ops"][0]
    assert op["output_shape"] == [None, None, None, 4]
    assert op["padding"] == [[None, None], [3, 3]]
    assert (op["caffe"]["kernel_dim"], op["caffe"]["col_offset"]) == (147, None)


def test_transposed_multiplies_each_tap_once():
    stages = explain(transposed(8, [3, 5], stride=[2, 3], algorithm="direct"), 4)["stages"]
    assert sum(np.prod(stage["taps"]) * np.prod(stage["phases"]) for stage in stages) == 15


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon", "portable"])
def test_auto_takes_winograd_only_from_eight_channels(target):
    assert explain(conv(64), 7, target=target)["ops"][0]["algorithm"] == "direct"
    assert explain(conv(64), 64, target=target)["ops"][0]["algorithm"] == "winograd"


@pytest.mark.parametrize("target", ["avx512", "avx2"])
def test_a_lone_first_layer_stays_direct(target):
    assert explain(conv(48, 7), 3, 300, 300, target=target)["ops"][0]["algorithm"] == "direct"


@pytest.mark.parametrize("target", ["avx512", "avx2"])
def test_features_become_an_image_in_register_tiles(target):
    plan = explain(transposed(3, 4, stride=2), 16, 106, 192, target=target, layout="NCHW")
    assert "over pixels" in plan["stages"][0]["core"]


def test_auto_takes_no_algorithm_whose_scratch_is_huge():
    stage = explain(transposed(21, 64, stride=32), 21)["stages"][0]
    assert stage["scratch_bytes"] < 2**24


def test_explain_gives_the_reasons():
    stage = explain(conv(64), 64)["stages"][0]
    cycles = [estimate["cycles_per_pixel"] for estimate in stage["estimates"]]
    assert stage["estimates"][0]["method"] == stage["core"]
    assert len(cycles) == 3
    assert cycles == sorted(cycles)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (conv(8, stride=2, dilation=2, algorithm="winograd"), "winograd needs no dilation"),
        (conv(8, 1, algorithm="winograd"), "more taps than the stride"),
        (transposed(8, 3, stride=1000), "at most 256"),
    ],
)
def test_refusals(op, message):
    with pytest.raises(convgen.SpecError, match=message):
        explain(op, 8)


def apply(sums, values):
    known = {f"in[{i}]": value for i, value in enumerate(values)}
    for each in sums:
        known[each.name] = sum(factor * known[variable] for factor, variable in each.terms)
    return np.array([known[f"out[{i}]"] for i in range(sum("out" in name for name in known))])


@pytest.mark.parametrize("taps", range(2, LARGEST_TILE))
def test_transforms_correlate(taps):
    rng = np.random.default_rng(taps)
    for outputs in range(2, LARGEST_TILE + 2 - taps):
        tile = transform(outputs, taps)
        x, w = rng.standard_normal(tile.inputs), rng.standard_normal(taps)
        products = apply(tile.input_sums, x) * apply(tile.weight_sums, w)
        np.testing.assert_allclose(
            apply(tile.output_sums, products), np.correlate(x, w), atol=1e-12
        )
