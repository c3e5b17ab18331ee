"""The reference on small cases whose answers were worked out from the definitions."""

import numpy as np
import pytest

from convgen.ops import load
from convgen.reference import reference, window_scales

NAN, INF = np.nan, np.inf
CONV = {"op": "conv2d", "filters": 1}
TRANSPOSED = {"op": "conv_transpose2d", "filters": 1}
FILTER = {"op": "filter2d"}


def spec_of(x, *ops):
    layout = {2: "HW", 3: "CHW"}[x.ndim]
    return load({"input": {"shape": x.shape, "layout": layout, "dtype": x.dtype}, "ops": ops})


def run(x, *ops, dtype="float32"):
    x = np.array(x, dtype, ndmin=2)
    return reference(spec_of(x, *ops), x)


@pytest.mark.parametrize(
    ("x", "op", "expected"),
    [
        (
            [1, 2, 3, 4, 5],
            CONV | {"weight": [1, 1, 1], "dilation": 2, "padding": "same"},
            [4, 6, 9, 6, 8],
        ),
        ([1, 2, 3, 4], CONV | {"weight": [1], "stride": 4, "padding": "same"}, [1]),
        ([1, 2, 3, 4], CONV | {"weight": [1, 1], "padding": "same"}, [3, 5, 7, 4]),
        ([1, 2, 3, 4], CONV | {"weight": [1, 1], "padding": "same_lower"}, [1, 3, 5, 7]),
        ([[1, 2], [3, 4]], CONV | {"weight": np.ones((5, 5)), "padding": "same"}, [10] * 4),
        (
            [1, 2, 3],
            TRANSPOSED | {"weight": [1, 1, 1], "stride": [1, 2], "padding": "same"},
            [1, 1, 3, 2, 5, 3],
        ),
        (
            [1, 2, 3],
            TRANSPOSED
            | {"weight": [1, 1], "dilation": 2, "padding": [0, 1], "output_padding": [0, 1]},
            [2, 4, 2, 3],
        ),
        (
            [1, 2, 3],
            TRANSPOSED | {"weight": [1], "stride": [1, 3], "padding": "same"},
            [1, 0, 0, 2, 0, 0, 3, 0, 0],
        ),
        ([NAN, -1, 1], CONV | {"weight": [1], "activation": "relu"}, [NAN, 0, 1]),
        ([NAN, -1, 7], {"op": "activation", "activation": "relu6"}, [NAN, 0, 6]),
        ([-INF, INF], {"op": "activation", "activation": "sigmoid"}, [0, 1]),
        ([1, 2, 4], FILTER | {"weight": [1] * 7, "border": "replicate"}, [14, 17, 20]),
        ([1, 2, 4], FILTER | {"weight": [1] * 7, "border": "symmetric"}, [18, 16, 15]),
        ([1, 2, 4], FILTER | {"weight": [1] * 7, "border": "reflect"}, [17, 16, 14]),
        ([1, 2, 4], FILTER | {"weight": [1, 10], "border_value": 5}, [15, 21, 42]),
        (
            [0.25, 0.75, -1, 999, NAN, INF],
            {"op": "cast", "dtype": "u8", "scale": 2},
            [0, 2, 0, 255, 0, 255],
        ),
        ([3e9, -3e9], {"op": "cast", "dtype": "s32"}, [2**31 - 1, -(2**31)]),
    ],
)
def test_rows(x, op, expected):
    np.testing.assert_array_equal(run(x, op).ravel(), expected)


