"""What many threads would gain: each box is timed on one core, and the schedule is replayed."""

import ctypes
import statistics
import time
import timeit
from collections import Counter
from collections.abc import Iterator
from ctypes import c_double, c_int, c_int64, c_void_p
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..case import Array
from ..classes.networks import compact, edsr, espcn
from ..model import Conv, Layer, Model, Skip
from ..results import Figure
from . import replay
from .from_c import Program, pointer

_FULL_HD = (1080, 1920)
_NETWORK_GOALS = {16: 13, 64: 40}
_LEAST_PASSES = 3
_LEAST_SECONDS = 1  # of all passes
_LONGEST_CALL = 0.7  # seconds; a longer one is measured on some of its rows
_SAMPLES = 2  # of like rounds in each pass; the first may find the caches cold
_FAR_TRANSFER = 250e-9  # seconds, measured between two chiplets of an EPYC
_PREDICTION_GOAL = 10  # per cent

_Visitor = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_void_p, c_int64, c_int64, c_int, c_int)
_Kind = tuple[int, int, int]  # of a round: its stage, images and rows


def _u_net(size: tuple[int, int], widths: tuple[int, ...] = (32, 64, 128, 256)) -> Model:
    """With strided layers down, transposed ones up, and sums across."""
    layers: list[Layer] = []
    across = []
    for level, width in enumerate(widths):
        layers += [Conv(width, 3, 2 if level else 1, activation="relu"), _relu(width)]
        across.append(len(layers))
    for width, tensor in zip(widths[-2::-1], across[-2::-1], strict=True):
        layers += [Conv(width, 2, 2, transposed=True), Skip(tensor), _relu(width), _relu(width)]
    return Model(f"U-Net {widths}, {{}}", (1, 3, *size), (*layers, Conv(3, 1)))


def _relu(filters: int) -> Conv:
    return Conv(filters, 3, activation="relu")


# The least speed-up for each count of threads.
GOALS = {
    **{network(_FULL_HD): _NETWORK_GOALS for network in (compact, espcn, edsr, _u_net)},
    Model("{} > 256, 3x3", (8, 256, 14, 14), (Conv(256, 3),)): {16: 10},
}


@dataclass
class _Schedule:
    """The rounds of a call on some threads."""

    threads: int = 0
    counts: Counter[_Kind] = field(default_factory=Counter)
    boxes: dict[_Kind, Array] = field(default_factory=dict)  # the least seconds, by owner and turn

    def sample(self, program: Program, threads: int) -> None:
        def visit(
            call: int, stage: int, box: int, images: int, rows: int, owners: int, turns: int
        ) -> None:
            kind = (stage, images, rows)
            self.counts[kind] += 1
            if self.counts[kind] <= _SAMPLES:
                seconds = np.empty((owners, turns))
                program.library.time_boxes(c_void_p(call), stage, c_void_p(box), pointer(seconds))
                self.boxes[kind] = np.minimum(self.boxes.get(kind, seconds), seconds)

        self.counts.clear()
        self.threads = program.library.walk_rounds(*program.arguments, threads, _Visitor(visit))
        if not self.threads:
            raise RuntimeError("the kernel refused its arguments")

    def seconds(self, costs: replay.Costs) -> float:
        return replay.call_seconds(self.threads, costs) + sum(
            count * replay.round_seconds(self.boxes[kind].tolist(), self.threads, costs)
            for kind, count in self.counts.items()
        )


def measure(model: Model, target: str) -> Iterator[Figure]:
    goals = GOALS[model]
    program = Program(model, target, max(goals))
    costs = _costs(program.library)
    schedules = {threads: _Schedule() for threads in (1, 2, *goals)}
    for _ in _passes():
        for threads, schedule in schedules.items():
            schedule.sample(program, threads)
    seconds = {threads: schedule.seconds(costs) for threads, schedule in schedules.items()}
    far = replace(costs, transfer=_FAR_TRANSFER)
    for threads, goal in goals.items():
        detail = (
            f"a cache line passes between cores in {costs.transfer * 1e9:.0f} ns; "
            f"at {far.transfer * 1e9:.0f} ns, {seconds[1] / schedules[threads].seconds(far):.3g}x"
        )
        name = f"Estimated gain of {threads} threads: {model.name}"
        yield Figure(name, seconds[1] / seconds[threads], "x", goal, at_least=True, detail=detail)
    estimated = seconds[1] / seconds[2]
    measured = _gain_of_two(program, share=min(_LONGEST_CALL / seconds[1], 1))
    error = 100 * abs(estimated / measured - 1)
    detail = f"estimated {estimated:.2f}x, measured {measured:.2f}x"
    name = f"Error of the estimate for two threads: {model.name}"
    yield Figure(name, error, "%", _PREDICTION_GOAL, detail=detail)


def _passes() -> Iterator[None]:
    end, count = time.perf_counter() + _LEAST_SECONDS, 0
    while count < _LEAST_PASSES or time.perf_counter() < end:
        count += 1
        yield


def _gain_of_two(program: Program, share: float) -> float:
    def seconds(threads: int) -> float:
        return timeit.timeit(partial(program.run, threads, share), number=1)

    return statistics.median(seconds(1) / seconds(2) for _ in _passes())


def _costs(library: ctypes.CDLL) -> replay.Costs:
    library.transfer_seconds.restype = library.spin_seconds.restype = c_double
    transfer = min(library.transfer_seconds(2000) for _ in range(5))
    return replay.Costs(transfer, library.spins_to_help() * library.spin_seconds(2000))
