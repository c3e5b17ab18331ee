"""Float32 cases, which the deep-learning libraries can run too."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import convgen
from convgen.bench.limits import measure_limits
from convgen.runtime.axes import LETTERS

from .case import BUILD, OURS, Array, Case, Goal, Runner, Settings, float_fault, largest_error

MODELS = BUILD / "models"
RUNTIMES = ("openvino", "onnxruntime", "ncnn", "mnn")
LIBRARIES = ("torch", *RUNTIMES)

_OUR_ERROR = 1e-4  # of the largest output: what convgen promises for a network
_PEER_ERROR = 1e-2  # enough to show that the peer computes the same thing


def against_libraries(mean: float, worst: float) -> tuple[Goal]:
    return (Goal("best library", LIBRARIES, mean, worst),)


def channels_first(shape: Sequence[int]) -> str:
    """NCHW, or its kin for signals and volumes."""
    return f"NC{LETTERS[len(shape) - 2]}"


def able(peers: Sequence[str], shape: Sequence[int]) -> tuple[str, ...]:
    """Those that are worth racing. On volumes, ncnn takes over ten times as long as the others."""
    return tuple(peer for peer in peers if len(shape) < 5 or peer != "ncnn")


def port_bytes(plan: Mapping[str, Any]) -> int:
    """Of all inputs and outputs, from what `explain` gives."""
    shapes = (*plan["inputs"].values(), *plan["outputs"].values())
    return int(sum(map(math.prod, shapes))) * np.float32().nbytes


class FloatCase(Case):
    shape: tuple[int, ...]  # batch, channels, and one to three sides
    layout: str

    @abstractmethod
    def onnx_file(self) -> Path:
        """The model with channels first, at this case's size."""

    @abstractmethod
    def nchw_input(self) -> Array: ...

    @abstractmethod
    def from_nchw(self, outputs: Sequence[Array]) -> Array:
        """The outputs of the ONNX model, as one array like `expected`."""

    @property
    def axes(self) -> tuple[int, ...]:
        """The transposition from channels first to the case's layout."""
        return tuple(channels_first(self.shape).index(axis) for axis in self.layout)

    def input(self) -> Array:
        return np.ascontiguousarray(self.nchw_input().transpose(self.axes))

    def peer_runner(self, peer: str, settings: Settings) -> Runner:
        runner: Runner = import_module(f".peers.{peer}", __package__).prepare(self, settings)
        return runner

    def limit_seconds(self, settings: Settings) -> float | None:
        """The plan's products at the FMA peak, or the bytes that it must move at a copy's speed."""
        plan = convgen.explain(self.spec(), settings.target, shape=self.input().shape)
        products = self.shape[0] * sum(s.get("products_per_image") or 0 for s in plan["stages"])
        limits = measure_limits(settings.threads, port_bytes(plan), settings.target)
        return float(max(2 * products / limits.flops_per_second, limits.copy_seconds))

    def error(self, output: Array, expected: Array) -> float:
        return largest_error(output, expected)

    def fault(self, contender: str, output: Array, expected: Array) -> str | None:
        bound = _OUR_ERROR if contender == OURS else _PEER_ERROR
        return float_fault(self.error(output, expected), bound)
