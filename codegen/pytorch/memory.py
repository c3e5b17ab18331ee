"""Reads tensors in place. `Tensor.numpy` would count as a write, and forbid resizing for good."""

import ctypes
from typing import Any

import numpy as np
import torch

address_of = torch.Tensor.const_data_ptr  # type: ignore[attr-defined]


def dtype_of(tensor: torch.Tensor) -> np.dtype[Any]:
    return np.dtype(str(tensor.dtype).removeprefix("torch."))


def memory_of(tensor: torch.Tensor) -> Any:
    """A buffer from its first element to its last, valid while the tensor's storage stands."""
    size = tensor.nbytes
    if not tensor.is_contiguous() and size:
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        size = (1 + sum((count - 1) * stride for count, stride in steps)) * tensor.itemsize
    return (ctypes.c_char * size).from_address(address_of(tensor))
