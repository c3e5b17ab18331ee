"""A large filter whose weights are data. They may turn out separable, of low rank or mostly zeros,
and then the filter's own methods beat the FFT. So the core holds both, and packing chooses."""

from dataclasses import dataclass, replace

from ...c_text import Constants
from ..filter import FilterCore
from ..filter.methods import Method
from ..memory import Arena
from ..stage import Core, Grain
from .core import FftCore

_SCATTERED_TAP_COST = 2  # over that of a tap among others, whose loads serve several rows


@dataclass(frozen=True)
class FftWithShortcuts(Core):
    template = "fft/shortcuts.c.j2"

    fft: FftCore
    direct: FilterCore
    limits: tuple[int, ...]  # of each method: the most terms if it is separable, else taps

    @property
    def packed(self) -> Arena:
        """Only one of the cores keeps its weights."""
        return Arena({"choice": 1, "core": max(self.fft.packed_bytes, self.direct.packed_bytes)})

    @property
    def constants(self) -> Constants:
        return {"In bytes.": self.packed.starts("PACKED", 1)}

    @property
    def headers(self) -> tuple[str, ...]:
        return (*self.direct.headers, *self.fft.headers)

    @property
    def packed_bytes(self) -> int:
        return self.packed.bytes

    @property
    def scratch_bytes(self) -> int:
        return max(self.fft.scratch_bytes, self.direct.scratch_bytes)

    @property
    def grain(self) -> Grain:
        return replace(self.fft.grain, units=self.direct.grain.units, in_order=False)

    @property
    def step_cycles(self) -> float:
        return self.fft.step_cycles

    def describe(self) -> dict[str, object]:
        shortcuts = [
            method.describe() | {"most_terms" if method.separable else "most_taps": limit}
            for method, limit in zip(self.direct.methods, self.limits, strict=True)
        ]
        return self.fft.describe() | {"shortcuts": shortcuts}


def with_shortcuts(fft: FftCore, direct: FilterCore) -> Core:
    cycles = fft.cycles / fft.problem.filters

    def limit(method: Method) -> int:
        whole = method.terms if method.separable else fft.problem.taps / _SCATTERED_TAP_COST
        return int(whole * min(cycles / method.cycles, 1))

    # Each method adds to the time of compiling, so one for sparse kernels must do.
    sparse = [m for m in direct.methods if not m.separable and m.passes[0].sparse][:1]
    methods = tuple(filter(limit, [*(m for m in direct.methods if m.separable), *sparse]))
    if not methods:
        return fft
    return FftWithShortcuts(fft, replace(direct, methods=methods), tuple(map(limit, methods)))
