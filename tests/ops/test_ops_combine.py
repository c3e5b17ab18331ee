"""divide, minimum and maximum, and broadcasting."""

import numpy as np
import pytest

import convgen
from support import TARGETS, Checked
from support.convolutions import conv, shape_of
from support.marks import quick_first, thorough

NAN, INF = np.nan, np.inf


def rows_spec(op, dtype, count=2):
    inputs = {f"x{n}": {"shape": [1, "W"], "dtype": dtype} for n in range(count)}
    return {"inputs": inputs, "ops": [{"op": op, "from": list(inputs)}]}


@pytest.mark.parametrize(
    ("op", "dtype", "sources", "expected"),
    [
        ("minimum", "float32", [[NAN, 1, -INF, 2], [0, NAN, 3, 1]], [NAN, NAN, -INF, 1]),
        ("maximum", "float64", [[NAN, 1, -INF, 2], [0, NAN, 3, 1]], [NAN, NAN, 3, 2]),
        ("maximum", "int8", [[-128, 5], [-3, -7], [-100, 127]], [-3, 127]),
        ("minimum", "uint32", [[2**32 - 1, 5], [2**31, 7]], [2**31, 5]),
        ("divide", "float32", [[1, -1, 0, 3], [0, 0, 0, 2]], [INF, -INF, NAN, 1.5]),
        ("divide", "uint8", [[5, 7, 9, 0, 255], [2, 2, 0, 0, 254]], [2, 4, 255, 0, 1]),
        ("divide", "int32", [[-(2**31), 7, -9], [-1, 2, 0], [1, 8, 2]], [2**31 - 1, 0, -(2**30)]),
    ],
)
def test_values(op, dtype, sources, expected):
    kernel = Checked(rows_spec(op, dtype, len(sources)))
    y = kernel([np.array([row * 9], dtype) for row in sources])
    np.testing.assert_array_equal(y, np.array([expected * 9], dtype))


@pytest.mark.parametrize(
    ("layout", "channels", "dtype", "target"),
    quick_first(
        2,
        [
            ("NHWC", 3, "float32", TARGETS[0]),
            ("NHWC", 3, "uint8", TARGETS[-1]),
            ("NHWC", 21, "float64", TARGETS[0]),
            ("NCHW", 5, "int16", TARGETS[0]),
        ],
    ),
)
def test_one_channel_and_one_pixel_are_broadcast(layout, channels, dtype, target):
    shapes = {"mask": (1, "H", "W"), "gains": (channels, 1, 1), "level": (1, 1, 1)}
    inputs = {
        name: {"shape": shape_of(layout, *shape, "N"), "layout": layout, "dtype": dtype}
        for name, shape in shapes.items()
    }
    ops = [
        {"op": "subtract", "name": "both", "from": ["mask", "gains"]},
        {"op": "add", "from": ["level", "both", "mask"]},
    ]
    Checked({"inputs": inputs, "ops": ops}, target).sweep()


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("filters", [thorough(3), 24])
def test_a_convolutions_store_broadcasts(layout, filters):
    shapes = {"image": (8, "H", "W"), "mask": (1, "H", "W"), "gains": (filters, 1, 1)}
    inputs = {n: {"shape": shape_of(layout, *s, "N"), "layout": layout} for n, s in shapes.items()}
    ops = [
        conv(filters, name="c"),
        {"op": "multiply", "name": "m", "from": ["mask", "c"]},
        {"op": "subtract", "name": "s", "from": ["m", "gains"]},
    ]
    spec = {"inputs": inputs, "ops": ops}
    assert convgen.explain(spec)["stages"][-1]["ops"] == ["c", "m", "s"]
    Checked(spec).random({"N": 2, "H": 19, "W": 37})


def test_other_shapes_are_not_broadcast():
    inputs = {
        "a": {"shape": [3, 4, 6], "layout": "CHW"},
        "b": {"shape": [3, 1, 6], "layout": "CHW"},
    }
    spec = {"inputs": inputs, "ops": [{"op": "add", "from": ["a", "b"]}]}
    with pytest.raises(convgen.SpecError, match="one height and width"):
        convgen.explain(spec)
    inputs["b"]["shape"] = [2, 4, 6]
    with pytest.raises(convgen.SpecError, match="one channel count, or of one channel"):
        convgen.explain(spec)
