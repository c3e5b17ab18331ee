"""Deep networks keep their error bound, and only they give up Winograd's largest tiles."""

import numpy as np
import pytest

import convgen
from support import Checked
from support.convolutions import conv, spec_of
from support.marks import quick_first


def chain(depth, channels, activation="relu"):
    return [conv(channels, bias=False, activation=activation, name=f"l{n}") for n in range(depth)]


def residual(blocks, channels):
    ops = [conv(channels, name="sum0")]
    for n in range(blocks):
        ops += [conv(channels, activation="relu"), conv(channels, name=f"branch{n}")]
        ops += [{"op": "add", "name": f"sum{n + 1}", "from": [f"branch{n}", f"sum{n}"]}]
    return ops


@pytest.mark.parametrize(
    ("depth", "channels", "activation", "seeds"),
    quick_first(1, [(50, 16, "relu", 6), (100, 32, "relu", 1), (36, 16, "tanh", 1)]),
)
def test_depth_keeps_the_bound(depth, channels, activation, seeds):
    kernel = Checked(spec_of(chain(depth, channels, activation), channels))
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        he = rng.standard_normal((depth, channels, channels, 3, 3)) * (2 / 9 / channels) ** 0.5
        kernel.random((1, 24, 24, channels), {f"l{n}.weight": w for n, w in enumerate(he)}, seed)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("filters", "groups", "seed"),
    [([64] * 64, 4, 6), ([64, 16] * 32, 1, 4)],
    ids=["groups", "waist"],
)
def test_a_wide_network_may_be_narrow_within(filters, groups, seed):
    ops = [conv(count, groups=groups, bias=False, activation="relu") for count in filters]
    rng, weights = np.random.default_rng(seed), {}
    for n, count in enumerate(filters):
        channels = filters[n - 1] // groups
        he = rng.standard_normal((count, channels, 3, 3)) * (2 / 9 / channels) ** 0.5
        weights[f"op{n}.weight"] = he.astype(np.float32)
    x = rng.standard_normal((1, 24, 24, filters[-1]), np.float32)
    spec = spec_of(ops, filters[-1])
    y, exact = convgen.compile(spec).bind(weights)(x), convgen.reference(spec, x, weights=weights)
    assert np.abs(y - exact).max() <= 1e-4 * np.abs(exact).max()


@pytest.mark.parametrize(
    ("ops", "channels"),
    [
        (chain(36, 64, "prelu"), 64),
        (chain(20, 16), 16),
        (chain(3, 64, "tanh"), 64),
        (residual(49, 64), 64),
    ],
    ids=["compact", "narrow", "espcn", "edsr"],
)
def test_networks_that_can_afford_them_keep_the_largest_tiles(ops, channels):
    stages = convgen.explain(spec_of(ops, channels), target="avx2")["stages"]
    early = 4 if len(stages) > 32 else 0
    assert {stage["core"] for stage in stages[early:]} == {"winograd F(6x6, 3x3)"}


def test_the_first_layers_of_a_deep_network_take_more_accurate_tiles():
    stages = convgen.explain(spec_of(residual(49, 64), 64), target="avx2")["stages"]
    assert all("6" not in stage["core"] and "winograd" in stage["core"] for stage in stages[:4])


def test_auto_sums_directly_where_no_tile_is_accurate_enough():
    def algorithms(depth):
        stages = convgen.explain(spec_of([conv(16, 7, activation="relu")] * depth, 16))["stages"]
        return {stage["algorithm"] for stage in stages}

    assert "direct" not in algorithms(5)
    assert algorithms(50) == {"direct"}
