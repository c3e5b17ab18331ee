"""A part's ATen ops as an ONNX model, for the importer.

PyTorch's own exporter would trace each part again, for seconds, and lose the names of its nodes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch import fx

from ..runtime.axes import spatial
from .building import Builder, Unsupported
from .nodes import arguments_of, expression, is_number, op_of, value_of
from .translators import TRANSLATORS

_OPSET = 21
_IR_VERSION = 10


class Untranslatable(Exception):
    def __init__(self, reasons: Mapping[str, str]) -> None:
        self.reasons = reasons  # by the names of the nodes


def axes_of(layout: str) -> tuple[int, ...]:
    """The permutation that brings one of PyTorch's tensors into it."""
    return tuple(map(f"NC{spatial(layout)}".index, layout))


def axis_order(fake: torch.Tensor) -> tuple[int, ...]:
    """In memory, outermost first."""
    strides = [each if isinstance(each, int) else each.node.hint or 0 for each in fake.stride()]
    sizes = [expression(size) for size in fake.shape]
    return tuple(sorted(range(fake.ndim), key=lambda axis: (-strides[axis], sizes[axis] == 1)))


def to_onnx(graph: fx.Graph, settings: Sequence[Any], layout: str) -> ir.Model:
    """`settings` are the values of the graph's first inputs. The model's images are in `layout`."""
    known = dict(zip(graph.nodes, settings, strict=False))
    builder, values, reasons = Builder(len(layout)), dict(known), {}
    axes, inputs, outputs = axes_of(layout), [], []
    is_last = layout.endswith("C")
    for node in (node for node in graph.nodes if node not in known):
        fake, builder.node = value_of(node), node
        if node.op == "output":
            for builder.node in node.args[0]:
                value = values[builder.node]
                is_moved = is_last and value_of(builder.node).ndim == len(axes)
                outputs.append(builder("Transpose", value, perm=axes) if is_moved else value)
        elif is_number(node) and node.op == "placeholder":
            values[node] = fake
        elif node.op == "placeholder":
            sizes = (expression(fake.shape[axis]) for axis in axes)
            shape = ir.Shape([int(size) if size.is_number else str(size) for size in sizes])
            dtype = ir.DataType.from_numpy(builder.dtype)
            inputs.append(ir.Value(name=node.name, shape=shape, type=ir.TensorType(dtype)))
            back = [axes.index(axis) for axis in range(len(axes))]
            values[node] = builder("Transpose", inputs[-1], perm=back) if is_last else inputs[-1]
            builder.remember(values[node], fake)
        elif known.keys() >= set(node.all_input_nodes):
            args, kwargs = fx.map_arg((node.args, node.kwargs), known.__getitem__)
            values[node] = known[node] = node.target(*args, **kwargs)
        else:
            arguments = fx.map_arg(list(arguments_of(node).values()), values.__getitem__)
            try:
                values[node] = TRANSLATORS[op_of(node)](builder, *arguments)
            except Unsupported as reason:
                reasons[node.name] = str(reason)
                stand_in = builder("Identity", inputs[0])  # so that the rest can be judged too
                values[node] = (
                    [stand_in] * len(fake) if isinstance(fake, list | tuple) else stand_in
                )
            builder.remember(values[node], fake)
    if reasons:
        raise Untranslatable(reasons)
    body = ir.Graph(
        inputs,
        outputs,
        nodes=builder.nodes,
        initializers=builder.constants,
        opset_imports={"": _OPSET},
        name="pytorch",
    )
    return ir.Model(body, ir_version=_IR_VERSION)
