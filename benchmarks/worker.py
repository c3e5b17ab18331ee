"""A contender's own process. It is stopped between requests, as idle thread pools spin."""

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar
from unittest.mock import patch

Result = TypeVar("Result")

_QUIET = {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
# Freed memory stays mapped, so that nobody pays page faults for a fresh output.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
_AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-ICL",
}


class WorkerError(Exception):
    pass


def timing_environment(target: str) -> dict[str, str]:
    return _KEEP_MEMORY | (_AVX2_ONLY if target == "avx2" else {})


class Worker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        with patch.dict(os.environ, _QUIET | dict(environment)):
            self._process.start()
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.join()

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def run(self, function: Callable[..., Result], *arguments: object) -> Result:
        self._signal(signal.SIGCONT)
        try:
            self._connection.send((function, arguments))
            failure, value = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise WorkerError(f"its process ended with status {self._process.exitcode}") from None
        self._signal(signal.SIGSTOP)
        if failure:
            raise WorkerError(failure)
        result: Result = value
        return result

    def _signal(self, number: int) -> None:
        if self._process.pid and self.alive:
            os.kill(self._process.pid, number)


def _serve(connection: Connection) -> None:
    os.setpgid(0, 0)  # a stopped process in a group of its own is hung up on if its parent dies
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # some peers chatter
    while True:
        reply: tuple[str | None, Any]
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        try:
            reply = None, function(*arguments)
        except Exception as error:
            reply = "".join(traceback.format_exception_only(error)).strip(), None
        connection.send(reply)
