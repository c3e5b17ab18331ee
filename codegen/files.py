"""Writes files so that none is ever seen half-written."""

import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from .errors import Error


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Writes all under other names, then renames them in order. Skips unchanged files."""
    staged: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if path.is_dir():
                raise Error(f"can't write {path}: it is a folder")
            if path.is_file() and path.read_bytes() == content:
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path] = path.with_name(f".convgen-{secrets.token_hex(8)}.tmp")
            staged[path].touch(0o600 if path.exists() else 0o666)
            staged[path].write_bytes(content)
            if path.exists():
                shutil.copymode(path, staged[path])  # a private file stays private
        for path, temporary in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise Error(
            f"can't write {path}: {error.strerror}; free some space, or choose another place"
        ) from None
    finally:
        for temporary in staged.values():
            if temporary.exists():
                temporary.unlink()


def write_file(path: Path, content: bytes) -> None:
    """For a path that the user named, which may be a link, a pipe or a device."""
    # /dev/stdout may lead to a log, which must not be replaced.
    is_stream = path.parent in (Path("/dev"), Path("/dev/fd"))
    if path.exists() and (is_stream or not (path.is_file() or path.is_dir())):
        with path.open("ab") as stream:
            stream.write(content)
    else:
        write_files({Path(os.path.realpath(path)) if path.is_symlink() else path: content})
