"""Keeps a part's kernel for each set of weights, and replaces it when they change."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..runtime.kernel import Kernel
from .memory import address_of
from .snapshot import Snapshot

_MOST_BINDINGS = 256  # Dynamo gives one graph to all modules of a kind, such as a model's blocks


@dataclass(slots=True)
class _Binding:
    snapshot: Snapshot
    is_tried: bool = False
    kernel: Kernel | None = None  # None where PyTorch runs the part


class Bindings:
    """The values that a kernel is bound to are some tensors, and then some floats."""

    def __init__(
        self,
        values: Sequence[Any],
        kernel: Kernel,
        build: Callable[[Sequence[Any]], Kernel | None],
    ) -> None:
        self._tensor_count = sum(isinstance(each, torch.Tensor) for each in values)
        self._build = build
        snapshot = Snapshot(values[: self._tensor_count])
        self.unsealed_bytes = snapshot.unsealed_bytes
        self._known = {self._key(values): _Binding(snapshot, True, kernel)}
        self._was_new = False

    def kernel(self, values: Sequence[Any]) -> Kernel | None:
        """Importing takes far longer than a call, so weights that keep changing get no kernel."""
        key, tensors = self._key(values), values[: self._tensor_count]
        binding = self._known.get(key)
        if is_new := not (binding and binding.snapshot.matches(tensors)):
            binding = _Binding(Snapshot(tensors))
            others = [pair for pair in self._known.items() if pair[1].snapshot.is_alive]
            self._known = dict([*others[-_MOST_BINDINGS:], (key, binding)])
        assert binding
        if not (binding.is_tried or (is_new and self._was_new)):
            binding.kernel, binding.is_tried = self._build(values), True
        self._was_new = is_new
        return binding.kernel

    def _key(self, values: Sequence[Any]) -> Hashable:
        count = self._tensor_count
        return (*map(address_of, values[:count]), *values[count:])
