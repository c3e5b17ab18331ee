"""Fractions that are data could need 64-bit sums, but nearly all fit in 16 bits. So a layer gets
a core for each case, and packing picks one."""

from dataclasses import dataclass, replace

from ...c_text import Constants
from ...runtime.fixed_point import MOST_BITS
from ...targets import CACHE_LINE
from ..rescaling import NARROW_QBITS
from ..stage import Core, Grain


@dataclass(frozen=True)
class Narrowed(Core):
    template = "conv/narrowed.c.j2"

    narrow: Core
    wide: Core
    weight_count: int

    @property
    def cores(self) -> dict[str, Core]:
        return {"narrow": self.narrow, "wide": self.wide}

    @property
    def constants(self) -> Constants:
        values = {"COUNT": self.weight_count, "MOST_BITS": MOST_BITS, "NARROW_QBITS": NARROW_QBITS}
        return {"The weights, and the finest fixed point of each core.": values}

    @property
    def headers(self) -> tuple[str, ...]:
        return (*self.wide.headers, *self.narrow.headers)

    @property
    def packed_bytes(self) -> int:
        """The first line says which it is."""
        return CACHE_LINE + max(self.narrow.packed_bytes, self.wide.packed_bytes)

    @property
    def scratch_bytes(self) -> int:
        return max(self.narrow.scratch_bytes, self.wide.scratch_bytes)

    @property
    def grain(self) -> Grain:
        """Their units differ, so a box has all of them."""
        return replace(self.narrow.grain, units=1, in_order=False)

    @property
    def step_cycles(self) -> float:
        return self.narrow.step_cycles

    def describe(self) -> dict[str, object]:
        return self.narrow.describe() | {"fallback": self.wide.describe()["instruction"]}
