"""What the convolution cores have in common."""

from abc import abstractmethod
from dataclasses import dataclass, field

from ...expression import round_up
from ...targets import CACHE_LINE
from ..stage import Core
from .correlation import Correlation
from .lookahead import Lookahead
from .microkernel import Packing
from .store import Store


@dataclass(frozen=True, kw_only=True)
class ConvCore(Core):
    conv: Correlation
    lanes: int
    packing: Packing
    store: Store
    lookahead: Lookahead | None = None
    cycles: float = field(compare=False)  # for each step, all filters
    rivals: tuple[tuple[str, float], ...] = field(default=(), compare=False)

    @property
    @abstractmethod
    def algorithm(self) -> str:
        """As a spec names it."""

    @property
    @abstractmethod
    def method(self) -> str:
        """The algorithm, and which kind of it."""

    @abstractmethod
    def tiling(self) -> dict[str, object]: ...

    @property
    def headers(self) -> tuple[str, ...]:
        return ("simd/math.h.j2", "simd/rearrange.h.j2", "conv/blocks.h", "conv/prefetch.h")

    @property
    @abstractmethod
    def own_scratch_bytes(self) -> int:
        """What comes first in the scratch memory; then the staged block, then the prefetch list."""

    @property
    def scratch_bytes(self) -> int:
        lookahead = self.lookahead.bytes if self.lookahead else 0
        return self.own_scratch_bytes + self.store.scratch_bytes + lookahead

    @property
    def finish_end(self) -> int:
        """In packed elements. The parameters of a staged store follow the weights."""
        staging = self.store.staging
        finish_bytes = round_up(staging.finish.packed_bytes, CACHE_LINE) if staging else 0
        return self.packing.elements + finish_bytes // self.conv.real.bytes

    @property
    def packed_bytes(self) -> int:
        return max(self.finish_end * self.conv.real.bytes, CACHE_LINE)

    @property
    def step_cycles(self) -> float:
        return self.cycles

    def describe(self) -> dict[str, object]:
        staging = self.store.staging
        vector_ops = (*self.store.vector_ops, *(staging.finish.vector_ops if staging else ()))
        return {
            "algorithm": self.algorithm,
            "core": self.method,
            "taps": [axis.taps for axis in self.conv.axes],
            "phases": [axis.phases for axis in self.conv.axes],
            **self.tiling(),
            "store": "staged" if staging else "from registers",
            "steps": [op.name for op in vector_ops],
            "scratch_bytes": self.scratch_bytes,
            "estimates": [
                {"method": method, "cycles_per_pixel": round(cycles, 1)}
                for method, cycles in self.rivals
            ],
        }
