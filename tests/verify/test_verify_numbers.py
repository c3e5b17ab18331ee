"""Small faults in the numbers must be caught, beside outliers and in deep networks too."""

import re

import numpy as np
import pytest

import convgen
from convgen.graph import resolve
from convgen.ops import load
from convgen.plan import make_plan
from convgen.reference import evaluate
from convgen.toolchain.host import find_target
from convgen.verify import Failure, trials
from support import Checked, cli
from support.convolutions import conv, spec_of, transposed
from support.from_c import plant_in_run
from support.marks import thorough
from support.specs import saved

WEIGHTS = {
    "a dropped bias": "changed.op0_bias[1] = 0;",
    "a shifted tap": (
        "changed.op0_weight[1][0][0][1] += changed.op0_weight[1][0][0][0];"
        "changed.op0_weight[1][0][0][0] = 0;"
    ),
}
# As Winograd would without its check: a rounding error of the largest input reaches other outputs.
LEAK = """
    float most = 0;
    for (int64_t i = 0; i < height * width * 2; i++)
        most = input[i] > most ? input[i] : most;
    if (most > 10)
        output[(height * width - 1) * 2] += most * 1e-7f;
"""
GROUPED = spec_of([conv(2, groups=2, algorithm="direct")], 2, layout="HWC")


def with_weights(statements):
    """An edit of k.c, after which k_pack runs `statements` on a copy of the weights."""
    wrapper = f"""int k_pack(const k_weights *weights, void *packed)
    {{ static k_weights changed; changed = *weights; {statements} return pack(&changed, packed); }}
    """

    def edit(sources):
        assert sources["k.c"].count("\nint k_pack(") == 1
        sources["k.c"] = sources["k.c"].replace("\nint k_pack(", "\nstatic int pack(") + wrapper

    return edit


def plant_after_run(folder, spec, statements):
    """The arguments that verify such a kernel."""
    path = saved(folder, spec)
    cli("generate", path, "-o", folder, "--target", "portable")
    plant_in_run(folder / "k/k.c", after=statements)
    return "verify", path, "--sources", folder


@pytest.mark.parametrize("fault", WEIGHTS)
@pytest.mark.parametrize(
    "op",
    [conv(2, activation="silu"), thorough(transposed(2, 3, stride=2, weight_layout="IOHW"))],
    ids=lambda op: op["op"],
)
def test_wrong_weights_are_found_beside_an_outlier(op, fault):
    kernel = Checked(spec_of([op], 2, layout="HWC"), "portable", edit=with_weights(WEIGHTS[fault]))
    with pytest.raises(Failure, match="unlike the reference"):
        kernel.random((9, 9, 2))
    x = np.random.default_rng(0).standard_normal((9, 9, 2), np.float32)
    x[8, 8, 1] = 1e12
    with pytest.raises(Failure, match=r"first difference is at \[H=[01], "):
        kernel(x)


def test_a_leak_is_found_without_an_input(tmp_path):
    leak = f"if (!input_pitch) {{ {LEAK} }}"
    report = cli(*plant_after_run(tmp_path, GROUPED, leak), status=1).out
    assert "with outliers and a region of zeros, on 1 thread" in report


def test_a_miscount_is_found_without_an_input(tmp_path):
    miscount = "if (output[0] > -99 && output[0] == (int)output[0]) output[0] += 1e-5f;"
    report = cli(*plant_after_run(tmp_path, GROUPED, miscount), status=1).out
    assert re.search(r"with whole numbers.* at \[H=0, W=0, C=0\].* exactly; 1 of", report)


@pytest.fixture
def verdict(tmp_path, monkeypatch):
    """What `verify` says where the expected output is off by `error` at `place`."""
    monkeypatch.chdir(tmp_path)

    def verify(spec, x, weights, place, error, status):
        np.savez("w.npz", **weights)
        np.save("x.npy", x)
        y = convgen.reference(spec, x, weights).astype(np.float64)
        y[place] += error
        np.save("y.npy", y)
        options = "--input", "x.npy", "--expect", "y.npy", "--target", "portable"
        return cli("verify", saved(tmp_path, spec, weights="w.npz"), *options, status=status).out

    return verify


