"""A stage's steps follow the tensors that it reads and writes, and its core's may be finer."""

import math
from dataclasses import dataclass, replace

from ..c_text import Constants
from .gather import Feeder, Prologue
from .stage import Core, Grain, Reach
from .views import Access


@dataclass(frozen=True)
class Coarse(Core):
    """Each of its steps is some rows and columns of the fine core's."""

    template = "coarse.c.j2"

    fine: Core
    rows: int
    columns: int
    writes_each: bool  # every fine step writes a pixel of the output, or else they write one in all

    @property
    def callees(self) -> tuple[Core, ...]:
        return (self.fine,)

    @property
    def constants(self) -> Constants:
        return {"The fine steps in one.": {"FINE_ROWS": self.rows, "FINE_COLUMNS": self.columns}}

    @property
    def packed_bytes(self) -> int:
        return self.fine.packed_bytes

    @property
    def fetched_bytes(self) -> int:
        return self.fine.fetched_bytes

    @property
    def scratch_bytes(self) -> int:
        return self.fine.scratch_bytes

    @property
    def grain(self) -> Grain:
        fine = self.fine.grain
        return replace(
            fine,
            rows=math.lcm(fine.rows, self.rows) // self.rows,
            columns=math.lcm(fine.columns, self.columns) // self.columns,
            box_cost=fine.box_cost / (self.rows * self.columns),
            extra_rows=fine.extra_rows / self.rows,
            extra_columns=fine.extra_columns / self.columns,
        )

    @property
    def step_cycles(self) -> float:
        return self.fine.step_cycles * self.rows * self.columns

    def with_prologue(self, prologue: Prologue, source: Access) -> "Coarse | None":
        fine = self.fine.with_prologue(prologue, source)
        return replace(self, fine=fine) if fine else None

    def with_feeders(self, feeders: tuple[Feeder, ...]) -> "Coarse | None":
        fine = self.fine.with_feeders(feeders)
        return replace(self, fine=fine) if fine else None

    def describe(self) -> dict[str, object]:
        return self.fine.describe()


def coarse_reach(fine: Reach, rows: int) -> Reach:
    """Of a step that is this many of the fine ones."""
    if fine.is_whole:
        return fine
    first, last = fine.span
    return Reach(fine.stride * rows, first, last + (rows - 1) * fine.stride)
