"""Checks contenders' results, then times them in alternating rounds."""

import gc
import hashlib
import inspect
import math
import statistics
import timeit
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .case import BUILD, OURS, Case, Runner, Settings
from .worker import Worker, WorkerError, timing_environment

ANSWERS = BUILD / "answers"

_ROUND_SECONDS = 0.03
_SAMPLE_SECONDS = 0.001  # short calls are timed several together
_HOPELESS = 1.5  # times the best time of its rivals, after which a slow call gets no more rounds

_runners: dict[str, Runner] = {}  # in a worker, by lane


@dataclass(frozen=True)
class Entry:
    contender: str
    case: Case
    settings: Settings


@dataclass
class Outcome:
    """By lane."""

    seconds: dict[str, float] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)


class Track(ExitStack):
    """Keeps one worker for each contender."""

    def __init__(self, target: str, rounds: int) -> None:
        super().__init__()
        self._environment, self._rounds = timing_environment(target), rounds
        self._workers: dict[str, Worker] = {}

    def race(self, lanes: Mapping[str, Entry], rivals: tuple[str, ...] = ()) -> Outcome:
        """A lane's time is the median of its best round. Of `rivals`, only the fastest counts."""
        outcome = Outcome()
        for contender in {entry.contender for entry in lanes.values()}:
            self._worker(contender).run(_clear)
        for lane, entry in lanes.items():
            try:
                worker = self._worker(entry.contender)
                if (error := worker.run(_enter, lane, entry, answer_file(entry.case))) is not None:
                    outcome.errors[lane] = error
                outcome.seconds[lane] = math.inf
            except WorkerError as fault:
                outcome.faults[lane] = str(fault)
        running = list(outcome.seconds)
        for _ in range(self._rounds):
            for lane in running:
                seconds = self._worker(lanes[lane].contender).run(_time_round, lane)
                outcome.seconds[lane] = min(outcome.seconds[lane], seconds)
            best = min((outcome.seconds[lane] for lane in running if lane in rivals), default=0)
            limit = max(_HOPELESS * best, _ROUND_SECONDS)
            running = [n for n in running if n not in rivals or outcome.seconds[n] <= limit]
        return outcome

    def limit_seconds(self, entry: Entry) -> float | None:
        return self._worker(entry.contender).run(_limit_seconds, entry)

    def _worker(self, contender: str) -> Worker:
        if contender not in self._workers or not self._workers[contender].alive:
            self._workers[contender] = self.enter_context(Worker(self._environment))
        return self._workers[contender]


def answer_file(case: Case) -> Path:
    """The reference is slow, so its answers are kept for as long as the case's code stands."""
    code = Path(inspect.getfile(type(case))).read_text()
    path = ANSWERS / f"{hashlib.sha256((repr(case) + code).encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        ANSWERS.mkdir(parents=True, exist_ok=True)
        expected, partial = case.expected(), path.with_suffix(".partial.npy")
        np.save(partial, expected)
        partial.replace(path)
    return path


def warm_caches(case: Case, target: str) -> None:
    answer_file(case)
    case.runner(OURS, Settings(target))


def median_seconds(call: Callable[[], object], round_seconds: float = _ROUND_SECONDS) -> float:
    timer = timeit.Timer(call)
    first = timer.timeit(1)
    if first > round_seconds:
        return first
    warm = timer.timeit(1)
    calls = math.ceil(_SAMPLE_SECONDS / warm)
    samples = timer.repeat(math.ceil(round_seconds / (warm * calls)), calls)
    return statistics.median(samples) / calls


def best_seconds(calls: Collection[Callable[[], object]], rounds: int) -> list[float]:
    """Of each call, where all take turns in this process."""
    times = [list(map(median_seconds, calls)) for _ in range(rounds)]
    return [min(each) for each in zip(*times, strict=True)]


def _clear() -> None:
    _runners.clear()
    gc.collect()


def _enter(lane: str, entry: Entry, answer: Path) -> float | None:
    """Gives the contender's error."""
    runner = entry.case.runner(entry.contender, entry.settings)
    output, expected = runner.result(), np.load(answer, mmap_mode="r")
    if output.shape != expected.shape:
        raise ValueError(f"gives the shape {output.shape}, not {expected.shape}")
    if fault := entry.case.fault(entry.contender, output, expected):
        raise ValueError(fault)
    error = entry.case.error(output, expected)
    runner.call()  # some peers plan their memory on the second call
    _runners[lane] = runner
    return error


def _limit_seconds(entry: Entry) -> float | None:
    return entry.case.limit_seconds(entry.settings)


def _time_round(lane: str) -> float:
    return median_seconds(_runners[lane].call)
