"""verify passes a right kernel that magnifies rounding near zero, and still finds faults."""

import numpy as np
import pytest

from convgen.verify.harness import Failure
from convgen.verify.trials import trials
from support import Checked
from support.convolutions import conv, spec_of
from support.marks import quick_first

# The weights sum to nothing, so on flat ground the sum is all rounding.
WEIGHTS = {"sum.weight": np.float32([0.9, 0.7, 0.3, -0.9, -0.7, -0.3]).reshape(1, 1, 1, 6)}
SUM = conv(1, [1, 6], name="sum", bias=False, padding=0)


def activation(kind):
    return {"op": "activation", "activation": kind}


def flat_and_rough():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, 40, 40, 1), np.float32)
    x[:, :20] = x[:, :20, :1]
    return x


@pytest.mark.parametrize(
    "ops",
    quick_first(
        1,
        [
            [SUM, activation("abs"), activation("log")],
            [SUM, activation("relu"), activation("sqrt")],
            [SUM | {"activation": "sqrt"}],
            [SUM, activation({"power": -1})],
        ],
    ),
)
def test_sums_near_zero_pass(ops):
    Checked(spec_of(ops, 1))(flat_and_rough(), WEIGHTS)


def replacing(old, new):
    def edit(sources):
        assert old in sources["k.c"]
        sources["k.c"] = sources["k.c"].replace(old, new)

    return edit


def test_a_fault_away_from_zero_is_still_found():
    ops = [SUM, activation("abs"), activation("sqrt")]
    kernel = Checked(spec_of(ops, 1), edit=replacing("f32_sqrt(v)", "f32_sqrt(v) * 1.002f"))
    with pytest.raises(Failure, match="unlike the reference"):
        kernel(flat_and_rough(), WEIGHTS)


def test_a_norm_that_loses_digits_far_from_zero_is_found():
    spec = spec_of([{"op": "norm", "over": "channels"}], 32, 9, 9, 1)
    kernel = Checked(spec, edit=replacing("-off * inverse", "f32_zero()"))
    *plain, far = trials(kernel.spec, kernel.plan, {}, seed=0)
    for trial in plain:
        kernel.checker.check(trial)
    with pytest.raises(Failure, match="values far from zero"):
        kernel.checker.check(far)


def test_a_float64_norm_is_not_blamed_for_the_rounding_of_numpys_mean():
    ops = [{"op": "norm"}, activation("tanh")]
    kernel = Checked(spec_of(ops, 99, 19, 37, 3, dtype="float64"))
    *_, far = trials(kernel.spec, kernel.plan, {}, seed=0)
    assert far.hardship == "values far from zero"
    kernel.checker.check(far)
