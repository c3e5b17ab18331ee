"""A plan as plain data, for `explain`."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ..expression import evaluate, known
from ..graph.nodes import Graph, Node, Pair, Tensor
from .planning import Plan
from .schedule import Segment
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


def estimated_cycles(plan: Plan, sizes: Mapping[str, int]) -> list[float]:
    """Of each stage, on one thread. `sizes` are the values of the graph's arguments."""
    batch = evaluate(plan.graph.batch, sizes)
    return [
        stage.core.step_cycles
        * batch
        * math.prod(evaluate(extent, sizes) for extent in stage.output.extents)
        / (stage.rows.scale * stage.columns.scale * stage.slices.scale)
        for stage in plan.stages
    ]


def estimated_workspace(plan: Plan, sizes: Mapping[str, int]) -> tuple[int, int]:
    """About the bytes of one image on one thread; and of its inner tensors, were they all whole.

    support/workspace.h has the exact sum, which takes a compiler.
    """
    schedule, slots, kept, whole = plan.schedule, defaultdict[int, int](int), 0, 0
    for each in (each for each in schedule.storage if each.buffer.port is None):
        height, width = _rows_and_their_pixels(plan, each.buffer.tensor, sizes)
        row_bytes, rows = each.buffer.planes * width * each.buffer.pixel_bytes, height
        if each.segment is not None and (units := _band_units(plan, each.segment, sizes)):
            rows = max(units * each.pace.each_unit, each.pace.kept)
            kept += each.pace.kept * row_bytes
        slots[each.slot] = max(slots[each.slot], rows * row_bytes)
        whole += height * row_bytes
    return sum(slots.values()) + kept + schedule.scratch_bytes, whole


def _rows_and_their_pixels(plan: Plan, tensor: Tensor, sizes: Mapping[str, int]) -> Pair:
    """As bands count them."""
    first, *others = (evaluate(extent, sizes) for extent in tensor.extents[-plan.graph.rank :])
    return first, math.prod(others)


def _band_units(plan: Plan, index: int, sizes: Mapping[str, int]) -> int:
    """0 where the image goes through the segment whole."""
    segment = plan.schedule.segments[index]
    if not segment.unit_rows:
        return 0
    height, width = _rows_and_their_pixels(plan, plan.stages[segment.first_stage].output, sizes)
    units = min(
        max(round(segment.band_pixels / (segment.unit_rows * width)), 1), segment.most_units
    )
    return units if units * segment.unit_rows + segment.kept_rows < height else 0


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
