"""OpenVINO in float32, on tensors that it shares with the caller."""

import sys

from ..case import Array, Runner, Settings, joined
from ..float_case import FloatCase, channels_first

# Importing openvino reports usage, unless its telemetry package can't be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402
from openvino.preprocess import PrePostProcessor  # noqa: E402


def prepare(case: FloatCase, settings: Settings) -> Runner:
    core = openvino.Core()
    processor = PrePostProcessor(core.read_model(case.onnx_file()))
    if case.layout != channels_first(case.shape):
        for port in (processor.input(), processor.output()):
            port.tensor().set_layout(openvino.Layout(case.layout))
            port.model().set_layout(openvino.Layout(channels_first(case.shape)))
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": settings.threads,
    }
    request = core.compile_model(processor.build(), "CPU", config).create_infer_request()
    x = case.input()
    request.set_input_tensor(openvino.Tensor(x, shared_memory=True))

    def call(alive: Array = x) -> object:  # the request does not own its input
        return request.infer(share_outputs=True)

    def result() -> Array:
        call()
        return joined(tuple(tensor.data for tensor in request.output_tensors))

    return Runner(call, result)
