"""Each op by itself on one thread, from tiny to ten times the usual size, by each way to call it.

One kernel with named extents serves all sizes.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import yaml

import convgen
from convgen.bench.library import Library, aligned_bytes

from ..case import OURS, Array
from ..race import median_seconds
from ..results import Figure
from ..worker import Worker, timing_environment

if TYPE_CHECKING:
    from .op_cases import OpCase

# How a kernel is called does not depend on its op, so a few stand for all.
_EVERY_WAY = (
    "gelu, 64 of float32 in NCHW",
    "max_pool 3/2, 64 of quint8 in NHWC",
    "norm of groups, 16 of float32 in NCDHW",
    "gaussian, 2 of int16 in NWC",
)
_ROUND_SECONDS = 0.003
_PEER_STEPS, _PEER_ERROR = 3, 1e-3  # SciPy rounds integers down after each axis


@dataclass(frozen=True)
class Sweep:
    name: str
    library: str
    seconds: dict[str, dict[str, float]]  # by size, and then by contender

    def speedup(self, size: str, over: str = "peer") -> float:
        return self.seconds[size][over] / self.seconds[size][OURS]

    @property
    def growth(self) -> float:
        """Beyond the size's, or a copy's if that is more: the caches may not hold the larger."""
        usual, tenfold = self.seconds["usual"], self.seconds["tenfold"]
        return tenfold[OURS] / usual[OURS] / max(10, tenfold["copy"] / usual["copy"])

    def __str__(self) -> str:
        return "; ".join(
            f"{size} {each[OURS] * 1e6:.0f} us, {self.speedup(size):.1f}x, "
            f"{1 / self.speedup(size, 'copy'):.1f} copies"
            for size, each in self.seconds.items()
        )


def prepare(wanted: Callable[[str], bool], target: str) -> None:
    for name in filter(wanted, _names()):
        print(f"Preparing {name}", flush=True)
        spec = _case(name).spec()
        convgen.compile(spec, target)
        if name in _EVERY_WAY:
            Library(spec["name"], convgen.generate(spec, target))


def measure(wanted: Callable[[str], bool], target: str, rounds: int) -> Iterator[Figure]:
    sweeps = []
    with Worker(timing_environment(target)) as worker:
        for name in filter(wanted, worker.run(_names)):
            sweeps.append(sweep := worker.run(_sweep, name, target, rounds))
            print(f"{name:<48} {sweep}", flush=True)
    for sweep in sweeps:
        least = min(map(sweep.speedup, sweep.seconds))
        yield Figure(f"{sweep.name}, against {sweep.library}", least, "x", 1, True, str(sweep))
    if sweeps:
        worst = max(sweeps, key=lambda sweep: sweep.growth)
        yield Figure(
            "Ops: growth in time over that in size", worst.growth, "x", 1.5, False, worst.name
        )
    for sweep in (each for each in sweeps if each.name in _EVERY_WAY):
        yield from _other_ways(sweep)


def _other_ways(sweep: Sweep) -> Iterator[Figure]:
    tiny, tenfold = sweep.seconds["tiny"], sweep.seconds["tenfold"]
    ratio = statistics.geometric_mean(1 / sweep.speedup(size, "C") for size in ("usual", "tenfold"))
    detail = f"on a tiny tensor it adds {(tiny[OURS] - tiny['C']) * 1e6:.1f} us"
    yield Figure(f"{sweep.name}: Python over C", ratio, "x", 1.1, detail=detail)
    detail = f"at ten times the usual size, {tenfold['run']:.2f} s"
    yield Figure(f"{sweep.name}: `convgen run`", tiny["run"], " s", 1, detail=detail)


def _names() -> list[str]:
    from .op_cases import CASES  # the libraries are slow to import

    return list(CASES)


def _case(name: str) -> "OpCase":
    from .op_cases import CASES

    return CASES[name]


def _sweep(name: str, target: str, rounds: int) -> Sweep:
    import cv2
    import torch

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    case, rng, seconds = _case(name), np.random.default_rng(0), {}
    spec, weights = case.spec(), {} if case.weight is None else {"weight": case.weight}
    kernel = convgen.compile(spec, target).bind(weights)
    library = Library(spec["name"], convgen.generate(spec, target)) if name in _EVERY_WAY else None
    for size, shape in case.form.shapes().items():
        inputs = [case.form.input(shape, rng) for _ in range(case.sources)]
        out, peer = kernel(*inputs, threads=1), case.peer(inputs)
        if size != "tenfold":
            _require_close(name, out, case.as_array(peer()))
        half = np.ones((2, sum(x.nbytes for x in (*inputs, out)) // 2), np.uint8)
        calls: dict[str, Callable[[], object]] = {
            OURS: partial(kernel, *inputs, out=out, threads=1),
            "peer": peer,
            "copy": partial(np.copyto, *half),
        }
        if library:
            calls["C"] = _from_c(library, inputs, out)
        times = [[median_seconds(c, _ROUND_SECONDS) for c in calls.values()] for _ in range(rounds)]
        seconds[size] = dict(zip(calls, np.min(times, axis=0).tolist(), strict=True))
        if library and size in ("tiny", "tenfold"):
            seconds[size]["run"] = _command_seconds(case, target, inputs[0], out)
    return Sweep(name, case.library, seconds)


def _require_close(name: str, ours: Array, theirs: Array) -> None:
    allowed = _PEER_ERROR * np.abs(ours).max() if ours.dtype.kind == "f" else _PEER_STEPS
    errors = np.abs(ours.astype(np.float64) - theirs.reshape(ours.shape))
    if not np.quantile(errors, 0.99) <= allowed:  # they differ on such things as 9 / 0
        raise ValueError(f"{name} and its peer differ by up to {errors.max()}")


def _from_c(library: Library, inputs: list[Array], out: Array) -> Callable[[], int]:
    """It writes where the Python call does, so that both meet the same alignment."""
    expected, workspace = out.copy(), aligned_bytes(library.buffer_bytes(inputs, 1)[0])
    out.fill(0)
    call: Callable[[], int] = library.caller(aligned_bytes(1), inputs, [workspace, out], 1)
    if not np.array_equal(out, expected):
        raise ValueError("the C entry point and the Python call differ")
    return call


def _command_seconds(case: "OpCase", target: str, x: Array, expected: Array) -> float:
    with TemporaryDirectory() as folder:
        spec, source, result = (Path(folder, name) for name in ("op.yaml", "x.npy", "y.npy"))
        spec.write_text(yaml.dump(case.spec(), sort_keys=False))
        np.save(source, x)
        command = [sys.executable, "-m", "convgen", "run", str(spec), str(source)]
        start = time.perf_counter()
        subprocess.run([*command, "-o", str(result), "--target", target], check=True)
        seconds = time.perf_counter() - start
        if not np.array_equal(np.load(result), expected):
            raise ValueError("`convgen run` and the Python call differ")
    return seconds
