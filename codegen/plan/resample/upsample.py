"""Repeats pixels of floats: as a shuffle or, among other channels, as a resize."""

from dataclasses import dataclass
from fractions import Fraction

from ...graph.nodes import Sides
from ..lowering import Lowering
from ..move.shuffle import Shuffle
from ..stage import Stage
from .resize import Interpolation, Resize


@dataclass(frozen=True, kw_only=True)
class Upsample(Shuffle):
    takes_views = True

    @property
    def repeats(self) -> Sides:
        return self.scale

    def lower(self, lowering: Lowering) -> list[Stage]:
        if all(lowering.access(t).is_dense(t.channels) for t in (*self.sources, self.output)):
            return super().lower(lowering)
        nearest = Interpolation("nearest", "asymmetric", "floor", tuple(map(Fraction, self.scale)))
        return Resize(
            op=self.op,
            sources=self.sources,
            output=self.output,
            origin=self.origin,
            interpolation=nearest,
        ).lower(lowering)
