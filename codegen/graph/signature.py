"""A graph as its callers see it."""

from ..runtime import signature as runtime
from .nodes import Graph, Port


def signature(graph: Graph, *targets: str) -> runtime.Signature:
    arguments = {(each.input, each.axis): each.name for each in graph.arguments}

    def input_port(index: int, port: Port) -> runtime.Port:
        sizes = tuple(
            arguments.get((index, axis)) or (size if isinstance(size, int) else str(size))
            for axis, size in zip(
                port.layout, graph.shape_of(port.tensor, port.layout), strict=True
            )
        )
        text = ", ".join("any" if size is None else str(size) for size in port.shape)
        shape_text = f"[{text}] ({port.layout})"
        return runtime.Port(port.name, port.layout, port.tensor.dtype, sizes, shape_text)

    def output_port(port: Port) -> runtime.Port:
        known: dict[str, int | str] = {"N": arguments[0, "N"], "C": port.tensor.channels}
        sizes = tuple(known.get(axis) for axis in port.layout)
        return runtime.Port(port.name, port.layout, port.tensor.dtype, sizes)

    return runtime.Signature(
        name=graph.name,
        targets=targets,
        arguments=tuple(arguments.values()),
        inputs=tuple(input_port(index, port) for index, port in enumerate(graph.inputs)),
        outputs=tuple(map(output_port, graph.outputs)),
        ops=tuple(node.name for node in graph.nodes),
        weights=graph.weights,
        kinds=tuple(node.op for node in graph.nodes),
    )
