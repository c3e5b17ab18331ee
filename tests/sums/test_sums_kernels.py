"""reduce, norm, softmax and linear against the reference, and on values that are known."""

import numpy as np
import pytest

import convgen
from convgen.graph import resolve
from convgen.ops import load
from convgen.plan import make_plan
from convgen.toolchain.host import find_target
from support import TARGETS, Checked, execute
from support.convolutions import conv, shape_of
from support.marks import thorough

KINDS = ("mean", "sum", "max", "min")


def side_by_side(ops, layout, channels, dtype="float32", size=("H", "W")):
    """One compile for many ops: each reads the input, and is an output."""
    ops = [{"name": f"y{n}", "from": "input", **op} for n, op in enumerate(ops)]
    shape = shape_of(layout, channels, *size, "N")
    given = {"shape": shape, "layout": layout, "dtype": dtype}
    return {"name": "k", "input": given, "ops": ops, "outputs": [op["name"] for op in ops]}


def every_op(channels):
    groups = next(count for count in (5, 3, 2, 1) if channels % count == 0)
    return [
        *({"op": "reduce", "kind": k, "over": o} for k in KINDS for o in ("space", "channels")),
        {"op": "reduce", "kind": "mean", "over": "both"},
        {"op": "reduce", "kind": "min", "over": ["space", "channels"]},
        {"op": "softmax"},
        {"op": "norm", "bias": True},
        {"op": "norm", "groups": groups, "weight": True, "bias": True, "epsilon": 1e-3},
        {"op": "norm", "over": "channels", "weight": True, "bias": True},
    ]


