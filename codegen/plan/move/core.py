"""What the cores that only move data have in common."""

from dataclasses import dataclass

from ..stage import Core
from .weave import Weave

_BYTES_PER_CYCLE = 16  # of a copy that stays in the caches


@dataclass(frozen=True, kw_only=True)
class Move(Core):
    planar: bool
    element_bytes: int
    output_channels: int
    weaves: tuple[Weave, ...]  # the first whose block fits is used; failing that, plain loops

    @property
    def headers(self) -> tuple[str, ...]:
        return ("move/vectors.h.j2",)

    @property
    def step_cycles(self) -> float:
        return self.output_channels * self.element_bytes / _BYTES_PER_CYCLE

    def describe(self) -> dict[str, object]:
        method = self.weaves[0].describe() if self.weaves else {}
        return {"core": "vector shuffles" if self.weaves else "copy", **method}
