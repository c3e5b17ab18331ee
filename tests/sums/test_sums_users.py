"""Flat outputs wherever users meet them, mistakes in specs, and the verdicts of `verify`."""

import json

import numpy as np
import pytest

import convgen
from convgen.bench.library import Library
from convgen.errors import SpecError
from convgen.graph import resolve
from convgen.ops import load
from convgen.runtime.weights import WeightError
from convgen.verify.harness import Failure
from support import Checked, cli
from support.convolutions import spec_of
from support.specs import saved

HEAD = [
    {"op": "reduce", "kind": "max"},
    {"op": "linear", "name": "fc", "filters": 3, "weight": [[1, 0], [0, 1], [1, 1]]},
    {"op": "activation", "activation": "relu"},
]
CLASSIFIER = spec_of(HEAD, 2, layout="NCHW")
X = np.arange(-8, 16, dtype=np.float32).reshape(2, 2, 2, 3)
Y = [[0, 3, 0], [9, 15, 24]]


def test_a_flat_output_in_python():
    kernel = convgen.compile(CLASSIFIER)
    assert kernel(X).tolist() == convgen.reference(CLASSIFIER, X).tolist() == Y
    assert kernel.output_shape([5, 2, 9, 9]) == (5, 3)
    assert kernel(X[:0]).shape == (0, 3)
    assert kernel(X, out=np.empty((2, 3), np.float32)).tolist() == Y


def test_a_flat_output_on_the_command_line(tmp_path):
    spec, x, y = saved(tmp_path, CLASSIFIER), tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(x, X)
    cli("run", spec, x, "-o", y)
    assert np.load(y).tolist() == Y
    refusal = cli("run", spec, x, "-o", tmp_path / "y.png", status=2).err
    assert "a list of 3 values, not an image; write a .npy" in " ".join(refusal.split())
    plan = json.loads(cli("explain", spec, "--json").out)
    assert [op["output_shape"] for op in plan["ops"]] == [[None, 2, 1, 1], [None, 3], [None, 3]]
    cli("generate", spec, "-o", tmp_path)
    header = (tmp_path / "k/k.h").read_text()
    assert "output: float32, NC [batch, 3]" in header
    assert "run_rows" not in header


@pytest.mark.thorough
def test_bench_sizes_a_flat_output_from_its_header():
    assert Library("k", convgen.generate(CLASSIFIER)).buffer_bytes([X], 1)[1:] == [2 * 3 * 4]


@pytest.mark.parametrize("layout", ["HW", "CHW", "HWC"])
def test_without_a_batch_axis_it_has_only_filters(layout):
    spec = spec_of(
        [{"op": "linear", "filters": 2, "weight": [[1, 2], [3, 4]]}], 1, 2, 1, layout=layout
    )
    assert convgen.reference(spec, np.ones(spec["input"]["shape"], np.float32)).tolist() == [3, 7]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ({"op": "linear", "filters": 2}, r"input is \?x\?; give the input's size in numbers"),
        ({"op": "norm", "groups": 4}, "4 must divide the 6 channels"),
        ({"op": "norm", "groups": 2, "over": "channels"}, "leave `groups` out"),
        ({"op": "norm", "epsilon": -1}, "must be 0, or positive"),
        ({"op": "reduce", "over": "chanels"}, "did you mean 'channels'"),
    ],
)
def test_mistakes(op, message):
    with pytest.raises(SpecError, match=message):
        resolve(load(spec_of([op], 6)))


def test_transposed_weights_are_refused():
    spec = spec_of([{"op": "linear", "filters": 2}], 3, 1, 1)
    with pytest.raises(WeightError, match=r"expected \[2, 3\] \(filters, features\)"):
        convgen.reference(spec, np.ones((1, 1, 1, 3), np.float32), {"weight": np.ones((3, 2))})


def replacing(right, wrong):
    def edit(sources):
        assert right in sources["k.c"]
        sources["k.c"] = sources["k.c"].replace(right, wrong)

    return edit


def test_a_mean_that_cancels_passes_but_not_with_a_fault():
    spec, size = spec_of([{"op": "norm"}, {"op": "reduce"}], 3), [2, 9, 21, 3]
    assert 0 < np.abs(Checked(spec).random(size)).max() < 1e-6
    with pytest.raises(Failure, match="unlike the reference"):
        Checked(spec, edit=replacing("- mean) * scale", "- mean + 1e-4) * scale")).random(size)


@pytest.mark.thorough
def test_a_norm_may_magnify_the_rounding_of_its_source():
    ops = [{"op": "affine", "weight": 0.01, "bias": 100}, {"op": "norm", "over": "channels"}]
    y = Checked(spec_of(ops, 4)).random([1, 9, 21, 4])
    assert y.std() == pytest.approx(0.9, abs=0.1)


@pytest.mark.thorough
def test_an_exact_source_far_from_zero_excuses_no_error():
    x = (1e4 + 0.01 * np.random.default_rng(0).standard_normal((1, 9, 21, 3))).astype(np.float32)
    kernel = Checked(spec_of([{"op": "norm"}], 3), edit=replacing("- mean) * scale", "- mean) * 0"))
    with pytest.raises(Failure, match="unlike the reference"):
        kernel(x)
