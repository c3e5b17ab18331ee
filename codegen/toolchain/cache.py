"""Compiled files, kept on disk.

An entry is a folder named for what it was made from. It holds one file, named for its own
content, so damage shows. Files arrive by renaming, so builds need not wait for each other.

The folder's date is that of its last use. Whoever uses an entry holds a shared lock on it, and only
one with no lock is removed. The system drops the locks of a process that is killed.
"""

import fcntl
import os
import re
import shutil
import stat
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PosixPath

import platformdirs
from pydantic import ByteSize, TypeAdapter, ValidationError

from ..errors import BuildError
from ..runtime.library import digest, is_whole

_ENTRY = re.compile(r"(\w+)-[0-9a-f]{32}(\.\w+)")
_REMEDY = "set CONVGEN_CACHE to a writable folder of your own"
_DEFAULT_LIMIT = 500_000_000
_FOLDER_ITSELF = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True)
class Entry:
    path: Path
    name: str
    suffix: str
    size_bytes: int
    used: float


class _Held(PosixPath):
    """A path whose entry stays in the cache as long as this object lives. A copy holds nothing."""

    entry: "_Held"  # of a file: its folder, which has the lock


def folder() -> Path:
    """Made on first use. Its files are run, so nobody else may be able to write to it."""
    setting = os.environ.get("CONVGEN_CACHE")
    root = Path(setting or platformdirs.user_cache_dir("convgen")).expanduser().absolute()
    inner = root / "compiled"
    with reporting_disk_errors():
        for path, others in ((root, stat.S_IWOTH), (inner, stat.S_IWGRP | stat.S_IWOTH)):
            path.mkdir(0o700, parents=True, exist_ok=True)
            status = path.stat()
            if status.st_uid not in (0, os.geteuid()) or status.st_mode & others:
                raise BuildError(
                    f"the cache {path} is not private: other users can write to it; "
                    f"run `chmod 700` on it, or {_REMEDY}"
                )
    return inner


def limit_bytes() -> int:
    if not (setting := os.environ.get("CONVGEN_CACHE_SIZE", "").strip()):
        return _DEFAULT_LIMIT
    try:
        return TypeAdapter(ByteSize).validate_python(setting)
    except ValidationError:
        raise BuildError(
            f"can't read CONVGEN_CACHE_SIZE={setting}; write a size, such as 200MB or 2GB"
        ) from None


def find(recipe: str, name: str, suffix: str) -> Path | None:
    """The file stays while the caller keeps the very object that is returned."""
    with reporting_disk_errors():
        entry = _hold(_entry(recipe, name, suffix))
        found = entry and next(filter(is_whole, entry.glob(f"*{suffix}")), None)
        return _within(entry, found.name) if entry and found else None


def fetch(recipe: str, name: str, suffix: str, make: Callable[[Path, str], None]) -> Path:
    """As `find`, but if the file is absent, `make(folder, file_name)` writes it."""
    if found := find(recipe, name, suffix):
        return found
    place, limit = _entry(recipe, name, suffix), limit_bytes()
    with reporting_disk_errors():
        while not (entry := _hold(place)):  # another process may remove it while it is empty
            with suppress(FileExistsError):
                place.mkdir(0o700)
        with tempfile.TemporaryDirectory(dir=place) as scratch:
            made = Path(scratch, f"output{suffix}")
            try:
                make(made.parent, made.name)
            except BuildError as error:
                if not any(made.parent.glob("*.c")):
                    raise
                kept = shutil.copytree(scratch, place / "failed", dirs_exist_ok=True)
                raise BuildError(f"{error}\nThe C is kept in {kept}") from None
            file = _within(entry, digest(made.read_bytes()) + suffix)
            made.replace(file)
    _shrink(limit)
    return file


def entries() -> list[Entry]:
    """The latest to be used comes first."""
    found = []
    with reporting_disk_errors(), os.scandir(folder()) as listing:
        for item in listing:
            if (match := _ENTRY.fullmatch(item.name)) and item.is_dir(follow_symlinks=False):
                with suppress(FileNotFoundError):  # another process has removed it
                    size, used = _size_bytes(item.path), item.stat().st_mtime
                    found.append(Entry(Path(item.path), match[1], match[2], size, used))
    return sorted(found, key=lambda entry: -entry.used)


def clear() -> list[Entry]:
    """Removes all entries that are not in use, and returns them."""
    with reporting_disk_errors():
        return list(filter(_remove, entries()))


@contextmanager
def reporting_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BuildError(f"can't use the cache: {error}; free some space, or {_REMEDY}") from None


def _entry(recipe: str, name: str, suffix: str) -> Path:
    return folder() / f"{name[:64]}-{digest(recipe.encode())}{suffix}"


def _hold(place: Path) -> _Held | None:
    """Locks an entry and marks it as used. None if there is no such entry."""
    try:
        descriptor = os.open(place, _FOLDER_ITSELF)
    except FileNotFoundError:
        return None
    entry = _Held(place)
    weakref.finalize(entry, os.close, descriptor)
    with suppress(OSError):  # where there are no locks, nothing is removed either
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    with suppress(OSError):  # a cache may be read-only
        os.utime(descriptor)
    return entry if _is_at(descriptor, place) else None


def _within(entry: _Held, name: str) -> _Held:
    file = _Held(entry, name)
    file.entry = entry
    return file


def _is_at(descriptor: int, place: Path) -> bool:
    """Whether a folder is still there, after a wait for its lock."""
    try:
        return os.path.samestat(os.fstat(descriptor), place.stat())
    except FileNotFoundError:
        return False


def _size_bytes(path: str) -> int:
    size = 0
    with suppress(FileNotFoundError), os.scandir(path) as listing:  # builds come and go
        for item in listing:
            is_folder = item.is_dir(follow_symlinks=False)
            size += (
                _size_bytes(item.path) if is_folder else item.stat(follow_symlinks=False).st_size
            )
    return size


def _shrink(limit: int) -> None:
    """Removes the entries that were used longest ago, until the rest fit."""
    found = entries()
    excess = sum(entry.size_bytes for entry in found) - limit
    for entry in reversed(found):
        if excess <= 0:
            break
        with suppress(OSError):  # the build has succeeded all the same
            excess -= entry.size_bytes * (_remove(entry) or not entry.path.exists())


def _remove(entry: Entry) -> bool:
    """Unless it is in use, or gone."""
    with suppress(FileNotFoundError, BlockingIOError):
        descriptor = os.open(entry.path, _FOLDER_ITSELF)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _is_at(descriptor, entry.path):
                shutil.rmtree(entry.path)
                return True
        finally:
            os.close(descriptor)
    return False