def test_each_output_has_its_own_allowance(verdict):
    x = np.full((9, 9, 2), [101_325.5, 1.5], np.float32)
    x[0, 0, 1], x[6:, 6:] = 1e6, 0
    weights = {"weight": np.full((2, 1, 3, 3), 2.0), "bias": [1, 0]}
    assert "of 0.003 allowed" in verdict(GROUPED, x, weights, (4, 4, 1), 0.0029, 0)
    assert re.search(
        r"\[H=4, W=4, C=1\]: got 27.0, .* within 0.003; 1 of 162",
        verdict(GROUPED, x, weights, (4, 4, 1), 0.0031, 1),
    )
    assert "error 70 of 1e+02" in verdict(GROUPED, x, weights, (1, 1, 1), 70, 0)
    assert "within 0.001;" in verdict(GROUPED, x, weights, (8, 8, 0), 0.0011, 1)
    assert "got 0.0" in verdict(GROUPED, x, weights, (8, 8, 1), 1e-30, 1)


@pytest.mark.parametrize(
    ("value", "weight", "counts"),
    [
        (30_000, 2, True),
        (7, 3 / 256, True),
        (7, 3 / 512, False),
        (7.5, 2, False),
        (2**21, 1, False),
    ],
)
def test_where_counting_is_exact(verdict, value, weight, counts):
    x = np.full((5, 5, 2), value, np.float32)
    weights = {"weight": np.full((2, 1, 3, 3), weight), "bias": [0, 1]}
    report = verdict(GROUPED, x, weights, (2, 2, 0), 1e-6, int(counts))
    assert ("exactly" in report) == counts


def test_a_border_of_fractions_is_not_counted():
    op = {"op": "filter2d", "weight": [[1, 2, 1], [2, -12, 2], [1, 2, 1]], "border_value": 0.1}
    kernel = Checked(spec_of([op], 1, layout="HWC"), "portable")
    kernel(np.arange(81, dtype=np.float32).reshape(9, 9, 1))


DEEP = spec_of([conv(8, bias=False, activation="relu", algorithm="direct")] * 200, 8, layout="HWC")


@pytest.fixture(scope="module")
def deep():
    return Checked(DEEP, "portable")


def test_random_weights_keep_the_scale_of_a_deep_network(deep):
    for shape in [(1, 1, 8), (7, 5, 8), (9, 20, 8)]:
        assert 1e-3 < np.abs(deep.random(shape, seed=1)).max() < 1e3


def test_random_weights_keep_a_residual_network_finite():
    ops = [conv(2, 1, name="sum0")]
    for i in range(150):
        ops += [
            conv(2, 1),
            {"op": "add", "name": f"sum{i + 1}", "from": [f"sum{i}", f"op{2 * i + 1}"]},
        ]
    spec = load(spec_of(ops, 2, 5, 5, layout="HWC"))
    [trial] = trials.trials(spec, make_plan(resolve(spec), find_target("portable")), {}, seed=0)
    assert 1 < np.abs(evaluate(spec, trial.inputs, trial.arrays)).max() < 1e4


def test_a_fault_in_the_first_of_200_layers_is_found():
    kernel = Checked(DEEP, "portable", edit=with_weights(WEIGHTS["a shifted tap"]))
    with pytest.raises(Failure, match="unlike the reference"):
        kernel.random((7, 5, 8))


def test_real_weights_may_shrink_the_output_to_subnormal_numbers(deep):
    weights = {f"op{i}.weight": np.full((8, 8, 3, 3), 0.0099) for i in range(200)}
    assert 1e-44 < deep(np.ones((7, 5, 8), np.float32), weights).max() < 1e-41


@pytest.mark.parametrize(
    ("gain", "cause"),
    [
        (3, r"value of op\d+ is \S+e\+3\d, outside float32's range"),
        (1.3, "rounding each op's result alone"),
    ],
)
def test_a_failure_says_when_no_kernel_could_pass(deep, gain, cause):
    rng = np.random.default_rng(0)
    weights = {f"op{i}.weight": rng.normal(0, gain / 6, (8, 8, 3, 3)) for i in range(200)}
    with pytest.raises(Failure, match=cause):
        deep.random((7, 5, 8), weights)
