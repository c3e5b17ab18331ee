"""The .npy files that commands read and write."""

from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ..errors import Error, SpecError
from ..files import rereadable
from ..graph import Graph, resolve
from ..graph.nodes import Port
from ..graph.signature import signature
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


def write_array(draft: Path, array: Array) -> str:
    """Returns what the file holds, in words."""
    np.save(draft, array)
    return f"{shape_text(array.shape)} {array.dtype}"


def suited_inputs(paths: Sequence[Path], job: Job) -> list[Array]:
    """The array in each of `paths`, in the dtype of the kernel's input."""
    check_count("input", paths, job.plan.graph.inputs)
    inputs = [suited_array(*pair) for pair in zip(paths, job.plan.graph.inputs, strict=True)]
    sized_graph(paths, [x.shape for x in inputs], job)
    return inputs


def suited_array(path: Path, port: Port) -> Array:
    try:
        x = input_array(read_array(path), port.tensor.dtype)
    except TypeError as error:
        raise Error(f"{path}: {error}") from None
    return x.astype(port.tensor.dtype, copy=False)


def check_count(role: str, paths: Sequence[Path], ports: Sequence[Port]) -> None:
    if len(paths) != len(ports):
        names = ", ".join(port.name for port in ports)
        wanted = f"{len(ports)} {role}s, in this order: {names}" if ports[1:] else f"one {role}"
        given = ", ".join(map(str, paths))
        raise Error(f"give a file for each {role}: the kernel has {wanted}; but it got {given}")


def sized_graph(paths: Sequence[Path], shapes: Sequence[Sequence[int]], job: Job) -> Graph:
    """The graph for inputs of these shapes, which are thus checked before anything is compiled."""
    if paths[1:]:  # the spec's own error would not say which size is at odds with which
        try:
            signature(job.plan.graph, job.plan.target.name).extents(shapes)
        except ValueError as error:
            raise Error(f"{', '.join(map(str, paths))}: {error}") from None
    subject = ", and ".join(f"{p}, of shape {list(s)}" for p, s in zip(paths, shapes, strict=True))
    subject += ", do not" if paths[1:] else ", does not"
    try:
        sized = make_plan(resolve(job.spec, shapes), job.plan.target).graph
    except SpecError as error:
        is_fixed = all(
            isinstance(size, int) for each in job.spec.inputs.values() for size in each.shape
        )
        remedy = "; for any size, name the sizes in the spec, or export a model with dynamic ones"
        raise Error(f"{subject} suit the spec: {error}{remedy * is_fixed}") from None
    for port, shape in zip(job.plan.graph.inputs, shapes, strict=True):
        pairs = zip(port.shape, shape, strict=True)
        if any(isinstance(fixed, int) and fixed != size for fixed, size in pairs):
            raise Error(f"{subject} fit --shape")
    return sized
