"""Pools and resizes as kernels. CONVGEN_TEST_SCALE multiplies the number of random ones."""

import os
import random
from fractions import Fraction
from typing import get_args

import numpy as np
import pytest

import convgen
from convgen.cli.images.placement import placement
from convgen.graph import resolve
from convgen.ops import load
from convgen.plan import make_plan
from convgen.plan.resample.resize import Coordinates, Rounding
from convgen.targets import TARGETS as ALL_TARGETS
from support import TARGETS, Checked
from support.convolutions import conv, spec_of
from support.marks import thorough

SCALE = int(os.environ.get("CONVGEN_TEST_SCALE", "1"))
NAN, INF = np.nan, np.inf
MAX, MEAN, RESIZE = {"op": "max_pool"}, {"op": "avg_pool"}, {"op": "resize"}
LINEAR = RESIZE | {"mode": "linear"}
ALONG = {"kernel": [1, 2], "stride": [1, 2], "ceil_mode": True}
SLIDING = {"kernel": [1, 2], "stride": 1}


def spec(ops, channels=1, layout="NCHW", dtype="float32", size=("H", "W")):
    return spec_of(ops, channels, *size, layout=layout, dtype=dtype)


def plan(ops, **options):
    return make_plan(resolve(load(spec(ops, **options))), ALL_TARGETS["avx2"])


CASES = [
    ([1, 2, 3, 4, 5], [MAX | ALONG | {"padding": [0, 1]}], [1, 3, 5]),
    ([1, 2, 3, 4, 5], [MEAN | ALONG], [1.5, 3.5, 5]),
    ([-3, -2], [MAX | SLIDING | {"padding": [0, 1]}], [-3, -2, -2]),
    ([-3, -2], [{"op": "pad", "padding": [0, 1]}, MAX | SLIDING], [0, -2, 0]),
    ([1, NAN, INF, 2, 3], [MAX | SLIDING], [NAN, NAN, INF, 3]),
    ([0, 1, 2], [LINEAR | {"scale": [1, 1.5]}], [0, 1 / 2, 7 / 6, 11 / 6]),
    ([0, 1, 2], [LINEAR | {"size": [1, 4]}], [0, 0.625, 1.375, 2]),
    ([0, 1, 2, 3], [LINEAR | {"size": 1}], [1.5]),
    ([0, 1, 2, 3], [LINEAR | {"size": 1, "coordinates": "pytorch_half_pixel"}], [0]),
    ([0, 1, 2, 3], [LINEAR | {"size": 1, "coordinates": "align_corners"}], [0]),
    ([1, NAN, INF, 2], [LINEAR | {"scale": 1}], [1, NAN, INF, 2]),
    ([INF], [RESIZE | {"mode": "cubic", "size": [1, 3]}], [INF] * 3),
    (
        [0, 0, 1, 1],
        [RESIZE | {"mode": "cubic", "scale": [1, 2]}],
        np.array([0, -9, -27, 58, 198, 283, 265, 256]) / 256,
    ),
]


def test_cases_on_which_tools_disagree():
    inputs = {f"x{n}": {"shape": [1, len(x)]} for n, (x, _, _) in enumerate(CASES)}
    ops = [
        op | {"name": f"y{n}.{len(own) - turn}"} | ({} if turn else {"from": f"x{n}"})
        for n, (_, own, _) in enumerate(CASES)
        for turn, op in enumerate(own)
    ]
    kernel = Checked({"inputs": inputs, "ops": ops, "outputs": [f"y{n[1:]}.1" for n in inputs]})
    for got, (_, _, expected) in zip(kernel([[x] for x, _, _ in CASES]), CASES, strict=True):
        np.testing.assert_allclose(got, [expected], rtol=2e-7)


