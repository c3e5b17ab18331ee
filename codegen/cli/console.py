"""What commands print. Results go to standard output, and all else to standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

CHECK_FAILED = 1
BAD_INPUT = 2

_noted: set[str] | None = None  # inside `progress`: the notes so far, less their numbers and paths


def complain(message: str) -> None:
    sys.stderr.write(f"error: {message}\n")  # in one piece, as other threads may write too


def note(message: str) -> None:
    if _noted is not None:
        if (kind := re.sub(r"\S*[\d/.]\S*", "", message)) in _noted:
            return
        _noted.add(kind)
    sys.stderr.write(f"note: {message}\n")


def report(line: str) -> None:
    """At once, so that a log shows how far a long run has got."""
    print(line, flush=True)


@contextmanager
def working(text: str) -> Iterator[None]:
    """Shows a spinner meanwhile, on a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(text)):
        yield


@contextmanager
def progress(text: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Gives a function to call for each of many like things. A terminal shows a bar meanwhile.

    Of their notes, only the first of each kind is shown.
    """
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeRemainingColumn,
    )

    global _noted
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    _noted = set()
    try:
        with bar if sys.stderr.isatty() else nullcontext():
            yield partial(bar.advance, bar.add_task(text, total=total))
    finally:
        _noted = None


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    table = Table(box=box.SIMPLE_HEAD, show_header=any(columns), show_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*row)
    if title:
        console.print(f"\n{title}", style="bold")
    console.print(table)


def shape_text(shape: Iterable[object]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape)
