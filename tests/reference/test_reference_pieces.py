"""The reference gives the same in pieces as it does whole."""

import tracemalloc

import numpy as np
import pytest

from convgen.graph import resolve
from convgen.ops import load
from convgen.reference import evaluation, reference
from convgen.verify import samples
from support.convolutions import conv, spec_of, transposed


def run(ops, shape):
    """On random data, in float64. Also gives the most bytes that the reference held."""
    spec, rng = load(spec_of(ops, shape[3], dtype="float64")), np.random.default_rng(0)
    x, arrays = rng.standard_normal(shape), samples.random_weights(resolve(spec), rng)
    tracemalloc.start()
    try:
        return evaluation.evaluate(spec, [x], arrays)[0], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("border", ["constant", "reflect", "wrap"])
@pytest.mark.parametrize("elements", [1, 700, 5000])
def test_pieces_change_nothing(monkeypatch, border, elements):
    ops = [
        conv(4, 5, name="skip", dilation=[3, 1], border=border, activation="tanh"),
        conv(8, stride=2, border=border),
        {"op": "pixel_unshuffle", "scale": [3, 1], "mode": "crd"},
        {"op": "pixel_shuffle", "scale": [3, 2], "mode": "dcr"},
        transposed(2, 4, stride=[2, 1], name="up"),
        {"op": "concat", "from": ["up", "input"], "name": "both"},
        {"op": "multiply", "from": ["both", "skip"]},
        {"op": "upsample", "scale": [3, 1]},
        conv(3, padding=[[40, 2], [0, 1]], border=border),
    ]
    whole, _ = run(ops, (3, 12, 6, 2))
    monkeypatch.setattr(evaluation, "PIECE_ELEMENTS", elements)
    np.testing.assert_allclose(run(ops, (3, 12, 6, 2))[0], whole, rtol=0, atol=1e-12)


def test_inner_tensors_are_never_whole():
    shape = 1, 600, 600, 1
    _, peak = run([conv(32, 1, activation="relu"), conv(1, [3, 1])], shape)
    assert peak < 32 * 8 * np.prod(shape) / 3


@pytest.mark.parametrize("border", ["constant", "replicate", "reflect", "symmetric", "wrap"])
def test_huge_paddings_and_dilations_copy_nothing(border):
    x = np.float32([[1, 2, 3], [4, 5, 6]])
    op = {"op": "conv2d", "filters": 1, "border": border, "padding": 10**6}
    padded = np.pad(x, 4, {"replicate": "edge"}.get(border, border))  # 10^6 is 4 modulo 12
    for more in {"stride": 10**6, "weight": [1]}, {"dilation": 10**6, "weight": np.diag([1, 0, 0])}:
        y = reference(load({"input": {"shape": [2, 3]}, "ops": [op | more]}), x)
        assert y[0, 0] == padded[0, 0]


@pytest.mark.parametrize("listed", [True, False])
def test_a_filters_zero_weight_is_no_tap(listed):
    x, cross = np.ones((5, 5), np.float32), [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    x[2, 2] = np.nan
    for op, count in ({"op": "filter2d"}, 5), ({"op": "conv2d", "filters": 1}, 9):
        op |= {"weight": cross} if listed else {"kernel": 3}
        spec = load({"input": {"shape": [5, 5]}, "ops": [op]})
        assert np.isnan(reference(spec, x, {} if listed else {"weight": cross})).sum() == count
