"""filter1d and filter3d."""

import random
from functools import partial

import numpy as np
import pytest
from scipy import ndimage, signal

import convgen
from support import execute
from support.filters import INTEGERS, random_values
from support.hard_images import IMAGES, KERNELS
from support.kernels import Checked
from support.marks import quick_first, thorough

BORDERS = ("replicate", "reflect", "symmetric", "wrap", "constant")


def spec_of(layout, dtype, *ops, channels=1, **top):
    rank = len(set(layout) - set("NC"))
    shape = [channels if axis == "C" else axis for axis in layout]
    return {
        "input": {"shape": shape, "layout": layout, "dtype": dtype},
        "ops": [{"op": f"filter{rank}d", "name": f"f{n}", **op} for n, op in enumerate(ops)],
        **top,
    }


def random_op(rng, rank, dtype):
    longest = rng.choice([4, 40, 300] if rank == 1 else [2, 4, 9])
    sides = [rng.randint(1, longest) for _ in range(rank)]
    numbers, is_integer = np.random.default_rng(rng.getrandbits(32)), dtype in INTEGERS
    sparse = numbers.integers(-1, 3, sides)
    forms = [
        {"weight": {"gaussian": [side / 5 - 0.2 for side in sides]}},
        {"weight": {"box": sides}},
        {"weight": {"separable": [(numbers.normal(size=n) / n).tolist() for n in sides]}},
        {"weight": {"separable": [(numbers.integers(-1, 3, n) / 4).tolist() for n in sides]}},
        {"weight": (sparse / 3 / sparse.size).tolist()},
        {"kernel": sides} | ({"qbits": 9} if is_integer else {}),
        {"kernel": sides} | ({"weight_dtype": "float64"} if is_integer else {}),
    ]
    op = rng.choice(forms) | {"border": rng.choice(BORDERS)}
    op["stride"] = [rng.choice([1, 1, 2, 3]) for _ in sides]
    op["algorithm"] = rng.choice(["auto", "direct", "fft"])
    if op["border"] == "constant":
        op["border_value"] = rng.choice([0, 100])
    return op | ({"output_dtype": rng.choice(INTEGERS)} if is_integer else {})


