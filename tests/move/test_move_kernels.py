"""Compiled shuffles, concats and upsamples against the reference."""

import re
import shutil
from itertools import product
from random import Random

import numpy as np
import pytest

import convgen
from support import TARGETS, Checked, check
from support.marks import quick_if, thorough

DTYPES = ["uint8", "int16", "float32", "uint64"]
# Below, on and above every block length.
WIDTHS = [1, 2, 3, 4, 7, 8, 15, 16, 17, 32, 33, 63, 64, 65, 130]


def spec(ops, layout, dtype, channels, batch="N", height="H", width="W"):
    return {
        "name": "moves",
        "input": {
            "shape": shape(layout, batch, channels, height, width),
            "layout": layout,
            "dtype": dtype,
        },
        "ops": ops,
    }


def shape(layout, *nchw):
    return [nchw["NCHW".index(axis)] for axis in layout]


def shuffle(scale, mode="crd", **fields):
    return {"op": "pixel_shuffle", "scale": scale, "mode": mode, **fields}


def unshuffle(scale, mode="crd", **fields):
    return {"op": "pixel_unshuffle", "scale": scale, "mode": mode, **fields}


def random_chain(rng):
    """Every op in one compile. The modes are drawn apart, so faults do not cancel."""
    rows, columns = rng.choice([(2, 2), (3, 3), (4, 4), (1, 3), (2, 1), (3, 2), (2, 5)])
    first, second = rng.sample(["crd", "dcr"], 2)
    ops = [
        shuffle([rows, columns], first, name="wide"),
        unshuffle([rows, columns], second, name="deep"),
        shuffle([columns, rows], second, name="turned"),
        unshuffle([columns, rows], first, name="again"),
        {"op": "concat", "from": ["again", "input", "deep"]},
        {"op": "upsample", "scale": [rng.randint(1, 2), rng.randint(1, 3)]},
    ]
    return ops, rows * columns * rng.choice([1, 2, 3, 5])


def takes_its_turn(target, layout, half):
    turn = TARGETS.index(target)
    return (layout, half) == [("NHWC", 0), ("NCHW", 1), ("NCHW", 0), ("NHWC", 1)][turn % 4]


@pytest.mark.parametrize(
    ("target", "layout", "half"),
    quick_if(takes_its_turn, product(TARGETS, ["NCHW", "NHWC"], [0, 1])),
)
def test_random_chains_at_every_width(target, layout, half):
    rng = Random(f"{target} {layout} {half}")
    dtype = DTYPES[2 * half + (TARGETS.index(target) + (layout == "NHWC")) % 2]
    ops, channels = random_chain(rng)
    kernel = Checked(spec(ops, layout, dtype, channels), target)
    for width in WIDTHS:
        kernel.random(shape(layout, rng.randint(1, 2), channels, rng.randint(1, 3), width))


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-gcc")),
    reason="needs qemu-user and gcc-aarch64-linux-gnu",
)
@pytest.mark.parametrize(("layout", "dtype"), [("NHWC", "uint8"), thorough("NCHW", "float32")])
def test_random_chains_on_arm(layout, dtype):
    ops, channels = random_chain(Random(layout))
    kernel = Checked(spec(ops, layout, dtype, channels), "neon")
    for width in (1, 4, 16, 35):
        kernel.random(shape(layout, 2, channels, 2, width))


@pytest.mark.parametrize("inverse", [False, thorough(True)], ids=["shuffle", "unshuffle"])
@pytest.mark.parametrize(
    ("layout", "dtype", "mode", "scale", "channels", "height", "width"),
    [
        pytest.param("NCHW", "uint8", "crd", (4, 4), 3, 18, 9, id="short planar rows"),
        pytest.param("NCHW", "complex64", "dcr", (2, 3), 2, 11, 3, id="short rows of dcr"),
        pytest.param("NHWC", "float16", "crd", (2, 2), 3, 21, 3, id="short interleaved rows"),
        pytest.param("NHWC", "uint8", "crd", (3, 3), 3, 5, 12, id="rows of one block"),
        pytest.param("NHWC", "float32", "crd", (3, 3), 203, 2, 3, id="many channels"),
        pytest.param("NHWC", "uint8", "dcr", (2, 2), 135, 2, 5, id="long runs"),
        pytest.param("NHWC", "bool", "crd", (9, 9), 70, 1, 2, id="large scale"),
        pytest.param("CHW", "int16", "dcr", (2, 67), 2, 2, 3, id="large planar scale"),
    ],
)
def test_numbered_sizes(layout, dtype, mode, scale, channels, height, width, inverse):
    rows, columns = scale
    if inverse:
        op, sizes = unshuffle, (channels, 2, height * rows, width * columns)
    else:
        op, sizes = shuffle, (channels * rows * columns, 2, height, width)
    check(spec([op(list(scale), mode)], layout, dtype, *sizes))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_few_and_many_channels_joined_and_enlarged(layout):
    ops = [
        {"op": "upsample", "name": "large", "scale": 3},
        {"op": "concat", "name": "many", "from": ["large"] * 45},
        {"op": "concat", "from": ["large", "many", "large"]},
        {"op": "upsample", "scale": 2},
    ]
    kernel = Checked(spec(ops, layout, "uint16", 3))
    for width in (1, 5, 43):
        kernel.random(shape(layout, 2, 3, 2, width))


