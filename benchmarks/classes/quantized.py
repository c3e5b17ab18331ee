"""The zoo's models in int8, as ONNX Runtime's quantiser writes them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..case import OURS, Array, Goal, Settings
from ..exported import Exported
from ..worker import Worker
from .models import zoo_class

_PEERS = ("openvino", "onnxruntime")


@dataclass(frozen=True)
class Quantized(Exported):
    """ONNX Runtime's exact mode gives the right answer. The peers race in their default one."""

    @property
    def name(self) -> str:
        return f"{self._in_floats.name}, int8"

    @property
    def peers(self) -> tuple[str, ...]:
        return _PEERS

    def fault(self, contender: str, output: Array, expected: Array) -> str | None:
        """The peers' sums may saturate, so their errors are only reported."""
        error, cost = (np.linalg.norm(y - expected) for y in (output, self._in_floats.expected()))
        is_right = contender != OURS or error <= cost
        return None if is_right else f"errs by {error / cost:.1f} times what quantising costs"

    def limit_seconds(self, settings: Settings) -> float | None:
        """Only that of floats is measured."""
        return None

    @property
    def _in_floats(self) -> Exported:
        return Exported(self.architecture, self.shape)

    def _folder(self) -> Path:
        model = self._in_floats.onnx_file()
        folder = model.parent / "int8"
        if not (folder / "expected.npy").exists():
            with Worker({}) as worker:
                worker.run(_quantize, self, model, folder)
        return folder


def _quantize(case: Quantized, model: Path, folder: Path) -> None:
    import onnxruntime
    from onnxruntime import quantization

    folder.mkdir(exist_ok=True)
    onnxruntime.disable_telemetry_events()
    feed = {onnxruntime.InferenceSession(model).get_inputs()[0].name: case.nchw_input()}
    feeds = iter([feed, None])
    reader = type("Reader", (), {"get_next": lambda _: next(feeds)})()
    unsigned, quantized = quantization.QuantType.QUInt8, folder / "model.onnx"
    quantization.quantize_static(
        model, quantized, reader, per_channel=True, activation_type=unsigned
    )
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    outputs = onnxruntime.InferenceSession(quantized, options).run(None, feed)
    np.save(folder / "expected.npy", case.from_nchw(outputs))


INT8_3X3 = zoo_class(
    "int8-3x3-models",
    (Goal("best library", _PEERS, 2.2, 1.5, with_dot_product=(1.5, 1.1)),),
    dict.fromkeys(("ResNet-18", "VGG-16 features"), 224) | {"U-Net": 256},
    Quantized,
)
OTHER_INT8 = zoo_class(
    "int8-other-models",
    (Goal("best library", _PEERS, 1.3, 0.9),),
    dict.fromkeys(("ResNet-50", "MobileNetV2"), 224) | {"YOLOv8n": 640},
    Quantized,
)