@pytest.mark.parametrize(("seed", "rank"), quick_first(2, [(n, 1 + n % 2 * 2) for n in range(10)]))
def test_random_filters(seed, rank):
    rng = random.Random(seed)
    layout = rng.choice(["{}", "C{}", "N{}C"]).format("DHW"[-rank:])
    dtype, channels = (
        rng.choice([*INTEGERS, "float32", "float32", "float64"]),
        rng.choice([1, 2, 3]),
    )
    spec = spec_of(layout, dtype, random_op(rng, rank, dtype), channels=channels)
    kernel = Checked(spec, thin_bands=seed % 3 == 0)
    for most in (3, 30000 if rank == 1 else 40):
        sizes = {"N": 2, "C": channels}
        kernel.random([sizes.get(axis) or rng.randint(most // 3, most) for axis in layout])


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
@pytest.mark.parametrize("shape", [(400,), (9, 12, 30)])
@pytest.mark.parametrize(
    ("weight", "peer"),
    [
        ({"gaussian": 1.3}, partial(ndimage.gaussian_filter, sigma=1.3)),
        ({"gaussian": 9}, partial(ndimage.gaussian_filter, sigma=9)),
        ({"box": 6}, partial(ndimage.uniform_filter, size=6)),
    ],
)
def test_fractions_are_within_one_step_and_flat_stays_flat(dtype, shape, weight, peer):
    """Of the reference, whose bits the kernels have."""
    spec = spec_of("DHW"[-len(shape) :], dtype, {"weight": weight, "border": "symmetric"})
    limits, noise = np.iinfo(dtype), random_values(dtype, shape)
    steps = np.where(np.indices(shape).sum(axis=0) // 7 % 2, limits.min, limits.max).astype(dtype)
    for x in noise, steps:
        error = abs(convgen.reference(spec, x) - peer(x.astype(float))).max()
        assert error <= 0.5 + 1e-9 if "box" in weight else error < 1
    for level in limits.min, 77, limits.max:
        assert (convgen.reference(spec, np.full(shape, level, dtype)) == level).all()


@pytest.mark.parametrize(
    ("dtype", "target"),
    quick_first(1, [("uint8", "native"), ("int16", "portable")]),
)
def test_passes_in_floats_have_the_bits_of_integers(dtype, target):
    weights = {"gaussian": [2, 1, 1.5]}, {"box": [2, 3, 5]}
    ops = [{"weight": each, "from": "input", "border_value": 100} for each in weights]
    kernel = Checked(spec_of("DHW", dtype, *ops, outputs=["f0", "f1"]), target)
    kernel(random_values(dtype, (20, 19, 70)))
    kernel(np.full((20, 11, 15), np.iinfo(dtype).max, dtype))


def test_a_zero_is_no_tap_in_a_volume():
    x, weight = np.ones((5, 6, 7), np.float32), np.zeros((3, 2, 3))
    x[2, 3, 3], weight[0, 1, 2], weight[2, 0, 1] = np.nan, 2, 3
    y = convgen.filter3d(x, weight, border="wrap")
    np.testing.assert_array_equal(y, ndimage.correlate(x, weight, mode="wrap"), strict=True)
    assert np.isnan(y).sum() == 2


@pytest.fixture(scope="module", params=["float32", thorough("float64")])
def long_fir(request):
    op = {"kernel": 701, "border_value": 3, "algorithm": "fft"}
    return Checked(spec_of("W", request.param, op), threads=[3])


@pytest.mark.parametrize("weights", quick_first(1, ["disk of ones", "bell"]))
@pytest.mark.parametrize("image", IMAGES)
def test_each_sample_is_as_accurate_as_its_own_window_allows(long_fir, image, weights):
    rng, dtype = np.random.default_rng(0), long_fir.plan.graph.inputs[0].tensor.dtype
    x = IMAGES[image]((30, 700), rng).ravel().astype(dtype)
    long_fir(x, {"f0.weight": KERNELS[weights]((1, 701), rng).ravel().astype(dtype)})


@pytest.mark.thorough
@pytest.mark.parametrize("fields", [{}, {"algorithm": "direct"}, {"weight": {"box": 65_535}}])
def test_the_longest_kernel(fields):
    x = np.random.default_rng(0).integers(-9, 9, 70_000).astype(np.float32)
    fields = dict(fields)
    weight = fields.pop("weight", None) or x[:65_535] // 2
    taps = np.full(65_535, 1 / 65_535) if isinstance(weight, dict) else weight.astype(float)
    wanted = signal.fftconvolve(x.astype(float), taps[::-1], "same")
    np.testing.assert_allclose(convgen.filter1d(x, weight, **fields), wanted, rtol=0, atol=1e-6)


@pytest.mark.thorough
def test_bands_of_a_signal_pass_through_an_fft():
    ops = {"kernel": 5}, {"kernel": 300, "algorithm": "fft", "stride": 2}, {"kernel": 9}
    Checked(spec_of("WC", "float32", *ops, channels=2), thin_bands=True).random((40_000, 2))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("layout", "dtype", "kernel"),
    [("DHW", "float32", 9), ("WC", "float64", 700)],
)
def test_the_c_of_an_fft_has_no_warnings(layout, dtype, kernel, tmp_path):
    spec = spec_of(layout, dtype, {"kernel": kernel, "algorithm": "fft"}, channels=2, name="k")
    for name, text in convgen.generate(spec).items():
        (tmp_path / name).write_text(text)
    execute("cc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "k.c", cwd=tmp_path)


def test_a_long_kernel_gets_a_tile_of_one_row():
    spec = spec_of("W", "float32", {"kernel": 4001})
    [stage] = convgen.explain(spec)["stages"]
    assert stage["transform"][0] == 1 and stage["tile"][1] > stage["transform"][1] / 2


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (spec_of("W", "uint8", {"kernel": 3}, backend="pva"), "PVA filters images, not signals"),
        (spec_of("DHW", "uint8", {"kernel": 3}, backend="pva"), "not volumes"),
        (spec_of("W", "float32", {"kernel": 65_536}), "65,?535"),
        (spec_of("DHW", "float32", {"kernel": 65}), "depth times its height is over 4,095"),
        (spec_of("DHW", "int16", {"weight": {"separable": [[1e4 / 3] * 6] * 3}}), "so large"),
    ],
)
def test_mistakes(spec, message):
    with pytest.raises(convgen.SpecError, match=message):
        convgen.explain(spec)
