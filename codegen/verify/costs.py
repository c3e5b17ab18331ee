"""What checking a kernel takes, from a graph whose sizes are all numbers."""

import math
import os

import numpy as np

from ..errors import Error
from ..graph.nodes import Graph, Tensor
from ..plan.summary import flops_per_pixel

_LEAST_SECONDS = 30
_SLOWEST_RATE = 1e7  # operations a second: emulated, with sanitizers, on a busy machine


def largest_tensor(graph: Graph) -> int:
    """In elements."""
    tensors = (graph.input, *(node.output for node in graph.nodes))
    return max(_elements(graph, tensor) for tensor in tensors)


def operations(graph: Graph) -> float:
    pixels = _elements(graph, graph.input) // graph.input.channels
    stores = sum(_elements(graph, node.output) for node in graph.nodes)
    return flops_per_pixel(graph) * pixels + stores


def time_limit(graph: Graph) -> float:
    """The seconds after which one run of the kernel is taken to hang."""
    return round(_LEAST_SECONDS + operations(graph) / _SLOWEST_RATE)


def require_memory(graph: Graph) -> None:
    # Here and in the kernel's process; and for the output also the reference and the allowances.
    copies = (graph.input, 2), (graph.output, 5)
    needed = sum(count * _elements(graph, t) * t.element_bytes for t, count in copies)
    needed += sum(4 * math.prod(w.shape) * np.dtype(w.dtype).itemsize for w in graph.weights)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise Error(
            f"checking an input of {graph.input.size_text} pixels, which gives "
            f"{graph.output.size_text}, takes {needed / 1e9:,.0f} GB, and this machine has "
            f"{memory / 1e9:,.0f} GB; verify a spec with smaller sizes"
        )


def _elements(graph: Graph, tensor: Tensor) -> int:
    batch = graph.extents[0]
    assert isinstance(batch, int) and tensor.height and tensor.width
    return batch * tensor.channels * tensor.height * tensor.width
