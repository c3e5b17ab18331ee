"""The back end of `torch.compile(model, backend="convgen")`. Needs the `torch` extra.

Dynamo's graph -> ATen ops (tracing) -> parts (partitioning) -> ONNX -> the importer -> kernels
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from ..extras import require_extra
from ..toolchain.host import NATIVE

_MOST_NAMED = 3


def backend(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` may hold a `target`, and `explain`: true. Inductor's modes make no difference."""
    require_extra("onnx", "torch.compile")
    from .partitioning import partition, with_parts
    from .tracing import Untraceable, trace

    settings = {"target": NATIVE, "explain": False, **(options or {})}
    if len(settings) > 2:
        raise ValueError(f"convgen's options are target and explain, not {list(settings)[2]}")
    try:
        traced = trace(module, inputs)
    except Untraceable as reason:
        if settings["explain"]:
            print(f"convgen leaves a whole graph to PyTorch: {reason}", file=sys.stderr)
        return module.forward
    parts, left = partition(traced, settings["target"])
    if settings["explain"]:
        print(_explanation([len(part.nodes) for part in parts], left), file=sys.stderr)
    return (with_parts(traced, parts) if parts else module).forward


def _explanation(part_sizes: Sequence[int], left: Mapping[fx.Node, str]) -> str:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node, reason in left.items():
        groups[getattr(node.target, "__name__", str(node.target)), reason].append(node.name)
    taken, kernels = sum(part_sizes), f"{len(part_sizes)} kernel{'s' * (len(part_sizes) != 1)}"
    lines = [f"convgen runs {taken} of {taken + len(left)} ops, in {kernels}"]
    lines[0] += ". It leaves to PyTorch:" * bool(left)
    for (op, reason), names in groups.items():
        more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
        lines.append(f"  {op} ({', '.join(names[:_MOST_NAMED])}{more}): {reason}")
    return "\n".join(lines)
