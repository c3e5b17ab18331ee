"""The README's commands, with a small classifier in place of the one that is downloaded."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import ROOT
from support.commands import execute
from support.manual import examples

onnx = pytest.importorskip("onnx")
evaluator = pytest.importorskip("onnx.reference")

MODEL = """<ir_version: 9, opset_import: ["": 19]>
    net (float[1, 3, H, W] x) => (float[1, 1000] y) {
        a = Conv <strides = [4, 4]> (x, filters) b = Relu(a) c = GlobalAveragePool(b)
        d = Flatten(c) e = MatMul(d, matrix) y = Softmax(e) }"""


@pytest.mark.thorough
def test_python_and_c_name_the_class_that_the_model_does(tmp_path, monkeypatch):
    rng, model = np.random.default_rng(0), onnx.parser.parse_model(MODEL)
    for name, shape in (("filters", (8, 3, 1, 1)), ("matrix", (8, 1000))):
        weight = rng.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for name in ("examples", "specs"):
        Path(name).symlink_to(ROOT / name)
    folder = Path("build/classify")
    folder.mkdir(parents=True)
    onnx.save(model, folder / "resnet18.onnx")
    (folder / "labels.txt").write_text("".join(f"class {index}\n" for index in range(1000)))

    blocks = examples(ROOT / "examples/classify/README.md")
    printed = execute("sh", "-ec", "".join(text for kind, text in blocks if kind == "sh"))

    pixels = np.asarray(Image.open(folder / "photo.ppm")) / 255
    x = np.float32((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    chances = evaluator.ReferenceEvaluator(model).run(None, {"x": x[np.newaxis]})[0][0]
    lines = [f"{chances[index]:4.0%} class {index}" for index in np.argsort(-chances)[:3]]
    assert [line for line in printed.splitlines() if "% class" in line] == [*lines, lines[0]]
