"""Elementwise ops on their own: integers at their limits, and rows that run as one."""

import numpy as np
import pytest

import convgen
from support import TARGETS, Checked
from support.marks import quick_if, thorough

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32"]


def spec(ops, dtype, layout="NCHW", channels=3):
    shape = [channels if axis == "C" else axis for axis in layout]
    return {"name": "each", "input": {"shape": shape, "layout": layout, "dtype": dtype}, "ops": ops}


def edges(dtype):
    """The values of `dtype` on and beside the limits of every integer type."""
    near = {n + d for kind in INTEGERS for n in limits(kind) for d in (-1, 0, 1)}
    low, high = limits(dtype)
    return np.array(sorted(n for n in near if low <= n <= high), dtype)


def limits(dtype):
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@pytest.mark.parametrize("dtype", quick_if(lambda dtype: dtype in ("uint8", "int32"), INTEGERS))
def test_integers_saturate_at_every_pair_of_edges(dtype):
    # The shuffles hand each op the same pixels in another order.
    ops = [
        {"op": "pixel_unshuffle", "scale": [1, 2], "mode": "crd"},
        {"op": "pixel_shuffle", "scale": [1, 2], "mode": "dcr", "name": "other"},
        {"op": "add", "name": "sum", "from": ["input", "other", "other"]},
        {"op": "subtract", "name": "difference", "from": ["input", "other"]},
        {"op": "multiply", "name": "product", "from": ["input", "other"]},
    ]
    results = ["sum", "difference", "product"]
    for kind in (kind for kind in INTEGERS if kind != dtype):
        ops.append({"op": "cast", "from": "input", "dtype": kind})
        ops.append({"op": "cast", "name": f"through_{kind}", "dtype": dtype})
        results.append(f"through_{kind}")
    ops.append({"op": "concat", "from": results})
    target = TARGETS[INTEGERS.index(dtype) % len(TARGETS)]
    kernel = Checked(spec(ops, dtype, channels=2), target)
    a, b = (values.ravel() for values in np.meshgrid(edges(dtype), edges(dtype)))
    x = np.stack([np.repeat(a, 2), np.repeat(b, 2)]).reshape(1, 2, 1, -1)
    for width in (2, 18, x.shape[-1]):
        kernel(x[..., -width:])


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_wide_integers_round_once_to_float32(dtype):
    x = np.append(edges(dtype), np.array([2**24 + 1, 2**24 + 3, 2**30 + 65], dtype))
    kernel = convgen.compile(spec([{"op": "cast", "dtype": "float32"}], dtype, channels=1))
    assert np.array_equal(kernel(x.reshape(1, 1, 1, -1)).ravel(), x.astype(np.float32))


@pytest.mark.parametrize("layout", [thorough("NCHW"), "NHWC"])
@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ({"op": "affine", "weight": [1, -2, 3], "bias": [4, 5, -6]}, "float32"),
        ({"op": "cast", "dtype": "uint8", "scale": 50}, "float32"),
        ({"op": "add", "from": ["input", "input"]}, "int8"),
    ],
    ids=["affine", "cast", "add"],
)
def test_runs_across_rows_planes_and_images(op, dtype, layout):
    kernel = Checked(spec([op], dtype, layout))
    for nchw in [(1, 3, 1, 1), (2, 3, 1, 5), (5, 3, 7, 3), (2, 3, 4, 70)]:
        kernel.random([nchw["NCHW".index(axis)] for axis in layout])
