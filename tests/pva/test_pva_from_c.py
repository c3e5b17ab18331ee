"""The PVA's instructions and steps, called from C: their lanes, and how many a kernel executes."""

import ctypes
import itertools
from pathlib import Path

import numpy as np
import pytest

import convgen
from support import TARGETS
from support.filters import filter_spec, random_values
from support.from_c import library, pointer, run_filtered
from support.marks import quick_if

COUNTER = "long filter_instructions;\n#define CG_PVA_ON_FILTER() (filter_instructions++)\n"


@pytest.fixture(scope="module", params=[TARGETS[0], "portable"])
def steps(request, tmp_path_factory):
    files = convgen.generate(
        filter_spec("uint8", {"kernel": 3}, backend="pva"), target=request.param
    )
    headers = {name: text for name, text in files.items() if name.startswith("convgen-pva-")}
    source = Path(__file__).with_name("steps.c").read_text()
    return library(tmp_path_factory.mktemp("steps"), headers, source)


def execute(instruction, operands, acc, pred):
    result = np.empty_like(acc)
    instruction(pointer(operands), pointer(acc), pred, pointer(result))
    return result


def wrapped(values, bits):
    return (values + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def accumulators(rng, lanes, bits, dtype):
    """Half of them are at the top of their range, where a sum wraps."""
    acc = rng.integers(-(1 << bits - 1), 1 << bits - 1, (2, 2, lanes))
    acc[..., ::2] = (1 << bits - 1) - 1
    return acc.astype(dtype)


@pytest.mark.parametrize("pred", [0, -1])
def test_the_lanes_of_vfilt4x2x2_bbh(steps, pred):
    rng = np.random.default_rng(0)
    a, b, c = operands = rng.integers(-128, 256, (3, 2, 32)).astype(np.int16)
    acc = accumulators(rng, 16, 24, np.int32)
    expected = acc.astype(np.int64) * -pred
    for s, p, t in itertools.product(range(2), range(32), range(4)):
        group, n = p - p % 8, p % 8 + t
        for row, first_tap in ((a, 0), (b, 4)):
            product = int(row[n // 8, group + n % 8]) * int(c[s, group + first_tap + t])
            expected[s, p % 2, p // 2] += product
    assert np.array_equal(execute(steps.bbh, operands, acc, pred), wrapped(expected, 24))


@pytest.mark.parametrize("pred", [0, -1])
def test_the_lanes_of_vfilt4x2_hhw(steps, pred):
    rng = np.random.default_rng(0)
    rows, c = operands = rng.integers(-32768, 65536, (2, 2, 16)).astype(np.int32)
    acc = accumulators(rng, 8, 48, np.int64)
    expected = acc * -pred
    for s, p, t in itertools.product(range(2), range(16), range(4)):
        group, n = p - p % 4, p % 4 + t
        expected[s, p % 2, p // 2] += int(rows[n // 4, group + n % 4]) * int(c[s, group + t])
    assert np.array_equal(execute(steps.hhw, operands, acc, pred), wrapped(expected, 48))


def test_the_steps_filter_a_tile(steps):
    weights, image = np.arange(9, dtype=np.uint8).reshape(3, 3), random_values("uint8", (6, 6)) // 3
    result, reformatted = np.empty_like(image), np.empty((2, 16), np.uint8)
    steps.filter_by_hand(*map(pointer, (weights, image, result, reformatted)))
    op = {"weight": weights, "qbits": 4, "border": "replicate"}
    spec = filter_spec("uint8", op, layout="HW", backend="pva")
    assert np.array_equal(result, convgen.reference(spec, image))
    assert reformatted.tolist() == convgen.explain(spec)["stages"][0]["reformatted_weights"]


@pytest.mark.parametrize(
    ("dtype", "size"),
    quick_if(
        lambda *case: case in [("uint8", 7), ("int16", 3)],
        itertools.product(("uint8", "int16"), (3, 5, 7)),
    ),
)
def test_the_plan_counts_the_instructions_that_run(tmp_path, dtype, size):
    shape = (142, 203, 2)
    op = {"weight": np.eye(size, dtype=int)}
    spec = filter_spec(dtype, op, height=shape[0], width=shape[1], channels=2, backend="pva")
    files = convgen.generate(spec, target=TARGETS[0])
    kernel = library(tmp_path, files, COUNTER + '#include "filtered.c"\n')
    x, y = random_values(dtype, shape), np.empty(shape, dtype)
    run_filtered(kernel, x, y)
    assert np.array_equal(y, convgen.reference(spec, x))
    planned = convgen.explain(spec)["stages"][0]["emulated_instructions_per_image"]
    assert ctypes.c_long.in_dll(kernel, "filter_instructions").value == planned
