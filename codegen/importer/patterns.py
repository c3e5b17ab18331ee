"""Rewrites groups of nodes that spell one op as one node, of a domain of our own."""

from typing import Any

import onnx_ir as ir
from onnxscript.rewriter.pattern import RewriteRule

DOMAIN = "convgen"


def _circular_pad(rank: int, *parts: str) -> RewriteRule:
    """PyTorch's TorchScript exporter joins a tensor's tail, the tensor and its head."""

    def joined(op: Any, x: Any) -> Any:
        pieces = (
            x if part == "x" else op.Slice(x, _allow_other_inputs=True, _outputs=[part])
            for part in parts
        )
        return op.Concat(*pieces, _outputs=["joined"])

    def wrapped(op: Any, x: Any, **matched: Any) -> Any:
        sides = _wrapped_sides(rank, **matched)
        return sides and op.CircularPad(x, _domain=DOMAIN, **sides)

    return RewriteRule(joined, wrapped)


def _wrapped_sides(
    rank: int, joined: Any, tail: Any = None, head: Any = None
) -> dict[str, int] | None:
    axis = joined.producer().attributes.get_int("axis", 1) % (rank + 2)
    sides = {"axis": axis, "before": 0, "after": 0}
    if tail is not None:
        if not (ends := _slice_ends(tail.producer(), axis, rank)) or ends[0] >= 0:
            return None
        sides |= {"before": -ends[0], "tail_end": ends[1]}
    if head is not None:
        if not (ends := _slice_ends(head.producer(), axis, rank)) or ends[0] != 0 or ends[1] <= 0:
            return None
        sides["after"] = ends[1]
    return sides if axis >= 2 else None


def _slice_ends(node: ir.Node, axis: int, rank: int) -> tuple[int, int] | None:
    """The start and end of a Slice, if they are constant and it cuts `axis` alone, in order."""
    given = {"axes": [0], "steps": [1]}
    given |= {name: list(attribute.as_ints()) for name, attribute in node.attributes.items()}
    for name, value in zip(("starts", "ends", "axes", "steps"), node.inputs[1:], strict=False):
        if value is not None:
            if value.const_value is None:
                return None
            given[name] = value.const_value.numpy().ravel().tolist()
    if [cut % (rank + 2) for cut in given["axes"]] != [axis] or given["steps"] != [1]:
        return None
    return given["starts"][0], given["ends"][0]


def rules(rank: int) -> list[RewriteRule]:
    pads = ("tail", "x", "head"), ("tail", "x"), ("x", "head")
    return [_circular_pad(rank, *parts) for parts in pads]
