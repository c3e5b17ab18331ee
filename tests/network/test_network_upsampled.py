"""A convolution of repeated pixels runs on the pixels themselves."""

import pytest

import convgen
from support import TARGETS, Checked
from support.convolutions import conv, spec_of
from support.marks import quick_first

DOUBLED = {"op": "upsample", "scale": 2}


def stages_of(before, layer, target="avx2", **outputs):
    spec = spec_of([before | {"name": "larger"}, layer | {"name": "layer"}], 16) | outputs
    return spec, [stage["ops"] for stage in convgen.explain(spec, target)["stages"]]


@pytest.mark.parametrize(
    ("before", "layer"),
    quick_first(
        1,
        [
            (DOUBLED, conv(24, border="reflect", activation="relu")),
            ({"op": "resize", "scale": 2}, conv(3, [5, 2], padding=[[4, 0], [0, 1]])),
            ({"op": "upsample", "scale": [3, 1]}, conv(16, border="symmetric")),
            ({"op": "upsample", "scale": [2, 4]}, conv(32, groups=2, border="wrap")),
            (DOUBLED, conv(16, 4, padding=0)),
        ],
    ),
)
def test_the_two_are_one_stage(before, layer):
    spec, stages = stages_of(before, layer, TARGETS[0])
    assert all(ops == ["larger", "layer"] for ops in stages)
    kernel = Checked(spec, TARGETS[0], threads=[5])
    for height, width in [(2, 2), (19, 37)]:
        kernel.random((2, height, width, 16))


@pytest.mark.parametrize(
    ("before", "layer"),
    [
        (DOUBLED, conv(16, algorithm="direct")),
        (DOUBLED, conv(16, stride=2)),
        (DOUBLED, conv(16, dilation=2)),
        (DOUBLED, conv(16, padding=3)),
        (DOUBLED, conv(16, 5, border="reflect")),
        ({"op": "resize", "scale": 2, "mode": "linear"}, conv(16)),
        ({"op": "resize", "scale": 2, "rounding": "floor"}, conv(16)),
        ({"op": "resize", "scale": 2.5}, conv(16)),
    ],
)
def test_others_are_not_transposed(before, layer):
    assert convgen.explain(stages_of(before, layer)[0])["stages"][-1]["phases"] == [1, 1]


def test_an_enlarged_tensor_that_is_an_output_is_stored():
    assert ["larger"] in stages_of(DOUBLED, conv(16), outputs=["layer", "larger"])[1]


def test_an_upsample_writes_into_a_concatenation():
    ops = [
        conv(8, 1, name="fine"),
        {"op": "max_pool", "name": "coarse", "kernel": 2},
        DOUBLED | {"name": "larger"},
        {"op": "concat", "from": ["larger", "fine"]},
        conv(8, name="last", border="wrap"),
    ]
    spec = spec_of(ops, 3, 12, 20)
    assert [s["ops"] for s in convgen.explain(spec)["stages"]] == [
        ["fine"],
        ["coarse"],
        ["larger"],
        ["last"],
    ]
    Checked(spec, thin_bands=True).random((2, 12, 20, 3))
