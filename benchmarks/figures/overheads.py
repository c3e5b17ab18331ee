"""What a call, a build and a cached `compile` cost."""

import time
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import convgen

from ..case import OURS, Settings
from ..classes.convolutions import single
from ..classes.networks import edsr
from ..model import Conv, Model
from ..race import median_seconds
from ..results import Figure
from ..worker import Worker


def measure(target: str) -> Iterator[Figure]:
    with Worker({}) as worker:
        seconds = worker.run(_call_seconds, target)
    yield Figure("Python call", seconds * 1e6, " us", 3, detail="all of a one-pixel convolution")
    with Worker({}) as worker:
        seconds = worker.run(one_call_seconds)
    yield Figure("One-call function", seconds * 1e6, " us", 20, detail="beyond its kernel's call")
    builds = (
        ("one op", single(64, 56, 56, Conv(64, 3)), 2),
        ("a 36-layer network", edsr((180, 320)), 15),
    )
    for name, model, goal in builds:
        with TemporaryDirectory() as cache:
            cold, cached = (_in_new_process(model, target, cache) for _ in range(2))
        yield Figure(f"Cold build of {name}", cold, " s", goal, detail=model.name)
        yield Figure(f"Cached compile of {name}", cached * 1e3, " ms", 50, detail="a new process")


def _call_seconds(target: str) -> float:
    return median_seconds(single(1, 1, 1, Conv(1, 1)).runner(OURS, Settings(target)).call)


def one_call_seconds(channels: int = 64) -> float:
    x, w = np.ones((1, channels, 1, 1), np.float32), np.ones((channels, channels, 3, 3), np.float32)
    given = {"shape": ["N", channels, "H", "W"], "layout": "NCHW"}
    op = {"op": "conv2d", "filters": channels, "kernel": 3, "padding": "same"}
    kernel = convgen.compile({"input": given, "ops": [op]}).bind(weight=w)
    function = partial(convgen.conv2d, x, w, layout="NCHW", padding="same")
    function()
    return median_seconds(function) - median_seconds(partial(kernel, x))


def _in_new_process(model: Model, target: str, cache: str) -> float:
    with Worker({"CONVGEN_CACHE": cache}) as worker:
        return worker.run(_compile_seconds, model, target)


def _compile_seconds(model: Model, target: str) -> float:
    spec, start = model.spec(), time.perf_counter()
    convgen.compile(spec, target)
    return time.perf_counter() - start
