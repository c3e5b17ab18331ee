"""Builds a kernel's C into a cffi extension module."""

import io
import os
import re
import sys
import sysconfig
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..errors import BuildError
from ..graph import Graph, signature
from ..runtime import library
from ..runtime.signature import Signature
from ..sources import Sources
from ..targets import Target
from . import cache as store
from . import host
from .compiler import OPENMP, Compiler, find_compiler, threaded
from .objects import host_sources, kernel_object

SUFFIX = ".so"
_SOURCE_SUFFIXES = (".py", ".j2", ".h", ".c")
_LINK_FLAGS = (
    ("-bundle", "-undefined", "dynamic_lookup") if sys.platform == "darwin" else ("-shared",)
)


def find_extension(graph: Graph, targets: Sequence[Target]) -> Path | None:
    """The extension's file, if the cache has it. That takes neither a plan nor C."""
    base = find_compiler()
    if found := store.find(_recipe(graph, targets, base.with_flags(OPENMP)), graph.name, SUFFIX):
        return found
    if threaded(base) != base:
        return None
    warnings.warn(
        f"{base.command[0]} has no OpenMP, so kernels run on one thread; install it (Debian's "
        "Clang: apt install libomp-dev), or set CC to GCC",
        RuntimeWarning,
        stacklevel=4,
    )
    return store.find(_recipe(graph, targets, base), graph.name, SUFFIX)


def build_extension(graph: Graph, targets: Sequence[Target], sources: Sources) -> Path:
    """Compiles `sources`, which are the C of `graph` for `targets`, into the cache."""
    compiler, calls = threaded(find_compiler()), module_signature(graph, targets)

    def make(folder: Path, output: str) -> None:
        with ThreadPoolExecutor(1) as pool:
            glue = pool.submit(_glue_object, compiler)
            kernel = kernel_object(compiler, calls, sources)
            compiler.link(folder, [kernel, glue.result()], output, *_LINK_FLAGS)

    return store.fetch(_recipe(graph, targets, compiler), graph.name, SUFFIX, make)


def load_extension(path: Path, name: str) -> Any:
    try:
        return library.load(Path(path), name)  # it keeps its argument, which must hold no lock
    except ImportError as error:
        raise BuildError(str(error)) from None


def module_signature(graph: Graph, targets: Sequence[Target]) -> Signature:
    """A module holds the targets of one architecture, which is this machine's."""
    if not (held := host.buildable(targets)):
        raise BuildError(
            f"a module for {', '.join(target.name for target in targets)} must be built on an "
            f"{targets[0].machine} machine; here, `convgen generate` writes its C and "
            "`convgen verify` emulates it"
        )
    return signature(graph, *(target.name for target in held))


def _recipe(graph: Graph, targets: Sequence[Target], compiler: Compiler) -> str:
    return repr((graph, *targets, compiler, _OWN_DIGEST, sysconfig.get_platform(), sys.abiflags))


def _glue_object(compiler: Compiler) -> Path:
    import cffi
    from cffi.recompiler import make_c_source

    include = Path(sysconfig.get_path("include"))
    sources = host_sources("entry.h", "glue.h", "glue.c")

    def make(folder: Path, output: str) -> None:
        if not (include / "Python.h").exists():
            raise BuildError(
                f"Python's headers are missing from {include}; install them (Debian: apt install "
                "python3-dev; Fedora: dnf install python3-devel)"
            )
        ffi = cffi.FFI()
        ffi.cdef(re.sub("#include.*", "", sources["entry.h"] + sources["glue.h"]))
        text = io.StringIO()
        make_c_source(ffi, library.MODULE_NAME, '#include "glue.c"', text)  # emit_c_code prints
        compiler.compile_in(
            folder, "module.c", sources | {"module.c": text.getvalue()}, output, f"-I{include}"
        )

    return store.fetch(repr((compiler, sources, include, cffi.__version__)), "glue", ".o", make)


def _own_digest() -> str:
    """Of convgen's code and templates: with a graph and its targets, they determine the C."""
    paths: list[Path] = []
    for root in (Path(__file__).parent.parent, str(files("convgen.templates"))):
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            paths += (Path(folder, n) for n in sorted(names) if n.endswith(_SOURCE_SUFFIXES))
    return library.digest(b"\0".join(map(Path.read_bytes, paths)))


# On import, so that it is of the planner that runs, even if convgen is upgraded meanwhile.
_OWN_DIGEST = _own_digest()
