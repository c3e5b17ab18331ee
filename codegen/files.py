"""Writes files so that none is ever seen half-written, and reads pipes as files."""

import filecmp
import os
import re
import secrets
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .errors import Error

_BLOCK_BYTES = 4096
_drafts: set[Path] = set()  # that any thread is filling
_drafting = threading.Lock()


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Writes all under other names, then renames them in order. Skips unchanged files."""
    with ExitStack() as drafts:
        for path, content in reversed(list(contents.items())):
            with blamed_on(path):
                if not (path.is_file() and path.read_bytes() == content):
                    drafts.enter_context(_replacing(path, ".tmp")).write_bytes(content)


def write_file(path: Path, content: bytes) -> None:
    """For a path that the user named, which may be a link, a pipe or a device."""
    with drafted({path: ""}) as drafts:
        drafts[path].write_bytes(content)


@contextmanager
def drafted(suffixes: Mapping[Path, str]) -> Iterator[dict[Path, Path]]:
    """A file to fill for each path: a file, a link, a pipe or a device.

    None goes to its path until all are whole. Streams go first, as only they are likely to fail.
    """
    drafts = {}
    with ExitStack() as destinations:
        in_order = sorted(suffixes, key=lambda path: not _is_stream(path))
        for path in reversed(in_order):  # the last to be entered is the first to go
            if _is_stream(path):
                destination = _appending(path, suffixes[path])
            else:
                real = Path(os.path.realpath(path)) if path.is_symlink() else path
                destination = _replacing(real, suffixes[path] or ".tmp")
            drafts[path] = destinations.enter_context(destination)
        yield drafts
        for path, draft in drafts.items():
            with blamed_on(path):
                _check_room(draft)


def abandon_drafts() -> None:
    """For a process that ends without waiting for its threads. None of them gets another draft."""
    _drafting.acquire()
    for draft in _drafts.copy():
        draft.unlink(missing_ok=True)


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """`path`, or a copy of what comes through it if it is a pipe."""
    if not path.is_fifo():
        yield path
        return
    with tempfile.NamedTemporaryFile(suffix=path.suffix) as copy, path.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)


@contextmanager
def utf8_name(path: Path) -> Iterator[str]:
    """For a library that takes no other: `path`, or else a link to it."""
    if not re.search("[\\ud800-\\udfff]", str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, path.name.encode(errors="replace").decode())
        link.symlink_to(path.absolute())
        yield str(link)


def _is_stream(path: Path) -> bool:
    # /dev/stdout may lead to a log, which must not be replaced.
    is_device = path.parent in (Path("/dev"), Path("/dev/fd"))
    return path.exists() and (is_device or not (path.is_file() or path.is_dir()))


@contextmanager
def _replacing(path: Path, suffix: str) -> Iterator[Path]:
    if path.is_dir():
        raise Error(f"can't write {path}: it is a folder")
    draft = path.with_name(f".convgen-{secrets.token_hex(8)}{suffix}")
    with blamed_on(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _drafting:
                _drafts.add(draft)
                draft.touch(0o600 if path.exists() else 0o666)
            yield draft
            if path.exists():
                shutil.copymode(path, draft)  # a private file stays private
            if not (path.is_file() and filecmp.cmp(path, draft, shallow=False)):
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
            _drafts.discard(draft)


@contextmanager
def _appending(path: Path, suffix: str) -> Iterator[Path]:
    with blamed_on(path), tempfile.NamedTemporaryFile(suffix=suffix) as draft:
        yield Path(draft.name)
        with path.open("ab") as stream:
            shutil.copyfileobj(draft, stream)


def _check_room(draft: Path) -> None:
    """C libraries can miss that the disk filled up. It is then still full."""
    with draft.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.write(bytes(_BLOCK_BYTES))
    os.truncate(draft, size)


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason, remedy = error.strerror or error, "free some space, or choose another place"
        raise Error(f"can't write {path}: {reason}; {remedy}") from None
