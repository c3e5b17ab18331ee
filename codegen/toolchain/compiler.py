"""The user's C compiler."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import BuildError
from . import cache as store

FLAGS = ("-O2", "-std=c11", "-ffp-contract=off", "-fPIC", "-fvisibility=hidden", "-pipe")
OPENMP = "-fopenmp"
_SHOWN_LINES = 30
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded")
_MISHAP = re.compile(f"{_DISK_FULL.pattern}|Too many open files|memory|signal|Stack dump")
_DISK_REMEDY = "free some space, or set CONVGEN_CACHE and TMPDIR to another disk"


@dataclass(frozen=True)
class Feature:
    """What some compilers lack."""

    flags: tuple[str, ...]
    program: str  # one that needs it
    complaint: str  # a pattern for what a compiler says if it lacks it


_THREADS = Feature(
    flags=(OPENMP,),
    program="#include <omp.h>\nint main(void) { return omp_get_num_procs(); }",
    complaint=r"-fopenmp|omp\.h|(lib|-l)[gi]?omp|omp_get_num_procs",
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str
    flags: tuple[str, ...] = FLAGS
    libraries: tuple[str, ...] = ()

    def with_flags(self, *flags: str) -> "Compiler":
        return replace(self, flags=(*self.flags, *flags))

    def compile(self, source: str, files: Mapping[str, str], *flags: str) -> Path:
        """The cached object file of `source`, which is one of `files`."""

        def make(folder: Path, output: str) -> None:
            self.compile_in(folder, source, files, output, *flags)

        return store.fetch(repr((self, source, files, flags)), Path(source).stem, ".o", make)

    def compile_in(
        self, folder: Path, source: str, files: Mapping[str, str], output: str, *flags: str
    ) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        self.run(folder, *flags, "-c", source, "-o", output)

    def link(self, folder: Path, objects: Sequence[Path], output: str, *flags: str) -> None:
        self.run(folder, *flags, *map(str, objects), *self.libraries, "-o", output)

    def program(self, name: str, objects: Sequence[Path]) -> Path:
        """A cached executable."""

        def make(folder: Path, output: str) -> None:
            self.link(folder, objects, output)

        return store.fetch(repr((self, objects)), name, ".test", make)

    def run(self, folder: Path, *arguments: str) -> None:
        result = _execute([*self.command, *self.flags, *arguments], folder)
        if result.returncode:
            raise _failure(result)


def find_compiler() -> Compiler:
    """The one that CC names, else `cc`."""
    setting = os.environ.get("CC", "").strip()
    try:
        words = [setting] if shutil.which(setting) else shlex.split(setting)
    except ValueError as error:
        raise BuildError(f"can't read CC={setting}: {error}") from None
    program, *arguments = words or [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]
    if not (path := shutil.which(program)):
        raise BuildError(
            f"no C compiler: '{program}' was not found. Install GCC or Clang (Debian: apt install "
            "gcc; macOS: xcode-select --install), or set CC to one"
        )
    return compiler_at(path, *arguments)


def compiler_at(path: str, *arguments: str) -> Compiler:
    return _identified((str(Path(path).absolute()), *arguments), Path(path).stat().st_mtime_ns)


@cache
def _identified(command: tuple[str, ...], modified: int) -> Compiler:
    result = _execute([*command, "--version"])
    if result.returncode:
        raise BuildError(
            f"{shlex.join(command)} does not work as a C compiler; set CC to GCC or Clang\n"
            f"{result.stdout}".strip()
        )
    return Compiler(command, result.stdout)


@cache
def supports(compiler: Compiler, feature: Feature) -> bool:
    """No only if the compiler complains of the feature itself. Any other failure is an error."""
    command = [*compiler.command, *compiler.flags, *feature.flags, "probe.c", "-o", "probe"]
    try:
        with TemporaryDirectory() as folder:
            Path(folder, "probe.c").write_text(feature.program + "\n")
            result = _execute(command, Path(folder))
    except OSError as error:
        cause = "the disk is full" if _DISK_FULL.search(str(error)) else "can't use TMPDIR"
        raise BuildError(f"{cause}: {error}; {_DISK_REMEDY}") from None
    if not result.returncode:
        return True
    # A tool that crashes, or runs short of something, may name the flag or library too.
    if re.search(feature.complaint, result.stdout) and not _MISHAP.search(result.stdout):
        return False
    raise _failure(result)


def threaded(compiler: Compiler) -> Compiler:
    """With OpenMP, if it has it."""
    return compiler.with_flags(*_THREADS.flags) if supports(compiler, _THREADS) else compiler


def _failure(result: subprocess.CompletedProcess[str]) -> BuildError:
    lines = result.stdout.splitlines()
    text = "\n".join(lines[:_SHOWN_LINES] + ["..."] * (len(lines) > _SHOWN_LINES))
    cause = f"the disk is full; {_DISK_REMEDY}\n" if _DISK_FULL.search(result.stdout) else ""
    return BuildError(f"{cause}the C compiler failed: {shlex.join(result.args)}\n{text}".strip())


def _execute(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise BuildError(f"can't run {command[0]}: {error.strerror}; set CC to another") from None
