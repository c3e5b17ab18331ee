"""The pipelines in specs/ against OpenCV and SciPy."""

import numpy as np
import pytest

import convgen
from support import ROOT

cv2, ndimage = pytest.importorskip("cv2"), pytest.importorskip("scipy.ndimage")

# The last is tall enough for several bands.
SIZES = [(1, 1), (1, 6), (2, 2), (3, 5), (5, 2), (8, 33), (37, 130), (301, 1923)]


def kernel_of(name):
    return convgen.compile(ROOT / f"specs/{name}.yaml")


def images(*channels, sizes=SIZES):
    rng = np.random.default_rng(0)
    for size in sizes:
        yield rng.integers(256, size=(*size, *channels), dtype=np.uint8)
        yield 255 * rng.integers(2, size=(*size, *channels), dtype=np.uint8)


def test_pyramid():
    def detail(level, next_level):
        height, width = level.shape
        return level.astype(np.int16) - cv2.pyrUp(next_level)[:height, :width]

    kernel = kernel_of("pyramid")
    for x in images():
        half = cv2.pyrDown(x)
        quarter = cv2.pyrDown(half)
        expected = half, quarter, detail(x, half), detail(half, quarter)
        for got, wanted in zip(kernel(x), expected, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


def test_gradient_magnitude():
    kernel = kernel_of("gradient_magnitude")
    for x in images():
        dx, dy = (cv2.Sobel(x, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
        np.testing.assert_array_equal(kernel(x), np.sqrt(dx * dx + dy * dy), strict=True)


@pytest.mark.thorough
def test_harris():
    kernel = kernel_of("harris")
    for x in images():
        expected = cv2.cornerHarris(x, 3, 3, 0.04)
        np.testing.assert_allclose(kernel(x), expected, rtol=0, atol=1e-5 * abs(expected).max())


def test_unsharp_mask():
    kernel = kernel_of("unsharp_mask")
    for x in images(3):
        detail = (
            x.astype(float)
            - cv2.GaussianBlur(np.pad(x, [(2, 2), (2, 2), (0, 0)], "reflect"), (5, 5), 0)[
                2:-2, 2:-2
            ]
        )
        np.testing.assert_array_equal(kernel(x), np.clip(x + np.rint(1.5 * detail), 0, 255))


@pytest.mark.thorough
def test_grey():
    kernel = kernel_of("grey")
    for x in images(3):
        np.testing.assert_array_equal(kernel(x)[..., 0], cv2.cvtColor(x, cv2.COLOR_RGB2GRAY))


@pytest.mark.thorough
def test_demosaic():
    kernel = kernel_of("demosaic")
    for x in images(sizes=[(2, 2), (4, 2), (6, 34), (38, 130), (302, 1922)]):
        # A mirrored frame keeps the colours in place, and takes the pixels that OpenCV only copies.
        expected = cv2.cvtColor(np.pad(x, 2, "reflect"), cv2.COLOR_BayerRGGB2RGB)[2:-2, 2:-2]
        np.testing.assert_array_equal(kernel(x[..., None]), expected)


@pytest.mark.thorough
def test_fill_holes():
    kernel = kernel_of("fill_holes")
    for image in images():
        x = np.where(image % 5 == 1, np.nan, image).astype(np.float32)
        x[10:30, 10:30] = np.nan  # wider than the window
        total, known = (
            ndimage.gaussian_filter(each.astype(float), 1.5)
            for each in (np.nan_to_num(x), ~np.isnan(x))
        )
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(kernel(x), total / known, rtol=1e-5)


@pytest.mark.parametrize(("name", "stages"), [("gradient_magnitude", 3), ("unsharp_mask", 2)])
def test_the_elementwise_ops_are_one_stage(name, stages):
    assert len(convgen.explain(ROOT / f"specs/{name}.yaml")["stages"]) == stages
