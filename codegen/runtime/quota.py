"""The CPU time that Linux's control groups allow this process.

A container or a service may see all of its host's processors, yet get the time of only a few.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

PROCESS = Path("/proc/self")
# By the type of the file system: the files that hold a quota, then its period.
_LIMIT_FILES = {"cgroup2": ("cpu.max",), "cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}


def cpu_quota() -> int | None:
    """In processors, rounded up: the least of this process's group and those above it."""
    quotas = []
    for group, names in _groups():
        match [word for name in names for word in _read(group / name).split()]:
            case [quota, period] if quota.isdecimal():  # none is "max" or -1
                quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def _groups() -> Iterator[tuple[Path, tuple[str, ...]]]:
    own = {}
    for line in _read(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _read(PROCESS / "mountinfo").split("\n"):
        mount, _, system = line.partition(" - ")
        if (kind := system.partition(" ")[0]) not in own:
            continue
        # A container's mount shows the tree from the container's own group down.
        top, place = (Path(_unescaped(word)) for word in mount.split(" ")[3:5])
        if (
            own[kind].is_relative_to(top)
            and ".." not in (inner := own[kind].relative_to(top)).parts
        ):
            yield from ((place / group, _LIMIT_FILES[kind]) for group in (inner, *inner.parents))


def _unescaped(word: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), word)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:  # not Linux, or a group without the CPU controller
        return ""
