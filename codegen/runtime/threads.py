"""How many threads a call uses."""

import math
import operator
import os
from pathlib import Path

MOST_THREADS = 1024


def default_threads(processors: int) -> int:
    """OMP_NUM_THREADS, else the processors that this process may use."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    asked = int(outermost) if outermost.isdecimal() else 0
    return min(asked or min(processors, _container_quota() or processors), MOST_THREADS)


def checked_threads(threads: int) -> int:
    try:
        count = operator.index(threads)
    except TypeError:
        raise TypeError(f"threads must be a whole number, not {threads!r}") from None
    if not 1 <= count <= MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {MOST_THREADS}, not {count}")
    return count


def _container_quota() -> int | None:
    """A container may see all of its host's processors, yet get the time of only a few."""
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no container, or a quota of "max"
        return None
