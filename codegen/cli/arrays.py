"""The .npy files that commands read and write."""

from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ..errors import Error, SpecError
from ..files import drafted, rereadable
from ..graph import Graph, resolve
from ..plan import make_plan
from ..runtime.signature import input_array
from ..runtime.weights import Array
from .console import shape_text
from .options import Job


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def read_array(path: Path) -> Array:
    try:
        # Mapped, so that a header can't ask for more memory than the file holds.
        with rereadable(path) as file:
            array = np.asarray(np.lib.format.open_memmap(file, "r"))
    except OSError as error:
        raise Error(f"can't read {path}: {error.strerror}") from None
    except (ValueError, EOFError, TokenError) as error:
        raise Error(
            f"{path} is not a sound .npy file ({error}); write it with numpy.save"
        ) from None
    if array.dtype.kind not in "biufc":
        raise Error(f"{path} holds {array.dtype}, not numbers")
    return array


def write_array(path: Path, array: Array) -> str:
    """Returns what the file holds, in words."""
    with drafted(path, ".npy") as draft:
        np.save(draft, array)
    return f"{shape_text(array.shape)} {array.dtype}"


def suited_input(path: Path, job: Job) -> Array:
    """The array in `path`, in the kernel's dtype."""
    dtype = job.plan.graph.input.dtype
    try:
        x = input_array(read_array(path), dtype)
    except TypeError as error:
        raise Error(f"{path}: {error}") from None
    sized_graph(path, x.shape, job)
    return x.astype(dtype, copy=False)


def sized_graph(path: Path, shape: Sequence[int], job: Job) -> Graph:
    """The graph for an input of `shape`, which is thus checked before anything is compiled."""
    graph = job.plan.graph
    try:
        sized = make_plan(resolve(job.spec, shape), job.plan.target).graph
    except SpecError as error:
        raise Error(f"{path}, of shape {list(shape)}, does not suit the spec: {error}") from None
    pairs = zip(graph.extents, sized.extents, strict=True)
    if any(isinstance(fixed, int) and fixed != size for fixed, size in pairs):
        raise Error(f"{path}, of shape {list(shape)}, does not fit --shape")
    return sized
