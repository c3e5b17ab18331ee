"""ncnn in float32, with input and output left in its own packed layout."""

import subprocess
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ncnn
import numpy as np

from ..case import Array, Runner, Settings
from ..float_case import FloatCase

_AS_PACKED = 1  # extract's `type`
_POOL = ncnn.UnlockedPoolAllocator()  # extract would copy its output out of a net's own pool
_IDENTITY = "7767517\n2 2\nInput in0 0 1 in0\nReLU out0 1 1 in0 out0 0=1.0\n"


def prepare(case: FloatCase, settings: Settings) -> Runner:
    net = _load(*_converted(case), settings)
    images = [_packed(image, settings) for image in case.nchw_input()]
    names = sorted(net.output_names())

    def call(kind: int = _AS_PACKED) -> list[Any]:
        outputs = []
        for image in images:
            extractor = net.create_extractor()
            extractor.input("in0", image)
            outputs.append([extractor.extract(name, kind)[1] for name in names])
        return outputs

    def result() -> Array:
        ports = zip(*call(0), strict=True)
        return case.from_nchw([np.stack([np.array(each) for each in port]) for port in ports])

    return Runner(call, result)


def _converted(case: FloatCase) -> tuple[Path, Path]:
    """By the pnnx program itself: its Python package would bring PyTorch into this process."""
    source = case.onnx_file()
    param, weights = source.with_suffix(".ncnn.param"), source.with_suffix(".ncnn.bin")
    if not param.exists():
        package = find_spec("pnnx")
        if not (package and package.origin):
            raise ModuleNotFoundError("pnnx is not installed")
        shape = ",".join(map(str, case.shape))
        options = [f"inputshape=[{shape}]", "fp16=0", f"ncnnparam={param}", f"ncnnbin={weights}"]
        with TemporaryDirectory() as folder:  # for the files that it writes beside the model
            link = Path(folder, source.name)
            link.symlink_to(source)
            command: list[str | Path] = [Path(package.origin).with_name("pnnx"), link, *options]
            subprocess.run(command, check=True, capture_output=True)
    return param, weights


def _load(param: Path, weights: Path, settings: Settings) -> Any:
    net = ncnn.Net()
    net.opt.num_threads = settings.threads
    net.opt.blob_allocator = _POOL
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(param)) or net.load_model(str(weights)):
        raise RuntimeError("ncnn refused the model")
    return net


def _packed(image: Array, settings: Settings) -> Any:
    """Any layer's output is packed as ncnn likes it, so this goes through one that does nothing."""
    with TemporaryDirectory() as folder:
        param, weights = Path(folder, "identity.param"), Path(folder, "identity.bin")
        param.write_text(_IDENTITY)
        weights.touch()
        net = _load(param, weights, settings)
    with net.create_extractor() as extractor:
        extractor.input("in0", ncnn.Mat(image).clone())
        return extractor.extract("out0", _AS_PACKED)[1]
