"""Large kernels are summed by matrix products. Those must give what the taps give one by one."""

import numpy as np
import pytest

from convgen.ops import load
from convgen.reference import convolutions, evaluate, window_scales

CASES = {
    "filter": ({"op": "filter2d", "border": "constant", "border_value": 2}, (11, 12)),
    "reflected filter": ({"op": "filter2d", "border": "reflect"}, (23, 5)),
    "grouped": (
        {"op": "conv2d", "filters": 6, "groups": 2, "padding": "same", "stride": [2, 3]},
        (6, 2, 10, 10),
    ),
    "dilated": (
        {"op": "conv2d", "filters": 2, "padding": "same", "dilation": 2, "border": "wrap"},
        (2, 4, 10, 10),
    ),
    "transposed": ({"op": "conv_transpose2d", "filters": 2, "stride": 2}, (4, 2, 10, 10)),
    "signal": ({"op": "conv1d", "filters": 2, "padding": "causal", "dilation": 2}, (2, 4, 25)),
    "strided signal": ({"op": "conv1d", "filters": 2, "stride": 30}, (2, 4, 21)),
    "transposed signal": ({"op": "conv_transpose1d", "filters": 2, "stride": 3}, (4, 2, 22)),
    "signal with gaps": (
        {"op": "conv_transpose1d", "filters": 2, "stride": 25, "padding": 3, "border": "reflect"},
        (4, 2, 21),
    ),
    "volume": (
        {"op": "conv3d", "filters": 2, "padding": 3, "stride": [2, 1, 2], "border": "reflect"},
        (2, 4, 7, 8, 6),
    ),
    "transposed volume": ({"op": "conv_transpose3d", "filters": 1, "stride": 2}, (4, 1, 9, 7, 5)),
}


def both_ways(monkeypatch, op, dtype, x, weight, compute):
    op = op | {"name": "op", "kernel": list(weight.shape[2 - x.ndim :])}
    layout = "NC" + "DHW"[5 - x.ndim :]
    spec = load({"input": {"shape": list(x.shape), "layout": layout, "dtype": dtype}, "ops": [op]})
    by_matrices = compute(spec, [x], {"op.weight": weight})
    monkeypatch.setattr(convolutions, "is_large", lambda *_: False)
    return zip(by_matrices, compute(spec, [x], {"op.weight": weight}), strict=True)


@pytest.mark.parametrize("case", CASES)
def test_sums_and_scales_are_those_of_the_taps(case, monkeypatch):
    (op, shape), rng = CASES[case], np.random.default_rng(0)
    x = rng.standard_normal((2, 4, 17, 40)).astype(np.float32)
    x[0, 0, 3, 2], x[0, 1, 9, 30], x[0, 1, 12, 33], x[1, :, :, 15:] = np.nan, np.inf, -np.inf, 0
    x = x.reshape(2, 4, *{"1d": [680], "2d": [17, 40], "3d": [4, 17, 10]}[op["op"][-2:]])
    weight = (rng.standard_normal(shape) * (rng.random(shape) < 0.8)).astype(np.float32)

    def compute(*arguments):
        [(_, magnitudes, windows)] = window_scales(*arguments)
        return [*evaluate(*arguments), magnitudes, windows]

    for got, expected in both_ways(monkeypatch, op, "float32", x, weight, compute):
        np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize("least", [0, -0.5])
def test_integer_sums_past_53_bits_are_exact(monkeypatch, least):
    rng = np.random.default_rng(0)
    op = {"op": "filter2d", "border": "replicate", "weight_dtype": "float64"}
    x = rng.integers(0, 2**16, (1, 1, 20, 20), np.uint16)
    weight = rng.uniform(least, 1, (12, 12)) / 72
    [(got, expected)] = both_ways(monkeypatch, op, "uint16", x, weight, evaluate)
    np.testing.assert_array_equal(got, expected)
