"""Works on several files or frames at once, so that decoding, the kernel and encoding overlap."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")
_MOST_WORKERS = 8  # as each holds whole images; further CPUs go to the kernel's own threads


class Team(NamedTuple):
    workers: int  # each takes a file or a frame through all its steps
    threads: int  # of each one's kernel


def team_for(cpus: int, count: int | None) -> Team:
    """For this many things, if that is known. Workers never wait for each other, as threads do."""
    workers = min(cpus, _MOST_WORKERS, count or _MOST_WORKERS)
    return Team(workers, -(-cpus // workers))


def in_order(function: Callable[[_T], _R], items: Iterable[_T], workers: int) -> Generator[_R]:
    """As `map`, on other threads. It works only a little ahead, so memory stays bounded."""
    pool, pending = ThreadPoolExecutor(workers), deque[Future[_R]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(items: Iterator[_T]) -> Generator[_T]:
    """The same items, none of which is None, made on another thread."""
    with closing(in_order(lambda _: next(items, None), repeat(None), workers=1)) as made:
        while (item := next(made)) is not None:
            yield item
