import numpy as np
import pytest


@pytest.fixture
def imported(tmp_path):
    """Imports a model and saves it, giving the spec's path."""
    pytest.importorskip("onnx")
    from convgen.importer import import_onnx

    def save(model, **options):
        result = import_onnx(model, **options)
        np.savez(tmp_path / "net.npz", **result.arrays)
        (tmp_path / "net.yaml").write_text(result.text("net.npz"))
        return tmp_path / "net.yaml"

    return save
