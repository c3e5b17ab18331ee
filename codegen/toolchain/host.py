"""Which targets this machine runs."""

import platform

# NumPy has asked both the CPU and the operating system, on every platform that it runs on.
from numpy._core._multiarray_umath import __cpu_features__

from ..errors import BuildError
from ..spec.origin import suggestion
from ..targets import TARGETS, Target

NATIVE = "native"
MACHINE = {"arm64": "aarch64", "amd64": "x86_64"}.get(platform.machine(), platform.machine())
_NUMPY_NAMES = {"fma": "FMA3", "dotprod": "ASIMDDP"}


def lacking(target: Target) -> list[str]:
    """What `target` needs and this CPU does not have."""
    if target.machine and target.machine != MACHINE:
        return [target.machine]
    return [f for f in target.features if not __cpu_features__.get(_NUMPY_NAMES.get(f, f.upper()))]


def runnable_targets() -> list[str]:
    """Best first."""
    return [name for name, target in TARGETS.items() if not lacking(target)]


def find_target(name: str) -> Target:
    word = name.lower().replace("-", "_")
    if word == NATIVE:
        return TARGETS[runnable_targets()[0]]
    if word not in TARGETS:
        raise BuildError(f"there is no target '{name}'; {suggestion(name, [NATIVE, *TARGETS])}")
    return TARGETS[word]
