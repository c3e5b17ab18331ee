"""Compiled files, kept on disk.

An entry is a folder named for what it was made from. It holds one file, named for its own
content, so damage shows. Files arrive by renaming, so there are no locks for a killed build to
leave behind.
"""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ..errors import BuildError
from ..runtime.library import digest, is_whole

_ENTRY = re.compile(r"(\w+)-[0-9a-f]{32}(\.\w+)")
_REMEDY = "set CONVGEN_CACHE to a writable folder of your own"


@dataclass(frozen=True)
class Entry:
    path: Path
    name: str
    suffix: str
    size_bytes: int
    modified: float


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


def find(recipe: str, name: str, suffix: str) -> Path | None:
    with reporting_disk_errors():
        return next(filter(is_whole, _entry(recipe, name, suffix).glob(f"*{suffix}")), None)


def fetch(recipe: str, name: str, suffix: str, make: Callable[[Path, str], None]) -> Path:
    """The file that `recipe` describes. If it is absent, `make(folder, file_name)` writes it."""
    if found := find(recipe, name, suffix):
        return found
    entry = _entry(recipe, name, suffix)
    with reporting_disk_errors():
        entry.mkdir(0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry) as scratch:
            made = Path(scratch, f"output{suffix}")
            try:
                make(made.parent, made.name)
            except BuildError as error:
                if not any(made.parent.glob("*.c")):
                    raise
                kept = shutil.copytree(scratch, entry / "failed", dirs_exist_ok=True)
                raise BuildError(f"{error}\nThe C is kept in {kept}") from None
            return made.replace(entry / (digest(made.read_bytes()) + suffix))


def entries() -> list[Entry]:
    """Newest first."""
    found = []
    with reporting_disk_errors():
        for path in folder().iterdir():
            if match := _ENTRY.fullmatch(path.name):
                size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
                found.append(Entry(path, match[1], match[2], size, path.stat().st_mtime))
    return sorted(found, key=lambda entry: -entry.modified)


def clear() -> list[Entry]:
    removed = entries()
    with reporting_disk_errors():
        for entry in removed:
            shutil.rmtree(entry.path)
    return removed


@contextmanager
def reporting_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BuildError(f"can't use the cache: {error}; free some space, or {_REMEDY}") from None


def _entry(recipe: str, name: str, suffix: str) -> Path:
    return folder() / f"{name[:64]}-{digest(recipe.encode())}{suffix}"
