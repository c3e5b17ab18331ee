"""Loads a kernel's extension module."""

import hashlib
import sys
from functools import cache
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from typing import Any

from . import forks

MODULE_NAME = "_convgen_extension"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def is_whole(path: Path) -> bool:
    """Whether a file matches the digest that it is named by. Loading a cut one would crash."""
    try:
        return digest(path.read_bytes()) == path.name.partition(".")[0]
    except OSError:
        return False


@cache
def load(path: Path, name: str) -> Any:
    """The module, with its `ffi` and `lib`. It stays loaded, as unloading libgomp crashes."""
    if not is_whole(path):
        raise ImportError(f"{path} is missing or damaged; build {name} again")
    stranded = forks.stranded_thread()  # before this kernel brings in libgomp
    loader = ExtensionFileLoader(MODULE_NAME, str(path))
    try:
        module = loader.create_module(ModuleSpec(MODULE_NAME, loader, origin=str(path)))
    except ImportError as error:
        raise ImportError(f"{name} can't be loaded on this machine: {error}") from None
    # Every kernel's extension has this name, so none may keep it.
    for alias in (MODULE_NAME, f"{MODULE_NAME}.lib"):
        sys.modules.pop(alias, None)
    if lacking := module.lib.cg_entry_missing_instructions():
        raise ImportError(
            f"{name} needs {module.ffi.string(lacking).decode()}, and this CPU lacks some of them; "
            "build it again here, or with another --target"
        )
    forks.prepare(module.lib, stranded)
    return module
