"""Sums whose lanes each have taps of their own, as loads and shuffles of bytes.

One instruction shuffles bytes only within a group of 16. So each group of a vector loads 16 bytes
from a place of its own, and a pick moves into each lane the samples that it finds there.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arithmetic import Arithmetic

GROUP_BYTES = 16
NO_TAP = -1
_ZERO_BYTE = 128  # x86 and NEON both pick a zero for this index
_RECENT_LOADS = 12  # older ones have left their registers

Indices = NDArray[np.int64]
Load = tuple[int, ...]  # the byte at which each group starts


@dataclass(frozen=True)
class Product:
    """One multiplication of a vector."""

    load: Load
    pick: tuple[int, ...]  # a byte of its group for each byte of the vector
    weights: tuple[int, ...]  # for each lane and tap, an index into the given ones, or NO_TAP


def load_steps(load: Load) -> int:
    """Instructions besides a plain load or broadcast."""
    is_plain = load == tuple(range(load[0], load[0] + GROUP_BYTES * len(load), GROUP_BYTES))
    return 0 if is_plain else sum(start != load[0] for start in load)


class Picker:
    def __init__(self, arithmetic: Arithmetic, pixel_bytes: int) -> None:
        self.arithmetic = arithmetic
        self.pixel_bytes = pixel_bytes  # a wider sample is filled up with zeros
        self.loads: list[Load] = []

    def products(self, places: Indices, weights: Indices) -> list[list[Product]]:
        """For each of some vectors of sums that lie close together, and so may share loads.

        Both arrays are indexed [vector, group, lane, tap]. `places` count bytes.
        """
        left = weights != NO_TAP
        found: list[list[Product]] = [[] for _ in places]
        while left.any():
            for vector in np.flatnonzero(left.any(axis=(1, 2, 3))):
                loads = self.loads[-_RECENT_LOADS:]
                loads += _first_loads(places, left)
                loads += _first_loads(places[vector, None], left[vector, None])
                bytes_in = places[vector] - np.array(loads)[..., None, None]
                inside = left[vector] & (bytes_in >= 0) & (bytes_in < GROUP_BYTES)
                taken = inside & (inside.cumsum(axis=-1) <= self.arithmetic.taps)
                if self.arithmetic.is_float:  # all lanes add in one order, wherever they lie
                    taken &= left[vector].cumsum(axis=-1) == 1
                best = int(taken.sum(axis=(1, 2, 3)).argmax())  # the first is the cheapest
                if loads[best] not in self.loads[-_RECENT_LOADS:]:
                    self.loads.append(loads[best])
                left[vector] &= ~taken[best]
                found[vector].append(
                    self._product(loads[best], bytes_in[best], weights[vector], taken[best])
                )
        return found

    def _product(
        self, load: Load, bytes_in: Indices, weights: Indices, taken: NDArray[np.bool_]
    ) -> Product:
        shape = (*taken.shape[:2], self.arithmetic.taps)
        pick = np.full((*shape, self.arithmetic.sample_bytes), _ZERO_BYTE)
        own = np.full(shape, NO_TAP)
        slots = (*np.nonzero(taken)[:2], taken.cumsum(axis=-1)[taken] - 1)
        own[slots] = weights[taken]
        for byte in range(self.pixel_bytes):
            pick[(*slots, byte)] = bytes_in[taken] + byte
        return Product(load, tuple(pick.ravel().tolist()), tuple(own.ravel().tolist()))


def _first_loads(places: Indices, left: NDArray[np.bool_]) -> list[Load]:
    """Those that start at the first tap that is left: of all groups, and of each."""
    last = places[left].max()
    firsts = np.where(left, places, last).min(axis=(0, 2, 3)).tolist()
    return [(min(firsts),) * len(firsts), tuple(firsts)]
