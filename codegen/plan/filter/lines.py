"""What the cores that sum a filter down into a line, and then along it, have in common."""

from abc import abstractmethod
from dataclasses import dataclass

from ...c_text import Constants
from ...expression import ceil_div, round_up
from ...graph.nodes import Border
from ...targets import CACHE_LINE, Target
from ..arithmetic import REALS, Real, size_of
from ..memory import Arena
from ..stage import Core
from .geometry import Geometry

_LEAST_STRIP_WINDOWS = 6  # the columns beside a strip are summed again for the next


@dataclass(frozen=True)
class LineCore(Core):
    """Its template stands on box/lines.c.j2."""

    geometry: Geometry
    target: Target
    border: Border
    border_value: float

    @property
    @abstractmethod
    def cached_elements(self) -> int:
        """Of a line that stays in the cache."""

    @property
    @abstractmethod
    def spare_elements(self) -> int:
        """After a line's own."""

    @property
    @abstractmethod
    def regions(self) -> dict[str, int]:
        """The bytes of its own scratch memory."""

    @property
    def real(self) -> Real:
        return REALS[self.geometry.input]

    @property
    def strip_pixels(self) -> int:
        """Of the output."""
        geometry = self.geometry
        read = max(self.cached_elements // geometry.step, _LEAST_STRIP_WINDOWS * geometry.width)
        pixels = ceil_div(read, geometry.stride[1])
        return min(pixels, geometry.output_width or pixels)

    @property
    def side_elements(self) -> int:
        """For the columns that one side's border repeats, where the strip lacks them."""
        return round_up(self.geometry.width // 2 * self.geometry.step, CACHE_LINE) + CACHE_LINE

    @property
    def own_elements(self) -> int:
        geometry = self.geometry
        pixels = (self.strip_pixels - 1) * geometry.stride[1] + geometry.width
        return round_up(pixels * geometry.step + 2 * self.spare_elements, CACHE_LINE)

    @property
    def all_elements(self) -> int:
        return self.own_elements + 2 * self.side_elements

    @property
    def scratch(self) -> Arena:
        shared = {
            "constant": self.all_elements * size_of(self.geometry.input),
            "border": self.geometry.width * size_of("int64"),
        }
        return Arena(self.regions | shared)

    @property
    def scratch_bytes(self) -> int:
        return self.scratch.bytes

    @property
    def constants(self) -> Constants:
        return {
            "The window, and the elements from one pixel to the next.": self.geometry.constants,
            "A line holds a strip's columns, and then those of each side's border.": {
                "STRIP_PIXELS": self.strip_pixels,
                "SPARE_ELEMENTS": self.spare_elements,
                "OWN_ELEMENTS": self.own_elements,
                "SIDE_ELEMENTS": self.side_elements,
            },
            "In bytes.": self.scratch.starts("SCRATCH", 1),
        }
