"""The back end of `torch.compile(model, backend="convgen")`. Needs the `torch` extra.

Dynamo's graph -> ATen ops (tracing) -> parts (partitioning) -> ONNX -> the importer -> kernels
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx

from ..extras import require_extra
from ..toolchain.host import NATIVE


def backend(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` may hold a `target`, and `explain`: true. Inductor's modes make no difference."""
    require_extra("onnx", "torch.compile")
    from .explaining import explanation
    from .partitioning import partition
    from .splicing import with_parts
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
        print(explanation(parts, left), file=sys.stderr)
    return (with_parts(traced, parts) if parts else module).forward
