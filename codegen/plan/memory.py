"""Where things lie in a core's scratch memory, and in its packed weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

from ..expression import ceil_div, round_up
from ..targets import CACHE_LINE

ADDRESS_BYTES = 8


@dataclass(frozen=True)
class Arena:
    """Named regions, one after the other, each of whole cache lines."""

    region_bytes: Mapping[str, int]

    @property
    def bytes(self) -> int:
        return sum(self._sizes)

    def starts(self, prefix: str, element_bytes: int) -> dict[str, int]:
        """In elements, as constants of the C."""
        starts = zip(self.region_bytes, accumulate(self._sizes, initial=0), strict=False)
        return {f"{prefix}_{name.upper()}": start // element_bytes for name, start in starts}

    @property
    def _sizes(self) -> list[int]:
        return [round_up(size, CACHE_LINE) for size in self.region_bytes.values()]


def odd_lines(elements: int, element_bytes: int = 1) -> int:
    """A pitch for rows this long. Rows an odd number of cache lines apart use all cache sets."""
    line = CACHE_LINE // element_bytes
    return (ceil_div(elements, line) | 1) * line
