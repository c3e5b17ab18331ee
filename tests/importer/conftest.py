import numpy as np
import pytest


@pytest.fixture
def imported(tmp_path):
    """Imports a model and saves it, giving the spec's path."""
    pytest.importorskip("onnxscript")
    from convgen.importer import import_onnx

    def save(model, **options):
        result = import_onnx(model, **options)
        np.savez(tmp_path / "net.npz", **result.arrays)
        (tmp_path / "net.yaml").write_text(result.text("net.npz"))
        return tmp_path / "net.yaml"

    return save


@pytest.fixture
def written(tmp_path):
    """Saves a model from `x` to `y` whose nodes are in ONNX's text form, giving its path."""
    onnx = pytest.importorskip("onnx")

    def save(nodes, opset=19, x="float[N, 1, H, W]", functions="", more="", **constants):
        model = onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]>'
            f"net ({x} x{more}) => ({x.split('[')[0]}[?, ?, ?, ?] y) {{ {nodes} }} {functions}"
        )
        for name, value in constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        onnx.save(model, tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return save
