"""Times each stage of a kernel, in a copy of its C that has a stopwatch."""

import time
from dataclasses import dataclass

import numpy as np

from ..plan.estimates import estimated_cycles
from ..plan.summary import method_of
from ..render import render
from ..toolchain.objects import host_sources
from .library import Library, aligned_bytes
from .timing import FEWEST_ROUNDS, Work

_ROUNDS_HEADER = "convgen-support-bands.h"


@dataclass(frozen=True)
class StageTime:
    ops: tuple[str, ...]
    method: str
    seconds: float  # in the call where it was quickest
    gflops: float | None  # of the direct algorithm; None without products
    estimated_cycles: float  # the planner's, for one thread


def time_stages(work: Work, seconds: float) -> list[StageTime]:
    plan, graph = work.plan, work.plan.graph
    sources = render(plan)
    sources[_ROUNDS_HEADER] += host_sources("stopwatch.h")["stopwatch.h"]
    sources[f"{graph.name}.h"] += "void cg_time_stages(double *seconds);\n"
    library, times = Library(graph.name, sources), np.zeros(len(plan.stages))
    library.time_stages(times)
    buffers = list(map(aligned_bytes, library.buffer_bytes(work.inputs, work.threads)))
    call = library.caller(work.weights_struct, work.inputs, buffers, work.threads)

    quickest, calls, end = np.full_like(times, np.inf), 0, time.perf_counter() + seconds
    while calls < FEWEST_ROUNDS or time.perf_counter() < end:
        times[:] = 0
        library.time_stages(times)
        call()
        quickest, calls = np.minimum(quickest, times), calls + 1

    cycles = estimated_cycles(plan, graph.sizes_for([x.shape for x in work.inputs]))
    flops = _flops(work, cycles)
    return [
        StageTime(stage.ops, method_of(stage), own, count / own / 1e9 if count and own else None, c)
        for stage, own, count, c in zip(plan.stages, quickest.tolist(), flops, cycles, strict=True)
    ]


def _flops(work: Work, cycles: list[float]) -> list[float]:
    """Of each stage. An op of several stages shares its own among them by their cycles."""
    graph, stages = work.sized_graph, work.plan.stages
    flops = np.zeros(len(stages))
    for node in graph.nodes:
        shares = np.array([node.name in stage.ops for stage in stages]) * cycles
        if shares.any():
            flops += graph.flops_of(node) * shares / shares.sum()
    return list(flops.tolist())