@pytest.mark.parametrize(
    ("dtype", "x", "op", "expected"),
    [
        ("uint8", [255] * 3, FILTER | {"weight": [127, 127, 0], "qbits": 8}, [127, 253, 253]),
        (
            "uint8",
            range(6),
            FILTER | {"weight": [0, 1, 1], "qbits": 1, "border": "replicate"},
            [1, 2, 3, 4, 5, 5],
        ),
        ("uint8", [9, 0], FILTER | {"weight": [-1], "qbits": 1, "output_dtype": "s16"}, [-4, 0]),
        (
            "uint16",
            [65535],
            FILTER | {"weight": np.full((7, 7), 65535), "qbits": 16, "border": "wrap"},
            [65535],
        ),
        ("int8", [100, -100, 3], {"op": "add", "from": ["input"] * 3}, [127, -128, 9]),
        (
            "uint32",
            [2**32 - 1, 65535],
            {"op": "multiply", "from": ["input"] * 2},
            [2**32 - 1, 65535**2],
        ),
        ("int64", [2**62 + 1], {"op": "upsample", "scale": [1, 2]}, [2**62 + 1] * 2),
    ],
)
def test_integers_are_exact(dtype, x, op, expected):
    assert run(x, op, dtype=dtype).ravel().tolist() == expected


def test_depthwise_with_two_filters_a_channel():
    x = np.ones((2, 3, 3)) * [[[1]], [[10]]]
    weight = np.ones((4, 1, 3, 3)) * np.reshape([1, 2, 3, 4], (4, 1, 1, 1))
    y = run(x, CONV | {"filters": 4, "groups": 2, "weight": weight})
    assert y.ravel().tolist() == [9, 18, 270, 360]


@pytest.mark.parametrize(
    ("mode", "expected"), [("crd", list(range(8))), ("dcr", [0, 2, 4, 6, 1, 3, 5, 7])]
)
def test_shuffle_order_and_its_inverse(mode, expected):
    x, shuffle = np.arange(8).reshape(8, 1, 1), {"op": "pixel_shuffle", "scale": 2, "mode": mode}
    assert run(x, shuffle).ravel().tolist() == expected
    np.testing.assert_array_equal(run(x, shuffle, shuffle | {"op": "pixel_unshuffle"}), x)


@pytest.mark.parametrize("op", [CONV | {"padding": "same"}, TRANSPOSED | {"stride": 2}])
@pytest.mark.parametrize("value", [NAN, INF])
def test_a_bad_value_reaches_only_its_windows(op, value):
    x = np.ones((4, 7, 7))
    x[1, 3, 3] = value
    weight = np.ones((1, 4, 3, 3))
    y = run(x, op | {"weight": weight, "weight_layout": "OIHW"})
    assert np.count_nonzero(~np.isfinite(y)) == 9


@pytest.mark.parametrize(
    ("op", "magnitudes", "windows"),
    [
        (CONV | {"weight": [-3, 1], "bias": -4}, [9, 10, 4, 9], [10, 10, 4, 19]),
        (TRANSPOSED | {"weight": [-3, 1]}, [3, 7, 2, 0, 15, 5], [3, 6, 6, 0, 15, 15]),
        (FILTER | {"weight": [-3, 0, 1], "border_value": -7}, [23, 3, 6, 5, 7], [21, 3, 6, 15, 21]),
    ],
)
def test_the_scales_of_each_window(op, magnitudes, windows):
    x = np.float32([[1, -2, 0, 0, 5]])
    [(_, *scales)] = window_scales(spec_of(x, op), [x], {})
    assert [scale.ravel().tolist() for scale in scales] == [magnitudes, windows]


def test_an_empty_batch():
    ops = [CONV | {"filters": 4, "kernel": 3}, {"op": "pixel_shuffle", "scale": 2}]
    spec = load({"input": {"shape": ["N", 5, 5, 2], "layout": "NHWC"}, "ops": ops})
    y = reference(spec, np.ones((0, 5, 5, 2), "f"), {"weight": np.ones((4, 2, 3, 3))})
    assert y.shape == (0, 6, 6, 1)


def test_unfit_inputs():
    spec = spec_of(np.zeros((1, 2), np.uint8), FILTER | {"weight": [1]})
    assert reference(spec, [[1, 255]]).tolist() == [[1, 255]]
    for x in (np.zeros((1, 2)), [[1, 256]], [[1, 0.5]]):
        with pytest.raises((TypeError, ValueError), match=r"expected .* uint8"):
            reference(spec, x)
    with pytest.raises(ValueError, match="does not fit"):
        reference(spec, [[1, 2, 3]])
