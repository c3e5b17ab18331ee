"""filter2d on the host against the reference."""

import numpy as np
import pytest

from support import TARGETS, Checked
from support.filters import INTEGERS, filter_spec, random_values, worst_image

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
    """Between them these call for every instruction, sum and pass that a target has."""
    small = np.array([[1, 2, 3], [9, 0, 4], [7, 6, 5]])
    return [
        (small, 5),
        (small - 4, 0),
        (np.outer(BELL[:5] // 9 + 1, BELL[1:] // 23 + 1), 8),
        (np.outer(BELL, BELL), 16),
        (np.outer(BELL * 9, BELL // 9 - 3), 12),
        (random_values("int8", (4, 5)), 8),
        (random_values("uint8", (3, 4)), 10),
        (random_values("int16", (3, 2)) // (1 if dtype.endswith("8") else 8), 14),
        (random_values("uint16", (12, 12) if dtype.endswith("8") else (2, 3)) | 0xF000, 21),
    ]


def combinations():
    """The best target gets every type, and each other one an 8-bit and a 16-bit type."""
    outputs = ("uint8", "int16", "int8", "uint16")
    for dtype, output, channels in zip(INTEGERS, outputs, (1, 3, 2, 1), strict=True):
        yield TARGETS[0], dtype, output, channels
    for number, target in enumerate(TARGETS[1:]):
        yield target, INTEGERS[number // 2 % 2], outputs[~number % 4], (1, 3)[number % 2]
        yield target, INTEGERS[2 + number % 2], outputs[number % 4], (5, 1)[number % 2]


@pytest.mark.parametrize(("target", "dtype", "output", "channels"), list(combinations()))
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
    for shape in [(1, 1), (2, 15), (7, 65), (13, 131), (3, 2100)]:
        kernel.random((*shape, channels))
    kernel(np.hstack([worst_image(dtype, weights, (24, 24, channels)) for weights, _ in kernels]))


@pytest.mark.parametrize(
    ("target", "dtype", "weight_dtype", "channels"),
    [
        (TARGETS[0], "uint8", "int8", 1),
        (TARGETS[0], "uint8", "uint16", 4),
        (TARGETS[0], "int16", "uint16", 1),
        (TARGETS[-2], "uint8", "uint8", 3),
    ],
)
def test_bound_weights_take_a_method_that_is_exact(target, dtype, weight_dtype, channels):
    op = {"name": "f", "kernel": 10, "weight_dtype": weight_dtype, "qbits": 11, "border": "wrap"}
    kernel = Checked(filter_spec(dtype, op, channels=channels), target)
    assert len(kernel.plan.stages[0].core.methods) > 1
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


@pytest.mark.parametrize("target", TARGETS)
def test_floats(target):
    op = {"name": "f", "kernel": [10, 9], "border_value": 0.25}
    kernel = Checked(filter_spec("float32", op, channels=3), target)
    sweep(kernel, 3)
    kernel.random((40, 90, 3), {"f.weight": np.outer(BELL / 7, BELL[1:] - 20)})


def test_nan_and_infinity_stay_in_their_windows():
    ops = [{"weight": np.outer(BELL, BELL[:7]) / 1e4}, {"weight": [[1, 2], [3, 5]]}]
    image = np.ones((40, 100, 1), np.float32)
    image[10, 20], image[28, 70] = np.nan, np.inf
    assert (~np.isfinite(Checked(filter_spec("float32", *ops))(image))).sum() == 2 * 11 * 8


def test_the_largest_float_kernel_keeps_its_error_bound():
    op = {"name": "f", "kernel": 255, "border": "replicate"}
    kernel = Checked(filter_spec("float32", op))
    box = np.full((255, 255), 1 / 255**2)
    dented = box.copy()
    dented[0, 0] = 0  # no longer separable
    for weights in (box, dented):
        y = kernel(np.full((2, 3, 1), 0.7, np.float32), {"f.weight": weights})
        assert np.abs(y - 0.7 * weights.sum()).max() <= 5e-5 * 0.7


def test_planes_batches_and_chains():
    ops = [
        {"weight": random_values("int8", (5, 3)), "qbits": 8, "border": "reflect"},
        {"weight": np.outer(BELL, BELL), "weight_dtype": "uint16", "qbits": 16},
        {"weight": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], "output_dtype": "int16"},
    ]
    kernel = Checked(filter_spec("uint8", *ops, channels=2, layout="NCHW"), sanitize=True)
    for shape in [(3, 2, 1, 1), (2, 2, 37, 70), (1, 2, 301, 1200)]:
        kernel.random(shape)


@pytest.mark.parametrize("backend", ["openmp", "pva"])
def test_4k(backend):
    op = {"weight": random_values("int8", (3, 3)), "qbits": 7, "border": "replicate"}
    Checked(filter_spec("uint8", op, height=2160, width=3840, backend=backend)).random()
