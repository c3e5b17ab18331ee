"""Saved measurements, and whether new ones are slower."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..errors import Error
from ..version import VERSION
from .timing import Measurement

_NOISES = 2  # a slowdown within this many times the rounds' own spread proves nothing
_MOST_NOISE = 0.5  # or a busy machine would pass anything


@dataclass(frozen=True)
class Baseline:
    results: list[Measurement]

    def find(self, new: Measurement) -> Measurement | None:
        """The measurement of the same work."""
        return next((old for old in self.results if _work(old) == _work(new)), None)


def as_json(results: Sequence[Measurement]) -> str:
    return json.dumps({"convgen": VERSION, "results": list(map(asdict, results))}, indent=2)


def read_baseline(path: Path) -> Baseline:
    try:
        baseline = TypeAdapter(Baseline).validate_json(path.read_text("utf-8-sig"))
    except (ValidationError, UnicodeError):
        baseline = None
    if not baseline or not all(old.seconds > 0 for old in baseline.results):
        raise Error(f"{path} is not a baseline; write one with `convgen bench --save`")
    return baseline


def is_slower(new: Measurement, old: Measurement, tolerance: float) -> bool:
    noise = min(_NOISES * max(new.noise, old.noise), _MOST_NOISE)
    return new.seconds > old.seconds * (1 + max(tolerance, noise))


def _work(measured: Measurement) -> tuple[object, ...]:
    return measured.name, measured.target, measured.backend, measured.shape, measured.threads
