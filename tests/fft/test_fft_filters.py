import numpy as np
import pytest
from scipy import ndimage

from support.filters import filter_spec, random_values, worst_image
from support.hard_images import IMAGES, KERNELS
from support.kernels import Checked

thorough = pytest.mark.thorough
SIDES = (21, 18)
SEVERAL_TILES = (150, 230)


def bound(dtype, sides=SIDES, channels=1, checks=None, **fields):
    op = {"name": "f", "kernel": list(sides), "algorithm": "fft", **fields}
    return Checked(filter_spec(dtype, op, channels=channels), **checks or {})


def run(kernel, image, weights, shape=SEVERAL_TILES):
    rng, graph = np.random.default_rng(0), kernel.plan.graph
    dtype, sides = graph.inputs[0].tensor.dtype, graph.weights[0].shape
    x = IMAGES[image](shape, rng)[..., None].astype(dtype)
    return x, kernel(x, {"f.weight": KERNELS[weights](sides, rng).astype(dtype)})


@pytest.fixture(scope="module")
def single():
    return bound("float32", border_value=3)


@pytest.fixture(scope="module")
def double():
    return bound("float64", border="reflect")


@pytest.mark.parametrize("weights", ["bell", "disk of ones"])
@pytest.mark.parametrize("image", IMAGES)
def test_each_output_is_as_accurate_as_its_own_window_allows(single, image, weights):
    run(single, image, weights)


@pytest.mark.parametrize("weights", ["signed", "ring", "scattered", "zeros"])
@pytest.mark.parametrize("image", ["noise", "infinities", "mask"])
def test_any_weights(single, image, weights):
    run(single, image, weights, (60, 70))


@thorough
@pytest.mark.parametrize("weights", ["signed", "bell", "disk of ones"])
@pytest.mark.parametrize("image", IMAGES)
def test_float64(double, image, weights):
    run(double, image, weights)


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (33, 3)])
def test_images_smaller_than_the_kernel(single, shape):
    run(single, "noise", "signed", shape)
    run(single, "counts", "disk of ones", shape)


def test_a_window_of_zeros_gives_exactly_zero(single):
    x, y = run(single, "glowing stars", "ring")
    ring = KERNELS["ring"](SIDES, None)
    lit = ndimage.maximum_filter(x[..., 0], footprint=ring != 0, mode="constant", cval=3) > 0
    assert lit.any() and not lit.all()
    assert not y[~lit].any()


@thorough
@pytest.mark.parametrize("image", ["far from zero", "mask", "stripes"])
def test_a_flat_kernel_of_many_taps_errs_by_a_thousandth_of_one_pixel(image):
    """Which is less than `verify` allows so long a sum."""
    rng, side = np.random.default_rng(0), 75
    x = IMAGES[image]((260, 300), rng).astype(np.float32)
    y = bound("float32", (side, side))(x[..., None], {"f.weight": np.full((side, side), 0.3)})
    means = ndimage.uniform_filter(x.astype(np.float64), side, mode="constant")
    error = abs(y[..., 0] - means * side**2 * float(np.float32(0.3)))
    assert (
        error <= 1e-3 * 0.3 * ndimage.maximum_filter(abs(x), side, mode="constant") + 1e-9
    ).all()


@pytest.fixture(scope="module", params=["uint8", pytest.param("int16", marks=thorough)])
def fractions(request):
    fields = {"weight_dtype": "float64", "output_dtype": "int16", "stride": [2, 1]}
    return bound(request.param, channels=3, border_value=100, **fields)


@pytest.mark.parametrize("scale", [1, 1 / 2, 1 / 256, 1 / 189, 1e-3, 100.3, 2**25])
def test_integer_results_have_the_bits_of_the_direct_sum(fractions, scale):
    """The scales make sums that are exact, often tie, are seldom in doubt, and need digits."""
    rng, dtype = np.random.default_rng(0), fractions.plan.graph.inputs[0].tensor.dtype
    weights = rng.integers(0 if scale < 1 else -1, 2, SIDES) * float(scale)
    smooth = IMAGES["mask"]((130, 200), rng)[..., None] * [127, 1, 50]
    for x in worst_image(dtype, weights, (130, 200, 3)), smooth, random_values(dtype, (5, 4, 3)):
        fractions(x.astype(dtype), {"f.weight": weights})


@thorough
@pytest.mark.parametrize(
    ("dtype", "op"),
    [
        ("uint16", {"weight": {"gaussian": 3}, "border": "replicate"}),
        ("int8", {"kernel": [1, 60], "qbits": 5, "output_dtype": "int16", "border_value": -7}),
        ("float32", {"weight": np.tri(9, 12), "border": "symmetric"}),
        ("float32", {"weight": {"gaussian": [4, 1]}, "border": "wrap", "stride": [3, 2]}),
    ],
)
def test_other_filters(dtype, op):
    Checked(filter_spec(dtype, op | {"algorithm": "fft"}, channels=2, layout="NCHW")).sweep()


@thorough
@pytest.mark.parametrize("target", ["portable", "avx512", "neon"])
def test_other_targets(target):
    kernel = bound("float32", checks={"target": target}, border="replicate")
    for image in ("far from zero", "infinities", "glowing stars", "counts with outliers and holes"):
        run(kernel, image, "disk of ones", (50, 90))


@thorough
@pytest.mark.parametrize(("dtype", "channels"), [("float32", 9), ("uint8", 1)])
def test_bound_weights_take_a_shortcut_where_they_have_one(dtype, channels):
    op = {"name": "f", "kernel": 41, "border": "reflect"} | ({"qbits": 9} if channels == 1 else {})
    kernel, rng = Checked(filter_spec(dtype, op, channels=channels)), np.random.default_rng(0)
    assert kernel.plan.stages[0].core.describe()["shortcuts"]
    column, row = rng.integers(-3, 4, (2, 41))
    product = np.outer(column, row)
    for weights in product, product + np.outer(row, row), np.eye(41), rng.integers(-9, 9, (41, 41)):
        kernel.random((230, 40, channels), {"f.weight": weights})


@thorough
def test_the_longest_side():
    bound("float32", (2047, 300), border="reflect").random((9, 30, 1))
