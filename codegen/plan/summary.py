"""A plan as plain data, for `explain`."""

from typing import Any

from ..expression import known
from ..graph.nodes import Graph, Node, Tensor
from .planning import Plan
from .schedule.heights import Segment
from .stage import Stage


def describe(plan: Plan) -> dict[str, Any]:
    graph, schedule = plan.graph, plan.schedule
    stages = [
        {
            "ops": list(stage.ops),
            **({"in_depth": True} if _is_deep(stage) else {}),
            **stage.core.describe(),
        }
        for stage in plan.stages
    ]
    algorithms: dict[str, object] = {}
    for stage, entry in zip(plan.stages, stages, strict=True):
        algorithms = dict.fromkeys(stage.ops, entry.get("algorithm")) | algorithms
    inputs, outputs = (
        {port.name: _shape(graph, port.tensor, port.layout) for port in ports}
        for ports in (graph.inputs, graph.outputs)
    )
    banded = (_bands(segment) for segment in schedule.segments if segment.unit_rows)
    return {
        "name": graph.name,
        "target": plan.target.name,
        "backend": graph.backend,
        "layout": graph.inputs[0].layout,
        "input_shape": next(iter(inputs.values())),
        "output_shape": next(iter(outputs.values())),
        "inputs": inputs,
        "outputs": outputs,
        "packed_bytes": plan.packed_offsets[-1],
        "ops": [_op(graph, node, algorithms.get(node.name)) for node in graph.nodes],
        "stages": stages,
        "buffers": [
            {
                "tensor": each.buffer.tensor.name,
                "dtype": each.buffer.tensor.dtype,
                "channels": each.buffer.tensor.channels,
                "layout": "planar" if each.buffer.planar else "interleaved",
                "slot": each.slot,
                "whole": not each.pace.each_unit,
                "lag_rows": each.pace.lag,
                "kept_rows": each.pace.kept,
            }
            for each in schedule.storage
            if each.buffer.port is None
        ],
        "views": [
            {
                "tensor": name,
                "in": view.buffer.tensor.name,
                "channels": [view.channels.start, view.channels.stop],
            }
            for name, view in schedule.views.items()
            if not view.is_all
        ],
        "segments": [
            {
                "first_op": plan.stages[segment.first_stage].ops[0],
                "stages": segment.stage_count,
                "bands": _bands(segment) if segment.unit_rows else None,
            }
            for segment in schedule.segments
        ],
        "bands": next(banded, None),
    }


def method_of(stage: Stage) -> str:
    details = stage.core.describe()
    return str(details.get("core") or details["algorithm"]) + ", in depth" * _is_deep(stage)


def _is_deep(stage: Stage) -> bool:
    return stage.face == "sideways"


def _bands(segment: Segment) -> dict[str, int]:
    return {"multiple_of_rows": segment.unit_rows, "about_pixels": segment.band_pixels}


def _shape(graph: Graph, tensor: Tensor, layout: str) -> list[int | None]:
    return [known(size) for size in graph.shape_of(tensor, layout)]


def _op(graph: Graph, node: Node, algorithm: object) -> dict[str, object]:
    entry: dict[str, object] = {
        "name": node.name,
        "op": node.op,
        "from": [source.name for source in node.sources],
        "dtype": node.output.dtype,
        **({"quantize": node.output.quantize.model_dump()} if node.output.quantize else {}),
        "output_shape": _shape(graph, node.output, node.output.axes_in(graph.inputs[0].layout)),
    }
    details = node.describe(known(graph.batch))
    return entry | ({"algorithm": algorithm} if details else {}) | details
