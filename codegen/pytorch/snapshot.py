"""Notices that weights have changed, without reading those that nothing has touched.

A tensor's version misses writes through `.data`, in inference mode, by fused optimisers and to a
norm's running means. But PyTorch ends a storage's copy-on-write state before it lets anything
write. A storage that shares that state with no other keeps its address, so it is a free seal.
"""

import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress

import torch

from .memory import memory_of

_is_sealed = torch._C._is_cow_tensor  # type: ignore[attr-defined]
_holders = torch.Tensor._use_count  # type: ignore[attr-defined]
_SOLE_USERS = 2  # of a storage: one tensor, and the storage's own Python object


class _Seals:
    """Numbers each seal, since several snapshots may watch a storage, and any may seal it anew."""

    def __init__(self) -> None:
        self.count = 0
        self._numbers = weakref.WeakKeyDictionary[torch.UntypedStorage, int | None]()
        self._lock = threading.Lock()
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._lock.release,
        )

    def of(self, tensor: torch.Tensor) -> int | None:
        """Seals it if need be. None if a write could come from outside PyTorch, unseen."""
        storage = tensor.untyped_storage()
        with self._lock:
            number = self._numbers.get(storage, 0)
            if number is None or (number and _is_sealed(tensor)):
                return number
            # Any other user may be an array that NumPy or DLPack has been lent.
            if torch._C._storage_Use_Count(storage._cdata) > _SOLE_USERS or _holders(tensor) > 1:
                return None
            self.count += 1
            self._numbers[storage] = None
            with suppress(RuntimeError):  # the memory is NumPy's, a file's or shared
                tensor.detach()._lazy_clone()
                self._numbers[storage] = self.count
            return self._numbers[storage]


_SEALS = _Seals()


class Snapshot:
    """A broken seal only means that a write was possible. A copy of the values decides."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._storages = [weakref.ref(each.untyped_storage()) for each in tensors]
        self._seals = list(map(_SEALS.of, tensors))
        self._contents = [bytes(memory_of(each)) for each in tensors]
        self._count = -1  # of all seals, when these were last known to be its own

    @property
    def is_alive(self) -> bool:
        return all(storage() is not None for storage in self._storages)

    @property
    def unsealed_bytes(self) -> int:
        """What each call must compare."""
        return sum(len(c) for c, seal in zip(self._contents, self._seals, strict=True) if not seal)

    def matches(self, tensors: Sequence[torch.Tensor]) -> bool:
        """Of tensors with the same addresses, shapes and strides."""
        are_sealed, count = list(map(_is_sealed, tensors)), _SEALS.count
        are_own = count == self._count
        if are_own and all(are_sealed):
            return True
        seals = self._seals.copy()
        for index, tensor in enumerate(tensors):
            if not (are_own and are_sealed[index]):
                old, seals[index] = seals[index], _SEALS.of(tensor)
                is_untouched = old and old == seals[index]
                if not (is_untouched or self._contents[index].startswith(memory_of(tensor))):
                    return False
        self._seals, self._count = seals, count
        return True
