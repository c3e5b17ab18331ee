"""What the convolution cores have in common."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field

from ...c_text import Constants
from ...targets import CACHE_LINE
from ..arithmetic import FLOAT_HEADERS
from ..gather import Feeder, Prologue
from ..memory import Arena
from ..stage import Core, describe_rivals
from ..store import Store
from .correlation import Correlation
from .lookahead import Lookahead
from .packing import Packing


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
    def prologue(self) -> Prologue | None:
        return None

    @property
    def feeders(self) -> tuple[Feeder, ...]:
        return ()

    @property
    def callees(self) -> tuple[Core, ...]:
        return tuple(feeder.core for feeder in self.feeders)

    @property
    def step_products(self) -> float:
        """The multiply-adds that the algorithm needs, without those of partly empty tiles."""
        return self.conv.terms * self.conv.filters

    @property
    def headers(self) -> tuple[str, ...]:
        return (*Store.headers, *FLOAT_HEADERS, *self.conv.headers, "conv/prefetch.h")

    @property
    def own_scratch(self) -> dict[str, int]:
        """The bytes of each region that only this kind of core has."""
        return {}

    @property
    def own_packed(self) -> dict[str, int]:
        return {}

    @property
    @abstractmethod
    def own_constants(self) -> Constants: ...

    @property
    def scratch(self) -> Arena:
        ahead = {"ahead": self.lookahead.bytes if self.lookahead else 0}
        feeders = {"feeders": max((core.scratch_bytes for core in self.callees), default=0)}
        return Arena(self.own_scratch | self.store.scratch_regions | ahead | feeders)

    @property
    def packed(self) -> Arena:
        prologue = {"prologue": self.prologue.finish.packed_bytes if self.prologue else 0}
        return Arena(self.packing.regions | self.store.packed_regions | self.own_packed | prologue)

    @property
    def scratch_bytes(self) -> int:
        return self.scratch.bytes

    @property
    def packed_bytes(self) -> int:
        return max(self.packed.bytes, CACHE_LINE)

    @property
    def constants(self) -> Constants:
        size = self.conv.real.bytes
        return {
            **self.conv.constants,
            "Elements in a vector.": {"LANES": self.lanes},
            **self.own_constants,
            **self.packing.constants,
            **self.store.constants,
            **(self.lookahead.constants if self.lookahead else {}),
            "Where each region of the packed and the scratch memory starts, in elements.": (
                self.packed.starts("PACKED", size) | self.scratch.starts("SCRATCH", size)
            ),
        }

    @property
    def step_cycles(self) -> float:
        return self.cycles

    def describe(self) -> dict[str, object]:
        staging = self.store.staging
        steps = [op.name for op in self.store.vector_ops]
        steps += [staging.pool.name] if staging and staging.pool else []
        steps += [op.name for op in staging.finish.vector_ops] if staging else []
        fed = [core.describe()["core"] for core in self.callees]
        deep = [self.conv.slices] * (self.conv.slices.taps > 1)
        sides = [axis.steps or 0 for axis in (self.conv.slices, *self.conv.axes)]
        return {
            "algorithm": self.algorithm,
            "core": self.method,
            "taps": [axis.taps for axis in (*deep, *self.conv.axes)],
            "phases": [axis.phases for axis in self.conv.axes],
            **({"instruction": self.conv.arithmetic.instruction} if self.conv.rescaling else {}),
            **self.tiling(),
            **({"gather_steps": self.prologue.finish.steps} if self.prologue else {}),
            **({"gather_steps": fed} if fed else {}),
            "store": "staged" if staging else "from registers",
            "steps": steps,
            "scratch_bytes": self.scratch_bytes,
            "products_per_image": round(math.prod(sides) * self.step_products)
            if all(sides)
            else None,
            "estimates": describe_rivals(self.rivals),
        }
