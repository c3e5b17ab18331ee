"""The user's C compiler."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import BuildError
from . import cache as store

FLAGS = ("-O2", "-std=c11", "-ffp-contract=off", "-fPIC", "-fvisibility=hidden", "-pipe")
OPENMP = "-fopenmp"
_OPENMP_PROBE = (
    "#include <omp.h>\nint main(void) { return omp_pause_resource_all(omp_pause_soft); }"
)
_SHOWN_LINES = 30


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str
    flags: tuple[str, ...] = FLAGS

    def with_flags(self, *flags: str) -> "Compiler":
        return Compiler(self.command, self.version, (*self.flags, *flags))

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
        self.run(folder, *flags, *map(str, objects), "-o", output)

    def program(self, name: str, objects: Sequence[Path]) -> Path:
        """A cached executable."""

        def make(folder: Path, output: str) -> None:
            self.link(folder, objects, output)

        return store.fetch(repr((self, objects)), name, ".test", make)

    def run(self, folder: Path, *arguments: str) -> None:
        command = [*self.command, *self.flags, *arguments]
        result = _execute(command, folder)
        if result.returncode:
            lines = result.stdout.splitlines()
            text = "\n".join(lines[:_SHOWN_LINES] + ["..."] * (len(lines) > _SHOWN_LINES))
            if "No space left on device" in result.stdout:
                text += "\nFree some space, or set CONVGEN_CACHE and TMPDIR to another disk."
            raise BuildError(f"the C compiler failed: {shlex.join(command)}\n{text}".strip())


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
def links(compiler: Compiler, program: str = "int main(void) { return 0; }") -> bool:
    """Whether the compiler, with its flags, can build `program`."""
    with store.reporting_disk_errors(), TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text(program + "\n")
        command = [*compiler.command, *compiler.flags, "probe.c", "-o", "probe"]
        return _execute(command, Path(folder)).returncode == 0


def threaded(compiler: Compiler) -> Compiler:
    """With OpenMP, if it has it."""
    candidate = compiler.with_flags(OPENMP)
    return candidate if links(candidate, _OPENMP_PROBE) else compiler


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
