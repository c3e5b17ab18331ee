"""The size of a convolution's or a filter's kernel, where a spec only lists its weights."""

from collections.abc import Iterator
from typing import Any

from ..graph.nodes import Sides
from ..graph.weights import listed_array
from ..runtime.axes import NAMES, padded
from ..runtime.weights import USUAL_LAYOUTS, Weight, ambiguous_layout
from ..spec import limits
from ..spec.origin import Origin


def kernel_conflicts(entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    is_sized = any(key.lower().startswith("kernel") and entry[key] is not None for key in entry)
    if not is_sized and type(entry.get("weight")) not in (list, int, float):
        yield "kernel", "is required unless `weight` lists the weights; add `kernel: 3`"


def listed_kernel(weight: Weight, source: Any, origin: Origin) -> Sides:
    """Of a convolution, whose `weight` has only its two axes of channels so far."""
    axes, channels = weight.axes, weight.shape
    shape, rank = listed_array(source, origin).shape, len(axes) - 2
    if len(shape) != len(axes):
        if channels == (1, 1):
            return kernel_size(shape, rank, origin)
        expected = ", ".join([*map(str, channels), *NAMES[rank]])
        raise origin.error(
            "weight",
            f"has shape {list(shape)}; expected [{expected}] ({axes}). To filter every channel "
            f"alike, use filter{rank}d",
        )
    layouts = (weight.layout,) if weight.layout else USUAL_LAYOUTS[axes]
    kernels = []
    for layout in layouts:
        whole, grouped, *kernel = (shape[layout.index(axis)] for axis in axes)
        is_split = layout == f"{axes[2:]}IO" and grouped == weight.groups
        if (whole, grouped) == channels or (is_split and (whole * grouped, 1) == channels):
            kernels.append(tuple(kernel))
    if len(set(kernels)) > 1:
        raise origin.error("weight", str(ambiguous_layout("the list", shape, layouts)))
    # Where no layout fits, the conversion of the weights will say what was expected.
    fallback = tuple(shape[layouts[0].index(axis)] for axis in axes[2:])
    return kernel_size(kernels[0] if kernels else fallback, rank, origin)


def kernel_size(shape: tuple[int, ...], rank: int, origin: Origin) -> Sides:
    longest, parts = limits.FILTER_SIDES[rank], {1: "numbers", 2: "rows", 3: "slices of rows"}
    if len(shape) > rank or not all(1 <= side <= longest for side in shape):
        raise origin.error(
            "weight",
            f"a kernel is a list of {parts[rank]}, 1 to {longest:,} on each side, not of shape "
            f"{list(shape)}",
        )
    return padded(shape, rank)
