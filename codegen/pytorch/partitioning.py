"""Finds the parts of a graph that convgen can run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

import torch
from torch import fx
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support

from ..runtime.axes import KINDS
from ..toolchain.host import TargetNames
from .nodes import CONVOLUTIONS, arguments_of, has_effects, is_number, op_of, value_of
from .part import Part, Refused
from .rounding import nearest_axes, rounds_alike
from .tracing import Traced
from .translators import TRANSLATORS

UNJOINED = "it is joined to no convolution that convgen runs"
_FREE = "it is a view, which costs PyTorch nothing"


def partition(traced: Traced, target: TargetNames) -> tuple[list[Part], dict[fx.Node, str]]:
    """Also returns why each other op is left. What the importer refuses makes for new parts."""
    ops = [
        node
        for node in traced.module.graph.nodes
        if node.op == "call_function" and node not in traced.fixed and not is_number(node)
    ]
    left: dict[fx.Node, str] = {}
    made: dict[tuple[fx.Node, ...], Part] = {}
    if not (ranks := set(_ranks(ops))):
        return [], dict.fromkeys(ops, UNJOINED)
    while True:
        left |= _objections([node for node in ops if node not in left], traced, ranks)
        taken = {node for node in ops if node not in left}
        parts = []
        for group in _groups(traced.module, taken):
            try:
                _check(group, traced)
                parts.append(made.get(group) or made.setdefault(group, Part(group, traced, target)))
            except Refused as refusal:
                left |= _blamed(group, refusal.reasons)
        if len(left) + sum(len(part.nodes) for part in parts) == len(ops):
            return parts, {node: left[node] for node in ops if node in left}


def _ranks(nodes: Sequence[fx.Node]) -> list[int]:
    """Of their convolutions, in order."""
    return [CONVOLUTIONS[op] for op in map(op_of, nodes) if op in CONVOLUTIONS]


def _objections(
    nodes: Sequence[fx.Node], traced: Traced, ranks: Collection[int]
) -> dict[fx.Node, str]:
    taken: set[fx.Node] = set()
    reasons = {}
    for node in nodes:
        if reason := _objection(node, traced, taken, ranks):
            reasons[node] = reason
        else:
            taken.add(node)
    return reasons


def _objection(
    node: fx.Node, traced: Traced, taken: Collection[fx.Node], ranks: Collection[int]
) -> str:
    """All that can be told without the importer, if it were in one part with `taken`."""
    if any(arguments_of(node).get(flag) is True for flag in ("train", "training")):
        return "it is in training mode; call model.eval()"
    if has_effects(node) or (node in traced.views and node in traced.shared):
        return "it has side effects, or its memory is written in place"
    if op_of(node) not in TRANSLATORS:
        return "convgen has no such op"
    sources = [
        each for each in node.all_input_nodes if not (each in traced.fixed or is_number(each))
    ]
    results = value_of(node) if isinstance(value_of(node), list | tuple) else [value_of(node)]
    tensors = [x for x in (*results, *map(value_of, sources)) if isinstance(x, torch.Tensor)]
    kinds = {(x.device.type, x.dtype) for x in tensors}
    if kinds not in ({("cpu", torch.float32)}, {("cpu", torch.float64)}):
        return "its tensors are not all float32, or all float64, on the CPU"
    if op_of(node) in CONVOLUTIONS and any(each in sources for each in node.args[1:3]):
        return "its weights are written, or depend on the input"
    entering = [value_of(each) for each in sources if each not in taken]
    if not sources or not all(
        isinstance(x, torch.Tensor) and x.ndim - 2 in ranks for x in entering
    ):
        kinds_taken = " or ".join(f"{KINDS[rank]}s" for rank in sorted(ranks))
        return f"it reads what is neither a weight nor a batch of {kinds_taken}"
    if any(str(x.shape[:1]) != str(results[0].shape[:1]) for x in tensors):
        return "it changes the batch"
    if not all(str(x.shape[1]).isdecimal() for x in entering):
        return "its channels are dynamic"
    fixed_axes = (axis for axis in nearest_axes([node]) if axis[0].is_number and axis[1].is_number)
    if not all(rounds_alike(axis, {}) for axis in fixed_axes):
        return "at this size, PyTorch's rounding takes other pixels than convgen would"
    return ""


def _groups(module: fx.GraphModule, taken: Collection[fx.Node]) -> Iterator[tuple[fx.Node, ...]]:
    """PyTorch's partitions, cut where they would span a side effect."""
    nodes = list(module.graph.nodes)
    eras = dict(zip(nodes, accumulate(int(has_effects(node)) for node in nodes), strict=True))
    support = create_op_support(lambda _, node: node in taken)
    # To join branches that share no tensor could keep one of them from its own convolution.
    partitioner = CapabilityBasedPartitioner(
        module, support, allows_single_node_partition=True, skip_horizontal_fusion=True
    )
    for proposed in partitioner.propose_partitions() if taken else ():
        members = [node for node in nodes if node in proposed.nodes and node in taken]
        leaders = {node: node for node in members}

        def leader(node: fx.Node, leaders: dict[fx.Node, fx.Node] = leaders) -> fx.Node:
            while leaders[node] is not node:
                node = leaders[node]
            return node

        for node in members:
            for source in node.all_input_nodes:
                if source in leaders and eras[source] == eras[node]:
                    leaders[leader(node)] = leader(source)
        groups: dict[fx.Node, list[fx.Node]] = defaultdict(list)
        for node in members:
            groups[leader(node)].append(node)
        yield from map(tuple, groups.values())


def _check(group: Sequence[fx.Node], traced: Traced) -> None:
    """Refuses the nodes that a kernel can't begin with, or would only make slower."""
    if not (ranks := _ranks(group)[:1]):  # a kernel has one rank
        raise Refused(dict.fromkeys(group, UNJOINED))
    if reasons := _objections(group, traced, ranks):
        raise Refused(reasons)
    inside = set(group)
    for node in reversed(group):
        if node in traced.views and not inside.issuperset(node.users):
            reasons[node] = _FREE
            inside.remove(node)
        elif reason := _objection(node, traced, inside, ranks):
            reasons[node] = reason
    if reasons:
        raise Refused(reasons)


def _blamed(group: Sequence[fx.Node], reasons: Mapping[fx.Node, str]) -> Mapping[fx.Node, str]:
    """The nodes to leave, when these were refused.

    A kernel takes its inputs' second axis for channels. That is wrong of frames that the model has
    yet to permute, and then the permutation must go, not the convolution after it.
    """
    convolved: set[fx.Node] = set()
    turns: dict[fx.Node, set[fx.Node]] = defaultdict(set)  # of inputs, on the way to each node
    for node in group:
        sources = node.all_input_nodes
        turns[node].update(*(turns[each] for each in sources if op_of(each) not in CONVOLUTIONS))
        if op_of(node) in CONVOLUTIONS or convolved.intersection(sources):
            convolved.add(node)
        elif op_of(node) in ("permute", "transpose"):
            turns[node].add(node)
    return {turn: _FREE for node in reasons if convolved for turn in turns[node]} or reasons
