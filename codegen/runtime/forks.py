"""Keeps a kernel's threads working in a child of fork. templates/host/glue.c says how."""

import os
import threading
from functools import cache
from pathlib import Path
from typing import Any

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def prepare(lib: Any, stranded: int) -> None:
    lib.cg_strand(stranded)
    os.register_at_fork(before=lib.cg_before_fork, after_in_child=lib.cg_in_child)


def stranded_thread() -> int:
    """The thread that may hold a pool from a fork that a new kernel did not see, else 0."""
    return (threading.main_thread().ident or 0) if _inherited_libgomp(os.getpid()) else 0


@cache
def _inherited_libgomp(process: int) -> bool:
    """Asked once in each process, as its first kernel loads libgomp afresh if it is not there."""
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        forked = bool(flags & _FORKED_WITHOUT_EXEC)
        return forked and b"libgomp" in Path("/proc/self/maps").read_bytes()
    except (FileNotFoundError, PermissionError):  # not Linux, or a sandbox
        return False
