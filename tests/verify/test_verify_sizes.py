"""`verify` keeps within memory and time, whatever the spec."""

import math
import tracemalloc

import numpy as np
import pytest

from convgen.graph import resolve
from convgen.ops import load
from convgen.plan import make_plan
from convgen.toolchain.host import find_target
from convgen.verify import Trial, costs, samples
from support import Checked, cli
from support.convolutions import conv, spec_of, transposed
from support.from_c import plant_in_run
from support.specs import BLUR, saved


@pytest.mark.parametrize(
    ("ops", "channels"),
    [
        ([{"op": "upsample", "scale": 16}], 3),
        ([{"op": "upsample", "scale": 16}] * 2, 3),
        ([transposed(4, 1, stride=64)], 1),
        ([conv(1, dilation=1000, padding="valid")], 1),
        ([conv(1, padding=[0, 10**6])], 1),
        ([conv(1, padding=10**6, stride=10**5)], 1),
        ([conv(2**16, 1), conv(2, 3)], 2),
    ],
)
def test_sizes_fit_in_memory(ops, channels):
    spec = load(spec_of(ops, channels))
    shapes = samples.sample_shapes(spec, make_plan(resolve(spec), find_target("portable")))
    assert len(shapes) > 1
    assert max(costs.largest_tensor(resolve(spec, shape)) for shape in shapes) <= 2**23


def test_a_spec_whose_smallest_input_does_not_fit_is_refused(tmp_path):
    spec = saved(tmp_path, spec_of([conv(1, dilation=400_000, padding="valid")], 1))
    errors = cli("verify", spec, "--target", "portable", status=2).err
    assert "800001x800001 pixels" in errors and "this process may use" in errors


def test_a_large_input_takes_few_copies():
    kernel = Checked(BLUR, "portable")
    x = np.random.default_rng(0).random((2500, 2500), np.float32)
    tracemalloc.start()
    try:
        kernel.checker.check(Trial([x], {}))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3.5 * x.nbytes


def test_a_kernel_that_hangs_fails(tmp_path):
    spec = saved(tmp_path, BLUR)
    cli("generate", spec, "-o", tmp_path, "--target", "portable")
    plant_in_run(tmp_path / "blur/blur.c", before="for (volatile int always = 1; always;) {}")
    report = cli("verify", spec, "--sources", tmp_path, "--timeout", 0.2, status=1).out
    assert "did not finish in 0.2 s" in report and "--timeout 0.2" in report
    for bad in (0, math.nan, math.inf):
        assert "--timeout must be" in cli("verify", spec, "--timeout", bad, status=2).err
