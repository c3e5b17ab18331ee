"""Runs a kernel in a process of its own, so that a crash is a finding."""

import math
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from io import BufferedRandom
from pathlib import Path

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
    rows: tuple[float, float] | None = None  # where NAME_run_rows starts and ends, from 0 to 1

    def __str__(self) -> str:
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        text = f"on {threads}, with {'padded' if self.row_padding else 'dense'} rows"
        return text + (", for a range of the output" if self.rows else "")

    def row_range(self, height: int) -> range:
        first, end = self.rows or (0, 1)
        return range(int(first * height), math.ceil(end * height))

    def fill_other_rows(self, actual: Array, whole: Array, layout: str, first_shape: Shape) -> None:
        """Gives the rows that a run was to leave alone, if it did, those of a whole run.

        In a volume they are slices.
        """
        axis, noun = (layout.index("D"), "slices") if "D" in layout else (layout.index("H"), "rows")
        first_height = first_shape[axis]
        rows = self.row_range(first_height)
        first, end = (row * whole.shape[axis] // first_height for row in (rows.start, rows.stop))
        poison = np.full(actual.itemsize, self.poison, np.uint8).view(f"u{actual.itemsize}")
        for outside in (slice(first), slice(end, None)):
            index = (slice(None),) * axis + (outside,)
            if (actual[index].view(poison.dtype) != poison).any():
                raise Failure(f"the kernel wrote outside {noun} {first} to {end - 1}")
            actual[index] = whole[index]


# As floats, the first poison is NaN and the others are huge. An output that is never written
# differs from one run to the next.
CONDITIONS = (
    Conditions(threads=1, row_padding=0, poison=0xFF, offset=-1),
    Conditions(threads=2, row_padding=0, poison=0x7E, offset=0),
    Conditions(threads=3, row_padding=5, poison=0xFB, offset=16),
    Conditions(threads=2, row_padding=0, poison=0xFB, offset=-1, rows=(0.37, 0.71)),
)


@dataclass(frozen=True)
class _Rows:
    """A tensor in memory, with no padding after its last row."""

    shape: Shape
    dtype: np.dtype[np.generic]
    layout: str
    padding: int

    @property
    def width_axis(self) -> int:
        """A flat tensor has a row for each image."""
        return self.layout.index("W" if "W" in self.layout else "C")

    def extents(self, axes: str) -> list[int]:
        sizes = dict(zip(self.layout, self.shape, strict=True))
        return [sizes.get(axis, 1) for axis in axes]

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
        file.readinto(rows.reshape(-1)[: self.total_bytes].data)
        if (rows[:, self.row_bytes :] != poison).any():
            raise Failure("the kernel wrote between the output's rows")
        return self._values(rows)

    def _values(self, rows: Array) -> Array:
        return rows[:, : self.row_bytes].view(self.dtype).reshape(self.shape)


def run(
    command: Sequence[str | Path],
    signature: Signature,
    weights: bytes,
    inputs: Sequence[Array],
    output_shapes: Sequence[Shape],
    conditions: Conditions,
    seconds: float,
) -> list[Array]:
    input_shapes = [x.shape for x in inputs]
    ports = [
        _Rows(shape, np.dtype(port.dtype), port.layout, conditions.row_padding)
        for port, shape in zip(
            (*signature.inputs, *signature.outputs), (*input_shapes, *output_shapes), strict=True
        )
    ]
    sources, results = ports[: len(inputs)], ports[len(inputs) :]
    sizes = [size for y in results for size in y.extents(signature.spatial_axes)]
    rows, extents = conditions.row_range(sizes[0]), signature.extents(input_shapes)
    arguments = (
        conditions.threads,
        conditions.poison,
        conditions.offset,
        len(weights),
        *((rows.start, len(rows)) if conditions.rows else (0, -1)),
        *(len(sources), len(results), len(extents), len(sizes)),
        *extents,
        *sizes,
        *(port.total_bytes for port in ports),
        *(port.pitch if port.padding else 0 for port in ports),
    )
    # Files, where pipes would hold further copies of all tensors.
    with tempfile.TemporaryFile() as sent, tempfile.TemporaryFile() as received:
        sent.write(weights)
        for source, x in zip(sources, inputs, strict=True):
            source.write(sent, x, conditions.poison)
        sent.seek(0)
        _execute([*command, *map(str, arguments)], signature, sent, received, seconds)
        received.seek(0)
        return [result.read(received, conditions.poison) for result in results]


def _execute(
    command: Sequence[str | Path],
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
            f"{signature.targets[0]} needs {report}, which neither this CPU nor its QEMU has; "
            "verify it on a CPU that does"
        )
    if process.returncode < 0:
        cause = signal.Signals(-process.returncode)
        raise Failure(f"the kernel crashed ({cause.name}): {_SIGNALS.get(cause, report)}")
    if process.returncode:
        raise Failure(report)
