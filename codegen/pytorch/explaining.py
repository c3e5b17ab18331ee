"""Says what convgen runs of a graph, and why it leaves the rest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from torch import fx
from torch._ops import OperatorBase

from ..runtime.weights import brief
from .part import Part
from .partitioning import UNJOINED

_MOST_NAMED = 3


def explanation(parts: Sequence[Part], left: Mapping[fx.Node, str]) -> str:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    # Those that are left only because others are come last, on one line.
    for node in sorted(filter(_is_op, left), key=lambda node: left[node] == UNJOINED):
        op = node.target.__name__.partition(".")[0]  # type: ignore[union-attr]
        groups["any other" if left[node] == UNJOINED else op, left[node]].append(node.name)
    taken = sum(_is_op(node) for part in parts for node in part.nodes)
    kernels = f"{len(parts)} kernel{'s' * (len(parts) != 1)}"
    lines = [f"convgen runs {taken} of {taken + sum(map(_is_op, left))} ops, in {kernels}"]
    lines[0] += ". It leaves to PyTorch:" * bool(groups)
    for (op, reason), names in groups.items():
        lines.append(f"  {op} ({brief(names, _MOST_NAMED)}): {reason}")
    if compared := sum(part.bindings.unsealed_bytes for part in parts):
        lines.append(
            f"Each call compares {compared:,} bytes of weights, whose memory is shared, as with "
            "NumPy, a file or a state_dict. Compile copy.deepcopy(model) to save that."
        )
    return "\n".join(lines)


def _is_op(node: fx.Node) -> bool:
    """Unlike one that picks from a list, or switches gradients off."""
    return isinstance(node.target, OperatorBase)
