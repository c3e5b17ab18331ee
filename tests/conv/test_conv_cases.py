"""Small convolutions whose right answers are known."""

import numpy as np
import pytest

import convgen
from support import check
from support.convolutions import conv, spec_of, transposed
from support.marks import thorough

ROW = {"shape": [1, "W"], "layout": "HW"}
SAME = {"padding": "same"}


@pytest.mark.parametrize(
    ("op", "x", "weight", "fields", "expected"),
    [
        ("conv2d", [1, 2, 3, 4, 5], [1, 1, 1], SAME | {"dilation": 2}, [4, 6, 9, 6, 8]),
        ("conv2d", [1, 2, 3, 4], [1], SAME | {"stride": 4}, [1]),
        ("conv2d", [1, 2, 3, 4], [1, 1], SAME, [3, 5, 7, 4]),
        ("conv2d", [1, 2, 3, 4], [1, 1], {"padding": "same_lower"}, [1, 3, 5, 7]),
        ("conv2d", [np.nan, -1, 1], [1], {"activation": "relu"}, [np.nan, 0, 1]),
        ("conv2d", [1, 2, 4], [1] * 7, SAME | {"border": "replicate"}, [14, 17, 20]),
        ("conv2d", [1, 2, 4], [1] * 7, SAME | {"border": "symmetric"}, [18, 16, 15]),
        ("conv2d", [1, 2, 4], [1] * 7, SAME | {"border": "reflect"}, [17, 16, 14]),
        ("conv_transpose2d", [1, 2, 3], [1, 1, 1], SAME | {"stride": [1, 2]}, [1, 1, 3, 2, 5, 3]),
        (
            "conv_transpose2d",
            [1, 2, 3],
            [1, 1],
            {"dilation": 2, "padding": [0, 1], "output_padding": [0, 1]},
            [2, 4, 2, 3],
        ),
        (
            "conv_transpose2d",
            [1, 2, 3],
            [1],
            SAME | {"stride": [1, 3]},
            [1, 0, 0, 2, 0, 0, 3, 0, 0],
        ),
    ],
)
def test_one_row(op, x, weight, fields, expected):
    spec = {"input": ROW, "ops": [{"op": op, "filters": 1, "weight": [weight], **fields}]}
    np.testing.assert_array_equal(check(spec, [x]), [expected])


def test_a_kernel_larger_than_the_image():
    def spec(padding):
        op = {"op": "conv2d", "filters": 1, "weight": [[1] * 5] * 5, "padding": padding}
        return {"input": {"shape": ["H", "W"], "layout": "HW"}, "ops": [op]}

    np.testing.assert_array_equal(check(spec("same"), [[1, 2], [3, 4]]), [[10, 10], [10, 10]])
    with pytest.raises(ValueError, match="height of at least 5") as error:
        convgen.compile(spec("valid"))([[1, 2], [3, 4]])
    assert "2, 2" in str(error.value)


def test_depthwise_with_two_filters_for_each_channel():
    op = conv(4, groups=2, padding="valid", bias=False)
    x = np.ones((1, 2, 3, 3), np.float32) * np.float32([1, 10])[:, None, None]
    weight = np.ones((4, 1, 3, 3)) * np.arange(1, 5)[:, None, None, None]
    y = check(spec_of([op], 2, layout="NCHW"), x, {"weight": weight})
    assert y.ravel().tolist() == [9, 18, 270, 360]


def test_listed_weights_keep_their_bits():
    op = {"op": "conv2d", "filters": 1, "weight": [[1e-8, -0.0, 0.1]]}
    source = convgen.generate({"name": "k", "input": ROW, "ops": [op]}, target="portable")["k.c"]
    assert "{0x1.5798eep-27f, -0x0p+0f, 0x1.99999ap-4f}" in source


@pytest.mark.parametrize("algorithm", ["direct", thorough("im2col")])
def test_line_filters_on_a_photo_are_exact(algorithm):
    from sklearn.datasets import load_sample_image

    photo = load_sample_image("china.jpg")
    weight = np.zeros((7, 7, 3, 2))
    weight[:, 3, :, 0] = weight[3, :, :, 1] = 1
    spec = spec_of(
        [conv(2, 7, stride=2, bias=False, algorithm=algorithm)], 3, 427, 640, layout="HWC"
    )
    y = convgen.compile(spec).bind(weight=weight)(photo)

    padded = np.pad(photo.astype(np.float64).sum(axis=2), [(3, 3), (2, 3)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (7, 7))[::2, ::2]
    assert y.shape == (214, 320, 2)
    np.testing.assert_array_equal(y[..., 0], windows[..., :, 3].sum(axis=2))
    np.testing.assert_array_equal(y[..., 1], windows[..., 3, :].sum(axis=2))


def integers(rng, *shape):
    """Sums of these are exact, so results can be compared for equality."""
    return rng.integers(-4, 5, shape).astype(np.float32)


def test_transposed_is_a_convolution_and_a_shuffle():
    rng = np.random.default_rng(0)
    x, weight = integers(rng, 1, 5, 9, 11), integers(rng, 5, 3, 6, 6)
    upscale = transposed(3, 6, stride=2, padding=2, bias=False, weight_layout="IOHW")
    # Tap 2a + i of the transposed kernel is tap 2 - a of phase i's.
    phases = weight.reshape(5, 3, 3, 2, 3, 2)[:, :, ::-1, :, ::-1].transpose(1, 3, 5, 0, 2, 4)
    ops = [conv(12, bias=False), {"op": "pixel_shuffle", "scale": 2, "mode": "crd"}]
    np.testing.assert_array_equal(
        check(spec_of([upscale], 5, layout="NCHW"), x, {"weight": weight}),
        check(spec_of(ops, 5, layout="NCHW"), x, {"weight": phases.reshape(12, 5, 3, 3)}),
    )


def test_transposed_is_the_gradient_of_a_convolution():
    rng = np.random.default_rng(1)
    fields = {"stride": [2, 3], "dilation": [1, 2], "groups": 2, "padding": [1, 2], "bias": False}
    x, weight = integers(rng, 1, 4, 12, 15), integers(rng, 6, 2, 3, 3)
    forward = conv(6, weight_layout="OIHW", **fields)
    y = check(spec_of([forward], 4, layout="NCHW"), x, {"weight": weight})
    upstream = integers(rng, *y.shape)
    backward = transposed(4, 3, weight_layout="IOHW", output_padding=[1, 2], **fields)
    gradient = check(spec_of([backward], 6, layout="NCHW"), upstream, {"weight": weight})
    assert (gradient * x).sum() == (upstream * y).sum() != 0
