"""Slices and concatenations of channels copy nothing, and only what must be is kept whole."""

import pytest

import convgen
from support import Checked
from support.convolutions import conv, shape_of, spec_of
from support.marks import thorough


def dense_block(width, growth, algorithm):
    ops, names = [conv(width, name="x0")], ["x0"]
    for n in (1, 2, 3):
        ops.append(conv(growth, name=f"x{n}", activation="relu", algorithm=algorithm))
        names.append(f"x{n}")
        ops.append({"op": "concat", "name": f"c{n}", "from": list(names)})
    return [*ops, conv(width, 1, name="last"), {"op": "add", "name": "sum", "from": ["last", "x0"]}]


SPLIT_BLOCK = [
    conv(32, 1, name="both"),
    {"op": "slice", "name": "a", "channels": [0, 16]},
    {"op": "slice", "name": "b", "channels": [16, 32], "from": "both"},
    conv(16, name="depthwise", groups=16),
    {"op": "add", "name": "m", "from": ["b", "depthwise"]},
    {"op": "concat", "name": "all", "from": ["a", "b", "m"]},
    conv(8, 1, name="last"),
]


def first_ops(spec):
    return [stage["ops"][0] for stage in convgen.explain(spec)["stages"]]


@pytest.mark.parametrize(
    ("ops", "stages"),
    [
        thorough(dense_block(16, 8, "winograd"), ["x0", "x1", "x2", "x3", "last"]),
        thorough(dense_block(2, 1, "direct"), ["x0", "x1", "x2", "x3", "last"]),
        (SPLIT_BLOCK, ["both", "depthwise", "last"]),
    ],
)
def test_blocks_copy_nothing(ops, stages):
    spec = spec_of(ops, 3)
    assert first_ops(spec) == stages
    kernel = Checked(spec, thin_bands=True)
    for height, width in [(1, 1), (40, 75)]:
        kernel.random((2, height, width, 3))


@pytest.mark.parametrize("layout", ["NHWC", thorough("NCHW")])
def test_convolutions_use_parts_of_the_callers_tensors(layout):
    ops = [
        {"op": "slice", "channels": [0, 1]},
        conv(1, name="a"),
        {"op": "slice", "channels": [1, 9], "from": "input"},
        conv(12, name="b"),
        {"op": "concat", "from": ["b", "a"]},
    ]
    spec = spec_of(ops, 9, layout=layout)
    assert first_ops(spec) == ["a", "b"] and not convgen.explain(spec)["buffers"]
    Checked(spec).random(shape_of(layout, 9, 20, 41, 2))


def test_a_wrap_border_makes_only_its_own_source_whole():
    ops = [conv(8, name=name, border="wrap" if name == "c" else "reflect") for name in "abcde"]
    plan = convgen.explain(spec_of(ops, 8))
    assert [buffer["tensor"] for buffer in plan["buffers"] if buffer["whole"]] == ["b"]
    assert "_run_rows" not in convgen.generate(spec_of(ops, 8))["k.h"]
    Checked(spec_of(ops, 8), thin_bands=True).random((3, 50, 21, 8))


def test_a_setting_of_one_pixel_leaves_row_ranges():
    spec = spec_of([conv(8, name="a"), conv(8, name="gain", **{"from": "level"})], 8)
    level = {"shape": ["N", 1, 1, 8], "layout": "NHWC"}
    spec["inputs"] = {"image": spec.pop("input"), "level": level}
    spec["ops"].append({"op": "multiply", "from": ["a", "gain"]})
    assert "_run_rows" in convgen.generate(spec)["k.h"]
    Checked(spec, thin_bands=True).random((2, 30, 9, 8))


def test_what_only_a_later_segment_reads_waits_for_it():
    ops = [
        conv(8, name="side"),
        conv(8, name="a", **{"from": "input"}),
        conv(8, name="b", border="wrap"),
        {"op": "add", "from": ["b", "side"]},
    ]
    buffers = convgen.explain(spec_of(ops, 8))["buffers"]
    assert [buffer["tensor"] for buffer in buffers if buffer["whole"]] == ["a"]