@pytest.mark.parametrize(
    ("op", "channels", "columns"),
    [(shuffle(2), 8, 1), (unshuffle([1, 3], "dcr"), 2, 3), ({"op": "upsample", "scale": 2}, 2, 1)],
    ids=["shuffle", "unshuffle", "upsample"],
)
def test_copies_that_spill_over_short_rows_stay_inside_their_plane(op, channels, columns):
    kernel = Checked(spec([op], "NCHW", "uint8", channels))
    for width in (1, 3, 7, 8, 9, 16, 17, 33, 64, 65):
        for height in (1, 2, 11):
            kernel.random([2, channels, height, width * columns])


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_batch_joined_in_one_stage(layout):
    kernel = Checked(spec([{"op": "concat", "from": ["input"] * 3}], layout, "int16", 3))
    for height, width in [(1, 1), (5, 3), (7, 41)]:
        kernel.random(shape(layout, 3, 3, height, width))


@pytest.mark.parametrize(("scale", "channels"), [([2, 3], 3), ([3, 2], 80)])
def test_an_interleaved_upsample_of_numbered_size(scale, channels):
    check(spec([{"op": "upsample", "scale": scale}], "NHWC", "float32", channels, 2, 19, 3))


@pytest.mark.skipif("avx2" not in TARGETS, reason="needs AVX2")
@pytest.mark.parametrize(("op", "channels", "grown"), [(shuffle, 27, 1), thorough(unshuffle, 3, 3)])
def test_vectors_longer_than_a_pixel_stay_inside_their_row(op, channels, grown):
    kernel = Checked(spec([op(3)], "NHWC", "uint8", channels), "avx2")
    for width in (1, 2, 3, 4, 5, 38):
        kernel.random(shape("NHWC", 2, channels, 2 * grown, width * grown))


def test_bands_of_a_tall_image():
    ops = [
        shuffle(3),
        unshuffle([2, 1], "dcr"),
        {"op": "upsample", "scale": [3, 1]},
        shuffle([1, 2]),
    ]
    kernel = Checked(spec(ops, "NCHW", "uint8", 18))
    (segment,) = kernel.plan.schedule.segments
    assert segment.unit_rows
    kernel.random([1, 18, 2 * segment.band_pixels // 200 * 2, 200])


@pytest.mark.parametrize("op", [shuffle, unshuffle])
def test_an_output_larger_than_the_caches_at_any_alignment(op):
    large = spec([op(2)], "NCHW", "uint32", 4, 1)
    kernel = convgen.compile(large)
    for width, offset in [(1032, 0), (1032, 4), (1032, 1), (1026, 0), (32, 0), (32, 4)]:
        x = np.arange(4 * width * (500_000 // width * 2), dtype=np.uint32).reshape(1, 4, -1, width)
        expected = convgen.reference(large, x)
        out = np.zeros(x.size + offset, np.uint32)[offset:].reshape(expected.shape)
        assert np.array_equal(kernel(x, out=out, threads=2), expected)


@pytest.mark.parametrize(
    ("mode", "expected"), [("crd", [0, 1, 2, 3, 4, 5, 6, 7]), ("dcr", [0, 2, 4, 6, 1, 3, 5, 7])]
)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_the_order_of_each_mode(mode, expected, layout):
    x = np.arange(8, dtype=np.uint8).reshape(shape(layout, 1, 8, 1, 1))
    y = check(spec([shuffle(2, mode)], layout, "uint8", 8, 1, 1, 1), x)
    assert y.transpose([layout.index(axis) for axis in "NCHW"]).ravel().tolist() == expected


def test_an_unshuffle_that_does_not_divide_is_refused_at_the_call():
    kernel = convgen.compile(spec([unshuffle([2, 3], name="fold")], "NCHW", "float32", 1))
    for size, fault in [((3, 6), "height of input"), ((4, 7), "width of input")]:
        with pytest.raises(ValueError, match=re.escape(f"fold: the {fault} must be a multiple")):
            kernel(np.zeros((1, 1, *size), np.float32))


def test_nan_payloads_survive():
    bits = np.arange(0x7F800001, 0x7F800001 + 4 * 40, dtype=np.uint32).reshape(1, 4, 1, 40)
    floats, integers = (spec([shuffle(2)], "NCHW", dtype, 4) for dtype in ("float32", "uint32"))
    y = convgen.compile(floats)(bits.view(np.float32))
    assert np.array_equal(y.view(np.uint32), convgen.reference(integers, bits))
