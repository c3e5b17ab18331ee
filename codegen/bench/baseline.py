"""Saved measurements, and whether new ones are slower."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..errors import Error
from ..version import VERSION
from .timing import Measurement
from .verdict import Comparison, Verdict

_NOISES = 2  # a slowdown within this many times the rounds' own spread proves nothing
_MOST_NOISE = 0.5  # the quickest round is steadier than the median


@dataclass(frozen=True)
class Baseline:
    results: list[Measurement]

    def find(self, new: Measurement) -> Measurement | None:
        """The measurement of the same work."""
        return next((old for old in self.results if _work(old) == _work(new)), None)


def as_json(results: Sequence[tuple[Measurement, Comparison | None]]) -> str:
    entries = [asdict(new) | (asdict(found) if found else {}) for new, found in results]
    return json.dumps({"convgen": VERSION, "results": entries}, indent=2)


def read_baseline(path: Path) -> Baseline:
    try:
        baseline = TypeAdapter(Baseline).validate_json(path.read_text("utf-8-sig"))
    except (ValidationError, UnicodeError):
        baseline = None
    if not baseline or not all(old.seconds > 0 for old in baseline.results):
        raise Error(f"{path} is not a baseline; write one with `convgen bench --save`")
    return baseline


def compare(new: Measurement, old: Measurement, tolerance: float) -> Comparison:
    """Slower only where neither other work, nor noise, nor the machine itself explains it."""
    change, allowed = new.seconds / old.seconds - 1, old.seconds * (1 + tolerance)
    if new.seconds <= allowed:
        if old.least_seconds and new.seconds > old.least_seconds * (1 + tolerance):
            return Comparison(change, Verdict.UNSURE, "the baseline was timed on a busy machine")
        return Comparison(change, Verdict.NO_SLOWER)
    noise = min(_NOISES * max(new.noise, old.noise), _MOST_NOISE)
    doubts = {
        "this machine is busy": new.least_seconds is not None and new.least_seconds <= allowed,
        "the rounds differ as much among themselves": change <= noise,
        "this machine's own limit has fallen too": new.seconds <= allowed * _decline(new, old),
    }
    if doubt := next((text for text, holds in doubts.items() if holds), None):
        return Comparison(change, Verdict.UNSURE, doubt)
    return Comparison(change, Verdict.SLOWER)


def _decline(new: Measurement, old: Measurement) -> float:
    """How much slower the machine has become, through its clock or a virtual one's neighbours."""
    before, now = _limit(old), _limit(new)
    return before / now if before and now and new.limited_by == old.limited_by else 1


def _limit(measured: Measurement) -> float | None:
    rate = measured.gflops if measured.limited_by == "arithmetic" else measured.gigabytes_per_second
    return rate / measured.share_of_limit if rate and measured.share_of_limit else None


def _work(measured: Measurement) -> tuple[object, ...]:
    return measured.name, measured.target, measured.backend, measured.shape, measured.threads
