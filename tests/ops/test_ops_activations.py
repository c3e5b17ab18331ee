"""Activations against exact arithmetic, over the whole range of each float type."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest

import convgen
from support import TARGETS, Checked, check

NAN, INF = np.nan, np.inf
MOST_UNITS = 8  # in the last place
FLUSHED = {"float32": 1e-35, "float64": 1e-304}


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log1p(mp.exp(x))


def ramp(x):
    return min(max((x + 3) / 6, 0), 1)


def power(exponent):
    return {"power": exponent}, lambda x: x ** mp.mpf(exponent)


EXACT = [
    ("tanh", mp.tanh),
    ("sigmoid", sigmoid),
    ("silu", lambda x: x * sigmoid(x)),
    ("hardsigmoid", ramp),
    ("hardswish", lambda x: x * ramp(x)),
    ("gelu", lambda x: x * mp.ncdf(max(min(x, 50), -50)) * (x > -50)),
    ("gelu_tanh", lambda x: x * sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))),
    ({"elu": 0.5}, lambda x: x if x > 0 else mp.expm1(x) / 2),
    ("mish", lambda x: x * mp.tanh(softplus(x))),
    ("softplus", softplus),
    ("abs", abs),
    ("sqrt", mp.sqrt),
    ("exp", mp.exp),
    ("log", mp.log),
    ("erf", mp.erf),
    *map(power, [2.2, -0.75, 0, 3, 7, -6, -0.5, 100.5]),
]


def each_activation(activations, dtype):
    ops = [
        {"op": "activation", "name": f"a{number}", "from": "input", "activation": activation}
        for number, activation in enumerate(activations)
    ]
    outputs = [op["name"] for op in ops]
    return {"input": {"shape": [1, "W"], "dtype": dtype}, "ops": ops, "outputs": outputs}


@cache
def exact_values(dtype, count):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    spread = 2 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, count // 2)
    reaches = (1.5, 4, np.sqrt(limits.maxexp * 1.5), limits.maxexp * 0.75)
    even = [rng.uniform(-reach, reach, count) for reach in reaches]
    x = np.concatenate([spread, -spread, *even, [limits.max, limits.min]]).astype(dtype)
    # Past this, the exponentials are flat, and slow to work out.
    tamed = ("sigmoid", "exp", "tanh", "erf")
    with mp.workdps(30), np.errstate(over="ignore"):
        table = [
            [function(mp.mpf(float(each))) for each in (x.clip(-1e4, 1e4) if name in tamed else x)]
            for name, function in EXACT
        ]
        return x, np.array(
            [[NAN if mp.im(y) else float(y) for y in row] for row in table], np.float64
        )


def units_off(dtype, target, count):
    x, exact = exact_values(dtype, count)
    spec = each_activation([name for name, _ in EXACT], dtype)
    got = np.concatenate(convgen.compile(spec, target=target)(x[None]))
    with np.errstate(all="ignore"):
        rounded = exact.astype(dtype)
        unit = np.spacing(np.minimum(abs(rounded), np.finfo(dtype).max / 2)).astype(np.float64)
        same = (got == rounded) | (np.isnan(got) & np.isnan(exact))
        flushed = (got == 0) & (abs(exact) < FLUSHED[dtype])
        off = np.where(same | flushed, 0, np.nan_to_num(abs(got - exact) / unit, nan=INF))
    return {str(name): row.max() for (name, _), row in zip(EXACT, off, strict=True)}


@pytest.mark.parametrize(
    ("dtype", "target", "count"),
    [
        ("float32", "native", 60),
        *(
            pytest.param(dtype, target, 2000, marks=pytest.mark.thorough)
            for dtype in FLUSHED
            for target in ("native", "portable")
        ),
    ],
)
def test_results_are_within_a_few_units_in_the_last_place(dtype, target, count):
    off = units_off(dtype, target, count)
    assert not {name: units for name, units in off.items() if units > MOST_UNITS}


SPECIAL = [  # at NaN, -inf, 0, inf, -1 and 1
    ("hardsigmoid", [NAN, 0, 0.5, 1, 0.3333, 0.6667]),
    ({"hardsigmoid": [0.2, 0.5]}, [NAN, 0, 0.5, 1, 0.3, 0.7]),
    ("hardswish", [NAN, 0, 0, INF, -0.3333, 0.6667]),
    ("gelu", [NAN, 0, 0, INF, -0.158655, 0.841345]),
    ("gelu_tanh", [NAN, 0, 0, INF, -0.158808, 0.841192]),
    ("elu", [NAN, -1, 0, INF, -0.63212, 1]),
    ("mish", [NAN, 0, 0, INF, -0.3034, 0.8651]),
    ("softplus", [NAN, 0, 0.69315, INF, 0.31326, 1.31326]),
    ("abs", [NAN, INF, 0, INF, 1, 1]),
    ("sqrt", [NAN, NAN, 0, INF, NAN, 1]),
    ("exp", [NAN, 0, 1, INF, 0.36788, 2.71828]),
    ("log", [NAN, NAN, -INF, INF, NAN, 0]),
    ("erf", [NAN, -1, 0, 1, -0.8427, 0.8427]),
    ({"power": 2.2}, [NAN, INF, 0, INF, NAN, 1]),
    ({"power": -3}, [NAN, 0, INF, 0, -1, 1]),
    ({"power": 0}, [1] * 6),
    ("isnan", [1, 0, 0, 0, 0, 0]),
    ({"replace_nan": 7}, [7, -INF, 0, INF, -1, 1]),
]


@pytest.mark.parametrize(
    ("dtype", "target"),
    [
        ("float64", "portable"),
        *(pytest.param("float64", name, marks=pytest.mark.thorough) for name in TARGETS[:-1]),
        *(pytest.param("float32", name, marks=pytest.mark.thorough) for name in TARGETS),
    ],
)
def test_nan_infinities_and_zero(dtype, target):
    activations, expected = zip(*SPECIAL, strict=True)
    got = Checked(each_activation(activations, dtype), target)([[NAN, -INF, 0, INF, -1, 1]])
    np.testing.assert_allclose(np.concatenate(got), expected, rtol=1.2e-4)


@pytest.mark.thorough
def test_verify_allows_for_a_steep_activation_on_a_convolution():
    conv = {"op": "conv2d", "filters": 16, "kernel": 3, "activation": "exp"}
    x = 4 * np.random.default_rng(0).standard_normal((1, 20, 20, 16), np.float32)
    y = check({"input": {"shape": [1, 20, 20, 16], "layout": "NHWC"}, "ops": [conv]}, x)
    assert y.max() > 1e5


@pytest.mark.parametrize(
    ("activation", "message"),
    [
        ("power", "power needs a value"),
        ({"power": 1e9}, "from 1e-6 to 1e6"),
        ({"hardsigmoid": 0.2}, r"expected \[alpha, beta\]"),
    ],
)
def test_mistakes(activation, message):
    with pytest.raises(convgen.SpecError, match=message):
        convgen.generate(each_activation([activation], "float32"))
