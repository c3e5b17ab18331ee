"""Graphs as converters write them: other layouts, spelt-out ops, several inputs and outputs."""

import math
import random

import numpy as np
import pytest

import convgen
from convgen.errors import SpecError
from convgen.ops import load

evaluator = pytest.importorskip("onnx.reference")
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


CONSTANTS = {
    "w": normal(4, 4, 3, 3),
    "m": normal(4, 4),
    "c": normal(4),
    "planes": normal(4, 1, 1),
    "pixel": normal(1, 2, 1, 1),
    "nhwc_pads": [0, 0, 1, 0, 0, 1, 2, 0],
    "all_pads": [0, 1, 0, 0, 0, 0, 1, 3],
    "nchw_pads": [0, 0, 1, 1, 0, 0, 1, 1],
    "nhwc_scales": np.float32([1, 2, 1.5, 1]),
    "middle": [1, 2],
    "order": [3, -4, 3],
    "halves": [0, 0, 0, 2, 2],
    "whole": [0, 0, 0, 4],
    "gate": [-1, 1, 1, 4],
    "row": [0, 1, 4],
    "column": [0, 4, 1, 1],
    "taps": np.float32([[[1, -2, 3]]]),
    "shift": np.float32([0.5]),
    "repeats": [1, 2, 1, 1],
    **{f"n{number}": [number] for number in range(5)},
    "minus": [-1],
    "far": [-(2**63)],
    **{
        name: np.float32(value)
        for name, value in {
            "zero": 0,
            "half": 0.5,
            "one": 1,
            "two": 2,
            "three": 3,
            "six": 6,
            "sixth": 1 / 6,
            "root": math.sqrt(2),
            "outer": math.sqrt(2 / math.pi),
            "inner": 0.044715,
            "epsilon": 1e-3,
        }.items()
    },
}
CONV = """t = Transpose <perm = [0, 3, 1, 2]> ({0})
          u = Conv <strides = [2, 2]> (t, w)
          {1} = Transpose <perm = [0, 2, 3, 1]> (u)
"""
NHWC = {
    "a padded convolution with its norm": (
        "p = Pad(x, nhwc_pads)" + CONV.format("p", "a") + "b = Mul(a, c) d = Add(b, c) y = Relu(d)",
        "conv2d",
    ),
    "squeeze and excite": (
        """a = ReduceMean <keepdims = 0> (x, middle) b = MatMul(a, m) d = Add(b, c) e = Sigmoid(d)
           f = Reshape(e, gate) y = Mul(x, f)""",
        "reduce linear multiply",
    ),
    "classifier": (
        "a = ReduceMean <keepdims = 0> (x, middle) b = Gemm <alpha = 2.0> (a, m, c) y = Softmax(b)",
        "reduce linear softmax",
    ),
    "features": ("y = ReduceMax <keepdims = 0> (x, middle)", "reduce flatten"),
    "a map of one pixel": (
        "a = ReduceMax <keepdims = 0> (x, middle) b = MatMul(a, m) y = Reshape(b, gate)",
        "reduce linear pad slice",
    ),
    "channel shuffle": (
        "a = Reshape(x, halves) b = Transpose <perm = [0, 1, 2, 4, 3]> (a) y = Reshape(b, whole)",
        "slice",
    ),
    "split and join": (
        "a, b = Split <axis = -1, num_outputs = 2> (x) y = Concat <axis = 3> (b, x, a)",
        "slice slice concat",
    ),
    "more channels": (
        "y = Pad(x, all_pads, half)",
        "resize slice pad slice slice affine resize concat pad",
    ),
    "resize": ('y = Resize <mode = "linear"> (x, , nhwc_scales)', "resize"),
    "layer norm": ("a = LayerNormalization(x, c, c) y = MatMul(a, m)", "norm conv2d"),
}
NCHW = {
    "gelu": (
        "a = Div(x, root) b = Erf(a) d = Add(b, one) e = Mul(x, half) y = Mul(e, d)",
        "gelu",
    ),
    "gelu of a scaled tensor": (
        """s = Mul(x, three) a = Div(s, root) b = Erf(a) d = Add(b, one) e = Mul(s, d)
           y = Div(e, two)""",
        "affine gelu",
    ),
    "nearly gelu": (
        "a = Div(x, two) b = Erf(a) d = Add(b, one) e = Mul(x, d) y = Mul(e, half)",
        "affine erf affine multiply affine",
    ),
    "gelu with tanh": (
        """a = Pow(x, three) b = Mul(a, inner) d = Add(x, b) e = Mul(outer, d) f = Tanh(e)
           g = Add(one, f) h = Mul(x, g) y = Mul(half, h)""",
        "gelu_tanh",
    ),
    "hard-swish": (
        "a = Add(x, three) b = Clip(a, zero, six) d = Mul(x, b) y = Mul(d, sixth)",
        "hardswish",
    ),
    "hard-swish with a hard sigmoid": (
        "a = HardSigmoid <alpha = 0.16666667> (x) y = Mul(a, x)",
        "hardswish",
    ),
    "ONNX's hard sigmoid": ("a = HardSigmoid(x) y = Mul(a, x)", "hardsigmoid multiply"),
    "mish": ("a = Softplus(x) b = Tanh(a) y = Mul(x, b)", "mish"),
    "layer norm": (
        """mean = ReduceMean(x, n1) a = Sub(x, mean) b = Mul(a, a) d = ReduceMean(b, n1)
           e = Add(d, epsilon) f = Sqrt(e) g = Reciprocal(f) h = Mul(a, g) y = Mul(h, planes)""",
        "norm",
    ),
    "selu and celu": (
        "a = Selu(x) y = Celu <alpha = 2.0> (a)",
        "elu affine affine elu affine",
    ),
    "a convolution along channels": (
        """a = GlobalAveragePool(x) b = Reshape(a, row) d = Conv <pads = [2, 0]> (b, taps, shift)
           e = Reshape(d, column) y = Mul(x, e)""",
        "reduce slice affine slice affine affine add affine multiply",
    ),
    "gather": ("y = Gather <axis = 1> (x, order)", "slice"),
    "mirror": ("y = Slice(x, minus, far, n3, minus)", "slice"),
    "tile": ("y = Tile(x, repeats)", "slice"),
    "expand": (
        "a = GlobalAveragePool(x) s = Shape(x) b = Expand(a, s) y = Sub(b, x)",
        "reduce subtract",
    ),
    "a constant plane": (
        """s = Shape(x) n = Slice(s, n0, n1) hw = Slice(s, n2, n4) t = Concat <axis = 0> (n, n1, hw)
           a = Expand(pixel, t) y = Concat <axis = 1> (x, a)""",
        "resize slice pad slice slice affine resize concat",
    ),
    "one channel against several": (
        "a = ReduceMax(x, n1) b = Mul(a, planes) d = Max(b, planes) y = Div(two, d)",
        "reduce slice affine resize slice pad slice slice affine maximum power affine",
    ),
    "one axis at a time": ("a = ReduceSum(x, n3) y = ReduceSum(a, n2)", "reduce"),
    "zeros before a maximum": (
        "a = Pad(x, nchw_pads) y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)",
        "pad max_pool",
    ),
    "zeros before a maximum of a relu": (
        "r = Relu(x) a = Pad(r, nchw_pads) y = MaxPool <kernel_shape = [2, 2]> (a)",
        "relu max_pool",
    ),
    "zeros before an average": (
        "a = Pad(x, nchw_pads) y = AveragePool <kernel_shape = [3, 3]> (a)",
        "avg_pool",
    ),
}


