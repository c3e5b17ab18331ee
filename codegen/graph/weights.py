"""The weights of a graph: those that its ops declare or list, and those in its file."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from ..runtime.weights import Array, Weight, WeightError, accept, canonical, numbers
from ..spec.origin import Origin
from .nodes import Graph


def declare(weight: Weight, source: Any, origin: Origin) -> Weight:
    """`weight` as data if the op's field says true, else holding the numbers listed there."""
    if source is True:
        return weight
    try:
        return replace(weight, values=tuple(canonical(weight, source).ravel().tolist()))
    except WeightError as error:
        raise origin.error(weight.name.rpartition(".")[2], str(error)) from None


def declare_optional(weight: Weight, source: Any, origin: Origin) -> Weight | None:
    """None if the field says false."""
    return None if source is False else declare(weight, source, origin)


def refuse_false(source: Any, origin: Origin) -> None:
    """For the `weight` field of an op that can't do without one."""
    if source is False:
        raise origin.error("weight", "can't be false; list the weights, or leave the field out")


def listed_array(source: Any, origin: Origin) -> Array:
    """The numbers in an op's `weight` field, in the shape that they were written in."""
    refuse_false(source, origin)
    try:
        return numbers("the list", source)
    except WeightError as error:
        raise origin.error("weight", str(error)) from None


def accept_for(graph: Graph, arrays: Mapping[str, Any]) -> dict[str, Array]:
    """Those of `arrays` that are the graph's weights, checked, in the form that the C expects."""
    return accept(graph.weights, [node.name for node in graph.nodes], arrays)


def load_weights(graph: Graph) -> dict[str, Array]:
    """The arrays of the spec's `weights` file, as `accept_for` gives them."""
    path = graph.stored_weights
    if not isinstance(path, Path):
        return dict(path or {})
    try:
        with zipfile.ZipFile(path) as archive:
            return accept_for(graph, _Arrays(archive))
    except WeightError as error:
        message = "\n".join(f"{path.name}: {line}" for line in str(error).splitlines())
    except OSError as error:
        message = f"can't read {path}: {error.strerror or error}; the path is relative to the spec"
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        TokenError,
        ValueError,
        RuntimeError,
        MemoryError,
    ) as error:
        message = f"{path} is not a sound .npz file of numbers ({error}); write it with numpy.savez"
    raise graph.origin.error("weights", message)


class _Arrays(Mapping[str, Array]):
    """An .npz file's arrays, read on demand. Unlike numpy.load, it takes nothing else for one."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive

    def __getitem__(self, name: str) -> Array:
        with self.archive.open(f"{name}.npy") as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def __iter__(self) -> Iterator[str]:
        members = self.archive.namelist()
        if not any(member.endswith(".npy") for member in members) and members:
            raise ValueError("it holds no arrays")
        return (member.removesuffix(".npy") for member in members if member.endswith(".npy"))

    def __len__(self) -> int:
        return sum(1 for _ in self)
