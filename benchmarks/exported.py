"""A model of the zoo, which every contender is given as the same ONNX file."""

import hashlib
import re
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from .case import Array, joined
from .float_case import MODELS, RUNTIMES, FloatCase, able, channels_first
from .worker import Worker

_ZOO = Path(__file__).parent / "zoo"
_REFUSED = {
    ("ncnn", "FFDNet"),  # pnnx leaves a reshape that ncnn lacks
    ("ncnn", "wav2vec2 features"),  # and here an instance norm of one axis
    ("mnn", "U-Net 3-D"),  # it errs by nearly a tenth of the largest output
    ("mnn", "U-Net 3-D, instance norm"),
}


@dataclass(frozen=True)
class Exported(FloatCase):
    architecture: str
    shape: tuple[int, ...]
    layout: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "layout", channels_first(self.shape))

    @property
    def name(self) -> str:
        batch, size = self.shape[0], "x".join(map(str, self.shape[2:]))
        return f"{self.architecture}, {size}" + f", batch {batch}" * (batch > 1)

    @property
    def peers(self) -> tuple[str, ...]:
        peers = able(RUNTIMES, self.shape)
        return tuple(peer for peer in peers if (peer, self.architecture) not in _REFUSED)

    def nchw_input(self) -> Array:
        return np.random.default_rng(0).random(self.shape, np.float32)

    def from_nchw(self, outputs: Sequence[Array]) -> Array:
        return joined(tuple(outputs))

    def onnx_file(self) -> Path:
        return self._folder() / "model.onnx"

    def spec(self) -> dict[str, Any]:
        path = self._folder() / "model.yaml"
        if not path.exists():
            command = [sys.executable, "-m", "convgen", "import", str(self.onnx_file())]
            subprocess.run([*command, "-o", str(path)], check=True, stdout=subprocess.DEVNULL)
        spec: dict[str, Any] = yaml.safe_load(path.read_text())
        return spec | {"name": "benchmark", "weights": str(path.with_suffix(".npz"))}

    def expected(self) -> Array:
        """Made only on demand, since a large image takes many gigabytes in float64."""
        return np.asarray(np.load(self._made(self._folder() / "expected.npy", _evaluate)))

    def _made(self, path: Path, make: Callable[["Exported", Path], None]) -> Path:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_stem("unfinished")
            with Worker({}) as worker:  # so that no contender's process holds PyTorch
                worker.run(make, self, unfinished)
            unfinished.rename(path)
        return path

    def _folder(self) -> Path:
        """Exporting is slow, so its files are kept for as long as the zoo's code stands."""
        code = b"".join(path.read_bytes() for path in sorted(_ZOO.glob("*.py")))
        digest = hashlib.sha256(code).hexdigest()[:8]
        folder = MODELS / f"{re.sub(r'[^A-Za-z0-9]+', '-', self.name)}-{digest}"
        return self._made(folder / "model.onnx", _export).parent


def _export(case: Exported, path: Path) -> None:
    import torch

    from . import zoo

    model, x = zoo.build(case.architecture), torch.from_numpy(case.nchw_input())
    with warnings.catch_warnings(action="ignore"):  # it takes an instance norm for training
        torch.onnx.export(model, (x,), path, opset_version=17, dynamo=False)


def _evaluate(case: Exported, path: Path) -> None:
    import torch

    from . import zoo

    model, x = zoo.build(case.architecture), torch.from_numpy(case.nchw_input())
    outputs = model.double()(x.double())
    arrays = [y.numpy() for y in (outputs if isinstance(outputs, tuple) else [outputs])]
    np.save(path, case.from_nchw(arrays))
