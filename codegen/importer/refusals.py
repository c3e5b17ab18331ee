"""Says which nodes can't be imported, and where a cut would leave them out."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping

import onnx_ir as ir

from ..errors import SpecError
from ..runtime.weights import brief
from .steps import Tensor

_MOST_NAMED = 3  # nodes on a line
_MOST_OUTPUTS = 8  # of a cut that is worth suggesting


class Refusal(SpecError):
    reasons: Mapping[str, str]  # by the names of the nodes


def refusal(reasons: Mapping[ir.Node, str], graph: ir.Graph, cut: list[str]) -> Refusal:
    groups: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node in graph:
        if node in reasons:
            groups[node.op_type][reasons[node]].append(repr(node.name or node.outputs[0].name))
    lines = ["these nodes can't be imported:"]
    for op, by_reason in groups.items():
        for reason, names in by_reason.items():
            lines.append(f"  {op} {brief(names, _MOST_NAMED)}: {reason}")
    if 0 < len(cut) <= _MOST_OUTPUTS and all(name.isprintable() for name in cut):
        lines.append(f"To import what comes before them, add: --outputs {shlex.join(cut)}")
    error = Refusal("\n".join(lines))
    error.reasons = {str(node.name): reason for node, reason in reasons.items()}
    return error


def cut_before(
    refused: Mapping[ir.Node, str],
    graph: ir.Graph,
    tensors: Mapping[ir.Value, Tensor],
    is_output: Callable[[Tensor], bool],
) -> list[str]:
    """The last tensors that no refused node affects, and that a kernel can give."""
    lost: set[ir.Node | None] = set()
    ends: set[ir.Value] = set(graph.outputs)
    for node in graph:
        if node in refused or lost.intersection(node.predecessors()):
            lost.add(node)
            if node.op_type != "Shape":
                ends.update(value for value in node.inputs if value)
    cut = []
    for node in reversed(graph):
        for value in reversed(node.outputs):
            if value in ends and node not in lost and tensors[value].is_image:
                if is_output(tensors[value]):
                    cut.append(str(value.name))
                else:
                    ends.update(value for value in node.inputs if value)
    return cut[::-1]
