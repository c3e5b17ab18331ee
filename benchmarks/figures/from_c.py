"""A model's generated C, called as a C program calls it."""

import ctypes
import math
from ctypes import c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

import convgen
from convgen.graph import resolve
from convgen.ops import load
from convgen.runtime.weights import accept, struct_array
from convgen.targets import CACHE_LINE
from convgen.toolchain.compiler import find_compiler, threaded

from ..case import Array
from ..model import Model

_ROUNDS = Path(__file__).with_name("rounds.c")


def build(model: Model, target: str, *flags: str) -> ctypes.CDLL:
    """With the functions of rounds.c."""
    compiler = threaded(find_compiler()).with_flags("-fvisibility=default", *flags)
    files = convgen.generate(model.spec(), target) | {_ROUNDS.name: _ROUNDS.read_text()}
    objects = [compiler.compile(_ROUNDS.name, files)]
    return ctypes.CDLL(str(compiler.with_flags("-shared").program("rounds", objects)))


class Program:
    """Holds the memory for calls on up to `threads` threads."""

    def __init__(self, model: Model, target: str, threads: int, *flags: str) -> None:
        self.library = library = build(model, target, *flags)
        library.benchmark_packed_bytes.restype = c_size_t
        library.benchmark_workspace_bytes.restype = c_size_t
        self._height = model.shapes()[-1][2]
        extents = [c_int64(model.shape[axis]) for axis in (0, 2, 3)]
        self._arrays = packed, *_ = (
            _floats(library.benchmark_packed_bytes()),
            model.input(),
            _floats(4 * math.prod(model.shapes()[-1])),
            _floats(library.benchmark_workspace_bytes(*extents, threads)),
        )
        struct = weights_struct(model)
        if library.benchmark_pack(pointer(struct), pointer(packed)):
            raise RuntimeError(f"{model.name} can't pack its weights")
        self.arguments: list[Any] = [*map(pointer, self._arrays), *extents]

    def run(self, threads: int, share: float = 1) -> None:
        """Computes that share of the rows."""
        dense, rows = c_size_t(0), (c_int64(0), c_int64(math.ceil(share * self._height)))
        if self.library.benchmark_run_rows(*self.arguments, threads, dense, dense, *rows):
            raise RuntimeError("the kernel refused its arguments")


def weights_struct(model: Model) -> Array:
    """What NAME_pack takes."""
    weights = resolve(load(model.spec())).weights
    struct: Array = struct_array(weights, accept(weights, (), model.weights()))
    return struct


def pointer(array: Array) -> c_void_p:
    return c_void_p(array.ctypes.data)


def _floats(size: int) -> Array:
    """On a cache line. Ordinary values, since Winograd takes other ways for zeros."""
    noise = np.random.default_rng(0).standard_normal(10_007, np.float32)
    memory = np.resize(noise, (size + CACHE_LINE) // noise.itemsize + 1)
    return memory[-memory.ctypes.data % CACHE_LINE // noise.itemsize :]
