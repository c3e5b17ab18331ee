"""ncnn in float32, with input and output left in its own packed layout."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ncnn
import numpy as np

from ..case import Array, Runner, Settings
from ..model import Conv, Model, Shuffle, Skip

_AS_PACKED = 1  # extract's `type`
_FLOAT32_TAG = bytes(4)
_POOL = ncnn.UnlockedPoolAllocator()  # extract would copy its output out of a net's own pool


def prepare(model: Model, settings: Settings) -> Runner:
    net = _load(*_translate(model), settings)
    images = [_packed(image, settings) for image in model.nchw_input()]
    last = f"t{len(model.layers)}"

    def call(kind: int = _AS_PACKED) -> list[Any]:
        outputs = []
        for image in images:
            extractor = net.create_extractor()
            extractor.input("t0", image)
            outputs.append(extractor.extract(last, kind)[1])
        return outputs

    def result() -> Array:
        return np.stack([np.array(output) for output in call(0)]).transpose(model.axes)

    return Runner(call, result)


def _load(layers: list[str], weights: bytes, settings: Settings) -> Any:
    net = ncnn.Net()
    net.opt.num_threads = settings.threads
    net.opt.blob_allocator = _POOL
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    blobs = sum(int(layer.split()[3]) for layer in layers)
    with TemporaryDirectory() as folder:
        param, binary = Path(folder, "model.param"), Path(folder, "model.bin")
        param.write_text("\n".join(["7767517", f"{len(layers)} {blobs}", *layers, ""]))
        binary.write_bytes(weights)
        if net.load_param(str(param)) or net.load_model(str(binary)):
            raise RuntimeError("ncnn refused the model")
    return net


def _packed(image: Array, settings: Settings) -> Any:
    """Any layer's output is packed as ncnn likes it, so this goes through one that does nothing."""
    net = _load(["Input t0 0 1 t0", "ReLU t1 1 1 t0 t1 0=1.0"], b"", settings)
    with net.create_extractor() as extractor:
        extractor.input("t0", ncnn.Mat(image).clone())
        return extractor.extract("t1", _AS_PACKED)[1]


def _translate(model: Model) -> tuple[list[str], bytes]:
    """The lines of a .param file, and the .bin file."""
    weights, data = model.weights(), bytearray()
    lines: list[str] = []
    skips = Counter(layer.tensor for layer in model.layers if isinstance(layer, Skip))

    def add(kind: str, inputs: list[str], outputs: list[str], fields: dict[int, object]) -> None:
        values = [f"{key}={value}" for key, value in fields.items()]
        counts = [str(len(inputs)), str(len(outputs))]
        lines.append(" ".join([kind, f"layer{len(lines)}", *counts, *inputs, *outputs, *values]))

    add("Input", [], ["t0"], {})
    for number, layer in model.numbered_layers():
        x, y = f"t{number - 1}", f"t{number}"
        if skips[number - 1]:  # a blob has one reader
            add("Split", [x], [f"{x}.{n}" for n in range(skips[number - 1] + 1)], {})
            x += ".0"
        if isinstance(layer, Conv):
            weight = weights[f"{y}.weight"]
            kind = "Deconvolution" if layer.transposed else "Convolution"
            fields: dict[int, object] = {
                0: layer.filters,
                1: layer.kernel,
                2: layer.dilation,
                3: layer.stride,
                4: layer.padding,
                5: 1,
                6: weight.size,
                9: int(layer.activation == "relu"),
            }
            if layer.groups > 1:
                kind, fields[7] = kind + "DepthWise", layer.groups
            if layer.transposed:
                weight, fields[18] = weight.swapaxes(0, 1), layer.output_padding
            data += _FLOAT32_TAG + weight.tobytes() + weights[f"{y}.bias"].tobytes()
            fused = layer.activation in (None, "relu")
            add(kind, [x], [y if fused else f"{y}.sum"], fields)
            if layer.activation == "tanh":
                add("TanH", [f"{y}.sum"], [y], {})
            elif layer.activation == "prelu":
                add("PReLU", [f"{y}.sum"], [y], {0: layer.filters})
                data += weights[f"{y}.slope"].tobytes()
        elif isinstance(layer, Shuffle):
            add("PixelShuffle", [x], [y], {0: layer.scale})
        else:
            earlier = f"t{layer.tensor}.{skips[layer.tensor]}"
            skips[layer.tensor] -= 1
            if layer.scale > 1:
                scale = float(layer.scale)
                add("Interp", [earlier], [f"{y}.larger"], {0: 1, 1: scale, 2: scale})
                earlier = f"{y}.larger"
            add("BinaryOp", [x, earlier], [y], {0: 0})
    return lines, bytes(data)
