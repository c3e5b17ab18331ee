"""Which targets this machine runs."""

import platform
from collections.abc import Iterable, Sequence

# NumPy has asked both the CPU and the operating system, on every platform that it runs on.
from numpy._core._multiarray_umath import __cpu_features__

from ..errors import BuildError
from ..spec.origin import suggestion
from ..targets import TARGETS, Target

TargetNames = str | Iterable[str]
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


def find_targets(names: TargetNames) -> tuple[Target, ...]:
    """Best first and each once, however they were named."""
    found = {find_target(name) for name in ([names] if isinstance(names, str) else names)}
    if not found:
        raise BuildError(
            f"the list of targets is empty; choose from {NATIVE}, {', '.join(TARGETS)}"
        )
    return tuple(target for target in TARGETS.values() if target in found)


def buildable(targets: Sequence[Target]) -> list[Target]:
    """Those that a module built on this machine holds."""
    return [target for target in targets if target.machine in (None, MACHINE)]


def chosen_target(targets: Sequence[Target]) -> Target:
    """As their C chooses: the best that this CPU runs, else the least of its architecture."""
    candidates = buildable(targets) or targets
    return next((target for target in candidates if not lacking(target)), candidates[-1])


def require_runnable(targets: Sequence[Target]) -> None:
    least = chosen_target(targets)
    if absent := lacking(least):
        raise BuildError(
            f"this CPU can't run {'even ' * (len(targets) > 1)}the target {least.name}, which "
            f"needs {', '.join(absent)}; choose from {', '.join(runnable_targets())}"
        )
