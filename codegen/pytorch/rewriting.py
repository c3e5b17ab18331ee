"""Respells a traced graph, in place, in ops that a kernel can run."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from .nodes import RANKS, expression, is_size, op_of, value_of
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


def with_sizes_from_inputs(graph: fx.Graph) -> None:
    """Works sizes out from the inputs', since to ask a tensor for one would end a kernel there."""
    given = {
        expression(value_of(n)): n for n in filter(is_size, graph.find_nodes(op="placeholder"))
    }
    for node in graph.find_nodes(op="call_function", target=_ATEN.sym_size.int):
        formula = expression(value_of(node))
        symbols = sorted(formula.free_symbols, key=str)
        if all(symbol in given for symbol in symbols):
            node.target, node.args = _evaluator(formula, symbols), tuple(map(given.get, symbols))


def _evaluator(formula: Any, symbols: Sequence[Any]) -> Callable[..., int]:
    @lru_cache
    def size(*values: int) -> int:
        return int(formula.xreplace(dict(zip(symbols, map(expression, values), strict=True))))

    return size


def without_needless_writes(graph: fx.Graph) -> dict[fx.Node, fx.Node]:
    """Turns `relu_` into `relu`, and so on, where nothing else can see the write.

    Returns, for each node, the one that made its memory.
    """
    order = {node: index for index, node in enumerate(graph.nodes)}
    roots: dict[fx.Node, fx.Node] = {}
    last_reads: dict[fx.Node, int] = {}  # of each root's memory, through any view so far
    for node in graph.nodes:
        memory, op = _memory(node), op_of(node)
        source = next((each for each in node.all_input_nodes if memory & _memory(each)), None)
        # Other twins may differ in more than the write: `gt` gives truth values, `gt_` floats.
        if source and op.endswith("_") and op[:-1] in TRANSLATORS and _fills(source, roots[source]):
            pure = getattr(getattr(_ATEN, op[:-1]), node.target._overloadname, None)
            # `x += y` keeps the dtype of x, whatever that of y.
            dtypes = {getattr(value_of(each), "dtype", None) for each in node.all_input_nodes}
            if pure and last_reads[roots[source]] == order[node] and len(dtypes - {None}) == 1:
                node.target, source = pure, None
        root = roots[node] = roots[source] if source else node
        last_reads[root] = max([last_reads.get(root, 0), *map(order.__getitem__, node.users)])
    return roots


def _fills(node: fx.Node, root: fx.Node) -> bool:
    """Whether it is all of some memory that the graph made, so that a copy has its strides."""
    if root.op != "call_function" or not isinstance(value_of(root), torch.Tensor):
        return False
    mine, whole = (math.prod(map(expression, value_of(each).shape)) for each in (node, root))
    return bool(mine == whole)


def _memory(node: fx.Node) -> set[int]:
    tensors = (each for each in tree_leaves(value_of(node)) if isinstance(each, torch.Tensor))
    return {tensor.untyped_storage()._cdata for tensor in tensors}
