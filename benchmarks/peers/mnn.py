"""MNN at its highest precision, with input and output left inside its session."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import MNN
import numpy as np

from ..case import Array, Runner, Settings
from ..float_case import FloatCase

# The `mnnconvert` command would also send a usage report.
_CONVERT = "import sys, _tools; _tools.mnnconvert(sys.argv)"


def prepare(case: FloatCase, settings: Settings) -> Runner:
    interpreter = MNN.Interpreter(str(_converted(case.onnx_file())))
    session = interpreter.createSession({"numThread": settings.threads, "precision": "high"})
    interpreter.getSessionInput(session).copyFrom(_tensor(case.nchw_input()))

    def result() -> Array:
        import onnx

        interpreter.runSession(session)
        outputs = []
        for port in onnx.load(case.onnx_file()).graph.output:  # MNN sorts them by name
            inside = interpreter.getSessionOutput(session, port.name)
            outside = _tensor(np.zeros(inside.getShape(), np.float32))
            inside.copyToHostTensor(outside)
            outputs.append(np.array(outside.getNumpyData()))
        return case.from_nchw(outputs)

    return Runner(lambda: interpreter.runSession(session), result)


def _tensor(array: Array) -> MNN.Tensor:
    return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)


def _converted(source: Path) -> Path:
    path = source.with_suffix(".mnn")
    if not path.exists():
        options = ["-f", "ONNX", "--modelFile", str(source), "--MNNModel", str(path)]
        command = [sys.executable, "-c", _CONVERT, *options]
        with TemporaryDirectory() as folder:  # for a file that it leaves where it runs
            subprocess.run(command, check=True, capture_output=True, cwd=folder)
    return path
