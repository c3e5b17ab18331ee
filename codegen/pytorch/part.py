"""Some nodes of a graph as a kernel, which is bound anew when their weights change."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from ..api import open_kernel
from ..errors import SpecError
from ..graph import load_weights, resolve
from ..importer import Refusal, import_model
from ..importer.steps import layouts_of
from ..loading import imported_spec
from ..runtime.kernel import Kernel
from ..runtime.weights import WeightError
from ..toolchain.host import TargetNames
from .snapshot import Snapshot, identity
from .to_onnx import Untranslatable, axes_of, axis_order, to_onnx
from .tracing import Traced, is_number, value_of

_MOST_BINDINGS = 256  # Dynamo gives one graph to all modules of a kind, such as a model's blocks


class Refused(Exception):
    def __init__(self, reasons: Mapping[fx.Node, str]) -> None:
        self.reasons = reasons


@dataclass(slots=True)
class _Binding:
    snapshot: Snapshot
    is_tried: bool = False
    kernel: Kernel | None = None  # None where PyTorch runs the part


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
        settings = [node for node in given if node in traced.settings]
        sizes = [node for node in given if node not in traced.settings and is_number(node)]
        images = [node for node in given if node not in traced.settings and not is_number(node)]
        self.inputs = (*settings, *sizes, *images)
        self.outputs = [node for node in nodes if not needed.issuperset(node.users)]
        self._settings, self._images = slice(len(settings)), slice(-len(images), None)
        self._in_pytorch = _module(self.inputs, body, self.outputs)

        first = value_of(images[0])
        planar, interleaved = layouts_of(first.ndim - 2)
        is_last = axis_order(first) == axes_of(interleaved) and str(first.shape[1]) != "1"
        self._layout = interleaved if is_last else planar
        self._axes = axes_of(self._layout)
        self._orders = [axis_order(value_of(node)) for node in self.outputs]
        values = [traced.settings[node] for node in settings]
        self._bindings = {identity(values): _Binding(Snapshot(values), True, self._build(values))}
        self._was_new = False

    def run(self, *inputs: Any) -> Sequence[torch.Tensor]:
        if kernel := self._kernel(inputs[self._settings]):
            images = (x.permute(self._axes).contiguous() for x in inputs[self._images])
            with suppress(ValueError):  # a size that the kernel refuses, or a tangent to carry
                ys = kernel(*images, threads=torch.get_num_threads())
                return list(map(self._as_expected, ys if self.outputs[1:] else [ys], self._orders))
        return self._in_pytorch.forward(*inputs)  # type: ignore[no-any-return]

    def _kernel(self, values: Sequence[Any]) -> Kernel | None:
        """Importing takes far longer than a call, so weights that keep changing get no kernel."""
        key = identity(values)
        binding = self._bindings.get(key)
        if is_new := not (binding and binding.snapshot.matches(values)):
            binding = _Binding(Snapshot(values))
            others = [pair for pair in self._bindings.items() if pair[1].snapshot.is_alive]
            self._bindings = dict([*others[-_MOST_BINDINGS:], (key, binding)])
        assert binding
        if not (binding.is_tried or (is_new and self._was_new)):
            with suppress(Refused):  # weights that are not finite, say
                binding.kernel = self._build(values)
            binding.is_tried = True
        self._was_new = is_new
        return binding.kernel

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

    def _as_expected(self, array: Any, order: tuple[int, ...]) -> torch.Tensor:
        """Laid out as PyTorch's own result would be, since a later `view` relies on that."""
        y = torch.from_numpy(array)
        if y.ndim == len(self._layout) and self._layout.endswith("C"):
            y = y.movedim(-1, 1)
        if y.permute(order).is_contiguous():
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
