"""The object files that extensions and test programs are linked from."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from .compiler import Compiler

_ENTRY_POINTS = (
    "missing_instructions",
    "status_text",
    "packed_bytes",
    "pack",
    "output_size",
    "workspace_bytes",
    "run",
)


def kernel_object(compiler: Compiler, name: str, sources: Mapping[str, str]) -> Path:
    """NAME.c, with its entry points renamed to those of templates/host/entry.h."""
    renames = (f"-D{name}_{entry}=cg_entry_{entry}" for entry in _ENTRY_POINTS)
    return compiler.compile(f"{name}.c", sources, *renames)


def host_sources(*names: str) -> dict[str, str]:
    folder = files("convgen.templates") / "host"
    return {name: (folder / name).read_text("utf-8") for name in names}
