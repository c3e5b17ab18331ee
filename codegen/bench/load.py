"""How much other work disturbs a measurement."""

import os
import time
from pathlib import Path

BUSY = 0.2  # the load from which a time can't be trusted
_STATISTICS = Path("/proc/stat")
_WORKING_COLUMNS = 1, 2, 3, 6, 7, 8  # user, nice, system, interrupts, and stolen by the host


class LoadMeter:
    """Counts from when it is made."""

    def __init__(self) -> None:
        self._wall, self._thread = time.perf_counter(), time.thread_time()
        self._process, self._machine = time.process_time(), _working_seconds()

    def load(self, threads: int) -> float:
        """From 0 to 1: the share of its time that this thread waited for a CPU or, if that is
        more, the share of the spare CPUs that other programs took."""
        wall = time.perf_counter() - self._wall
        waited = 1 - (time.thread_time() - self._thread) / wall
        machine = _working_seconds()
        working = sum(machine.values()) - sum(self._machine.values())
        others = working - (time.process_time() - self._process)
        return min(max(waited, others / wall / max(len(machine) - threads, 1), 0), 1)


def _working_seconds() -> dict[str, float]:
    """For each CPU that this process may use. Only Linux tells."""
    if not _STATISTICS.exists():
        return {}
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    return {
        row[0]: sum(int(row[column]) for column in _WORKING_COLUMNS) / os.sysconf("SC_CLK_TCK")
        for row in map(str.split, _STATISTICS.read_text().splitlines())
        if row[0] in ours
    }