@pytest.mark.parametrize(
    ("layout", "channels", "dtype", "target"),
    [
        ("NCHW", 6, "float32", TARGETS[0]),
        thorough("NHWC", 150, "float32", TARGETS[0]),
        thorough("NCHW", 70, "float32", TARGETS[-2]),
        thorough("NHWC", 21, "float32", TARGETS[-2]),
        thorough("NHWC", 1100, "float32", TARGETS[-2]),
        thorough("NCHW", 70, "float64", TARGETS[0]),
        thorough("NHWC", 3, "float64", TARGETS[0]),
        thorough("NHWC", 1, "float32", TARGETS[0]),
        thorough("NHWC", 3, "float32", TARGETS[0]),
        thorough("NHWC", 21, "float32", TARGETS[0]),
        thorough("NHWC", 16, "float64", "portable"),
        thorough("NCHW", 4, "float32", "portable"),
    ],
)
def test_every_op_on_plain_and_hard_data(layout, channels, dtype, target):
    kernel = Checked(side_by_side(every_op(channels), layout, channels, dtype), target, threads=[7])
    for batch, height, width in [(3, 1, 1), (2, 9, 37), (1, 2, 1100 if channels < 99 else 260)]:
        kernel.random({"N": batch, "H": height, "W": width})
    noise = np.random.default_rng(0).standard_normal(shape_of(layout, channels, 11, 19, 2))
    kernel((noise * 0.01 + 100 if dtype == "float32" else noise + 100).astype(dtype))
    noise.flat[[0, 500 % noise.size, -1]] = np.inf, np.nan, -np.inf
    kernel(noise.astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", thorough("float64")])
def test_a_large_mean_and_a_variance_far_from_zero(dtype):
    ops = [{"op": "reduce"}, {"op": "norm", "epsilon": 0}]
    kernel = convgen.compile(side_by_side(ops, "NCHW", 1, dtype))
    noise = np.random.default_rng(0).standard_normal((1, 1, 300, 400))
    x = (100 + 0.01 * noise).astype(dtype)
    y = kernel(x)[1]
    assert abs(y.mean(dtype=np.float64)) < 1e-7
    variance = x.var(dtype=np.float64) / y.var(dtype=np.float64)
    assert variance == pytest.approx(x.var(dtype=np.float64), rel=1e-6)
    assert variance == pytest.approx(1e-4, rel=0.02)
    tenths = np.full((1, 1, 2160, 3840), 0.1, dtype)
    assert kernel(tenths)[0].item() == pytest.approx(tenths.flat[0], rel=1e-14, abs=0)


@pytest.mark.thorough
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("channels", [1, 6, 1000])
def test_every_op_on_one_pixel(layout, channels):
    Checked(side_by_side(every_op(channels), layout, channels, size=(1, 1))).random({"N": 5})


@pytest.mark.thorough
@pytest.mark.parametrize(("layout", "channels"), [("NCHW", 6), ("NHWC", 3), ("NHWC", 70)])
def test_the_c_has_no_warnings(tmp_path, layout, channels):
    ops = [*every_op(channels), {"op": "linear", "filters": 70}]
    for name, text in convgen.generate(side_by_side(ops, layout, channels, size=(5, 4))).items():
        (tmp_path / name).write_text(text)
    execute("cc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "k.c", cwd=tmp_path)


def test_softmax_of_large_values():
    kernel = Checked(side_by_side([{"op": "softmax"}], "NHWC", 2))
    pairs = [[1000, 1001], [0, 0], [-np.inf, 3], [-3e38, 3e38]]
    y = kernel(np.array([[pairs]], np.float32))[0, 0]
    np.testing.assert_allclose(y[0], [0.2689, 0.7311], atol=1e-4)
    assert y[1:].tolist() == [[0.5, 0.5], [0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("layout", "dtype", "target"),
    [
        ("NHWC", "float32", TARGETS[0]),
        thorough("NCHW", "float32", TARGETS[-2]),
        thorough("NHWC", "float64", "portable"),
        thorough("NCHW", "float64", TARGETS[0]),
    ],
)
def test_linear_gives_an_image_the_same_bits_in_any_batch(layout, dtype, target):
    ops = [{"op": "linear", "filters": 601, "bias": True, "activation": "prelu"}]
    kernel = Checked(side_by_side(ops, layout, 21, dtype, (5, 7)), target, threads=[8])
    x = np.random.default_rng(0).standard_normal(shape_of(layout, 21, 5, 7, 203)).astype(dtype)
    y = kernel(x)
    assert y.shape == (203, 601)
    for batch in (1, 2, 5):
        np.testing.assert_array_equal(kernel(x[-batch:]), y[-batch:])


def plan_of(ops, channels=16):
    given = {"shape": [1, "H", "W", channels], "layout": "NHWC"}
    return make_plan(resolve(load({"name": "k", "input": given, "ops": ops})), find_target("avx2"))


def whole_tensors(plan):
    inner = (each for each in plan.schedule.storage if each.buffer.port is None)
    return [each.buffer.tensor.name for each in inner if each.segment is None]


def test_a_reduction_leaves_its_source_in_bands():
    plan = plan_of([conv(16, 3), {"op": "reduce", "name": "mean"}])
    assert whole_tensors(plan) == ["mean (partial)"]
    assert not plan.schedule.takes_row_ranges


@pytest.mark.parametrize("op", ["norm", "softmax", "reduce"])
def test_ops_over_channels_stay_in_bands(op):
    op = {"op": op} if op == "softmax" else {"op": op, "over": "channels"}
    plan = plan_of([conv(16, 3), op, conv(16, 3)])
    assert not whole_tensors(plan)
    assert plan.schedule.takes_row_ranges


def test_each_store_does_the_pointwise_ops_after_it():
    heads = [{"op": "norm"}, {"op": "norm", "over": "channels"}, {"op": "softmax"}]
    heads += [{"op": "reduce"}, {"op": "linear", "filters": 4}]
    tail = [{"op": "affine"}, {"op": "activation", "activation": "tanh"}]
    plan = plan_of([op for head in heads for op in (head, *tail)])
    assert [len(stage.ops) for stage in plan.stages] == [1, 1, 3, 3, 3, 1, 3, 3]
