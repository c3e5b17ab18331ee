"""Builds a kernel into a test program, and emulates the instructions that this CPU lacks."""

import shutil
from enum import StrEnum
from pathlib import Path

from ..errors import BuildError
from ..runtime.signature import Signature
from ..sources import Sources, held_targets, only_target
from ..targets import TARGETS, Target
from . import host, software
from .compiler import Compiler, Feature, compiler_at, find_compiler, supports, threaded
from .objects import host_sources, kernel_object

_SANITIZERS = Feature(
    flags=("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"),
    program="int main(void) { return 0; }",
    complaint=r"sanitize|(lib|-l|\.)(a|ub)san",
)
# AddressSanitizer does not work under QEMU; the harness's inaccessible pages stand in for it.
_QEMU_SANITIZERS = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")


class Emulation(StrEnum):
    """Each is the words that follow the target's name in a report."""

    NONE = ""
    SOFTWARE = " in software"
    QEMU = " under QEMU"


def emulation(target: Target, forced: bool = False) -> Emulation:
    """`forced` acts as if this CPU lacked the target's instructions."""
    if not (host.lacking(target) or (forced and target.machine)):
        return Emulation.NONE
    return Emulation.SOFTWARE if software.covers(target) else Emulation.QEMU


def build_program(
    signature: Signature,
    sources: Sources,
    target: Target,
    sanitize: bool,
    emulate: bool = False,
) -> list[str | Path]:
    """The command that runs templates/host/harness.c, linked with the kernel's `target`."""
    how, name = emulation(target, emulate), signature.name
    held = [TARGETS[each] for each in held_targets(name, sources) if each in TARGETS]
    # The best target hides the others. It is itself checked as it ships, with them beside it.
    if how is not Emulation.NONE or host.buildable(held)[:1] != [target]:
        sources = only_target(name, sources, target.name)
    if how is Emulation.QEMU:
        emulator, compiler = _foreign_tools(target)
        compiler = compiler.with_flags("-static", *(_QEMU_SANITIZERS if sanitize else ()))
    else:
        emulator, compiler = [], _sanitizing(find_compiler()) if sanitize else find_compiler()
    compiler = threaded(compiler)
    harness = compiler.compile("harness.c", host_sources("entry.h", "harness.c"))
    if how is Emulation.SOFTWARE:
        compiler, sources = software.compiler_for(compiler), software.rewritten(sources)
    program = compiler.program(name, [kernel_object(compiler, signature, sources), harness])
    return [*emulator, program]  # the path itself keeps the program in the cache


def _sanitizing(compiler: Compiler) -> Compiler:
    if not supports(compiler, _SANITIZERS):
        raise BuildError(
            f"{compiler.command[0]} can't link the sanitizers; install them (Debian: they come "
            "with gcc, and for Clang in libclang-rt-dev), or set CC to another compiler"
        )
    # -O1 leaves them more accesses to check than -O2 does, and compiles in half the time.
    return compiler.with_flags("-O1", *_SANITIZERS.flags, "-DCG_ADDRESS_SANITIZER")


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
            f"emulating {target.name} needs {' and '.join(absent)}. "
            f"On Debian or Ubuntu: apt install {' '.join(packages[tool] for tool in absent)}"
        )
    compiler = compiler_at(paths[gcc]) if gcc in paths else find_compiler()
    return [paths[qemu], "-cpu", "max"], compiler
