"""filter2d on the host against the reference."""

import itertools

import numpy as np
import pytest

import convgen
from support import EMULATED, FLOAT_TARGETS, TARGETS, Checked
from support.filters import INTEGERS, filter_spec, random_values, side_by_side, worst_image
from support.marks import quick_first, thorough

BORDERS = ("constant", "replicate", "reflect", "symmetric", "wrap")
BELL = np.array([2, 9, 23, 40, 54, 54, 40, 23, 9, 2])


def sweep(kernel, channels, weights=None):
    """Sizes around the edges of tiles, blocks and strips."""
    method = kernel.plan.stages[0].core.methods[0]
    block, strip = -(-method.block // channels), method.strip_pixels
    for height, width in [
        (1, 1),
        (2, 1),
        (method.rows - 1 or 1, block - 1 or 1),
        (method.rows, block),
        (method.rows + 1, block + 1),
        (5 * method.rows + 1, 4 * block + 3),
        (3, strip + 1),
        (2, 2 * strip + block // 2),
    ]:
        kernel.random((height, width, channels), weights)


def kernels_for(dtype):
    """Small to large, dense and separable, so that the planner needs its different methods."""
    small = np.array([[1, 2, 3], [9, 0, 4], [7, 6, 5]])
    return [
        (small, 5),
        (small - 4, 0),
        (np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]), 8),
        (np.outer(BELL, BELL), 16),
        (np.outer(BELL * 9, BELL // 9 - 3), 12),
        (np.outer([1, -2, 4], [20, 3, 0, 9, 1]), 7),
        (random_values("int8", (4, 5)), 8),
        (random_values("uint8", (3, 4)), 10),
        (random_values("int16", (3, 2)) // (1 if dtype.endswith("8") else 8), 14),
        (random_values("uint16", (12, 12) if dtype.endswith("8") else (2, 3)) | 0xF000, 21),
    ]


def combinations():
    """The best target gets every type of image. The others take turns, mostly at 8 bits."""
    outputs = ("uint8", "int16", "int8", "uint16")
    for dtype, output, channels in zip(INTEGERS, outputs, (1, 3, 5, 1), strict=True):
        yield TARGETS[0], dtype, output, channels
    turns = [("uint16", "uint8", 1), ("uint8", "uint16", 1), ("int8", "int8", 3)]
    for target, turn in zip((*TARGETS[1:], *EMULATED), itertools.cycle(turns[1:] + turns)):
        yield target, *turn


@pytest.mark.parametrize(("target", "dtype", "output", "channels"), quick_first(1, combinations()))
def test_listed_weights(target, dtype, output, channels):
    kernels = kernels_for(dtype)
    ops = [
        {
            "name": f"f{number}",
            "from": "input",
            "weight": weights,
            "weight_dtype": "uint16" if weights.min() >= 0 else "int16",
            "qbits": qbits,
            "output_dtype": output,
            "border": BORDERS[number % 4],
            "border_value": 0 if number % 4 else 77,
        }
        for number, (weights, qbits) in enumerate(kernels)
    ]
    joined = {"op": "concat", "from": [op["name"] for op in ops]}
    kernel = Checked(filter_spec(dtype, *ops, joined, channels=channels), target)
    for shape in [(1, 1), (2, 15), (7, 65), (13, 131), (3, 2112)]:
        kernel.random((*shape, channels))
    kernel(np.hstack([worst_image(dtype, weights, (24, 24, channels)) for weights, _ in kernels]))


@pytest.mark.parametrize(
    ("target", "dtype", "weight_dtype", "channels"),
    [
        (TARGETS[0], "uint8", "int8", 1),
        thorough(TARGETS[0], "uint8", "uint16", 4),
        thorough(TARGETS[0], "int16", "uint16", 1),
        (TARGETS[-2], "uint8", "uint8", 3),
    ],
)
def test_bound_weights_take_a_method_that_is_exact(target, dtype, weight_dtype, channels):
    op = {"name": "f", "kernel": 10, "weight_dtype": weight_dtype, "qbits": 11, "border": "wrap"}
    kernel = Checked(filter_spec(dtype, op, channels=channels), target)
    # With Arm's dot products, one method is both exact and the fastest.
    assert len(kernel.plan.stages[0].core.methods) > 1 or target == "neon_dot"
    limits, separable = np.iinfo(weight_dtype), np.outer(BELL // 6, BELL // 5)
    sweep(kernel, channels, {"f.weight": separable})
    lone_pair = np.zeros((10, 10), int)
    lone_pair[4, 2:4] = 127
    for weights in [
        separable,
        separable + np.eye(10, dtype=int),
        lone_pair,
        np.eye(10, dtype=int),
        np.zeros((10, 10), int),
        np.full((10, 10), limits.min),
        np.full((10, 10), limits.max),
        random_values(weight_dtype, (10, 10)),
    ]:
        kernel(worst_image(dtype, weights, (24, 70, channels)), {"f.weight": weights})


@pytest.mark.parametrize("target", quick_first(1, FLOAT_TARGETS))
def test_floats(target):
    op = {"name": "f", "kernel": [10, 9], "border_value": 0.25, "algorithm": "direct"}
    kernel = Checked(filter_spec("float32", op, channels=3), target)
    sweep(kernel, 3)
    kernel.random((40, 90, 3), {"f.weight": np.outer(BELL / 7, BELL[1:] - 20)})


@pytest.mark.parametrize("row", [[1], thorough([1, 0, 0])])
def test_a_last_strip_of_two_pixels(row):
    """Narrower than a block, under kernels with no taps right of their anchor."""
    op = {"weight": np.outer(np.arange(1, 32), row), "border": "wrap"}
    kernel = Checked(filter_spec("float32", op, channels=3))
    (method,) = kernel.plan.stages[0].core.methods
    assert method.in_place
    # Strips are evened out, so only many of them leave so little to the last.
    strips = method.strip_pixels // method.strip_grain + 1
    kernel.random((2, strips * method.strip_pixels + 2, 3))


@pytest.mark.parametrize(("dtype", "weight_dtype"), [("uint8", "int8"), ("uint16", "uint16")])
def test_sums_wider_than_their_lanes_split_the_weights(dtype, weight_dtype):
    """Up to and past the weights whose low parts still fit, after which packing falls back."""
    weights = random_values(weight_dtype, (5, 5))
    qbits = 8 if dtype == "uint8" else 20
    ops = [{"weight": weights}, {"kernel": 5, "weight_dtype": weight_dtype}]
    spec = side_by_side(dtype, [op | {"qbits": qbits} for op in ops], channels=3)
    assert convgen.explain(spec, target="avx2")["stages"][0]["split_bits"]
    kernel = Checked(spec)
    for bits in (0, 3, 4, 5, 11, 12, 13):
        halfway = (weights.astype(int) >> bits << bits | 1 << bits >> 1).astype(weight_dtype)
        lows = halfway - (np.floor(halfway / 2**bits + 0.5) * 2**bits) if bits else weights
        images = [worst_image(dtype, signs, (12, 40, 3)) for signs in (weights, lows)]
        kernel(np.hstack(images), {"f1.weight": halfway})


def test_nan_and_infinity_stay_in_their_windows():
    ops = [{"weight": np.outer(BELL, BELL[:7]) / 1e4}, {"weight": [[1, 2], [3, 5]]}]
    image = np.ones((40, 100, 1), np.float32)
    image[10, 20], image[28, 70] = np.nan, np.inf
    assert (~np.isfinite(Checked(filter_spec("float32", *ops))(image))).sum() == 2 * 11 * 8


@pytest.mark.thorough
def test_the_largest_float_kernel_keeps_its_error_bound():
    op = {"name": "f", "kernel": 255, "border": "replicate"}
    kernel = Checked(filter_spec("float32", op))
    box = np.full((255, 255), 1 / 255**2)
    dented = box.copy()
    dented[0, 0] = 0  # no longer separable
    for weights in (box, dented):
        y = kernel(np.full((2, 3, 1), 0.7, np.float32), {"f.weight": weights})
        assert np.abs(y - 0.7 * weights.sum()).max() <= 5e-5 * 0.7


@pytest.mark.thorough
def test_planes_batches_and_chains():
    ops = [
        {"weight": random_values("int8", (5, 3)), "qbits": 8, "border": "reflect"},
        {"weight": np.outer(BELL, BELL), "weight_dtype": "uint16", "qbits": 16},
        {"weight": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], "output_dtype": "int16"},
    ]
    kernel = Checked(filter_spec("uint8", *ops, channels=2, layout="NCHW"), sanitize=True)
    for shape in [(3, 2, 1, 1), (2, 2, 37, 70), (1, 2, 101, 1216)]:
        kernel.random(shape)


@pytest.mark.parametrize("backend", ["openmp", thorough("pva")])
def test_4k(backend):
    op = {"weight": random_values("int8", (3, 3)), "qbits": 7, "border": "replicate"}
    Checked(filter_spec("uint8", op, height=2160, width=3840, backend=backend)).random()


@pytest.mark.parametrize(("dtype", "size"), [("uint8", 3), thorough("uint16", 9)])
def test_outputs_at_every_alignment(dtype, size):
    """Long rows start their blocks on the output's cache lines."""
    weights = np.outer(BELL[:size], BELL[1 : size + 1] // 9)
    spec = filter_spec(dtype, {"weight": weights, "qbits": 12, "border": "reflect"})
    kernel, x = convgen.compile(spec), random_values(dtype, (8, 1664, 1))
    expected = convgen.reference(spec, x)
    for start in range(1, 65):
        memory = np.zeros(x.size + 66, dtype)
        out = memory[start : start + x.size]
        assert np.array_equal(kernel(x, out=out.reshape(x.shape)), expected)
        assert memory.sum() == out.sum()


def test_signed_weights_that_sum_to_one_keep_32_bit_sums():
    """On uint16 such sums pass int32 and go below zero, so they are centred."""
    op = {"name": "f", "kernel": 3, "weight_dtype": "int16", "qbits": 16}
    kernel = Checked(filter_spec("uint16", op))
    assert kernel.plan.stages[0].core.methods[0].reading == "centred"
    for centre, corner in [(9536, 7000), (9536, -7000), (9537, 7000), (9537, -7000)]:
        weights = np.full((3, 3), 7000)
        weights[1, 1], weights[0, 0] = centre, corner
        kernel(worst_image("uint16", weights, (8, 70, 1)), {"f.weight": weights})
