"""A kernel's output folder: what belongs in it, how it differs from that, and writing it.

Users may keep files of their own there. Those that convgen wrote are known by their first line.
"""

import difflib
import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import BuildError
from ..files import write_files
from ..graph import Graph
from ..runtime.library import is_whole
from ..runtime.weights import Array, missing, struct_bytes
from ..sources import Sources, targets_in_banner
from ..targets import TARGETS
from .module import ENTRY, PAYLOAD, WEIGHTS_FILE


def c_files(graph: Graph, sources: Sources, arrays: Mapping[str, Array]) -> dict[str, bytes]:
    """The C and, where the spec gives all the weights, the struct that holds them."""
    files = {name: text.encode() for name, text in sources.items()}
    if graph.weights and not missing(graph.weights, arrays):
        files[f"{graph.name}.weights"] = struct_bytes(graph.weights, arrays)
    return files


def recorded_targets(folder: Path) -> tuple[str, ...]:
    """Those that the C in `folder` was generated for."""
    paths = (folder / f"{folder.name}.c", *sorted(folder.glob("*.h")))
    return next(filter(None, map(_banner_targets, paths)), ())


def targets_to_keep(folder: Path) -> tuple[str, ...]:
    """The recorded targets, which must be ones that this version has."""
    targets = recorded_targets(folder)
    if unknown := [target for target in targets if target not in TARGETS]:
        raise BuildError(
            f"{folder} is for {', '.join(unknown)}, which this version of convgen does not know; "
            "upgrade it, or name a --target"
        )
    return targets


def read_sources(folder: Path) -> Sources:
    """The C that is in `folder` now, by file name."""
    paths = [folder / f"{folder.name}.c", *sorted(folder.glob("*.h"))]
    if not paths[0].is_file():
        raise BuildError(f"{paths[0]} is missing; `convgen generate` writes it")
    return {path.name: path.read_text("utf-8", errors="replace") for path in paths}


def differences(folder: Path, files: Mapping[str, bytes]) -> Iterator[str]:
    """A report on each file that is changed, missing or left over."""
    for name, content in files.items():
        path = folder / name
        if not path.is_file():
            yield f"missing: {path}"
        elif path.suffix == ".weights":
            if path.read_bytes() != content:
                yield f"changed: {path}"
        else:
            found = path.read_text("utf-8", errors="replace").splitlines()
            wanted = content.decode().splitlines()
            if found != wanted:
                diff = difflib.unified_diff(found, wanted, str(path), "generated", lineterm="")
                yield "\n".join([f"changed: {path}", *diff])
    yield from (f"left over: {path}" for path in left_over(folder, files))


def left_over(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    return [
        path
        for path in sorted(folder.glob("*"))
        if path.name not in files
        and (
            path.name == f"{folder.name}.weights"
            or (path.suffix in (".c", ".h") and _banner_targets(path))
        )
    ]


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes `files`, then removes the headers and the module that they replace."""
    with _locked(folder):
        _refuse_to_replace_users_files(folder, files)
        write_files({folder / name: content for name, content in files.items()})
        for path in left_over(folder, files):
            if path.match("convgen-*.h"):  # any other may be the user's copy
                path.unlink()
        if ENTRY in files:
            # Python takes a file of the same size and second for the same file.
            _remove_bytecode(folder / ENTRY)
            current = {Path(name).parent.name for name in files}
            for path in folder.iterdir():
                if PAYLOAD.fullmatch(path.name) and path.name not in current:
                    _remove_payload(path)


def _refuse_to_replace_users_files(folder: Path, files: Mapping[str, bytes]) -> None:
    # Among generated files, one without its banner is a damaged one.
    names = [ENTRY] if recorded_targets(folder) else [n for n in files if "/" not in n and files[n]]
    for path in (folder / name for name in names if name in files):
        if path.exists() and not _banner_targets(path):
            raise BuildError(f"convgen did not write {path}; move it, or choose another -o")


def _remove_payload(payload: Path) -> None:
    for path in list(payload.glob("*")):
        if path.name == WEIGHTS_FILE or _banner_targets(path) or is_whole(path):
            path.unlink()
            _remove_bytecode(path)
    for emptied in (payload / "__pycache__", payload):
        with suppress(OSError):
            emptied.rmdir()


def _remove_bytecode(source: Path) -> None:
    for path in source.parent.glob(f"__pycache__/{source.stem}.*.pyc"):
        path.unlink()


def _banner_targets(path: Path) -> tuple[str, ...]:
    if not path.is_file():
        return ()
    with path.open("rb") as file:
        return targets_in_banner(file.readline(200).decode("latin-1"))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One writer at a time. The system releases the lock of a process that is killed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise BuildError(f"can't make {folder}: {error.strerror}; choose another -o") from None
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
