"""convgen import."""

import numpy as np
import pytest

import convgen
from convgen.cli import main

onnx = pytest.importorskip("onnx")

MODEL = """
<ir_version: 9, opset_import: ["": 19]>
net (float[N, 1, H, W] x) => (float[N, 1, H, W] y) <float[1, 1, 1, 1] w = {{-1}}> {{
    a = Conv(x, w)
    y = {}(a)
}}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def status_and_errors(*arguments, last_op="Identity"):
        onnx.save(onnx.parser.parse_model(MODEL.format(last_op)), "m.onnx")
        with pytest.raises(SystemExit) as stop:
            main(["import", "m.onnx", *arguments])
        return stop.value.code, capsys.readouterr().err

    return status_and_errors


def test_it_writes_a_spec_and_its_weights_and_may_be_repeated(run):
    spec = "new/a: #1, [b].yaml"
    for _ in range(2):
        assert run("-o", spec, "--layout", "hw", "--uint8", "--range", "-1", "1")[0] == 0
    assert convgen.reference(spec, np.uint8([[0, 55, 255]])).tolist() == [[255, 200, 0]]


def test_a_refusal_writes_nothing(run, tmp_path):
    status, errors = run("-o", "s.yaml", last_op="Exp")
    assert (status, "Exp" in errors) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_files_that_were_not_named_are_kept(run, tmp_path):
    (tmp_path / "m.npz").write_text("a checkpoint")
    assert run("-o", "m.yaml")[0] == run("-o", "m.npz")[0] == 2
    assert (tmp_path / "m.npz").read_text() == "a checkpoint"
