"""What commands print. Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

CHECK_FAILED = 1
BAD_INPUT = 2


def complain(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)


def note(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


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
