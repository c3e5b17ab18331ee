"""Dynamo's graph as ATen's ops, before they are decomposed, and what each node is to a kernel."""

import math
import operator
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import sympy  # type: ignore[import-untyped]
import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

RANKS = (1, 2, 3)
CONVOLUTIONS = {f"{op}{rank}d": rank for op in ("conv", "conv_transpose") for rank in RANKS}
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_AUTOCAST = torch.amp.autocast_mode._enter_autocast
_SUM = torch.ops.aten.sum.dim_IntList
_TRANSFORMS = re.compile("functorch|forward_ad|_dual")


class Untraceable(Exception):
    """Why none of a graph can go to convgen."""


@dataclass(frozen=True)
class Traced:
    module: fx.GraphModule
    # What a kernel is bound to, with its values: weights, buffers, and floats such as a slope.
    settings: dict[fx.Node, Any]
    fixed: set[fx.Node]  # those, and all that is computed from them alone
    views: set[fx.Node]  # which share the memory of a source
    shared: set[fx.Node]  # whose memory an op with side effects is given


def value_of(node: fx.Node) -> Any:
    """A fake tensor, a list of them, or a number that may be symbolic."""
    return node.meta.get("val")


def expression(size: int | torch.SymInt) -> Any:
    """Reading it so adds no guard, which would make Dynamo compile again for another size."""
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def op_of(node: fx.Node) -> str:
    """Without its overload, as in "conv2d"; empty if it is not ATen's."""
    if node.target is operator.getitem:
        return "getitem"
    is_atens = isinstance(node.target, OpOverload) and node.target.namespace == "aten"
    return str(node.target).split(".")[1] if is_atens else ""


def arguments_of(node: fx.Node) -> dict[str, Any]:
    """By their names in the op's schema, in order, with its defaults."""
    if not isinstance(node.target, OpOverload):
        return {str(index): each for index, each in enumerate(node.args)}
    return {
        each.name: node.args[i]
        if i < len(node.args)
        else node.kwargs.get(each.name, each.default_value)
        for i, each in enumerate(node.target._schema.arguments)
    }


def is_number(node: fx.Node) -> bool:
    return isinstance(value_of(node), _NUMBERS)


def has_effects(node: fx.Node) -> bool:
    """Whether it must keep its place among the other nodes."""
    if node.op != "call_function":
        return False
    if not isinstance(node.target, OpOverload):
        return not (is_number(node) or node.target is operator.getitem)
    given = arguments_of(node)
    if "running_mean" in given:  # no schema says that a norm writes it
        learns = given.get("training") or given.get("use_input_stats")
        return bool(learns and given["running_mean"] is not None)
    return node.is_impure() and given.get("train") is not False


def trace(module: fx.GraphModule, inputs: Sequence[Any]) -> Traced:
    _check(module, inputs)
    given = module.graph.find_nodes(op="placeholder")
    fakes = [node.meta["example_value"] for node in given]
    try:
        mode = next(fake.fake_mode for fake in fakes if isinstance(fake, FakeTensor))
        # Under Inductor's `freezing`, Dynamo keeps the real weights in the module.
        with mode, enable_python_dispatcher(), patch.object(mode, "allow_non_fake_inputs", True):
            traced = make_fx(module, pre_dispatch=True)(*fakes)
        _with_means(traced.graph)
        traced.graph.eliminate_dead_code(
            lambda node: node.op != "call_function" or has_effects(node)
        )
        roots = _without_needless_writes(traced.graph)
    except Exception as error:  # the tracer has no class of its own, and PyTorch can still run it
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise Untraceable(f"it can't be traced: {cause}") from None
    values = dict(zip(traced.graph.find_nodes(op="placeholder"), inputs, strict=True))
    # Dynamo marks a module's parameters and buffers so.
    kept = {
        node
        for node, own in zip(values, given, strict=True)
        if "_dynamo_static_input_type" in own.meta.get("tensor_dict", ())
    }
    effects = filter(has_effects, traced.graph.nodes)
    touched = {roots[each] for node in effects for each in (node, *node.all_input_nodes)}
    shared = {node for node, root in roots.items() if root in touched}
    settings: dict[fx.Node, Any] = {}
    fixed: set[fx.Node] = set()
    for node in (node for node in traced.graph.nodes if node not in shared):
        if node.op == "get_attr" and isinstance(value_of(node), torch.Tensor):
            settings[node] = operator.attrgetter(node.target)(traced)
        elif (
            node in kept
            or isinstance(values.get(node), torch.nn.Parameter)
            or (node in values and _is_filters(node))
        ):
            settings[node] = values[node]
        elif (
            op_of(node) == "item"
            and node.args[0] in values
            and isinstance(value_of(node), torch.SymFloat)
        ):
            settings[node] = values[node.args[0]].item()  # Dynamo passes a float in a tensor
        if node in settings or (op_of(node) and fixed.issuperset(node.all_input_nodes)):
            fixed.add(node)
    views = {node for node, root in roots.items() if root is not node}
    return Traced(traced, settings, fixed, views, shared)


def _check(module: fx.GraphModule, inputs: Sequence[Any]) -> None:
    for node in module.graph.nodes:
        if any(
            getattr(each, "grad_fn", None) for each in tree_leaves(node.meta.get("example_value"))
        ):
            raise Untraceable("gradients are wanted; for inference, use torch.no_grad()")
        if node.op == "call_function" and _TRANSFORMS.search(
            node._pretty_print_target(node.target)
        ):
            raise Untraceable("it is under a transform of torch.func")
    # Autocast changes types below the level that is traced, so the traced ones would be wrong.
    if torch.is_autocast_enabled("cpu") or any(n.target is _AUTOCAST for n in module.graph.nodes):
        raise Untraceable("it is under autocast")
    for each in inputs:
        if isinstance(each, torch.Tensor) and type(each) not in (torch.Tensor, torch.nn.Parameter):
            raise Untraceable(f"it takes a {type(each).__name__}")


def _is_filters(node: fx.Node) -> bool:
    """Whether a convolution takes it as its weight or bias, whose shape a kernel fixes."""
    is_used = any(op_of(user) in CONVOLUTIONS and node in user.args[1:3] for user in node.users)
    return is_used and all(expression(size).is_number for size in value_of(node).shape)


def _with_means(graph: fx.Graph) -> None:
    """Turns sums that are divided by their dynamic count into means, as a kernel has no counts."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.div.Tensor):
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
                each.target = torch.ops.aten.mean.dim
            node.replace_all_uses_with(sums[0])


def _without_needless_writes(graph: fx.Graph) -> dict[fx.Node, fx.Node]:
    """Turns `relu_` into `relu`, and so on, where nothing else can see the write.

    Returns, for each node, the one that made its memory.
    """
    order = {node: index for index, node in enumerate(graph.nodes)}
    roots: dict[fx.Node, fx.Node] = {}
    sharers: Counter[fx.Node] = Counter()
    for node in graph.nodes:
        memory, op = _memory(node), op_of(node)
        source = next((each for each in node.all_input_nodes if memory & _memory(each)), None)
        if source and op.endswith("_") and source.op == "call_function":
            pure = getattr(getattr(torch.ops.aten, op[:-1], None), node.target._overloadname, None)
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
