"""Lets Ctrl-C end a long run at once, with no half-written file."""

import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

from ..files import abandon_drafts

_T = TypeVar("_T")
_R = TypeVar("_R")
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_WAKE_SECONDS = 0.1  # a signal may go to another thread, and only the main one acts on it


def stoppable(display: AbstractContextManager[_T], work: Callable[[_T], _R]) -> _R:
    """Calls `work` inside `display`, with what that gives. A signal to stop ends the process.

    A kernel or an encoder may take many seconds to return to Python, so `work` runs on another
    thread, and that is not waited for.
    """
    received: list[int] = []
    before = {
        stop: signal.signal(stop, lambda number, _: received.append(number))
        for stop in _STOPS
        if signal.getsignal(stop) != signal.SIG_IGN  # as under nohup
    }
    pool = ThreadPoolExecutor(1)
    try:
        with display as shown:
            done = pool.submit(work, shown)
            while not (received or wait([done], _WAKE_SECONDS).done):
                pass
    finally:
        if received:
            abandon_drafts()
            with suppress(OSError):  # the terminal may be gone
                sys.stdout.flush()
            os._exit(128 + received[0])
        for stop, handler in before.items():
            signal.signal(stop, handler)
        pool.shutdown()
    return done.result()
