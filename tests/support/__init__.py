"""What the tests of every area share."""

import shutil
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
# One for each header of SIMD functions: the others give floats the same C.
_HEADERS = [targets.TARGETS[name].simd for name in TARGETS]
FLOAT_TARGETS = [TARGETS[_HEADERS.index(header)] for header in dict.fromkeys(_HEADERS)]
# The last before `portable` that this CPU really runs, so convgen.compile takes it too.
LEAST_SIMD = host.runnable_targets()[-2:][0]
_MACHINE, _FOREIGN = {
    "x86_64": ("aarch64", ("neon_dot", "neon")),
    "aarch64": ("x86_64", ("avx2",)),
}.get(host.MACHINE, ("", ()))
# Those of the other architecture, where QEMU can run them.
EMULATED = (
    _FOREIGN if all(map(shutil.which, (f"qemu-{_MACHINE}", f"{_MACHINE}-linux-gnu-gcc"))) else ()
)

__all__ = [
    "EMULATED",
    "FLOAT_TARGETS",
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
