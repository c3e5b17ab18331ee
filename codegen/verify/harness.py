"""Runs a kernel in a process of its own, so that a crash is a finding."""

import math
import os
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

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

    def spread(self, x: Array, poison: int) -> bytes:
        rows = np.full((self.count, self.pitch), poison, np.uint8)
        rows[:, : self.row_bytes] = np.frombuffer(x.tobytes(), np.uint8).reshape(-1, self.row_bytes)
        return rows.reshape(-1)[: self.total_bytes].tobytes()

    def gather(self, memory: bytes, poison: int) -> Array:
        whole = memory.ljust(self.count * self.pitch, bytes([poison]))
        rows = np.frombuffer(whole, np.uint8).reshape(self.count, self.pitch)
        if (rows[:, self.row_bytes :] != poison).any():
            raise Failure("the kernel wrote between the output's rows")
        return rows[:, : self.row_bytes].copy().view(self.dtype).reshape(self.shape)


def run(
    command: Sequence[str],
    signature: Signature,
    weights: bytes,
    x: Array,
    output_shape: Shape,
    conditions: Conditions,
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
    try:
        process = subprocess.run(
            [*command, *map(str, arguments)],
            input=weights + source.spread(x, conditions.poison),
            capture_output=True,
            env=os.environ | {"OMP_WAIT_POLICY": "passive"},  # threads may outnumber the CPUs
        )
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
    return result.gather(process.stdout, conditions.poison)
