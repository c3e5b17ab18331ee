"""A plan as plain data, for `explain`."""

from typing import TYPE_CHECKING, Any

from ..graph.nodes import Conv, Filter, Graph, Node, Tensor
from .caffe import caffe_quantities

if TYPE_CHECKING:
    from . import Plan


def describe(plan: "Plan") -> dict[str, Any]:
    graph, schedule = plan.graph, plan.schedule
    stages = [{"ops": list(stage.ops), **stage.core.describe()} for stage in plan.stages]
    algorithms: dict[str, object] = {}
    for stage, entry in zip(plan.stages, stages, strict=True):
        algorithms.setdefault(stage.ops[0], entry.get("algorithm"))
    return {
        "name": graph.name,
        "target": plan.target.name,
        "backend": graph.backend,
        "layout": graph.layout,
        "input_shape": _shape(graph, graph.input),
        "output_shape": _shape(graph, graph.output),
        "packed_bytes": plan.packed_offsets[-1],
        "ops": [_op(graph, node, algorithms.get(node.name)) for node in graph.nodes],
        "stages": stages,
        "buffers": [
            {
                "tensor": buffer.tensor.name,
                "dtype": buffer.tensor.dtype,
                "channels": buffer.tensor.channels,
                "layout": "planar" if buffer.planar else "interleaved",
                "slot": buffer.slot,
                "lag_rows": buffer.lag,
                "kept_rows": buffer.kept_rows,
            }
            for buffer in schedule.buffers[1:-1]
        ],
        "bands": {"multiple_of_rows": schedule.unit_rows, "about_pixels": schedule.band_pixels}
        if schedule.unit_rows
        else None,
    }


def flops_per_pixel(graph: Graph) -> float:
    pixels = {graph.input.name: 1.0}
    flops = 0.0
    for node in graph.nodes:
        source = node.sources[0]
        rows, columns = (resize.scale / resize.divisor for resize in node.resize)
        pixels[node.name] = pixels[source.name] * rows * columns
        sizes = (node.output.height, node.output.width, graph.input.height, graph.input.width)
        if sizes[0] and sizes[1] and sizes[2] and sizes[3]:
            pixels[node.name] = sizes[0] * sizes[1] / (sizes[2] * sizes[3])
        if isinstance(node, Conv | Filter):
            products = node.output.channels if isinstance(node, Filter) else 1
            for size in node.weight.shape:
                products *= size
            transposed = isinstance(node, Conv) and node.transposed
            flops += 2 * products * pixels[source.name if transposed else node.name]
    return flops


def _batch(graph: Graph) -> int | None:
    return graph.extents[0] if isinstance(graph.extents[0], int) else None


def _shape(graph: Graph, tensor: Tensor) -> list[int | None]:
    sizes = {"N": _batch(graph), "C": tensor.channels, "H": tensor.height, "W": tensor.width}
    return [sizes[axis] for axis in graph.layout]


def _op(graph: Graph, node: Node, algorithm: object) -> dict[str, object]:
    entry: dict[str, object] = {
        "name": node.name,
        "op": node.op,
        "from": [source.name for source in node.sources],
        "dtype": node.output.dtype,
        "output_shape": _shape(graph, node.output),
    }
    if isinstance(node, Conv):
        amounts = (window.padding for window in node.windows)
        entry["padding"] = [[None, None] if isinstance(p, str) else list(p) for p in amounts]
        entry["algorithm"] = algorithm
        entry["caffe"] = caffe_quantities(node, _batch(graph))
    return entry
