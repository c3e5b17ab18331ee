"""Convolutions and networks of them, in a form that convgen and every peer can be given."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .case import Array
from .float_case import LIBRARIES, MODELS, FloatCase, able, channels_first


@dataclass(frozen=True)
class Conv:
    filters: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    activation: str | None = None
    transposed: bool = False

    @property
    def padding(self) -> int:
        if self.transposed:
            return (self.kernel - 1) // 2
        return self.dilation * (self.kernel // 2)

    @property
    def output_padding(self) -> int:
        """Makes a transposed layer's output `stride` times its input."""
        return self.stride + 2 * self.padding - self.kernel if self.transposed else 0


@dataclass(frozen=True)
class Shuffle:
    scale: int


@dataclass(frozen=True)
class Skip:
    """Adds an earlier tensor, upsampled by `scale`. Tensor 0 is the input, n is layer n's."""

    tensor: int
    scale: int = 1


Layer = Conv | Shuffle | Skip


@dataclass(frozen=True)
class Model(FloatCase):
    title: str
    shape: tuple[int, ...]
    layers: tuple[Layer, ...]
    layout: str = "NHWC"
    named_extents: bool = field(default=False, repr=False)
    algorithm: str = field(default="auto", repr=False)

    @property
    def name(self) -> str:
        batch, *image = self.shape
        notes = [f"batch {batch}"] * (batch > 1) + [self.layout] * (self.layout[-1] != "C")
        return ", ".join([self.title.format("x".join(map(str, image))), *notes])

    @property
    def peers(self) -> tuple[str, ...]:
        return able(LIBRARIES, self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape) - 2

    def nchw_input(self) -> Array:
        return np.random.default_rng(0).standard_normal(self.shape, np.float32)

    def from_nchw(self, outputs: Sequence[Array]) -> Array:
        return outputs[0].reshape(self.shapes()[-1]).transpose(self.axes)  # MNN adds an axis

    def onnx_file(self) -> Path:
        from .peers.onnx_model import to_onnx

        data = to_onnx(self)
        path = MODELS / f"{hashlib.sha256(data).hexdigest()[:16]}.onnx"
        MODELS.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def numbered_layers(self) -> list[tuple[int, Layer]]:
        return list(enumerate(self.layers, start=1))

    def shapes(self) -> list[tuple[int, ...]]:
        """Of the input and of each layer's output, with channels first."""
        batch, channels, *sides = self.shape
        shapes: list[tuple[int, ...]] = [self.shape]
        for layer in self.layers:
            if isinstance(layer, Conv):
                channels, stride = layer.filters, layer.stride
                sides = [n * stride if layer.transposed else -(-n // stride) for n in sides]
            elif isinstance(layer, Shuffle):
                channels, sides = (
                    channels // layer.scale**self.rank,
                    [n * layer.scale for n in sides],
                )
            shapes.append((batch, channels, *sides))
        return shapes

    def weights(self) -> dict[str, Array]:
        """In PyTorch's layouts, scaled so that deep networks neither fade nor blow up."""
        rng, shapes = np.random.default_rng(1), self.shapes()
        arrays: dict[str, Array] = {}
        for number, layer in self.numbered_layers():
            if not isinstance(layer, Conv):
                continue
            channels = shapes[number - 1][1]
            sides = (channels, layer.filters) if layer.transposed else (layer.filters, channels)
            shape = (sides[0], sides[1] // layer.groups, *[layer.kernel] * self.rank)
            taps = channels // layer.groups * layer.kernel**self.rank
            gain = 2 if layer.activation else 0.25
            arrays[f"t{number}.weight"] = rng.normal(0, (gain / taps) ** 0.5, shape)
            arrays[f"t{number}.bias"] = rng.normal(0, 0.1, layer.filters)
            if layer.activation == "prelu":
                arrays[f"t{number}.slope"] = rng.uniform(0.1, 0.3, layer.filters)
        return {name: array.astype(np.float32) for name, array in arrays.items()}

    def spec(self) -> dict[str, Any]:
        letters = channels_first(self.shape)[2:]
        sizes = ("N", self.shape[1], *letters) if self.named_extents else self.shape
        return {
            "name": "benchmark",
            "input": {"shape": [sizes[axis] for axis in self.axes], "layout": self.layout},
            "ops": [op for pair in self.numbered_layers() for op in self._ops(*pair)],
        }

    def _ops(self, number: int, layer: Layer) -> list[dict[str, Any]]:
        name = f"t{number}"
        if isinstance(layer, Shuffle):
            return [{"op": "pixel_shuffle", "name": name, "scale": layer.scale, "mode": "crd"}]
        if isinstance(layer, Skip):
            earlier = f"t{layer.tensor}" if layer.tensor else "input"
            add = {"op": "add", "name": name, "from": [f"t{number - 1}", earlier]}
            if layer.scale == 1:
                return [add]
            larger = {"op": "upsample", "name": f"u{number}", "from": earlier, "scale": layer.scale}
            return [larger, add | {"from": [f"t{number - 1}", f"u{number}"]}]
        fields = ("filters", "kernel", "stride", "dilation", "groups", "padding")
        op = {key: getattr(layer, key) for key in fields}
        op |= {"op": f"conv{self.rank}d", "name": name, "bias": True, "algorithm": self.algorithm}
        op["weight_layout"] = ("IO" if layer.transposed else "OI") + channels_first(self.shape)[2:]
        if layer.transposed:
            op |= {"op": f"conv_transpose{self.rank}d", "output_padding": layer.output_padding}
        if layer.activation:
            op["activation"] = layer.activation
        return [op]
