"""The reference against tools that other people wrote."""

import numpy as np
import pytest
from scipy import ndimage, signal

from convgen.ops import load
from convgen.reference import reference
from support.borders import SCIPY_BORDERS


def run(x, op, layout="NCHW", **weights):
    given = {"shape": x.shape, "layout": layout, "dtype": x.dtype}
    return reference(load({"input": given, "ops": [op]}), x, weights)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=0, atol=1e-12, strict=True)


@pytest.mark.parametrize("border", SCIPY_BORDERS)
@pytest.mark.parametrize("kernel", [(3, 3), (2, 5), (4, 1), (7, 6)])
def test_borders_and_anchors_match_scipy(random, border, kernel):
    x, weight = random.integers(256, size=(9, 11)), random.integers(-128, 128, kernel)
    sums = ndimage.correlate(x, weight, mode=SCIPY_BORDERS[border])
    op = {"op": "filter2d", "kernel": kernel, "border": border, "qbits": 3, "output_dtype": "int16"}
    filtered = run(x.astype(np.uint8), op, "HW", weight=weight)
    np.testing.assert_array_equal(filtered, np.floor(sums / 8 + 0.5))
    op = {"op": "conv2d", "filters": 1, "kernel": kernel, "border": border, "padding": "same_lower"}
    np.testing.assert_array_equal(run(x.astype(float), op, "HW", weight=weight), sums)


def test_channels_and_strides_match_scipy(random):
    x, weight = random.normal(size=(3, 9, 11)), random.normal(size=(2, 3, 4, 2))
    op = {"op": "conv2d", "filters": 2, "kernel": [4, 2], "stride": [2, 3]}
    expected = [signal.correlate(x, taps, "valid")[0, ::2, ::3] for taps in weight]
    assert_close(run(x, op, "CHW", weight=weight), expected)

    spread = np.zeros((2, 17, 31))
    spread[:, ::2, ::3] = x[:2]
    expected = [sum(map(signal.convolve, spread, taps)) for taps in weight.swapaxes(0, 1)]
    op |= {"op": "conv_transpose2d", "filters": 3}
    assert_close(run(x[:2], op, "CHW", weight=weight), expected)


def test_filters_match_opencv(random):
    cv2 = pytest.importorskip("cv2")
    x, weight = (
        random.integers(256, size=(9, 11, 3), dtype=np.uint8),
        random.integers(-9, 9, (4, 5)),
    )
    op = {"op": "filter2d", "weight": weight, "border": "reflect", "output_dtype": "int16"}
    expected = cv2.filter2D(x, cv2.CV_16S, weight.astype(np.float32))
    np.testing.assert_array_equal(run(x, op, "HWC"), expected, strict=True)


@pytest.mark.parametrize(("kind", "axes"), [("conv2d", "OIHW"), ("conv_transpose2d", "IOHW")])
def test_random_convolutions_match_pytorch(torch, random, kind, axes):
    for _ in range(100):
        groups, inputs, outputs = random.integers(1, 4, 3).tolist()
        kernel, stride, dilation = random.integers(1, 4, (3, 2)).tolist()
        padding = random.integers(3, size=2).tolist()
        options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
        channels = (groups * outputs, inputs)
        if kind == "conv_transpose2d":
            options["output_padding"] = random.integers(np.maximum(stride, dilation)).tolist()
            channels = (groups * inputs, outputs)
        x = random.normal(size=(2, groups * inputs, *random.integers(7, 12, 2)))
        weight, bias = (
            random.normal(size=(*channels, *kernel)),
            random.normal(size=groups * outputs),
        )
        function = getattr(torch.nn.functional, kind)
        expected = function(*map(torch.from_numpy, (x, weight, bias)), **options).numpy()
        op = {"op": kind, "filters": len(bias), "kernel": kernel, "bias": True, **options}
        op["weight_layout"] = axes
        actual = run(x.transpose(0, 2, 3, 1), op, "NHWC", weight=weight, bias=bias)
        assert_close(actual, expected.transpose(0, 2, 3, 1))


def test_other_ops_match_pytorch(torch, random):
    nn, x = torch.nn, random.normal(size=(2, 18, 6, 9)) * 4
    modules = [
        ({"op": "pixel_shuffle", "scale": 3, "mode": "pytorch"}, nn.PixelShuffle(3)),
        ({"op": "pixel_unshuffle", "scale": 3, "mode": "pytorch"}, nn.PixelUnshuffle(3)),
        ({"op": "upsample", "scale": [2, 3]}, nn.Upsample(scale_factor=(2, 3))),
    ]
    for activation, module in (
        ("relu", nn.ReLU()),
        ("relu6", nn.ReLU6()),
        ("tanh", nn.Tanh()),
        ("sigmoid", nn.Sigmoid()),
        ("silu", nn.SiLU()),
        ({"leaky_relu": 0.2}, nn.LeakyReLU(0.2)),
        ({"prelu": 0.25}, nn.PReLU().double()),
        ({"clip": [-1, 2]}, nn.Hardtanh(-1, 2)),
        ("hardswish", nn.Hardswish()),
        ("hardsigmoid", nn.Hardsigmoid()),
        ("gelu", nn.GELU()),
        ("gelu_tanh", nn.GELU("tanh")),
        ({"elu": 0.5}, nn.ELU(0.5)),
        ("mish", nn.Mish()),
        ("softplus", nn.Softplus()),
        ("erf", torch.erf),
        ({"power": 2}, torch.square),
    ):
        modules.append(({"op": "activation", "activation": activation}, module))
    for op, module in modules:
        assert_close(run(x, op), module(torch.from_numpy(x)).detach())
