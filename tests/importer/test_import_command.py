"""convgen import."""

import numpy as np
import pytest

import convgen
from convgen.cli import main

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxscript")

MODEL = """
<ir_version: 9, opset_import: ["": 19]>
net (float[N, 1, H, W] x) => (float[N, 1, H, W] y) <float[1, 1, 1, 1] w = {{{}}}> {{
    a = Conv(x, w)
    y = {}(a)
}}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def status_and_errors(*arguments, last_op="Identity", weight=-1):
        onnx.save(onnx.parser.parse_model(MODEL.format(weight, last_op)), "m.onnx")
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
    status, errors = run("-o", "s.yaml", last_op="Cos")
    assert (status, "Cos" in errors) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_files_that_were_not_named_are_kept(run, tmp_path):
    (tmp_path / "m.npz").write_text("a checkpoint")
    assert run("-o", "m.yaml")[0] == run("-o", "m.npz")[0] == 2
    assert (tmp_path / "m.npz").read_text() == "a checkpoint"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".onnx"}


def test_a_retrained_model_replaces_an_earlier_import(run):
    assert run("-o", "s.yaml")[0] == run("-o", "s.yaml", weight=3, last_op="Relu")[0] == 0
    assert convgen.reference("s.yaml", np.ones((1, 1, 1, 1), np.float32)).item() == 3


CHANGES = {
    "a spec of one's own": lambda spec, weights: spec.write_text("input: {shape: [H, W]}"),
    "an edited spec": lambda spec, weights: spec.write_text(spec.read_text() + "name: mine\n"),
    "a remark in the first line": lambda spec, weights: spec.write_text(
        spec.read_text().replace("\n", " (keep this)\n", 1)
    ),
    "tuned weights": lambda spec, weights: np.savez(weights, tuned=np.ones(3)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_only_force_replaces_the_user_s_work(change, run, tmp_path):
    run("-o", "s.yaml")
    CHANGES[change](tmp_path / "s.yaml", tmp_path / "s.npz")
    before = contents(tmp_path)
    status, errors = run("-o", "s.yaml", weight=3)
    assert (status, "--force" in errors, contents(tmp_path)) == (2, True, before)
    assert run("-o", "s.yaml", "--force", weight=3)[0] == 0
    assert convgen.reference("s.yaml", np.ones((1, 1, 1, 1), np.float32)).item() == 3


def test_data_beside_an_import_that_has_no_weights_is_kept(run, tmp_path):
    relu = MODEL.format(1, "Relu").replace("Conv(x, w)", "Identity(x)")
    onnx.save(onnx.parser.parse_model(relu), "relu.onnx")
    (tmp_path / "mine.npz").write_text("a checkpoint")
    with pytest.raises(SystemExit, match="0"):
        main(["import", "relu.onnx", "-o", "mine.yaml"])
    before = contents(tmp_path)
    status, errors = run("-o", "mine.yaml")
    assert (status, "replace mine.npz," in errors, contents(tmp_path)) == (2, True, before)


def test_the_range_is_never_guessed(run, tmp_path):
    status, errors = run("-o", "s.yaml", "--uint8")
    assert (status, "--range" in errors, contents(tmp_path)) == (2, True, {})
    assert run("-o", "s.yaml")[0] == 0
    assert "range: unknown" in (tmp_path / "s.yaml").read_text()


def test_lists_run_up_to_the_next_option(run):
    options = "--outputs", "a", "y", "--mean", "-0.5", "--std", "4", "-o", "s.yaml"
    assert run(*options, last_op="Relu")[0] == 0
    cut, last = convgen.reference("s.yaml", np.float32([[[[1.5, -8.5]]]]))
    assert (cut.ravel().tolist(), last.ravel().tolist()) == ([-0.5, 2], [0, 2])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--outputs", "aa"], "no node gives a tensor named 'aa'; did you mean 'a'?"),
        (["--mean", "1", "2"], "--mean takes one number, or one for each of 1 channels"),
        (["--std", "0"], "--std positive"),
    ],
)
def test_lists_that_do_not_suit(options, cause, run, tmp_path):
    status, errors = run("-o", "s.yaml", *options)
    assert (status, cause in errors, contents(tmp_path)) == (2, True, {})


def test_inputs_cut_off_the_start(run):
    assert run("-o", "s.yaml", "--inputs", "a", last_op="Relu")[0] == 0
    assert convgen.reference("s.yaml", np.float32([[[[3, -2]]]])).ravel().tolist() == [3, 0]


def test_the_cut_that_a_refusal_suggests_imports(run):
    _, errors = run("-o", "s.yaml", last_op="Cos")
    assert run("-o", "s.yaml", *errors.split("add: ")[1].split(), last_op="Cos")[0] == 0
    assert convgen.reference("s.yaml", np.float32([[[[3]]]])).item() == -3
