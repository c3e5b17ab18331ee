"""How a core that treats all pixels alike walks its box; see templates/runs.c.j2."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..graph.nodes import Tensor
from .lowering import Lowering
from .stage import Grain, streaming_grain
from .views import Access


@dataclass(frozen=True)
class Runs:
    """A run is a piece of a row or, where they adjoin in every tensor, some rows or images."""

    sources: tuple[Access, ...]
    output: Access
    planes: int
    planes_alike: bool = True  # so that a run may go on from one into the next

    @classmethod
    def of(cls, sources: Iterable[Tensor], output: Tensor, lowering: Lowering) -> "Runs":
        written = lowering.access(output)
        read = tuple(lowering.access(source, output) for source in sources)
        return cls(read, written, output.channels if written.planar else 1)

    @property
    def spans_images(self) -> bool:
        broadcasts = any(
            not access.pixel_step or (access.channel_step == 0 and self.planes > 1)
            for access in self.sources
        )
        return self.planes_alike and not broadcasts

    @property
    def grain(self) -> Grain:
        return streaming_grain(self.output.pixel_bytes, self.planes)
