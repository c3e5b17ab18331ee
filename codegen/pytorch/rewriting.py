"""Respells a traced graph, in place, in ops that a kernel can run."""

import math
from collections import Counter

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from .nodes import RANKS, expression, op_of, value_of
from .translators import TRANSLATORS

_ATEN = torch.ops.aten
_SUM = _ATEN.sum.dim_IntList


def without_indices(graph: fx.Graph) -> None:
    """Turns maxima and minima whose indices go unused into ops that give none."""
    plain = {_ATEN.max.dim: _ATEN.amax.default, _ATEN.min.dim: _ATEN.amin.default}
    pools = {getattr(_ATEN, f"adaptive_max_pool{rank}d").default: rank for rank in RANKS}
    for node in list(graph.nodes):
        if node.target not in (*plain, *pools) or [user.args[1] for user in node.users] != [0]:
            continue
        (values,), (source, setting, *keeps) = node.users, node.args
        if node.target in plain:
            values.target, values.args = plain[node.target], (source, [setting], *keeps)
        elif all(side == 1 for side in setting):
            axes = list(range(-pools[node.target], 0))
            values.target, values.args = _ATEN.amax.default, (source, axes, True)
        if not node.users:
            values.name = node.name
            graph.erase_node(node)


def with_means(graph: fx.Graph) -> None:
    """Turns sums that are divided by their dynamic count into means, as a kernel has no counts."""
    for node in graph.find_nodes(op="call_function", target=_ATEN.div.Tensor):
        total, count = node.args
        sums, terms = [], expression(1)
        while getattr(total, "target", None) is _SUM and len(total.users) == 1 and total.args[1]:
            sums.append(total)
            total, axes = total.args[:2]
            terms *= math.prod(expression(value_of(total).shape[axis]) for axis in axes)
        divisor = value_of(count) if isinstance(count, fx.Node) else None
        is_count = isinstance(divisor, torch.SymInt) and (expression(divisor) - terms).expand() == 0
        if sums and is_count and value_of(total).is_floating_point():
            for each in sums:
                each.target = _ATEN.mean.dim
            node.replace_all_uses_with(sums[0])


def without_needless_writes(graph: fx.Graph) -> dict[fx.Node, fx.Node]:
    """Turns `relu_` into `relu`, and so on, where nothing else can see the write.

    Returns, for each node, the one that made its memory.
    """
    order = {node: index for index, node in enumerate(graph.nodes)}
    roots: dict[fx.Node, fx.Node] = {}
    sharers: Counter[fx.Node] = Counter()
    for node in graph.nodes:
        memory, op = _memory(node), op_of(node)
        source = next((each for each in node.all_input_nodes if memory & _memory(each)), None)
        # Other twins may differ in more than the write: `gt` gives truth values, `gt_` floats.
        if source and op.endswith("_") and op[:-1] in TRANSLATORS and source.op == "call_function":
            pure = getattr(getattr(_ATEN, op[:-1]), node.target._overloadname, None)
            is_last_user = max(source.users, key=order.__getitem__) is node
            # `x += y` keeps the dtype of x, whatever that of y.
            dtypes = {getattr(value_of(each), "dtype", None) for each in node.all_input_nodes}
            if pure and sharers[roots[source]] == 1 and is_last_user and len(dtypes - {None}) == 1:
                node.target, source = pure, None
        roots[node] = roots[source] if source else node
        sharers[roots[node]] += 1
    return roots


def _memory(node: fx.Node) -> set[int]:
    tensors = (each for each in tree_leaves(value_of(node)) if isinstance(each, torch.Tensor))
    return {tensor.untyped_storage()._cdata for tensor in tensors}
