"""What a run measured, and the figures that follow from it."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from .case import OURS, Goal
from .classes import CLASSES


@dataclass(frozen=True)
class Timing:
    class_name: str
    case: str
    drawn: bool
    threads: int
    seconds: dict[str, float]  # by contender
    faults: dict[str, str]
    errors: dict[str, float]  # over the largest output
    limit: float | None  # the least seconds that convgen's plan could take

    @property
    def share_of_limit(self) -> float | None:
        return self.limit and self.limit / self.seconds[OURS]

    def best_peer(self, goal: Goal) -> str | None:
        timed = (peer for peer in goal.peers if peer in self.seconds)
        return min(timed, key=self.seconds.__getitem__, default=None)

    def speedup(self, goal: Goal) -> float | None:
        peer = self.best_peer(goal)
        return self.seconds[peer] / self.seconds[OURS] if peer and OURS in self.seconds else None


@dataclass(frozen=True)
class Figure:
    """A measurement with a bound of its own, outside the classes."""

    name: str
    value: float
    unit: str
    goal: float
    at_least: bool = False
    detail: str = ""

    @property
    def met(self) -> bool:
        return self.value >= self.goal if self.at_least else self.value <= self.goal

    @classmethod
    def worst_of(
        cls, name: str, ratios: dict[str, float], goal: float, at_least: bool = False
    ) -> Self:
        """`ratios` are by case."""
        ranked = sorted(ratios, key=ratios.__getitem__, reverse=not at_least)
        detail = f"worst of {len(ranked)}: {ranked[0]}; best {ratios[ranked[-1]]:.2f}x"
        return cls(name, ratios[ranked[0]], "x", goal, at_least, detail)


@dataclass(frozen=True)
class Standing:
    """A class against one of its goals."""

    class_name: str
    goal: Goal
    threads: int
    speedups: list[float]

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.speedups)

    @property
    def met(self) -> bool:
        return self.mean >= self.goal.mean and min(self.speedups) >= self.goal.worst


@dataclass
class Results:
    machine: str
    target: str  # never `native`, which means another on the next machine
    seed: int
    timings: list[Timing] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    def standings(self) -> list[Standing]:
        found: dict[tuple[str, Goal, int], Standing] = {}
        for timing in self.timings:
            for goal in CLASSES[timing.class_name].goals:
                if speedup := timing.speedup(goal):
                    key = (timing.class_name, goal.on(self.target), timing.threads)
                    found.setdefault(key, Standing(*key, [])).speedups.append(speedup)
        return list(found.values())

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, paths: list[Path]) -> Self:
        """Joins runs of one machine, target and seed. A later measurement replaces an earlier."""
        runs = [json.loads(path.read_text()) for path in paths]
        setups = {(run["machine"], run["target"], run["seed"]) for run in runs}
        if len(setups) > 1:
            raise ValueError(f"the runs differ in machine, target or seed: {sorted(setups)}")
        timings = [Timing(**timing) for run in runs for timing in run["timings"]]
        figures = [Figure(**figure) for run in runs for figure in run["figures"]]
        machine, target, seed = setups.pop()
        latest = {(timing.class_name, timing.case, timing.threads): timing for timing in timings}
        named = {figure.name: figure for figure in figures}
        return cls(machine, target, seed, list(latest.values()), list(named.values()))
