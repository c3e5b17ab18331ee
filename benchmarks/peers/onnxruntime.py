"""ONNX Runtime, on tensors with channels first, which are bound beforehand."""

import onnxruntime

from ..case import Array, Runner, Settings
from ..float_case import FloatCase


def prepare(case: FloatCase, settings: Settings) -> Runner:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    session = onnxruntime.InferenceSession(case.onnx_file(), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input(session.get_inputs()[0].name, case.nchw_input())
    for output in session.get_outputs():  # the first run allocates it, and later ones reuse it
        binding.bind_output(output.name)

    def result() -> Array:
        session.run_with_iobinding(binding)
        return case.from_nchw(binding.copy_outputs_to_cpu())

    return Runner(lambda: session.run_with_iobinding(binding), result)
