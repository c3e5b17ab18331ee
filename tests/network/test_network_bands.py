"""Fusion, and bands of rows through several stages."""

import numpy as np
import pytest

import convgen
from support import Checked
from support.convolutions import conv, shape_of, spec_of
from support.marks import quick_first, thorough

SHUFFLE = {"op": "pixel_shuffle", "scale": 2, "mode": "crd"}
RESIDUAL = [
    conv(16, name="first", activation="relu"),
    conv(16, name="second"),
    {"op": "add", "from": ["first", "second"], "name": "sum"},
    SHUFFLE | {"name": "shuffle"},
]
FRAME_TO_FRAME = [
    {"op": "cast", "dtype": "float32", "scale": 1 / 255, "name": "unit"},
    conv(12, name="body", activation="tanh"),
    SHUFFLE | {"name": "shuffle"},
    {"op": "upsample", "scale": 2, "from": "unit", "name": "base"},
    {"op": "add", "from": ["shuffle", "base"], "name": "sum"},
    {"op": "affine", "weight": [0.5, 0.6, 0.7], "bias": 0.1, "name": "tint"},
    {"op": "cast", "dtype": "uint8", "scale": 255, "name": "bytes"},
]


def groups(spec):
    return [stage["ops"] for stage in convgen.explain(spec)["stages"]]


def test_a_skip_connection_and_a_shuffle():
    spec = spec_of(RESIDUAL, 3)
    assert groups(spec) == [["first"], ["second", "sum"], ["shuffle"]]
    checked = Checked(spec)
    for height, width in [(1, 1), (127, 30), (300, 45), (40, 700)]:
        checked.random((1, height, width, 3))

    kernel = convgen.compile(spec)
    sizes = {kernel.workspace_bytes((1, h, 640, 3), threads=2) for h in (8, 480, 100_000)}
    assert len(sizes) == 1
    assert sizes.pop() < 480 * 640 * 16 * 4 / 4


def test_a_short_image_asks_for_less_where_the_workspace_grows_with_the_height():
    spec = spec_of([conv(16, activation="relu"), conv(16, stride=2), {"op": "reduce"}], 3)
    kernel = convgen.compile(spec)
    short, tall = (kernel.workspace_bytes((1, h, 64, 3), threads=1) for h in (8, 24))
    first_layer, second_layer = 16 * 64 * 16 * 4, 8 * 32 * 16 * 4  # of the rows between them
    assert tall - short >= first_layer + second_layer
    checked = Checked(spec)
    for height in (8, 700):
        checked.random((2, height, 64, 3))


@pytest.mark.parametrize("layout", ["NHWC", thorough("NCHW")])
def test_from_a_frame_to_a_frame(layout):
    spec = spec_of(FRAME_TO_FRAME, 3, layout=layout, dtype="uint8")
    assert groups(spec) == [["unit"], ["base"], ["body", "shuffle", "sum", "tint", "bytes"]]
    kernel = Checked(spec, thin_bands=True)
    for height, width in [(1, 1), (13, 37), (30, 200)]:
        kernel.random(shape_of(layout, 3, height, width, 2))


def test_padding_that_is_wider_than_the_window():
    ops = [conv(8), conv(8, padding=[[7, 9], [0, 5]], border="reflect"), conv(2, padding=6)]
    kernel = Checked(spec_of(ops, 2), thin_bands=True)
    for height in range(1, 30, 2):
        kernel.random((1, height, 9, 2))


def test_layers_of_one_shape_share_their_code():
    def functions(depth):
        source = convgen.generate(spec_of([conv(32)] * depth, 32), target="avx2")["k.c"]
        return source.count("_run(const cg_job")

    assert functions(30) == functions(3) == 1


def test_only_wrap_needs_a_whole_tensor():
    def bands(border):
        return convgen.explain(spec_of([conv(8), conv(8, border=border)], 8))["bands"]

    assert bands("reflect") is not None
    assert bands("wrap") is None


