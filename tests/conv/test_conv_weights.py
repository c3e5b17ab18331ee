"""Winograd's weights, wherever they are transformed, and the memory that they take."""

from dataclasses import replace

import numpy as np
import pytest

import convgen
from convgen.plan import conv as planning
from convgen.targets import TARGETS, CpuModel
from support import Checked
from support.convolutions import conv, shape_of, spec_of, transposed
from support.marks import quick_first

FORCED = {"algorithm": "winograd"}
CASES = {
    "plain": ("NHWC", 96, "float32", conv(72, activation="relu", **FORCED)),
    "planar, dilated": ("NCHW", 96, "float32", conv(72, dilation=2, **FORCED)),
    "groups": ("NHWC", 192, "float32", conv(44, groups=2, **FORCED)),
    "folded": ("NHWC", 96, "float32", conv(7, **FORCED)),
    "short phases": ("NHWC", 96, "float32", transposed(8, 5, stride=2, padding=2, **FORCED)),
    "prime channels, one axis": ("NHWC", 97, "float64", conv(20, [1, 5], **FORCED)),
}


@pytest.mark.parametrize(
    "made_for, case",
    quick_first(1, [("each box", "plain"), ("each box", "groups")])
    + quick_first(1, [("each block", name) for name in CASES]),
)
def test_weights_that_are_not_kept_transformed(made_for, case, monkeypatch):
    layout, channels, dtype, op = CASES[case]
    cpu = {
        "each box": CpuModel(l1_bytes=2**15, l2_bytes=2**24, l3_bytes=2**26),
        "each block": CpuModel(l1_bytes=2**15, l2_bytes=2**19, l3_bytes=2**12),
    }[made_for]
    target = convgen.explain(spec_of([op], channels))["target"]
    monkeypatch.setitem(TARGETS, target, replace(TARGETS[target], cpu=cpu))
    monkeypatch.setattr(planning, "spare_bytes", lambda lowering, node: 0)
    kernel = Checked(spec_of([op], channels, layout=layout, dtype=dtype), target, threads=[3])
    assert kernel.plan.stages[0].core.transformed.made_for == made_for
    for height, width, batch in [(1, 1, 1), (7, 6, 2), (41, 38, 1)]:
        kernel.random(shape_of(layout, channels, height, width, batch))
    x = np.random.default_rng(0).standard_normal(shape_of(layout, channels, 20, 27, 1))
    x.flat[::9001] = np.nan  # so that some tiles are summed directly
    kernel(x.astype(dtype))


@pytest.mark.parametrize("target", ["avx2", "avx512"])
@pytest.mark.parametrize("widths", [[64] * 120, [64, 128, 256, 512] * 3, [512] * 3, [192] * 13])
def test_a_large_model_packs_into_three_times_its_weights(widths, target):
    plan = convgen.explain(spec_of([conv(width) for width in widths], widths[0]), target)
    channels = [widths[0], *widths[:-1]]
    weights_bytes = 4 * 9 * int(np.dot(channels, widths))
    assert weights_bytes > 16e6
    assert {stage["algorithm"] for stage in plan["stages"]} == {"winograd"}
    assert plan["packed_bytes"] < 3 * weights_bytes


@pytest.mark.parametrize("side, least, most", [(40, 0, 2**23), (80, 2**24, 3 * 2**23)])
def test_a_small_model_keeps_many_transformed_weights_only_for_large_maps(side, least, most):
    spec, taps_bytes = spec_of([conv(64)] * 20, 64), 20 * 4 * 9 * 64**2
    plan = convgen.explain(spec, "avx2", shape=(1, side, side, 64))
    assert least <= plan["packed_bytes"] - taps_bytes <= most


def test_a_lone_layer_keeps_its_transformed_weights():
    (stage,) = convgen.explain(spec_of([conv(512)], 512, 7, 7, 1), "avx512")["stages"]
    assert stage["weights_transformed_for"] == "all calls"
