"""What a class of benchmarks is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

import convgen
from convgen.toolchain.host import find_target

OURS = "convgen"
BUILD = Path(__file__).parent.parent / "build" / "benchmarks"
_FILTER_ERROR = 2e-5

Array = NDArray[Any]


def joined(outputs: Array | tuple[Array, ...]) -> Array:
    """One array to check: a model's only output, or all of them end to end."""
    if not isinstance(outputs, tuple):
        return outputs
    return outputs[0] if len(outputs) == 1 else np.concatenate(outputs, axis=None)


def largest_error(output: Array, expected: Array) -> float:
    """Over the largest output."""
    return float(np.abs(output - expected).max() / np.abs(expected).max())


def float_fault(error: float, bound: float = _FILTER_ERROR) -> str | None:
    return None if error <= bound else f"errs by {error:.1e} of the largest output"


@dataclass(frozen=True)
class Settings:
    target: str = "native"
    threads: int = 1


@dataclass(frozen=True)
class Runner:
    call: Callable[[], object]  # what is timed
    result: Callable[[], Array]  # makes a call, and gives its output to be checked


class Case(ABC):
    """A frozen dataclass that makes the same data in every process. Its repr fixes its answer."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def peers(self) -> tuple[str, ...]: ...

    @abstractmethod
    def spec(self) -> dict[str, Any]: ...

    @abstractmethod
    def input(self) -> Array: ...

    @abstractmethod
    def peer_runner(self, peer: str, settings: Settings) -> Runner:
        """Runs in the peer's own process, so the peer is imported here."""

    def weights(self) -> dict[str, Array]:
        return {}

    def expected(self) -> Array:
        return np.asarray(convgen.reference(self.spec(), self.input(), self.weights()))

    def error(self, output: Array, expected: Array) -> float | None:
        """Over the largest output, where results need not be exact."""
        return None

    def limit_seconds(self, settings: Settings) -> float | None:
        """The least time in which this machine could do convgen's plan, where that is known."""
        return None

    def fault(self, contender: str, output: Array, expected: Array) -> str | None:
        """What is wrong with a contender's output, if anything."""
        return None if np.array_equal(output, expected) else "differs from the reference"

    def runner(self, contender: str, settings: Settings) -> Runner:
        if contender != OURS:
            return self.peer_runner(contender, settings)
        kernel = convgen.compile(self.spec(), target=settings.target)
        if weights := self.weights():
            kernel = kernel.bind(weights)
        x, threads = self.input(), settings.threads
        out = kernel(x, threads=threads)

        def call() -> Any:
            return kernel(x, out=out, threads=threads)

        return Runner(call, lambda: joined(call()))


Kind = TypeVar("Kind", bound=Case, covariant=True)


@dataclass(frozen=True)
class Goal:
    """For the time of the fastest of `peers` over ours."""

    against: str
    peers: tuple[str, ...]
    mean: float
    worst: float
    with_dot_product: tuple[float, float] | None = None  # those two, where that speeds peers up

    def on(self, target: str) -> "Goal":
        if not (self.with_dot_product and find_target(target).dot_product):
            return self
        return Goal(self.against, self.peers, *self.with_dot_product)


@dataclass(frozen=True)
class BenchmarkClass(Generic[Kind]):
    name: str
    goals: tuple[Goal, ...]
    listed: tuple[Kind, ...]
    draw: Callable[[Random], Kind]  # any case of the class
    most_threads: int | None = None
