"""Dynamo's graph as ATen's ops, before they are decomposed, and what each node is to a kernel."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch._subclasses.fake_tensor import FakeTensor
from torch.autograd.grad_mode import _enter_inference_mode, _exit_inference_mode
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
from torch.utils._pytree import tree_leaves

from . import rewriting
from .nodes import CONVOLUTIONS, expression, has_effects, op_of, value_of

_AUTOCAST = torch.amp.autocast_mode._enter_autocast
_DATA = torch._C._autograd._get_data_attr  # type: ignore[attr-defined]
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


class _Interpreter(fx.Interpreter):
    """Shows the tracer what it would otherwise miss, or fail on."""

    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._switches: dict[fx.Node, fx.Node] = {}

    def run_node(self, node: fx.Node) -> Any:
        if node.target is _DATA:
            return self.env[node.all_input_nodes[0]].detach()
        if node.target is tag_activation_checkpoint:  # which matters only to gradients
            (body, *args), _ = self.fetch_args_kwargs_from_env(node)
            return _Interpreter(body).run(*args)
        if node.target in (_enter_inference_mode, _exit_inference_mode):
            graph = get_proxy_mode().tracer.graph  # type: ignore[union-attr]
            self._switches[node] = graph.node_copy(node, self._switches.__getitem__)
        return super().run_node(node)


def trace(module: fx.GraphModule, inputs: Sequence[Any]) -> Traced:
    _check(module, inputs)
    given = module.graph.find_nodes(op="placeholder")
    fakes = [node.meta["example_value"] for node in given]
    try:
        mode = next(fake.fake_mode for fake in fakes if isinstance(fake, FakeTensor))
        # Under Inductor's `freezing`, Dynamo keeps the real weights in the module.
        with mode, enable_python_dispatcher(), patch.object(mode, "allow_non_fake_inputs", True):
            traced = make_fx(_Interpreter(module).run, pre_dispatch=True)(*fakes)
        _check_constants(traced)
        rewriting.with_means(traced.graph)
        rewriting.with_sizes_from_inputs(traced.graph)
        traced.graph.eliminate_dead_code(
            lambda node: node.op != "call_function" or has_effects(node)
        )
        rewriting.without_indices(traced.graph)
        roots = rewriting.without_needless_writes(traced.graph)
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
        if node.op == "get_attr" and _can_be_bound(value_of(node)):
            settings[node] = operator.attrgetter(node.target)(traced)
        elif (node in values and _can_be_bound(value_of(node))) and (
            node in kept or isinstance(values[node], torch.nn.Parameter) or _is_filters(node)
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
    nodes = [n for m in module.modules() if isinstance(m, fx.GraphModule) for n in m.graph.nodes]
    for node in nodes:
        if any(
            getattr(each, "grad_fn", None) for each in tree_leaves(node.meta.get("example_value"))
        ):
            raise Untraceable("gradients are wanted; for inference, use torch.no_grad()")
        if node.op == "call_function" and _TRANSFORMS.search(
            node._pretty_print_target(node.target)
        ):
            raise Untraceable("it is under a transform of torch.func")
    # Autocast changes types below the level that is traced, so the traced ones would be wrong.
    if torch.is_autocast_enabled("cpu") or any(n.target is _AUTOCAST for n in nodes):
        raise Untraceable("it is under autocast")
    if not any(isinstance(each, torch.Tensor) for each in inputs):
        raise Untraceable("it takes no tensor")
    for each in inputs:
        if isinstance(each, torch.Tensor) and type(each) not in (torch.Tensor, torch.nn.Parameter):
            raise Untraceable(f"it takes a {type(each).__name__}")


def _check_constants(traced: fx.GraphModule) -> None:
    """The tracer takes a tensor for a constant if it has not seen it made."""
    for node in traced.graph.find_nodes(op="get_attr"):
        if isinstance(operator.attrgetter(node.target)(traced), FakeTensor):
            raise Untraceable("a tensor is made outside PyTorch's ops")


def _can_be_bound(fake: Any) -> bool:
    """Whether its address and its bytes say all about it, as Dynamo guards the rest."""
    is_here = isinstance(fake, torch.Tensor) and fake.device.type == "cpu"
    return is_here and all(expression(each).is_number for each in (*fake.shape, *fake.stride()))


def _is_filters(node: fx.Node) -> bool:
    """Whether a convolution takes it as its weight or bias."""
    return any(op_of(user) in CONVOLUTIONS and node in user.args[1:3] for user in node.users)
