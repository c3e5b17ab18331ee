"""Runs a kernel in a process of its own, so that a crash is a finding."""

import math
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from io import BufferedRandom

import numpy as np

from ..errors import BuildError, Error
from ..runtime.signature import Shape, Signature
from ..runtime.weights import Array

_WRONG_CPU = 77
_REPORT_LINES = 12
_SIGNALS = {
    signal.SIGSEGV: "it read or wrote outside its buffers",
    signal.SIGBUS: "it read or wrote outside its buffers",
    signal.SIGILL: "an illegal instruction, or undefined behaviour that a sanitizer trapped",
    signal.SIGTRAP: "undefined behaviour that a sanitizer trapped",
}


class Failure(Error):
    """A kernel did something that it must not."""


@dataclass(frozen=True)
class Conditions:
    threads: int
    row_padding: int  # elements between rows
    poison: int  # the byte in everything that the kernel may not rely on
    offset: int  # bytes from an inaccessible page to each buffer; -1: each ends at one

    def __str__(self) -> str:
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        return f"on {threads}, with {'padded' if self.row_padding else 'dense'} rows"


# As floats, the first poison is NaN and the others are huge. An output that is never written
# differs from one run to the next.
CONDITIONS = (
    Conditions(threads=1, row_padding=0, poison=0xFF, offset=-1),
    Conditions(threads=2, row_padding=0, poison=0x7E, offset=0),
    Conditions(threads=3, row_padding=5, poison=0xFB, offset=16),
)


@dataclass(frozen=True)
class _Rows:
    """A tensor in memory, with no padding after its last row."""

    shape: Shape
    dtype: np.dtype[np.generic]
    width_axis: int
    padding: int

    @property
    def count(self) -> int:
        return math.prod(self.shape[: self.width_axis])

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[self.width_axis :]) * self.dtype.itemsize

    @property
    def pitch(self) -> int:
        return self.row_bytes + self.padding * self.dtype.itemsize

    @property
    def total_bytes(self) -> int:
        return (self.count - 1) * self.pitch + self.row_bytes if self.count else 0

    def write(self, file: BufferedRandom, x: Array, poison: int) -> None:
        rows = np.full((self.count, self.pitch), poison, np.uint8)
        self._values(rows)[...] = x
        file.write(rows.reshape(-1)[: self.total_bytes].data)

    def read(self, file: BufferedRandom, poison: int) -> Array:
        rows = np.full((self.count, self.pitch), poison, np.uint8)
        file.readinto(rows.reshape(-1).data)
        if (rows[:, self.row_bytes :] != poison).any():
            raise Failure("the kernel wrote between the output's rows")
        return self._values(rows)

    def _values(self, rows: Array) -> Array:
        return rows[:, : self.row_bytes].view(self.dtype).reshape(self.shape)


def run(
    command: Sequence[str],
    signature: Signature,
    weights: bytes,
    x: Array,
    output_shape: Shape,
    conditions: Conditions,
    seconds: float,
) -> Array:
    width_axis, padding = signature.layout.index("W"), conditions.row_padding
    source = _Rows(x.shape, x.dtype, width_axis, padding)
    result = _Rows(output_shape, np.dtype(signature.output_dtype), width_axis, padding)
    arguments = (
        *signature.extents(x.shape),
        *output_shape[width_axis - 1 : width_axis + 1],
        conditions.threads,
        *(rows.pitch if padding else 0 for rows in (source, result)),
        len(weights),
        source.total_bytes,
        result.total_bytes,
        conditions.poison,
        conditions.offset,
    )
    # Files, where pipes would hold further copies of both tensors.
    with tempfile.TemporaryFile() as sent, tempfile.TemporaryFile() as received:
        sent.write(weights)
        source.write(sent, x, conditions.poison)
        sent.seek(0)
        _execute([*command, *map(str, arguments)], signature, sent, received, seconds)
        received.seek(0)
        return result.read(received, conditions.poison)


def _execute(
    command: Sequence[str],
    signature: Signature,
    sent: BufferedRandom,
    received: BufferedRandom,
    seconds: float,
) -> None:
    try:
        process = subprocess.run(
            command,
            stdin=sent,
            stdout=received,
            stderr=subprocess.PIPE,
            env=os.environ | {"OMP_WAIT_POLICY": "passive"},  # threads may outnumber the CPUs
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise Failure(
            f"the kernel did not finish in {seconds:g} s; if it is only slow, raise --timeout"
        ) from None
    except OSError as error:
        raise BuildError(
            f"can't run {command[0]}: {error.strerror}; set CONVGEN_CACHE to a folder whose "
            "programs may run"
        ) from None
    report = "\n".join(process.stderr.decode(errors="replace").strip().splitlines()[:_REPORT_LINES])
    if process.returncode == _WRONG_CPU:
        raise BuildError(
            f"{signature.target} needs {report}, which neither this CPU nor its QEMU has; "
            "verify it on a CPU that does"
        )
    if process.returncode < 0:
        cause = signal.Signals(-process.returncode)
        raise Failure(f"the kernel crashed ({cause.name}): {_SIGNALS.get(cause, report)}")
    if process.returncode:
        raise Failure(report)
