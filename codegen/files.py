"""Writes files so that none is ever seen half-written, and reads pipes as files."""

import filecmp
import os
import re
import secrets
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from .errors import Error

_BLOCK_BYTES = 4096
_PRIVATE = 0o600
_drafts: set[Path] = set()  # that any thread is filling
_drafting = threading.Lock()


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Writes all under other names, then renames them in order. Skips unchanged files."""
    with ExitStack() as stack:
        drafts = {}
        for path, content in contents.items():
            with blamed_on(path):
                if not (path.is_file() and path.read_bytes() == content):
                    drafts[path] = stack.enter_context(_draft_beside(path, ".tmp"))
                    drafts[path].write_bytes(content)
        _replace_all(drafts)


def write_file(path: Path, content: bytes) -> None:
    """For a path that the user named, which may be a link, a pipe or a device."""
    with drafted({path: ""}) as drafts, blamed_on(path):
        drafts[path].write_bytes(content)


@contextmanager
def drafted(suffixes: Mapping[Path, str]) -> Iterator[dict[Path, Path]]:
    """A file to fill for each path: a file, a link, a pipe or a device.

    None goes to its path until all are whole. Streams go first, as they can't be taken back.
    """
    drafts, places = {}, {}
    with ExitStack() as stack:
        for path, suffix in suffixes.items():
            if not _is_stream(path):
                places[path] = Path(os.path.realpath(path)) if path.is_symlink() else path
            with blamed_on(path):
                drafts[path] = stack.enter_context(
                    _draft_beside(places[path], suffix or ".tmp")
                    if path in places
                    else _temporary_draft(suffix)
                )
        yield drafts
        for path, draft in drafts.items():
            with blamed_on(path):
                _check_room(draft)
        for path in (path for path in drafts if path not in places):
            with blamed_on(path), drafts[path].open("rb") as draft_file, path.open("ab") as stream:
                shutil.copyfileobj(draft_file, stream)
        _replace_all({place: drafts[path] for path, place in places.items()})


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
    with _temporary_draft(path.suffix) as copy:
        with path.open("rb") as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy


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


def _draft_beside(path: Path, suffix: str) -> AbstractContextManager[Path]:
    if path.is_dir():
        raise Error(f"can't write {path}: it is a folder")
    return _draft(path.parent, suffix, _PRIVATE if path.exists() else 0o666)


def _temporary_draft(suffix: str) -> AbstractContextManager[Path]:
    return _draft(Path(tempfile.gettempdir()), suffix, _PRIVATE)


@contextmanager
def _draft(folder: Path, suffix: str, mode: int) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    draft = _hidden_name(folder, suffix)
    try:
        with _drafting:
            _drafts.add(draft)
            draft.touch(mode, exist_ok=False)
        yield draft
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)


def _hidden_name(folder: Path, suffix: str) -> Path:
    return folder / f".convgen-{secrets.token_hex(8)}{suffix}"


def _replace_all(drafts: Mapping[Path, Path]) -> None:
    """In order. If one fails, the paths before it get back what they held."""
    changed = []
    for path, draft in drafts.items():
        with blamed_on(path):
            if not (path.is_file() and filecmp.cmp(path, draft, shallow=False)):
                changed.append(path)
            if path.exists():
                shutil.copymode(path, draft)  # a private file stays private
    with _drafting, ExitStack() as undoing:  # so Ctrl-C does not come between them either
        for path in changed:
            with blamed_on(path):
                if path != changed[-1]:
                    undoing.enter_context(_restored_on_failure(path))
                drafts[path].replace(path)


@contextmanager
def _restored_on_failure(path: Path) -> Iterator[None]:
    spare, existed = _hidden_name(path.parent, ".tmp"), path.exists()
    try:
        if existed:
            try:
                spare.hardlink_to(path)
            except OSError:  # not every file system has such links
                shutil.copy2(path, spare)
        try:
            yield
        except BaseException:
            with suppress(OSError):  # the first failure is the one to report
                spare.replace(path) if existed else path.unlink()
            raise
    finally:
        spare.unlink(missing_ok=True)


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