def assert_equals_model(model, path, **inputs):
    expected = evaluator.ReferenceEvaluator(str(model)).run(None, inputs)[0]
    actual = convgen.reference(path, *inputs.values())
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, strict=True)


def op_names(path):
    ops = load(path).ops
    return " ".join(op.activation.kind if op.op == "activation" else op.op for op in ops)


@pytest.mark.parametrize("name", NHWC)
def test_nhwc_models(name, written, imported):
    model = written(NHWC[name][0], x="float[N, H, W, 4]", **CONSTANTS)
    path = imported(model)
    assert_equals_model(model, path, x=normal(2, 5, 6, 4))
    assert op_names(path) == NHWC[name][1]


@pytest.mark.parametrize("name", NCHW)
def test_nchw_models(name, written, imported):
    model = written(NCHW[name][0], x="float[N, 4, H, W]", **CONSTANTS)
    path = imported(model)
    assert_equals_model(model, path, x=3 * normal(2, 4, 5, 6))
    assert op_names(path) == NCHW[name][1]


def test_an_nhwc_model_of_fixed_size_that_flattens(written, imported):
    nodes = CONV.format("x", "a") + "b = Flatten(a) y = MatMul(b, dense)"
    model = written(nodes, x="float[1, 5, 7, 4]", dense=normal(24, 3), **CONSTANTS)
    assert_equals_model(model, imported(model), x=normal(1, 5, 7, 4))