def test_a_huge_dilation_costs_a_small_image_no_memory():
    ops = [conv(1, bias=False), conv(1, bias=False, dilation=2**31 - 1)]
    kernel = convgen.compile(spec_of(ops, 1))
    x = np.arange(99, dtype=np.float32).reshape(1, 9, 11, 1)
    assert kernel.workspace_bytes(x.shape, threads=1) < 2**21
    centre = np.pad([[1]], 1)
    kernel = kernel.bind({"op0.weight": centre, "op1.weight": np.full((3, 3), 2)})
    np.testing.assert_array_equal(kernel(x), 2 * x)


def test_a_size_that_would_overflow_is_refused():
    kernel = convgen.compile(spec_of([{"op": "upsample", "scale": [2**31 - 1, 1]}], 1))
    assert kernel.output_shape((1, 512, 1, 1)) == (1, 2**40 - 512, 1, 1)
    for height in (513, 2**33 + 5, 2**34):
        with pytest.raises(ValueError, match=r"more than 2\^40 elements"):
            kernel.output_shape((1, height, 1, 1))


def test_sizes_that_differ_in_a_sum_are_refused_at_the_call():
    ops = [conv(4, stride=2), {"op": "upsample", "scale": 2, "name": "up"}]
    kernel = convgen.compile(spec_of([*ops, {"op": "add", "from": ["input", "up"]}], 4))
    assert kernel.output_shape((1, 8, 6, 4)) == (1, 8, 6, 4)
    with pytest.raises(ValueError, match="input and up of one width"):
        kernel.output_shape((1, 8, 7, 4))


def test_an_input_may_ask_for_multiples_and_a_least_size():
    spec = spec_of([{"op": "upsample", "scale": 2}], 1, layout="HW")
    spec["input"] |= {"multiple_of": [8, 3], "at_least": [1, 5]}
    kernel = convgen.compile(spec)
    assert kernel.output_shape((16, 9)) == (32, 18)
    with pytest.raises(ValueError, match="the height must be a multiple of 8"):
        kernel.output_shape((12, 9))
    with pytest.raises(convgen.SpecError, match="the width must be a multiple of 3, not 10"):
        convgen.explain(spec, shape=(16, 10))
    with pytest.raises(ValueError, match="the width must be at least 5"):
        kernel.output_shape((8, 3))
    with pytest.raises(convgen.SpecError, match="the width must be at least 5, not 3"):
        convgen.explain(spec, shape=(8, 3))


@pytest.mark.parametrize(
    ("source", "result", "scale", "x", "expected"),
    [
        (
            "float32",
            "uint8",
            1,
            [0.5, 1.5, 2.5, -3, 300, np.nan, np.inf],
            [0, 2, 2, 0, 255, 0, 255],
        ),
        ("float32", "int32", 1, [3e9, -3e9, -2.5, np.nan], [2**31 - 1, -(2**31), -2, 0]),
        ("float64", "int8", 2, [-64.25, -0.75, 63.75, -np.inf], [-128, -2, 127, -128]),
        ("uint16", "uint8", 1 / 257, [0, 128, 129, 65535], [0, 0, 1, 255]),
        ("int16", "float32", 0.5, [-32768, 3], [-16384, 1.5]),
        ("uint32", "float64", 1, [2**32 - 1], [2**32 - 1]),
    ],
)
def test_casts(source, result, scale, x, expected):
    spec = spec_of([{"op": "cast", "dtype": result, "scale": scale}], 1, layout="HW", dtype=source)
    assert Checked(spec)(np.array([x * 9], source)).tolist() == [expected * 9]


@pytest.mark.parametrize(
    ("dtype", "op"),
    quick_first(1, [("uint8", "add"), ("int16", "multiply"), ("int32", "subtract")]),
)
def test_integer_arithmetic_saturates_at_each_source(dtype, op):
    ops = [{"op": "cast", "dtype": dtype, "scale": -0.75, "name": "other"}]
    ops.append({"op": op, "from": ["input", "other", "input"]})
    Checked(spec_of(ops, 3, dtype=dtype)).random((2, 9, 21, 3))
