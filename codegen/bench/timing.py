"""Times one kernel on one input."""

import math
import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..graph import resolve
from ..graph.nodes import Conv, Filter
from ..plan import Plan, make_plan
from ..runtime.weights import Array
from ..spec import Spec
from ..toolchain.extension import open_kernel
from ..verify import samples
from .limits import measure_limits

DEFAULT_EXTENTS = 1, 540, 960
_ROUND_SECONDS = 0.01
_FEWEST_ROUNDS = 5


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


def measure(
    spec: Spec, plan: Plan, arrays: dict[str, Array], threads: int | None, seconds: float
) -> Measurement:
    """Weights that `arrays` lacks are random, and so is the input."""
    graph, rng = plan.graph, np.random.default_rng(0)
    kernel = open_kernel(graph, plan.target.name, samples.random_weights(graph, rng) | arrays)
    shape = samples.shape_near(spec, plan, DEFAULT_EXTENTS)
    x = samples.random_input(graph.input.dtype, shape, rng)
    threads = threads or kernel.threads
    y = kernel(x, threads=threads)
    rounds = _rounds(lambda: kernel(x, y, threads), seconds)
    best = min(rounds)

    traffic = x.nbytes + y.nbytes
    limits = measure_limits(threads, traffic)
    products = {node.output.dtype for node in graph.nodes if isinstance(node, Conv | Filter)}
    flops = 0.0
    if products & {"float32", "float64"}:
        sized = make_plan(resolve(spec, shape), plan.target)
        flops = sized.flops_per_pixel * math.prod(kernel.signature.extents(shape))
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
    )


def _rounds(call: Callable[[], object], seconds: float) -> list[float]:
    """The time of a call in each round."""
    timer = timeit.Timer(call)
    calls = math.ceil(min(_ROUND_SECONDS, seconds) / timer.timeit(1))
    end = timeit.default_timer() + seconds
    rounds: list[float] = []
    while len(rounds) < _FEWEST_ROUNDS or timeit.default_timer() < end:
        rounds.append(timer.timeit(calls) / calls)
    return rounds