def random_pool(rng):
    kernel, dilation = (rng.choices(sides, k=2) for sides in ([1, 2, 2, 3, 3, 5], [1, 1, 1, 3]))
    amounts = [
        rng.choices(range((k - 1) * d + 1), k=2) for k, d in zip(kernel, dilation, strict=True)
    ]
    return rng.choice([MAX, MEAN | {"count_padding": rng.random() < 0.5}]) | {
        "kernel": kernel,
        "dilation": dilation,
        "stride": rng.choices([1, 1, 2, 2, 3, 4], k=2),
        "padding": rng.choice([amounts, amounts, "same", "same_lower"]),
        "ceil_mode": rng.random() < 0.5,
    }


def random_resize(rng):
    scales = rng.choices([2, 2, 3, 8, 1, 1.5, 0.6, 0.5, 1 / 3, 1.37], k=2)
    how = [
        {"rounding": rng.choice(get_args(Rounding))},
        {"mode": "linear"},
        {"mode": "cubic", "cubic_coefficient": -0.6, "exclude_outside": rng.random() < 0.5},
    ]
    extent = [{"scale": scales}, {"scale": scales}, {"size": [23, 40]}, *[{"like": "input"}] * 2]
    coordinates = {"coordinates": rng.choice(get_args(Coordinates))}
    return RESIZE | rng.choice(how) | rng.choice(extent) | coordinates


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.thorough) for n in range(2, 16 * SCALE))]
)
def test_random_ones_between_views_in_thin_bands(seed):
    rng = random.Random(seed)
    channels, layout = rng.choice([1, 2, 3, 5, 8, 19, 32]), ["NCHW", "NHWC"][seed % 2]
    ops = [
        {"op": "affine", "weight": 2},
        {"op": "slice", "channels": [rng.randrange(min(channels, 2)), None]},
        random_pool(rng),
        random_resize(rng) | {"name": "resized"},
        *rng.choice([[], [{"op": "affine"}], [{"op": "concat", "from": ["resized", "resized"]}]]),
    ]
    dtype, target = rng.choice(["float32", "float32", "float64"]), TARGETS[seed // 2 % len(TARGETS)]
    kernel = Checked(spec(ops, channels, layout, dtype), target, thin_bands=True, threads=[7])
    for batch, height, width in [(1, 24, 25), (2, 61, 38), (1, 27, 6000 // channels + 24)]:
        kernel.random({"N": batch, "H": height, "W": width})


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        ("int8", "NHWC"),
        pytest.param("uint16", "NCHW", marks=pytest.mark.thorough),
        pytest.param("uint8", "NCHW", marks=pytest.mark.thorough),
        pytest.param("int16", "NHWC", marks=pytest.mark.thorough),
    ],
)
def test_integer_maxima(dtype, layout):
    Checked(spec([MAX | {"kernel": 3, "stride": 2, "padding": 1}], 11, layout, dtype)).sweep()


@pytest.mark.parametrize(
    ("dtype", "layout", "channels", "kernel", "padding", "target"),
    [
        ("uint8", "NHWC", 3, [10, 23], "same", TARGETS[0]),
        thorough("float32", "NCHW", 2, [3, 7], [[2, 0], [1, 6]], TARGETS[0]),
        thorough("int16", "NCHW", 2, [1, 2], "valid", TARGETS[-1]),
        thorough("float64", "NHWC", 70, [20, 1], "same_lower", TARGETS[-2]),
    ],
)
def test_sliding_maxima(dtype, layout, channels, kernel, padding, target):
    pool = MAX | {"kernel": kernel, "stride": 1, "padding": padding}
    ops = [{"op": "pad", "padding": 1}, pool]
    checked = Checked(spec(ops, channels, layout, dtype), target, thin_bands=True, threads=[7])
    assert checked.plan.stages[-1].core.describe()["core"] == "sliding maximum"
    for batch, height, width in [(1, 1, 1), (2, 37, 9), (1, 13, 7000 // channels)]:
        checked.random({"N": batch, "H": height, "W": width})


@pytest.mark.parametrize(
    ("channels", "scale", "dtype", "target"),
    [
        (3, 0.5, "float32", TARGETS[0]),
        thorough(1, 0.25, "float32", TARGETS[0]),
        thorough(2, 0.3, "float64", TARGETS[0]),
        thorough(3, 0.45, "float32", TARGETS[-2]),
    ],
)
def test_shrinking_picks_from_several_vectors(channels, scale, dtype, target):
    checked = Checked(spec([LINEAR | {"scale": scale}], channels, "NHWC", dtype), target)
    for width in (4, 61, 4200):
        checked.random({"N": 1, "H": 9, "W": width})


def u_net(up):
    return [
        conv(8, 3) | {"name": "skip"},
        MAX | {"kernel": 2},
        conv(8, 1),
        LINEAR | up | {"name": "up"},
        {"op": "add", "from": ["up", "skip"]},
        {"op": "activation", "activation": "hardswish"},
    ]


@pytest.mark.parametrize("size", [("H", "W"), (64, 64), (75, 51)])
@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners"])
def test_a_u_net_stays_in_bands_and_fuses_its_sum(size, coordinates):
    ways = [{"like": "skip"}, *[{"scale": 2}] * (size != (75, 51))]
    for way in ways:
        schedule = plan(u_net(way | {"coordinates": coordinates}), size=size).schedule
        [segment] = schedule.segments
        assert segment.unit_rows
        assert schedule.stages[-1].ops == ("up", "op4", "op5")


def test_a_u_net_resizes_to_its_skip_at_odd_sizes():
    ops = u_net({"like": "skip", "coordinates": "align_corners"})
    kernel = Checked(spec(ops), thin_bands=True)
    for height in (2, 3, 18, 47):
        kernel.random({"N": 1, "H": height, "W": height + 5})


@pytest.mark.thorough
def test_positions_are_exact_in_a_long_row():
    # In float32, places beyond 2^24 are even.
    width, scale = 2**24 + 2**20, Fraction(7, 3001)
    op = LINEAR | {"scale": [1, float(scale)], "coordinates": "asymmetric"}
    kernel = convgen.compile({"input": {"shape": [1, "W"]}, "ops": [op]})
    [y] = kernel(np.tile(np.float32([0, 7]), (1, width // 2)))
    sevenths = np.arange(len(y)) * scale.denominator % 14
    np.testing.assert_allclose(y, np.minimum(sevenths, 14 - sevenths), rtol=2e-7)


@pytest.mark.parametrize(
    ("op", "start", "step"),
    [
        (MAX | {"kernel": 3, "stride": 2, "padding": 1}, 0, 2),
        (MEAN | {"kernel": 2}, 0.5, 2),
        (LINEAR | {"scale": 2}, -0.25, 0.5),
        (LINEAR | {"size": 15, "coordinates": "align_corners"}, 0, 0.5),
        (RESIZE | {"scale": 2, "coordinates": "asymmetric", "rounding": "floor"}, -0.25, 0.5),
    ],
)
def test_where_the_output_lies_on_the_input(op, start, step):
    graph = resolve(load(spec([op], size=(8, 8))))
    found = placement(graph, {}, graph.inputs[0], graph.outputs[0], 0)
    assert (found.start, found.step) == (start, step)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (MEAN | {"kernel": 3, "padding": 1}, "add `count_padding: true`"),
        (MAX | {"kernel": 2, "padding": 2}, "less than the window's span, 2"),
        (MAX | {"kernel": 9}, "more than the 8x8 input"),
        (MAX | {"kernel": 3, "dilation": 2**20}, "limit of 65,535"),
        (RESIZE, "one of `scale`, `size` and `like`"),
        (RESIZE | {"scale": 2, "size": 4}, "one of `scale`, `size` and `like`"),
        (RESIZE | {"scale": 0}, "from 1/65,536 to 65,536"),
        (RESIZE | {"scale": 0.1}, "leaves nothing"),
        (LINEAR | {"scale": 2, "rounding": "floor"}, "only for `mode: nearest`"),
    ],
)
def test_mistakes(op, message):
    with pytest.raises(convgen.SpecError, match=message):
        plan([op], size=(8, 8))
