"""How many threads a call uses."""

import operator
import os

from .quota import cpu_quota

MOST_THREADS = 1024


def default_threads(processors: int) -> int:
    """OMP_NUM_THREADS, else the processors that this process may use."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    asked = int(outermost) if outermost.isdecimal() else 0
    return min(asked or min(processors, cpu_quota() or processors), MOST_THREADS)


def checked_threads(threads: int) -> int:
    try:
        count = operator.index(threads)
    except TypeError:
        raise TypeError(f"threads must be a whole number, not {threads!r}") from None
    if not 1 <= count <= MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {MOST_THREADS}, not {count}")
    return count
