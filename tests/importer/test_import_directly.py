"""A model in the place of a spec."""

import json
import pickle

import numpy as np
import pytest

import convgen
from support import cli

X = np.arange(12, dtype=np.float32).reshape(1, 1, 3, 4)


@pytest.fixture
def model(written):
    return written("y = Conv(x, w)", w=np.full((1, 1, 1, 1), 3, np.float32))


def test_python_takes_a_model_with_its_weights(model):
    kernel = pickle.loads(pickle.dumps(convgen.compile(str(model))))
    np.testing.assert_array_equal(kernel(X), 3 * X)
    np.testing.assert_array_equal(convgen.reference(model, X), 3 * X)
    assert convgen.explain(model, shape={"H": 5})["output_shape"] == [None, 1, 5, None]
    assert "m.c" in convgen.generate(model)


def test_commands_take_a_model_with_its_weights(model, tmp_path):
    np.save(tmp_path / "x.npy", X)
    cli("run", model, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 3 * X)
    cli("generate", model, "-o", tmp_path)
    assert np.fromfile(tmp_path / "m/m.weights", np.float32).tolist() == [3]
    assert json.loads(cli("explain", model, "--json").out)["name"] == "m"


def test_a_refusal_says_whose_option_it_suggests(written):
    with pytest.raises(convgen.SpecError, match=r"(?s)--outputs r\n.*`convgen import`"):
        convgen.compile(written("r = Relu(x) y = Cos(r)"))
