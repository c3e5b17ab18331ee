"""Builds a graph into a cffi extension module, and that into a Kernel."""

import io
import os
import re
import sys
import sysconfig
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from pathlib import Path

from ..errors import BuildError
from ..graph import Graph, signature
from ..plan import make_plan
from ..runtime import library
from ..runtime.kernel import Kernel
from ..runtime.weights import Array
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


def open_kernel(graph: Graph, target: str, arrays: Mapping[str, Array]) -> Kernel:
    chosen = host.find_target(target)
    if lacking := host.lacking(chosen):
        raise BuildError(
            f"this CPU can't run the target {chosen.name}, which needs {', '.join(lacking)}; "
            f"choose from {', '.join(host.runnable_targets())}"
        )
    try:
        module = library.load(build_extension(graph, chosen), graph.name)
    except ImportError as error:
        raise BuildError(str(error)) from None
    # `target` as it was asked for, so that `native` is chosen afresh where a pickle arrives.
    return Kernel(
        module, signature(graph, chosen.name), arrays, partial(open_kernel, graph, target)
    )


def build_extension(graph: Graph, target: Target) -> Path:
    """The extension's file in the cache. One that is there already is not even planned."""
    name, base = graph.name, find_compiler()
    if target.machine not in (None, host.MACHINE):
        raise BuildError(
            f"a module for {target.name} must be built on an {target.machine} machine; "
            "here, `convgen generate` writes its C and `convgen verify` emulates it"
        )

    def recipe(compiler: Compiler) -> str:
        return repr((graph, target, compiler, _OWN_DIGEST, sysconfig.get_platform(), sys.abiflags))

    if found := store.find(recipe(base.with_flags(OPENMP)), name, SUFFIX):
        return found
    plan, compiler = make_plan(graph, target), threaded(base)

    def make(folder: Path, output: str) -> None:
        from ..render import render  # Jinja2 takes longer to import than a cached kernel to load

        with ThreadPoolExecutor(1) as pool:
            glue = pool.submit(_glue_object, compiler)
            kernel = kernel_object(compiler, signature(graph, target.name), render(plan))
            compiler.link(folder, [kernel, glue.result()], output, *_LINK_FLAGS)

    path = store.fetch(recipe(compiler), name, SUFFIX, make)
    if compiler == base:
        warnings.warn(
            f"{base.command[0]} has no OpenMP, so kernels run on one thread; install it (Debian's "
            "Clang: apt install libomp-dev), or set CC to GCC",
            RuntimeWarning,
            stacklevel=4,
        )
    return path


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
    """Of convgen's code and templates: with a graph and a target, they determine the C."""
    paths: list[Path] = []
    for root in (Path(__file__).parent.parent, str(files("convgen.templates"))):
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            paths += (Path(folder, n) for n in sorted(names) if n.endswith(_SOURCE_SUFFIXES))
    return library.digest(b"\0".join(map(Path.read_bytes, paths)))


# On import, so that it is of the planner that runs, even if convgen is upgraded meanwhile.
_OWN_DIGEST = _own_digest()
