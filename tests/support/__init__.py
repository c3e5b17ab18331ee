"""What the tests of every area share."""

from pathlib import Path

from convgen import targets
from convgen.toolchain import host, software

from .commands import cli, execute, python
from .kernels import Checked, check

ROOT = Path(__file__).parents[2]
SPECS = sorted((ROOT / "specs").glob("*.yaml"))
_BEST, *_LESSER = host.runnable_targets()
IN_SOFTWARE = [
    name for name, t in targets.TARGETS.items() if software.covers(t) and host.lacking(t)
]
# All that Checked runs without QEMU: this CPU's best first, and `portable` last.
TARGETS = [_BEST, *IN_SOFTWARE, *_LESSER]
# The last before `portable` that this CPU really runs, so convgen.compile takes it too.
LEAST_SIMD = host.runnable_targets()[-2:][0]

__all__ = [
    "IN_SOFTWARE",
    "LEAST_SIMD",
    "ROOT",
    "SPECS",
    "TARGETS",
    "Checked",
    "check",
    "cli",
    "execute",
    "python",
]
