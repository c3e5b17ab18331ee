"""The planner's proofs and choices, which need no compiler."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import convgen
from convgen.plan.filter.taps import factors, find_stacks
from convgen.targets import TARGETS
from support.filters import INTEGERS, filter_spec, random_values

BINOMIAL = np.array([1, 4, 6, 4, 1])


def stage(dtype, target, **op):
    spec = filter_spec(dtype, op | {"algorithm": "direct"})
    return convgen.explain(spec, target=target)["stages"][0]


@pytest.mark.parametrize(
    ("target", "instruction"), [("avx512_vnni", "dot_u8_s8"), ("neon_dot", "dot_s8")]
)
def test_bytes_go_through_dot_products(target, instruction):
    weights = random_values("int8", (7, 7))
    assert stage("uint8", target, weight=weights, qbits=8)["instructions"] == [instruction]


@pytest.mark.parametrize(
    ("weights", "accumulator", "split"),
    [
        ([[64, 64, 64, 64]], "uint16", False),
        ([[64, 64, 64, 65]], "int16", True),
        ([[-64, 64, 63]], "int16", False),
    ],
)
def test_the_accumulator_is_the_narrowest_that_is_safe(weights, accumulator, split):
    found = stage("uint8", "avx2", weight=weights, qbits=8)
    assert (found["accumulator"], found["split_bits"] > 0) == (accumulator, split)


@pytest.mark.parametrize("target", TARGETS)
def test_zero_taps_are_skipped(target):
    assert stage("float32", target, weight=np.eye(9))["multiplies_per_vector"] == [9]


@pytest.mark.parametrize("target", TARGETS)
def test_large_outer_products_are_separated(target):
    weights = np.outer(np.arange(1, 16), np.arange(1, 16))
    assert stage("uint8", target, weight=weights, qbits=14)["separable"]
    weights[3, 4] += 1
    assert not stage("uint8", target, weight=weights, qbits=14)["separable"]


def test_rounded_float_products_are_separable_and_near_ones_are_not():
    weights = np.outer(BINOMIAL / 7, BINOMIAL / 11).astype(np.float32).astype(float)
    assert factors(weights, "float32")
    weights[0, 0] *= 1.0001
    assert not factors(weights, "float32")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_every_type_of_bound_weights_has_a_method(target, dtype):
    for weight_dtype, size, qbits in zip(
        INTEGERS * 2, (1, 3, 7, 31) * 2, (0, 31, 8) * 3, strict=False
    ):
        found = stage(dtype, target, kernel=size, weight_dtype=weight_dtype, qbits=qbits)
        assert not [found, *found.get("fallbacks", [])][-1]["separable"]


@settings(max_examples=100)
@given(
    arrays(float, st.tuples(st.integers(1, 20), st.integers(1, 9)), elements=st.integers(-1, 1)),
    st.sampled_from([(1, 1), (2, 1), (4, 1), (1, 2), (2, 3)]),
)
def test_stacks_cover_each_tap_once(taps, word):
    across, phases = word[0], min(word[1], taps.shape[1])
    covered = np.zeros((taps.shape[0], taps.shape[1] + 8), int)
    for stack in find_stacks(taps, across, phases=phases):
        columns = slice(stack.column, stack.column + stack.count * across * phases, phases)
        covered[stack.row : stack.row + stack.words, columns] += 1
    assert covered.max() == 1
    assert covered[:, :-8][taps != 0].all()


@pytest.mark.parametrize("backend", ["openmp", "pva"])
def test_working_memory_does_not_grow_with_the_image(backend):
    spec = filter_spec("uint8", {"weight": np.outer(BINOMIAL, BINOMIAL)}, backend=backend)
    kernel = convgen.compile(spec)
    small, large = (kernel.workspace_bytes((n, n, 1), threads=1) for n in (100, 100_000))
    assert small == large < 400_000
