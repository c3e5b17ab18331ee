"""A graph as its callers see it."""

from ..runtime import signature as runtime
from .inputs import shape_text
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
        text = shape_text(port.shape, port.layout)
        return runtime.Port(port.name, port.layout, port.tensor.dtype, sizes, text)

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
