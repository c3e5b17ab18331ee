"""Where threads might do harm: on crowded CPUs, and on batches of tiny images."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import convgen

from ..classes.convolutions import single
from ..classes.networks import compact, espcn
from ..model import Conv, Model
from ..race import best_seconds
from ..results import Figure
from .from_c import Program

Call = Callable[..., object]  # takes `threads`

_CROWDED = (
    single(32, 28, 28, Conv(32, 3)),
    single(64, 56, 56, Conv(64, 3)),
    single(64, 180, 320, Conv(64, 3)),
    espcn((64, 64)),
    compact((180, 320), depth=4),
)
_CROWDED_SECONDS = 0.3
_TINY_IMAGES = tuple(
    Model("{}", shape, (Conv(shape[1], 3, activation="relu"),) * 2)
    for shape in ((4096, 4, 4, 4), (1024, 8, 8, 8), (256, 16, 16, 16), (256, 64, 7, 7))
)
_ROUNDS = 3


def _in_python(model: Model, target: str) -> Call:
    kernel, x = convgen.compile(model.spec(), target).bind(model.weights()), model.input()
    return partial(kernel, x, out=kernel(x, threads=1))


def _in_c(model: Model, target: str, *flags: str) -> Call:
    return Program(model, target, len(os.sched_getaffinity(0)), *flags).run


_CALLERS: dict[str, Callable[[Model, str], Call]] = {
    "Python": _in_python,
    "C with CONVGEN_REMEMBER_STALLS": lambda *both: _in_c(*both, "-DCONVGEN_REMEMBER_STALLS"),
    "C": _in_c,
}


def measure(target: str) -> Iterator[Figure]:
    cpus = len(os.sched_getaffinity(0))
    for caller, prepare in _CALLERS.items():
        calls = {model.name: prepare(model, target) for model in _CROWDED}
        with _crowd(cpus):
            ratios = {name: _all_over_one(call, cpus) for name, call in calls.items()}
        name = f"All threads over one, with a process on each CPU, from {caller}"
        yield _worst(name, ratios, 1.5)
    ratios = {
        f"{model.name}, threads={threads}": _joined_over_apart(model, target, threads)
        for model in _TINY_IMAGES
        for threads in sorted({1, cpus})
    }
    yield _worst("Two layers in one kernel over the same apart, on tiny images", ratios, 1.1)


@contextmanager
def _crowd(cpus: int) -> Iterator[None]:
    """Busy processes, which end by themselves if this one dies."""
    script = f"import os\nprint(flush=True)\nwhile os.getppid() == {os.getpid()}: pass"
    with ExitStack() as stack:
        for _ in range(cpus):
            process = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdout is not None
            process.stdout.readline()
        yield


def _all_over_one(call: Call, cpus: int) -> float:
    rounds = [(_mean_seconds(call, cpus), _mean_seconds(call, 1)) for _ in range(_ROUNDS)]
    return sum(first for first, _ in rounds) / sum(second for _, second in rounds)


def _mean_seconds(call: Call, threads: int) -> float:
    """Not the median: rare long waits are what a crowd causes."""
    start, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < _CROWDED_SECONDS:
        call(threads=threads)
        count += 1
    return seconds / count


def _joined_over_apart(model: Model, target: str, threads: int) -> float:
    """Both layers have one shape, so one kernel serves for each."""
    half, x = replace(model, layers=model.layers[:1]), model.input()
    both, one = (convgen.compile(m.spec(), target).bind(m.weights()) for m in (model, half))
    between, out = one(x), both(x)

    def joined() -> None:
        both(x, out=out, threads=threads)

    def apart() -> None:
        one(one(x, out=between, threads=threads), out=out, threads=threads)

    together, in_turn = best_seconds([joined, apart], _ROUNDS)
    return together / in_turn


def _worst(name: str, ratios: dict[str, float], goal: float) -> Figure:
    for case, ratio in ratios.items():
        print(f"{ratio:6.2f}x {name}: {case}", flush=True)
    return Figure.worst_of(name, ratios, goal)
