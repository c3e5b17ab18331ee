"""Pointwise ops that no store can take happen in the gather of the convolution after them."""

import numpy as np
import pytest

import convgen
from support import TARGETS, Checked, execute
from support.convolutions import conv, spec_of, transposed
from support.marks import thorough

RELU = {"op": "activation", "name": "last", "activation": "relu"}
HALVES = [
    {"op": "slice", "name": name, "from": "input", "channels": channels}
    for name, channels in (("a", [0, 10]), ("b", [10, 20]))
]
BEFORE = {
    "squeeze-excite": [
        {"op": "reduce"},
        conv(20, 1, name="gains", activation="sigmoid"),
        {"op": "multiply", "name": "last", "from": ["gains", "input"]},
    ],
    "norm": [{"op": "norm", "bias": True}, RELU],
    "activation": [{"op": "affine"}, RELU],
    "gate": [*HALVES, {"op": "multiply", "name": "last", "from": ["a", "b"]}],
    "mask": [
        {"op": "reduce", "name": "mask", "over": "channels"},
        {"op": "subtract", "name": "last", "from": ["input", "mask"]},
    ],
}
LAYERS = {
    "1x1": conv(24, 1, activation="prelu"),
    "strided": conv(16, stride=2, border="reflect"),
    "sparse": conv(16, 1, stride=3),
    "wrapped": conv(16, algorithm="im2col", border="wrap"),
    "padded": conv(32, algorithm="direct", groups=2),
    "transposed": transposed(8, 2, stride=2),
}


def spec_for(before, layer):
    return spec_of([*BEFORE[before], LAYERS[layer] | {"name": "layer"}], 20)


def gathered(spec, target="avx2"):
    return convgen.explain(spec, target)["stages"][-1].get("gather_steps")


@pytest.mark.parametrize(
    ("before", "layer", "target"),
    [
        ("squeeze-excite", "1x1", TARGETS[0]),
        ("activation", "strided", TARGETS[0]),
        thorough("norm", "strided", TARGETS[-1]),
        thorough("norm", "padded", TARGETS[0]),
        thorough("gate", "sparse", TARGETS[-2]),
        thorough("gate", "transposed", TARGETS[0]),
        thorough("mask", "wrapped", TARGETS[0]),
    ],
)
def test_results_match_the_reference(before, layer, target):
    spec = spec_for(before, layer)
    assert gathered(spec, target)
    kernel = Checked(spec, target, thin_bands=True, threads=[7])
    for batch, height, width in [(3, 2, 2), (2, 37, 75)]:
        kernel.random((batch, height, width, 20))


def test_explain_shows_the_steps_and_the_algorithm():
    plan = convgen.explain(spec_for("activation", "1x1"), "avx2")
    (stage,) = plan["stages"]
    assert stage["ops"][1:] == ["last", "layer"]
    assert stage["gather_steps"] == ["multiply", "add", "relu"]
    assert plan["ops"][-1]["algorithm"] == "direct"


def test_a_tensor_that_is_an_output_or_has_another_reader_is_stored():
    spec = spec_for("activation", "1x1")
    assert not gathered(
        spec
        | {
            "ops": [*spec["ops"], conv(8, 1, name="other", **{"from": "last"})],
            "outputs": ["layer", "other"],
        }
    )
    both = spec | {"outputs": ["layer", "last"]}
    assert not any("gather_steps" in stage for stage in convgen.explain(both, "avx2")["stages"])


def test_a_costly_op_is_not_repeated_for_each_tap():
    slow = {"op": "activation", "activation": {"power": 2.2}}
    assert not gathered(spec_of([slow, conv(16, dilation=40, algorithm="direct")], 20))


def test_padding_is_zero_after_the_ops_on_bytes():
    ops = [
        {"op": "cast", "dtype": "float32"},
        {"op": "affine", "weight": 2, "bias": [1, 2, 3]},
        conv(16, stride=2, padding=1, bias=False, weight=np.ones((16, 3, 3, 3)).tolist()),
    ]
    spec = spec_of(ops, 3, dtype="uint8")
    assert gathered(spec, TARGETS[0])
    y = Checked(spec, TARGETS[0])(np.full((1, 4, 24, 3), 10, np.uint8))
    assert y[0, :, :2, 0].tolist() == [[4 * 66, 6 * 66], [6 * 66, 9 * 66]]


@pytest.mark.thorough
def test_the_c_has_no_warnings(tmp_path):
    for name, text in convgen.generate(spec_for("mask", "strided")).items():
        (tmp_path / name).write_text(text)
    execute("cc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "k.c", cwd=tmp_path)
