"""ONNX Runtime, on NCHW tensors that are bound beforehand."""

import numpy as np
import onnxruntime

from ..case import Array, Runner, Settings
from ..model import Model
from .onnx_model import INPUT, to_onnx


def prepare(model: Model, settings: Settings) -> Runner:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    session = onnxruntime.InferenceSession(to_onnx(model), options, ["CPUExecutionProvider"])
    output = session.get_outputs()[0]
    out = onnxruntime.OrtValue.ortvalue_from_shape_and_type(output.shape, np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input(INPUT, model.nchw_input())
    binding.bind_ortvalue_output(output.name, out)

    def result() -> Array:
        session.run_with_iobinding(binding)
        return np.asarray(out.numpy()).transpose(model.axes)

    return Runner(lambda: session.run_with_iobinding(binding), result)
