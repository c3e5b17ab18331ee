"""convgen cache."""

import time
from collections.abc import Sequence

from typer import Typer

from ..toolchain import cache
from .console import print_table, report

_KINDS = {".so": "module", ".o": "object file", ".test": "test program", ".library": "for bench"}

app = Typer(help="List or clear the cache of compiled kernels.", no_args_is_help=True)


@app.command("list")
def list_entries() -> None:
    """Show what is cached, the latest to be used first."""
    entries = cache.entries()
    rows = [
        (
            entry.name,
            _KINDS.get(entry.suffix, entry.suffix),
            f"{entry.size_bytes / 1000:,.0f} kB",
            time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used)),
        )
        for entry in entries
    ]
    if rows:
        print_table("", ("name", "kind", "size", "used"), rows)
    report(f"{_total(entries)} in {cache.folder()}, of at most {cache.limit_bytes() / 1e6:,g} MB")


@app.command()
def clear() -> None:
    """Remove all that is not in use. Built modules and loaded kernels do not need it."""
    report(f"removed {_total(cache.clear())} from {cache.folder()}")


def _total(entries: Sequence[cache.Entry]) -> str:
    megabytes = sum(entry.size_bytes for entry in entries) / 1e6
    return f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'} ({megabytes:.1f} MB)"
