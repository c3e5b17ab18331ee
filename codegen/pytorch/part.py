"""Some nodes of a graph as a kernel, which takes and gives PyTorch's tensors."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.autograd import forward_ad

from ..api import open_kernel
from ..errors import SpecError
from ..graph import load_weights, resolve
from ..importer import Refusal, import_model
from ..importer.steps import layouts_of
from ..loading import imported_spec
from ..runtime.kernel import Kernel
from ..runtime.weights import WeightError
from ..toolchain.host import TargetNames
from .bindings import Bindings
from .memory import dtype_of, memory_of
from .nodes import expression, is_number, is_size, value_of
from .rounding import nearest_axes, rounds_alike
from .to_onnx import Untranslatable, axes_of, axis_order, to_onnx
from .tracing import Traced


class Refused(Exception):
    def __init__(self, reasons: Mapping[fx.Node, str]) -> None:
        self.reasons = reasons


class Part:
    def __init__(self, nodes: Sequence[fx.Node], traced: Traced, target: TargetNames) -> None:
        """Builds the kernel for the present weights, or raises Refused."""
        self.nodes, self._target = nodes, target
        needed = set(nodes)
        for node in reversed(traced.module.graph.nodes):
            if node in traced.fixed and node not in traced.settings and needed & node.users.keys():
                needed.add(node)
        body = [node for node in traced.module.graph.nodes if node in needed]
        given = dict.fromkeys(s for node in body for s in node.all_input_nodes if s not in needed)
        self._resized = nearest_axes(nodes)
        if self._resized:  # to check them needs the call's sizes
            placeholders = traced.module.graph.find_nodes(op="placeholder")
            given |= dict.fromkeys(filter(is_size, placeholders))
        settings = sorted((node for node in given if node in traced.settings), key=is_number)
        sizes = [node for node in given if node not in traced.settings and is_number(node)]
        images = [node for node in given if node not in traced.settings and not is_number(node)]
        self.inputs = (*settings, *sizes, *images)
        self.outputs = [node for node in nodes if not needed.issuperset(node.users)]
        self._settings, self._images = slice(len(settings)), slice(-len(images), None)
        self._sizes = slice(len(settings), -len(images))
        self._symbols = [expression(value_of(node)) if is_size(node) else None for node in sizes]
        self._rounds_alike = lru_cache(self._check_rounding)
        self._in_pytorch = _module(self.inputs, body, self.outputs)

        first = value_of(images[0])
        planar, interleaved = layouts_of(first.ndim - 2)
        is_last = axis_order(first) == axes_of(interleaved) and str(first.shape[1]) != "1"
        self._layout = interleaved if is_last else planar
        self._axes = axes_of(self._layout)
        self._is_last, self._dtype = is_last, dtype_of(first)
        self._orders = [axis_order(value_of(node)) for node in self.outputs]
        values = [traced.settings[node] for node in settings]
        self.bindings = Bindings(values, self._build(values), self._rebuild)

    def run(self, *inputs: Any) -> Sequence[torch.Tensor]:
        if (
            forward_ad._current_level < 0  # or else there may be tangents to carry
            and (not self._resized or self._rounds_alike(*inputs[self._sizes]))
            and (kernel := self.bindings.kernel(inputs[self._settings]))
        ):
            images = list(map(self._in_layout, inputs[self._images]))
            arrays = [np.ndarray(x.shape, self._dtype, memory_of(x)) for x in images]
            with suppress(ValueError):  # a size that the kernel refuses
                ys = kernel(*arrays, threads=torch.get_num_threads())
                return list(map(self._as_expected, ys if self.outputs[1:] else [ys], self._orders))
        return self._in_pytorch.forward(*inputs)  # type: ignore[no-any-return]

    def _check_rounding(self, *sizes: int) -> bool:
        known = {s: size for s, size in zip(self._symbols, sizes, strict=True) if s is not None}
        return all(rounds_alike(axis, known) for axis in self._resized)

    def _rebuild(self, values: Sequence[Any]) -> Kernel | None:
        with suppress(Refused):  # weights that are not finite, say
            return self._build(values)
        return None

    def _build(self, values: Sequence[Any]) -> Kernel:
        by_name = {node.name: node for node in (*self.inputs, *self.nodes)}
        try:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                model = to_onnx(self._in_pytorch.graph, values, self._layout)
            imported = import_model(model, self._layout)
            if imported.unbound:
                users = (user for name in imported.unbound.values() for user in by_name[name].users)
                raise Untranslatable(
                    {user.name: "it scales by an input of one pixel" for user in users}
                )
            graph = resolve(imported_spec(imported, "pytorch"))
            return open_kernel(graph, self._target, load_weights(graph))
        except (Refusal, Untranslatable) as error:
            named = {
                by_name.get(name.partition(":")[0]): text for name, text in error.reasons.items()
            }
            reasons = {node: named[node] for node in self.nodes if node in named}
            raise Refused(
                reasons or dict.fromkeys(self.nodes, min(error.reasons.values()))
            ) from None
        except (SpecError, WeightError) as error:
            raise Refused(dict.fromkeys(self.nodes, str(error).partition("\n")[0])) from None

    def _in_layout(self, x: torch.Tensor) -> torch.Tensor:
        return (x.permute(self._axes) if self._is_last else x).contiguous().resolve_neg()

    def _as_expected(self, array: Any, order: tuple[int, ...]) -> torch.Tensor:
        """Laid out as PyTorch's own result would be, since a later `view` relies on that."""
        if self._is_last and array.ndim == len(self._axes):
            array = array.transpose(0, -1, *range(1, array.ndim - 1))
        y = torch.from_numpy(array)
        if array.transpose(order).flags.c_contiguous:
            return y
        return torch.empty_permuted(y.shape, order, dtype=y.dtype, device="cpu").copy_(y)


def _module(
    inputs: Sequence[fx.Node], body: Sequence[fx.Node], outputs: Sequence[fx.Node]
) -> fx.GraphModule:
    """Its nodes keep their names and their fake values."""
    graph, copies = fx.Graph(), {}
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = node.meta
    for node in body:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in outputs])
    return fx.GraphModule(torch.nn.Module(), graph)
