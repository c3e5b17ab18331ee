"""Filters whose weights are all equal."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import convgen
from convgen.plan.filter.box_across import running, without_subtracting
from support import TARGETS, Checked
from support.filters import filter_spec, side_by_side
from support.marks import quick_first

# A size, a border and a stride.
BOXES = [
    (3, "reflect", 1),
    ([15, 14], "constant", 1),
    ([2, 45], "wrap", 1),
    ([70, 31], "symmetric", [2, 3]),
    ([5, 9], "replicate", [7, 1]),
    ([1, 22], "reflect", 1),
    (255, "reflect", 1),
    ([300, 257], "constant", [1, 2]),
]


@pytest.mark.parametrize(
    ("target", "dtype", "output", "channels"),
    quick_first(
        2,
        [
            (TARGETS[0], "uint8", "uint8", 3),
            (TARGETS[0], "float32", "float32", 1),
            (TARGETS[0], "int16", "uint8", 1),
            (TARGETS[1], "int8", "uint16", 4),
            (TARGETS[-1], "uint8", "int8", 1),
            (TARGETS[-1], "float64", "float64", 3),
        ],
    ),
)
def test_boxes(target, dtype, output, channels):
    ops = [
        {"weight": {"box": size}, "border": border, "stride": stride, "output_dtype": output}
        | ({"border_value": 100} if border == "constant" else {})
        for size, border, stride in BOXES
    ]
    kernel = Checked(side_by_side(dtype, ops, channels), target, threads=[3])
    strip = kernel.plan.stages[2].core.strip_pixels
    for shape in [(1, 1), (2, 7), (75, 67), (3, strip + 1)]:
        kernel.random((*shape, channels))


@pytest.mark.parametrize(
    ("dtype", "size"),
    quick_first(
        3,
        [
            ("uint8", (301, 10)),
            ("uint16", (256, 255)),
            ("uint16", (258, 255)),
            ("uint8", (15, 15)),
            ("uint16", (2047, 34)),
            ("int16", (512, 512)),
        ],
    ),
)
def test_an_integer_box_is_the_exact_mean_rounded_up_from_a_half(dtype, size):
    """Each window has a few more steps than the last, so the sums cross ties, up to the largest."""
    (height, width), white = size, np.iinfo(dtype).max
    x = np.full((height, 3 * width), white, dtype)
    x[:, :width] -= 1
    x[: height // 2, : 2 * width] = white - 1
    x[0] = white - np.arange(3 * width) % 3
    spec = filter_spec(dtype, {"weight": {"box": list(size)}}, layout="HW")
    sums = np.convolve(x.sum(axis=0, dtype=np.int64), np.ones(width, np.int64), "same")
    area = height * width
    assert convgen.explain(spec)["stages"][0]["algorithm"] == "box"
    assert np.array_equal(convgen.compile(spec)(x)[height // 2], (2 * sums + area) // (2 * area))


def test_nan_and_outliers_stay_in_their_windows():
    kernel = Checked(filter_spec("float32", {"weight": {"box": [21, 33]}}), thin_bands=True)
    x = np.ones((90, 200, 1), np.float32)
    x[12, 20], x[45, 100], x[75, 160:162] = np.nan, -np.inf, 3e38
    y = kernel(x)
    assert np.isnan(y).sum() == np.isinf(y).sum() == 21 * 33
    assert (y[np.isfinite(y)] > 2).sum() == 21 * 34


def test_listed_ones_are_a_box_and_count_exactly():
    spec = filter_spec("float32", {"weight": np.ones((21, 21))})
    assert convgen.explain(spec)["stages"][0]["algorithm"] == "box"
    x = np.random.default_rng(0).integers(0, 30_000, (50, 70, 1)).astype(np.float32)
    assert np.array_equal(convgen.compile(spec)(x), convgen.reference(spec, x))


@settings(max_examples=30)
@given(st.integers(1, 2047))
def test_passes_cover_each_column_once_in_few_loads(width):
    passes = without_subtracting(width)
    lines = [[0]]
    for each in passes:
        lines.append([term.pixel + at for term in each.terms for at in lines[term.line]])
    assert sorted(lines[-1]) == list(range(width))
    assert sum(each.loads for each in passes) <= 3 * width.bit_length()
    assert sum(each.loads for each in running(width, 1, 8)) <= 8


@pytest.mark.parametrize(
    ("dtype", "size", "backend", "algorithm"),
    [("uint8", 3, "pva", "auto"), ("uint16", 57, "openmp", "fft")],
)
def test_a_box_of_fractions_is_within_a_step_of_the_mean(dtype, size, backend, algorithm):
    op = {"weight": {"box": size}, "border": "replicate", "algorithm": algorithm}
    x = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (40, 64), dtype)
    y = convgen.reference(filter_spec(dtype, op, layout="HW") | {"backend": backend}, x)
    assert abs(y - ndimage.uniform_filter(x.astype(float), size, mode="nearest")).max() < 1
