"""What checking a kernel takes, from a graph whose sizes are all numbers."""

from ..errors import Error
from ..graph.nodes import Graph
from ..runtime.quota import memory_bytes

_LEAST_SECONDS = 30
_SLOWEST_RATE = 1e7  # operations a second: emulated, with sanitizers, on a busy machine


def largest_tensor(graph: Graph) -> int:
    """In elements."""
    return max(map(graph.elements, graph.tensors))


def operations(graph: Graph) -> float:
    return graph.flops + sum(graph.elements(node.output) for node in graph.nodes)


def time_limit(graph: Graph) -> float:
    """The seconds after which one run of the kernel is taken to hang."""
    return round(_LEAST_SECONDS + operations(graph) / _SLOWEST_RATE)


def require_memory(graph: Graph) -> None:
    # Here and in the kernel's process; and for the output also the reference and the allowances.
    copies = [(port.tensor, 2) for port in graph.inputs] + [(p.tensor, 5) for p in graph.outputs]
    needed = sum(count * graph.elements(t) * t.element_bytes for t, count in copies)
    needed += 4 * sum(weight.bytes for weight in graph.weights)
    if needed > (memory := memory_bytes()):
        raise Error(
            f"checking an input of {graph.inputs[0].tensor.size_text} pixels, which gives "
            f"{graph.outputs[0].tensor.size_text}, takes {needed / 1e9:,.1f} GB, and this "
            f"process may use {memory / 1e9:,.1f} GB; verify a spec with smaller sizes"
        )
