"""What the tests of every area share."""

from pathlib import Path

from convgen.toolchain.host import runnable_targets

from .commands import cli, execute, python
from .kernels import Checked, check

ROOT = Path(__file__).parents[2]
SPECS = sorted((ROOT / "specs").glob("*.yaml"))
TARGETS = runnable_targets()  # best first

__all__ = ["ROOT", "SPECS", "TARGETS", "Checked", "check", "cli", "execute", "python"]
