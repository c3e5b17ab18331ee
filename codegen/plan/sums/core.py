"""What these cores have in common."""

from dataclasses import dataclass, field
from typing import Literal

from ..arithmetic import Real
from ..stage import Core

Kind = Literal["mean", "sum", "max", "min"]
# The function of two vectors that each kind folds its values with.
FOLDS = {"mean": "add", "sum": "add", "moments": "add", "max": "maximum", "min": "minimum"}


@dataclass(frozen=True, kw_only=True)
class SumCore(Core):
    real: Real  # of the source
    cycles: float = field(compare=False)

    @property
    def headers(self) -> tuple[str, ...]:
        return ("simd/math.h.j2", "simd/rearrange.h.j2", "sums/folds.h.j2")

    @property
    def step_cycles(self) -> float:
        return self.cycles
