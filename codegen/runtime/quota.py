"""The CPU time and the memory that Linux's control groups allow this process.

A container or a service may see all of its host's processors, yet get the time of only a few,
and likewise only a part of the memory.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

PROCESS = Path("/proc/self")
# By the type of the file system: the files that hold a quota, then its period.
_CPU_FILES = {"cgroup2": ("cpu.max",), "cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}
_MEMORY_FILES = {"cgroup2": "memory.max", "cgroup": "memory.limit_in_bytes"}


def cpu_quota() -> int | None:
    """In processors, rounded up: the least of this process's group and those above it."""
    quotas = []
    for group, kind in _groups("cpu"):
        match [word for name in _CPU_FILES[kind] for word in _read(group / name).split()]:
            case [quota, period] if quota.isdecimal():  # none is "max" or -1
                quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def memory_bytes() -> int:
    """The machine's, or the least limit of this process's group and those above it."""
    limits = (_read(group / _MEMORY_FILES[kind]).strip() for group, kind in _groups("memory"))
    whole = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([whole, *(int(limit) for limit in limits if limit.isdecimal())])


def _groups(controller: str) -> Iterator[tuple[Path, str]]:
    """Each with the type of its file system."""
    own = {}
    for line in _read(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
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
            yield from ((place / group, kind) for group in (inner, *inner.parents))


def _unescaped(word: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), word)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:  # not Linux, or a group without that controller
        return ""
