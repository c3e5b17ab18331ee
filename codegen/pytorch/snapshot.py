"""Notices that weights have changed, in a small share of a call's time."""

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch

_WHOLE_BYTES = 1 << 19  # of all the tensors that are compared whole, smallest first
_SAMPLES, _SAMPLE_BYTES = 3, 64  # of each other one


def identity(values: Sequence[Any]) -> Hashable:
    """Of tensors and floats. A snapshot keeps its tensors' memory, so no other gets an address."""
    return tuple([each if type(each) is float else each.data_ptr() for each in values])


class Snapshot:
    """PyTorch counts the writes to a tensor, but not those through `.data` or NumPy, nor a norm's
    to its running means. So values are compared too."""

    def __init__(self, values: Sequence[Any]) -> None:
        tensors = [each for each in values if isinstance(each, torch.Tensor)]
        self._owners = list(map(weakref.ref, tensors))
        self._counted = [
            index
            for index, each in enumerate(values)
            if isinstance(each, torch.Tensor) and not each.is_inference()
        ]
        self._versions = [values[index]._version for index in self._counted]
        self._pieces: list[Any] = []
        room = _WHOLE_BYTES
        for memory in sorted(map(_memory, tensors), key=len):
            room -= len(memory)
            if room >= 0 or len(memory) <= _SAMPLES * _SAMPLE_BYTES:
                self._pieces.append(memory)
            else:
                starts = np.linspace(0, len(memory) - _SAMPLE_BYTES, _SAMPLES, dtype=int)
                self._pieces += (memory[start : start + _SAMPLE_BYTES] for start in starts)
        self._contents = list(map(bytes, self._pieces))

    @property
    def is_alive(self) -> bool:
        return all(owner() is not None for owner in self._owners)

    def matches(self, values: Sequence[Any]) -> bool:
        """Of values with the same `identity`."""
        versions = [values[index]._version for index in self._counted]
        return versions == self._versions and all(
            map(bytes.startswith, self._contents, self._pieces)
        )


def _memory(tensor: torch.Tensor) -> memoryview:
    """From its first element to its last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    length = 1 + sum((size - 1) * stride for size, stride in steps) if tensor.numel() else 0
    return tensor.detach().as_strided([length], [1]).view(torch.uint8).numpy().data
