"""Builds a kernel into a test program: for this machine, or for another under QEMU."""

import shutil
from collections.abc import Mapping

from ..errors import BuildError
from ..targets import Target
from . import host
from .compiler import Compiler, compiler_at, find_compiler, links, threaded
from .objects import host_sources, kernel_object

_SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1")
# AddressSanitizer does not work under QEMU; the harness's inaccessible pages stand in for it.
_EMULATED_SANITIZERS = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")


def build_program(
    name: str, sources: Mapping[str, str], target: Target, sanitize: bool
) -> list[str]:
    """The command that runs templates/host/harness.c, linked with the kernel."""
    if host.lacking(target):
        emulator, compiler = _foreign_tools(target)
        compiler = compiler.with_flags("-static", *(_EMULATED_SANITIZERS if sanitize else ()))
    else:
        emulator, compiler = [], _sanitizing(find_compiler()) if sanitize else find_compiler()
    compiler = threaded(compiler)
    objects = [
        kernel_object(compiler, name, sources),
        compiler.compile("harness.c", host_sources("entry.h", "harness.c")),
    ]
    return [*emulator, str(compiler.program(name, objects))]


def _sanitizing(compiler: Compiler) -> Compiler:
    sanitizing = compiler.with_flags(*_SANITIZERS, "-DCG_ADDRESS_SANITIZER")
    if not links(sanitizing):
        raise BuildError(
            f"{compiler.command[0]} can't link the sanitizers; install them (Debian: they come "
            "with gcc, and for Clang in libclang-rt-dev), or set CC to another compiler"
        )
    return sanitizing


def _foreign_tools(target: Target) -> tuple[list[str], Compiler]:
    machine = str(target.machine)
    qemu, gcc = f"qemu-{machine}", f"{machine}-linux-gnu-gcc"
    packages = {qemu: "qemu-user"}
    if machine != host.MACHINE:
        libc = {"aarch64": "arm64", "x86_64": "amd64"}[machine]
        packages[gcc] = f"gcc-{machine.replace('_', '-')}-linux-gnu libc6-dev-{libc}-cross"
    paths = {tool: path for tool in packages if (path := shutil.which(tool))}
    if absent := [tool for tool in packages if tool not in paths]:
        raise BuildError(
            f"this CPU can't run {target.name}, and emulating it needs {' and '.join(absent)}. "
            f"On Debian or Ubuntu: apt install {' '.join(packages[tool] for tool in absent)}"
        )
    compiler = compiler_at(paths[gcc]) if gcc in paths else find_compiler()
    return [paths[qemu], "-cpu", "max"], compiler
