"""Elementwise ops that branch and join are one stage, in floats and in integers."""

import random

import numpy as np
import pytest

import convgen
from support import TARGETS, Checked
from support.convolutions import conv, shape_of

NARROW = ["uint8", "int8", "uint16", "int16"]
BINARY = ["add", "subtract", "multiply", "minimum", "maximum"]


def stages(spec):
    return convgen.explain(spec)["stages"]


def test_a_result_that_is_read_twice_stays_in_a_register():
    ops = [
        {"op": "affine", "name": "a", "weight": [1, 2, 3], "bias": 0.5},
        {"op": "multiply", "name": "square", "from": ["a", "a"]},
        {"op": "activation", "name": "b", "from": "input", "activation": "abs"},
        {"op": "subtract", "name": "c", "from": ["square", "b"]},
        {"op": "maximum", "name": "d", "from": ["input", "c", "a"]},
        {"op": "cast", "name": "e", "dtype": "int16", "scale": 100},
    ]
    spec = {"input": {"shape": ["H", "W", 3], "layout": "HWC"}, "ops": ops}
    assert [stage["ops"] for stage in stages(spec)] == [[op["name"] for op in ops]]
    Checked(spec).sweep()


def test_a_result_that_another_kind_of_op_reads_is_stored():
    ops = [
        {"op": "activation", "name": "a", "activation": "abs"},
        conv(8, name="c"),
        {"op": "activation", "name": "b", "from": "a", "activation": "sqrt"},
        {"op": "add", "name": "sum", "from": ["b", "c"]},
    ]
    spec = {"input": {"shape": shape_of("NHWC", 8, "H", "W", 1), "layout": "NHWC"}, "ops": ops}
    assert [stage["ops"] for stage in stages(spec)] == [["a"], ["b"], ["c", "sum"]]


def integer_ops(rng, prefix):
    """Some ops that end in one result, from the inputs of every narrow type."""
    dtype = rng.choice(NARROW)
    pool, ops = [dtype, f"other_{dtype}"], []

    def add(**op):
        ops.append({**op, "name": f"{prefix}_{len(ops)}"})
        return ops[-1]["name"]

    for _ in range(rng.randint(2, 5)):
        match rng.randrange(4):
            case 0:
                dtype = rng.choice([*NARROW, "int32", "uint32"])
                scales = [1, 1, -1, 3, 0.5, -0.75, 1.5, 1 / 256, 16383 / 16384]
                last_two = pool[-2:]
                pool = [
                    add(op="cast", dtype=dtype, scale=rng.choice(scales), **{"from": each})
                    for each in last_two
                ]
            case 1:
                clips = [{"clip": [-2.5, 100.5]}, {"clip": [300, np.inf]}, {"clip": [-np.inf, -1]}]
                activation = rng.choice(["abs", "abs", "relu", *clips])
                pool.append(add(op="activation", activation=activation, **{"from": pool[-1]}))
            case _:
                sources = [pool[-1], *rng.choices(pool, k=rng.randint(1, 2))]
                pool.append(add(op=rng.choice(BINARY), **{"from": sources}))
    return ops


@pytest.mark.parametrize(
    ("seed", "target"),
    [
        (0, "native"),
        *(pytest.param(*each, marks=pytest.mark.thorough) for each in enumerate(TARGETS, 1)),
    ],
)
def test_random_integer_ops_are_exact(seed, target):
    rng, inputs, values = random.Random(seed), {}, []
    for dtype in NARROW:
        limits = np.iinfo(dtype)
        near = np.clip(
            [*range(-7, 8), 127, 128, 255, 256, limits.min, limits.min + 1, limits.max],
            limits.min,
            limits.max,
        )
        values += [each.astype(dtype) for each in np.meshgrid(near, near)]
        inputs |= {key: {"shape": [22, 22], "dtype": dtype} for key in (dtype, f"other_{dtype}")}
    groups = [integer_ops(rng, f"g{number}") for number in range(16)]
    outputs = [group[-1]["name"] for group in groups]
    spec = {"inputs": inputs, "ops": [op for group in groups for op in group], "outputs": outputs}
    assert len(stages(spec)) == len(groups)
    assert all("int" in stage["computes_in"] for stage in stages(spec))
    got = Checked(spec, target)(values)
    for group, y, expected in zip(groups, got, convgen.reference(spec, *values), strict=True):
        np.testing.assert_array_equal(y, expected, err_msg=str(group))


def test_integers_are_only_as_wide_as_their_values():
    ops = [
        {"op": "cast", "name": "wide", "dtype": "int32"},
        {"op": "cast", "name": "less", "dtype": "int32", "scale": -1.5},
        {"op": "subtract", "from": ["less", "wide"]},
        {"op": "activation", "activation": "abs"},
        {"op": "cast", "dtype": "uint8"},
    ]
    spec = {"input": {"shape": [1, 4], "dtype": "uint8"}, "ops": ops}
    assert [stage["computes_in"] for stage in stages(spec)] == ["int16"]
    assert convgen.compile(spec)(np.array([[0, 1, 3, 200]], np.uint8)).tolist() == [[0, 3, 7, 255]]
