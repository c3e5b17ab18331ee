"""Resizes and concatenations happen in the gather of the convolution after them."""

import numpy as np
import pytest

import convgen
from convgen.plan import feeding
from support import TARGETS, Checked, execute
from support.convolutions import conv, spec_of, transposed
from support.marks import thorough

LINEAR = {"op": "resize", "mode": "linear"}
JOIN = {"op": "concat", "name": "last", "from": ["skip", "up"]}
DOWN = [conv(12, 1, name="skip"), {"op": "max_pool", "kernel": 2}]
BEFORE = {
    "doubled": [conv(20, 1), LINEAR | {"scale": 2}],
    "corners": [conv(20, 1), LINEAR | {"scale": [3, 2], "coordinates": "align_corners"}],
    "cubic": [conv(9, 1), {"op": "resize", "mode": "cubic", "scale": 1.5}],
    "to a skip": [*DOWN, LINEAR | {"name": "up", "like": "skip"}, JOIN],
    "added to a skip": [
        *DOWN,
        LINEAR | {"name": "up", "like": "skip"},
        {"op": "add", "from": ["up", "skip"]},
    ],
    "transposed": [*DOWN, transposed(8, 2, stride=2, name="up"), JOIN],
    "repeated": [*DOWN, {"op": "upsample", "scale": 2, "name": "up"}, JOIN],
}
LAYERS = {
    "winograd": [conv(24, algorithm="winograd")],
    "reflected": [conv(24, 5, algorithm="winograd", border="reflect")],
    "residual": [conv(12, algorithm="winograd", name="a"), {"op": "add", "from": ["a", "input"]}],
    "1x1": [conv(24, 1, activation="prelu")],
    "strided": [conv(16, stride=2, algorithm="direct", border="replicate")],
}


def spec_for(before, layer):
    return spec_of([*BEFORE[before], *LAYERS[layer]], 12)


def gathered(spec, target="avx2", shape=None):
    return convgen.explain(spec, target, shape=shape)["stages"][-1].get("gather_steps")


@pytest.mark.parametrize(
    ("before", "layer", "target"),
    [
        ("to a skip", "winograd", TARGETS[0]),
        ("corners", "strided", TARGETS[0]),
        thorough("to a skip", "residual", TARGETS[-1]),
        thorough("cubic", "reflected", TARGETS[0]),
        thorough("added to a skip", "1x1", TARGETS[-2]),
        thorough("transposed", "reflected", TARGETS[0]),
        thorough("repeated", "1x1", TARGETS[0]),
    ],
)
def test_results_match_the_reference(before, layer, target, monkeypatch):
    monkeypatch.setattr(feeding, "_allowed_cycles", lambda *_: np.inf)
    spec = spec_for(before, layer)
    assert gathered(spec, target)
    kernel = Checked(spec, target, thin_bands=True, threads=[7])
    odd = before not in ("transposed", "repeated")
    for batch, height, width in [(3, 4, 4), (2, 58 + odd, 150 + odd)]:
        kernel.random((batch, height, width, 12))


def test_the_enlarged_tensor_is_never_stored():
    plan = convgen.explain(spec_of([LINEAR | {"scale": 2}, conv(64)], 64), "avx2")
    (stage,) = plan["stages"]
    assert (stage["algorithm"], stage["gather_steps"]) == ("winograd", ["resize"])
    assert not any(buffer["channels"] for buffer in plan["buffers"])


def test_a_long_skip_is_copied_only_in_large_images():
    ops = [conv(32, name="skip"), DOWN[1], transposed(32, 2, stride=2, name="up"), JOIN, conv(32)]
    assert gathered(spec_of(ops, 3), shape=(1, 1080, 1920, 3)) == ["copy"]
    small = convgen.explain(spec_of(ops, 3), "avx2", shape=(1, 64, 64, 3))
    assert {view["tensor"] for view in small["views"]} == {"skip", "up"}


@pytest.mark.parametrize("layer", [conv(24, border="wrap"), conv(24, groups=24, dilation=2)])
def test_what_no_gather_takes_is_still_written_in_place(layer):
    plan = convgen.explain(spec_of([*BEFORE["to a skip"], layer], 12), "avx2")
    assert {view["tensor"] for view in plan["views"]} == {"skip", "up"}
    assert not any("last" in stage["ops"] for stage in plan["stages"])


@pytest.mark.thorough
def test_the_c_has_no_warnings(tmp_path):
    spec = spec_of([LINEAR | {"scale": 2}, conv(64)], 64)
    assert gathered(spec, "portable")
    for name, text in convgen.generate(spec, "portable").items():
        (tmp_path / name).write_text(text)
    execute("cc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "k.c", cwd=tmp_path)
