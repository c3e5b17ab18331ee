"""Gaussians, boxes and separable weights, with strides, against SciPy and OpenCV."""

import numpy as np
import pytest
from scipy import ndimage

import convgen
from support import TARGETS, Checked
from support.borders import NUMPY_BORDERS, SCIPY_BORDERS
from support.filters import filter_spec, random_values, side_by_side
from support.marks import thorough

# Ours, and SciPy's.
COLUMN, ROW = [0.3, -1.1, 0, 2, 0.7, 0.2, 0.1, 0.05], [0.25, 0.1, -0.4]
SHAPES = [(1, 1), (2, 5), (9, 3), (23, 70), (41, 301)]


def scipy_filter(x, weight, border, cval):
    [(kind, value)] = weight.items()
    options = {"mode": SCIPY_BORDERS[border], "cval": cval}
    x = x.astype(np.float64)
    if kind == "gaussian":
        return ndimage.gaussian_filter(x, value, axes=(0, 1), **options)
    if kind == "box":
        return ndimage.uniform_filter(x, value, axes=(0, 1), **options)
    padded = [(len(taps), len(taps)) for taps in value] + [(0, 0)]
    # SciPy's own borders go wrong on images far smaller than the kernel.
    fill = {"constant_values": cval} if border == "constant" else {}
    wide = np.pad(x, padded, NUMPY_BORDERS[border], **fill)
    y = ndimage.correlate(wide, np.outer(*value)[..., None])
    return y[tuple(slice(before, -after or None) for before, after in padded)]


@pytest.mark.parametrize(
    ("dtype", "channels", "target"),
    [
        ("uint8", 1, TARGETS[0]),
        thorough("float64", 3, TARGETS[0]),
        pytest.param("float32", 1, TARGETS[0], marks=pytest.mark.thorough),
        pytest.param("int16", 3, TARGETS[-1], marks=pytest.mark.thorough),
    ],
)
def test_named_weights_agree_with_scipy(dtype, channels, target):
    cases = [
        ({"gaussian": 2.5}, "constant", [1, 1]),
        ({"gaussian": [0.6, 4]}, "reflect", [2, 2]),
        ({"box": [12, 31]}, "symmetric", [1, 1]),
        ({"box": 3}, "wrap", [4, 3]),
        ({"separable": [COLUMN, ROW]}, "replicate", [3, 1]),
    ]
    ops = [
        {"weight": weight, "border": border, "stride": stride}
        | ({"border_value": 100} if border == "constant" else {})
        for weight, border, stride in cases
    ]
    kernel = Checked(side_by_side(dtype, ops, channels), target)
    floats = dtype.startswith("float")
    for shape in SHAPES:
        x = random_values("uint8" if floats else dtype, (*shape, channels)).astype(dtype)
        for y, (weight, border, (down, across)) in zip(kernel(x), cases, strict=True):
            exact = scipy_filter(x, weight, border, 100)[::down, ::across]
            if floats:
                assert np.abs(y - exact).max() <= 2000 * np.finfo(dtype).eps
            else:
                assert np.abs(y - exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)).max() < 1


@pytest.mark.parametrize("channels", [1, 3])
def test_a_stride_of_two_gives_opencvs_pyr_down(channels):
    cv2 = pytest.importorskip("cv2")
    op = {"weight": {"separable": [[1, 4, 6, 4, 1]] * 2}, "qbits": 8, "stride": 2}
    kernel = Checked(filter_spec("uint8", op | {"border": "mirror"}, channels=channels))
    for shape in [*SHAPES, (6, 2501)]:
        x = random_values("uint8", (*shape, channels))
        y = kernel(x)
        assert np.array_equal(y, cv2.pyrDown(x).reshape(y.shape))


def test_strided_filters_in_bands():
    ops = [
        {"weight": {"gaussian": 1}, "stride": 2, "border": "mirror"},
        {"kernel": [2, 3], "stride": [3, 2], "border": "symmetric"},
    ]
    Checked(filter_spec("float32", *ops), thin_bands=True).random((101, 75, 1))


@pytest.mark.parametrize("dtype", ["uint8", thorough("float32")])
def test_the_widest_gaussian_keeps_a_flat_image_flat(dtype):
    spec = filter_spec(dtype, {"weight": {"gaussian": 255.8}, "border": "mirror"})
    assert len(convgen.generate(spec)["filtered.c"]) < 200_000
    y = convgen.compile(spec)(np.full((3, 40, 1), 255, dtype))
    assert np.abs(y.astype(float) - 255).max() < 1e-3


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ({"weight": {"gaussian": -1}}, "sigma must be from 0"),
        ({"weight": {"gaussian": 256}}, "2,047 taps"),
        ({"weight": {"box": 2048}}, "from 1 to 2,047"),
        ({"weight": {"gauss": 1}}, "gaussian"),
        ({"weight": "gaussian"}, "needs its numbers"),
        ({"weight": {"box": 3, "gaussian": 1}}, "one of"),
        ({"weight": {"separable": [1, 2, 1]}}, "for the height and width"),
        ({"weight": {"box": 3}, "kernel": 5}, "are 3x3"),
        ({"weight": {"gaussian": 3}, "qbits": 4}, "hold fractions"),
        ({"weight": {"separable": [[1e200] * 9, [1e200]]}}, "infinity"),
        ({"weight": {"separable": [[1e13 / 3] * 9, [1 / 7]]}}, "64-bit sums"),
    ],
)
def test_mistakes(op, message):
    with pytest.raises(convgen.SpecError, match=message):
        convgen.explain(filter_spec("uint8", op))
