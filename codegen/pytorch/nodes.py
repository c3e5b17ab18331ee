"""What can be asked of a traced node."""

import operator
from typing import Any

import sympy
import torch
from torch import fx
from torch._ops import OpOverload

RANKS = (1, 2, 3)
CONVOLUTIONS = {f"{op}{rank}d": rank for op in ("conv", "conv_transpose") for rank in RANKS}
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)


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


def is_size(node: fx.Node) -> bool:
    return isinstance(value_of(node), torch.SymInt)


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
    draws_nothing = given.get("train") is False or given.get("dropout_p") == 0
    return node.is_impure() and not draws_nothing
