"""Times one kernel on one input."""

import statistics
import time
import timeit
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..api import open_kernel
from ..graph import Graph, resolve
from ..plan import Plan
from ..runtime.kernel import Kernel
from ..runtime.weights import Array, struct_bytes
from ..spec import Spec
from ..verify import samples
from .limits import measure_limits
from .load import BUSY, LoadMeter

DEFAULT_EXTENTS = {1: (1, 16_000), 2: (1, 540, 960), 3: (1, 64, 64, 64)}  # with the batch, by rank
_ROUND_SECONDS = 0.0005  # well inside a time slice, so that many rounds run undisturbed
FEWEST_ROUNDS = 5
_MOST_SHARING = 2  # how much longer a thread computes when others use its core and caches


@dataclass(frozen=True)
class Work:
    """A kernel, and what it is timed on."""

    spec: Spec
    plan: Plan
    arrays: dict[str, Array]
    inputs: tuple[Array, ...]
    asked_threads: int | None

    @cached_property
    def kernel(self) -> Kernel:
        return open_kernel(self.plan.graph, self.plan.target.name, self.arrays)

    @property
    def threads(self) -> int:
        return self.asked_threads or self.kernel.threads

    @cached_property
    def sized_graph(self) -> Graph:
        """With the inputs' sizes as numbers."""
        return resolve(self.spec, [x.shape for x in self.inputs])

    @property
    def weights_struct(self) -> Array:
        """NAME_weights, which C pads to a byte if it has no fields."""
        content = struct_bytes(self.plan.graph.weights, self.arrays)
        return np.frombuffer(content or bytes(1), np.uint8)


@dataclass(frozen=True)
class Measurement:
    name: str
    target: str
    backend: str
    shape: tuple[int, ...]
    threads: int
    seconds: float  # of a call, in the quickest round
    noise: float  # how much slower the median round was, as a share of that
    gflops: float | None  # of the direct algorithm; None without float products
    gigabytes_per_second: float  # of input and output
    limited_by: str  # "arithmetic" or "memory"
    share_of_limit: float  # above 1 where Winograd or listed weights save multiplications
    # Only if the machine was busy: the least that `seconds` could be if it were not.
    least_seconds: float | None = None


def prepare(spec: Spec, plan: Plan, arrays: dict[str, Array], threads: int | None) -> Work:
    """Weights that `arrays` lacks are random, and so is the input."""
    graph, rng = plan.graph, np.random.default_rng(0)
    arrays = samples.random_weights(graph, rng) | arrays
    shapes = samples.shapes_near(plan, DEFAULT_EXTENTS[graph.rank])
    inputs = samples.random_inputs(graph, shapes, rng)
    return Work(spec, plan, arrays, inputs, threads)


def measure(work: Work, seconds: float) -> Measurement:
    plan, kernel, inputs, threads = work.plan, work.kernel, work.inputs, work.threads
    graph, shape = work.sized_graph, inputs[0].shape
    y = kernel(*inputs, threads=threads)
    meter = LoadMeter()
    rounds = _rounds(timeit.Timer(partial(kernel, *inputs, out=y, threads=threads)), seconds)
    best, least = min(rounds), None
    if meter.load(threads) > BUSY:
        # The CPU time of a lone thread holds no waiting, for a CPU or for other threads.
        alone = timeit.Timer(partial(kernel, *inputs, out=y, threads=1), timer=time.thread_time)
        least = min(best, min(_rounds(alone, 0)) / threads) / _MOST_SHARING

    ports = (port.tensor for port in (*graph.inputs, *graph.outputs))
    traffic = sum(graph.elements(tensor) * tensor.element_bytes for tensor in ports)
    limits = measure_limits(threads, traffic)
    products = {node.sources[0].dtype for node in graph.nodes if node.products[0]}
    flops = graph.flops if products & {"float32", "float64"} else 0
    arithmetic_seconds = flops / limits.flops_per_second * (2 if "float64" in products else 1)
    return Measurement(
        name=graph.name,
        target=plan.target.name,
        backend=graph.backend,
        shape=shape,
        threads=threads,
        seconds=best,
        noise=statistics.median(rounds) / best - 1,
        gflops=flops / best / 1e9 if flops else None,
        gigabytes_per_second=traffic / best / 1e9,
        limited_by="arithmetic" if arithmetic_seconds > limits.copy_seconds else "memory",
        share_of_limit=max(arithmetic_seconds, limits.copy_seconds) / best,
        least_seconds=least,
    )


def calls_per_round(timer: timeit.Timer) -> int:
    calls = 1
    while min(timer.repeat(2, calls)) < _ROUND_SECONDS / 2:
        calls *= 2
    return calls


def _rounds(timer: timeit.Timer, seconds: float) -> list[float]:
    """The time of a call in each round."""
    calls = calls_per_round(timer)
    end = timeit.default_timer() + seconds
    rounds: list[float] = []
    while len(rounds) < FEWEST_ROUNDS or timeit.default_timer() < end:
        rounds.append(timer.timeit(calls) / calls)
    return rounds