def test_an_output_in_another_layout_needs_a_choice(written, imported):
    model = written("y = Transpose <perm = [0, 2, 3, 1]> (x)", x="float[N, 4, H, W]")
    with pytest.raises(SpecError, match=r"arranged as \[N, H, W, C\]; .* --layout"):
        imported(model)
    x = normal(1, 2, 3, 4)
    np.testing.assert_array_equal(convgen.reference(imported(model, layout="NHWC"), x), x)


def test_several_inputs(written, imported):
    more = ", float[N, 1, rows, columns] mask, float[N, 1, 1, 1] level, float[N, 4, H, W] other"
    nodes = "a = Mul(x, mask) b = Div(a, level) y = Min(b, other, x)"
    model = written(nodes, x="float[N, 4, H, W]", more=more)
    path = imported(model)
    shapes = {"x": (4, 3, 5), "mask": (1, 3, 5), "level": (1, 1, 1), "other": (4, 3, 5)}
    assert list(load(path).inputs) == list(shapes)
    assert_equals_model(model, path, **{name: normal(2, *shape) for name, shape in shapes.items()})


def test_an_inner_tensor_that_is_an_output_survives_merging(written, imported):
    model = written(
        "a = Conv(x, w) y = Relu(a) b = Identity(a)", x="float[N, 4, H, W]", **CONSTANTS
    )
    y, a, b = convgen.reference(imported(model, outputs=["y", "a", "b"]), normal(1, 4, 5, 5))
    assert a.min() < 0
    np.testing.assert_array_equal([y, b], [a.clip(0), a])


def test_mean_and_std_come_before_the_padding(written, imported):
    model = written("y = Conv <pads = [1, 1, 1, 1]> (x, w)", x="float[N, 4, H, W]", **CONSTANTS)
    mean, x = (
        np.float32([0.1, 0.2, 0.3, 0.4]),
        RANDOM.integers(256, size=(1, 4, 3, 3), dtype=np.uint8),
    )
    expected = convgen.reference(imported(model), np.float32(x / 255 - mean[:, None, None]) / 4)
    path = imported(model, value_range=(0, 1), uint8=True, mean=mean, std=[4])
    np.testing.assert_allclose(convgen.reference(path, x), expected, 0, 1e-6, strict=True)


def test_random_rearrangements_are_right_or_refused(written, imported):
    draw, accepted = random.Random(0), 0
    x = np.arange(2 * 12 * 4 * 6, dtype=np.float32).reshape(2, 12, 4, 6)
    for _ in range(40):
        split = [2, *draw.choice([(2, 2, 3), (3, 2, 2)]), 2, 2, *draw.choice([(2, 3), (3, 2)])]
        order = [0, *draw.sample(range(1, 8), 7)]
        first, second = sorted(draw.sample(range(2, 8), 2))
        sizes = [split[axis] for axis in order]
        joined = [2, *map(math.prod, (sizes[1:first], sizes[first:second], sizes[second:]))]
        nodes = f"a = Reshape(x, split) b = Transpose <perm = {order}> (a) y = Reshape(b, joined)"
        try:
            path = imported(written(nodes, x="float[2, 12, 4, 6]", split=split, joined=joined))
        except SpecError:
            continue
        expected = x.reshape(split).transpose(order).reshape(joined)
        np.testing.assert_array_equal(convgen.reference(path, x), expected, strict=True)
        accepted += 1
    assert accepted > 20
