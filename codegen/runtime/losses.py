"""What NumPy would drop, without a word, in making a plain array of a user's value."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

_PLAIN = (int, float, complex, str, bytes, bytearray, memoryview, np.generic)


def bare_numbers(value: Any, name: str, *, snapshot: bool = False) -> Any:
    """`value`, ready for `np.asarray`. Refuses one that is more than its numbers, at any depth.

    Of a `snapshot`, such as a model's parameter, no gradient is expected.
    """
    if type(value) is np.ndarray or isinstance(value, _PLAIN):
        return value
    if isinstance(value, Sequence):
        is_flat = all(issubclass(kind, _PLAIN) for kind in set(map(type, value)))
        return value if is_flat else [bare_numbers(v, name, snapshot=snapshot) for v in value]
    torch = sys.modules.get("torch")  # without it, there are no tensors
    if torch and isinstance(value, torch.Tensor):
        if not snapshot:
            _refuse_gradient(torch, value, name)
        # NumPy has no bfloat16, and float32 holds all its values.
        return value.detach().float() if value.dtype == torch.bfloat16 else value.detach()
    # A lazy array shows its mask only once it is read, and Dask's own conversion drops it.
    array = np.asanyarray(value.compute() if hasattr(value, "__dask_graph__") else value)
    _refuse_masked(array, name)
    return array


def writable_numbers(out: object) -> np.ndarray[Any, Any]:
    """An array for a kernel to write, in the memory of `out`."""
    torch = sys.modules.get("torch")
    if torch and isinstance(out, torch.Tensor):
        _refuse_gradient(torch, out, "out")
        array: np.ndarray[Any, Any] = out.detach().numpy()
        torch.autograd.graph.increment_version(out)  # a gradient may need what it held
        return array
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or a CPU tensor, not {type(out).__name__}")
    _refuse_masked(out, "out")
    return out


def _refuse_gradient(torch: Any, tensor: Any, name: str) -> None:
    backward = tensor.requires_grad and torch.is_grad_enabled()
    if backward or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(
            f"{name} requires a gradient, and none passes through a kernel; call it under "
            "torch.no_grad(), or give it .detach()"
        )


def _refuse_masked(array: object, name: str) -> None:
    """A mask that hides nothing is harmless, and readers of netCDF put one on every array."""
    if isinstance(array, np.ma.MaskedArray) and np.count_nonzero(array.mask):
        raise ValueError(
            f"{name} has masked values, and a kernel knows no mask; say what they stand for, "
            "as with .filled(0)"
        )
