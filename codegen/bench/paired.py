"""Old and new C take turns on the same buffers, so that whatever else runs slows both alike."""

import math
import random
import statistics
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from statistics import NormalDist

import numpy as np

from ..errors import BuildError
from ..render import render
from ..runtime.weights import Array
from ..sources import held_targets, only_target
from ..targets import TARGETS
from ..toolchain.folder import read_sources, targets_to_keep
from ..toolchain.host import lacking
from .library import Incomparable, Library, aligned_bytes
from .load import BUSY, LoadMeter
from .timing import Work, calls_per_round
from .verdict import Comparison, Verdict

Round = Callable[[], float]  # gives the time of some calls

_DEVIATIONS = NormalDist().inv_cdf(0.999)
_FEWEST_RATIOS = 12  # for an interval that sure
_MOST_PAIRS_PER_RATIO = 4
_DOUBLINGS = 4


def compare_with_sources(work: Work, folder: Path, seconds: float, tolerance: float) -> Comparison:
    """The C of `work` against that in a kernel's `folder`."""
    graph = work.plan.graph
    if not folder.is_dir():
        raise Incomparable("there is no such folder")
    if (targets := targets_to_keep(folder)) and all(lacking(TARGETS[name]) for name in targets):
        raise Incomparable(f"it is for {', '.join(targets)}, which this CPU can't run")
    sources = read_sources(folder)
    if work.plan.target.name in held_targets(graph.name, sources):
        sources = only_target(graph.name, sources, work.plan.target.name)
    old, new = Library(graph.name, sources), Library(graph.name, render(work.plan))
    if old.inputs_text != new.inputs_text:
        raise Incomparable(f"it takes {old.inputs_text}, not {new.inputs_text}")
    new_weights = work.weights_struct.view(new.weights_dtype)
    old_weights = _weights_for(old, folder / f"{graph.name}.weights", new_weights)

    def race_on(threads: int) -> Comparison:
        sizes = (c.buffer_bytes(work.inputs, threads) for c in (old, new))
        buffers = [aligned_bytes(max(pair)) for pair in zip_longest(*sizes, fillvalue=0)]
        timers = [
            timeit.Timer(c.caller(weights, work.inputs, buffers, threads))
            for c, weights in ((old, old_weights), (new, new_weights))
        ]
        calls = calls_per_round(timers[0])
        old_round, new_round = (partial(timer.timeit, calls) for timer in timers)
        return race(old_round, new_round, seconds, tolerance)

    meter = LoadMeter()
    found = race_on(work.threads)
    # Threads that compete for CPUs mostly wait for each other, which can hide any slowdown.
    if found.verdict == Verdict.NO_SLOWER and work.threads > 1 and meter.load(work.threads) > BUSY:
        alone = race_on(1)
        if alone.verdict != Verdict.NO_SLOWER:
            doubt = f"this machine is busy, and on one thread the change is {alone.change:+.0%}"
            return Comparison(found.change, Verdict.UNSURE, f"{doubt}; use --threads 1")
    return found


def race(old: Round, new: Round, seconds: float, tolerance: float) -> Comparison:
    """Judges by the median ratio of the two times, and takes more pairs while that is in doubt."""
    pairs: list[tuple[float, float]] = []
    coin, spent, fewest = random.Random(0), 0.0, _FEWEST_RATIOS
    for _ in range(1 + _DOUBLINGS):
        while len(pairs) < fewest or spent < seconds:
            # At random, since a fixed order could fall in step with the scheduler.
            times = {side: side() for side in coin.sample((old, new), 2)}
            pairs.append((times[old], times[new]))
            spent += sum(pairs[-1])
        ratios = _ratios(pairs)
        change = statistics.median(ratios) - 1
        least, most = (ratio - 1 for ratio in _median_interval(ratios))
        if least > tolerance:
            return Comparison(change, Verdict.SLOWER)
        if most <= tolerance:
            return Comparison(change, Verdict.NO_SLOWER)
        fewest = 2 * len(pairs)
    doubt = f"the change is between {least:+.0%} and {most:+.0%}; try more --seconds"
    return Comparison(change, Verdict.UNSURE, doubt)


def _ratios(pairs: Sequence[tuple[float, float]]) -> list[float]:
    """New to old, each at its quickest in a few pairs, as one of every pair may be interrupted."""
    size = min(len(pairs) // _FEWEST_RATIOS, _MOST_PAIRS_PER_RATIO)
    quickest = np.reshape(pairs[: len(pairs) // size * size], (-1, size, 2)).min(axis=1)
    return list((quickest[:, 1] / quickest[:, 0]).tolist())


def _median_interval(values: Sequence[float]) -> tuple[float, float]:
    """The sign test's, which holds however the values are distributed."""
    ordered, count = sorted(values), len(values)
    outside = max(int((count - 1 - _DEVIATIONS * math.sqrt(count)) / 2), 0)
    return ordered[outside], ordered[-1 - outside]


def _weights_for(old: Library, file: Path, new: Array) -> Array:
    """Its own file's, as packing may choose by value. Else the new C's where they fit."""
    dtype, rng = old.weights_dtype, np.random.default_rng(0)
    if file.is_file():
        content = file.read_bytes()
        if len(content) != dtype.itemsize:
            raise BuildError(f"{file} has {len(content)} bytes, and its C takes {dtype.itemsize}")
        return np.frombuffer(content, dtype)
    weights = np.zeros(1, dtype)
    for name in dtype.names or ():
        field = dtype[name]
        if name in (new.dtype.names or ()) and new.dtype[name] == field:
            weights[name] = new[name]
        elif field.base.kind == "f":
            weights[name] = rng.standard_normal(field.shape) / math.sqrt(math.prod(field.shape[1:]))
        else:
            weights[name] = rng.integers(1, 3, field.shape)
    return weights
