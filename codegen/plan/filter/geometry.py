"""A filter, apart from its weights."""

from dataclasses import dataclass
from typing import NamedTuple

from ...graph.nodes import Sides
from ..arithmetic import REALS


class Depth(NamedTuple):
    """Of a volume's kernel, whose slices are stacked into rows; see templates/filter/stacking.h."""

    taps: int
    stride: int


@dataclass(frozen=True)
class Geometry:
    """Planar channels count as planes, others as `step`."""

    height: int
    width: int
    planes: int
    step: int
    input: str
    output: str
    qbits: int
    output_width: int | None
    stride: Sides = (1, 1)
    row_qbits: int = 0  # the sums across are rounded by these bits before they are summed down
    output_height: int | None = None
    fractions: bool = False  # the weights are, so packing finds the qbits
    depth: Depth | None = None
    is_signal: bool = False  # the kernel and the output have one row

    @property
    def is_float(self) -> bool:
        return self.input in REALS

    @property
    def rounding(self) -> int:
        return 1 << self.qbits >> 1

    @property
    def advance(self) -> int:
        """Rows from one window to the next, without those that no window holds."""
        return min(self.stride[0], self.height)

    @property
    def constants(self) -> dict[str, int]:
        return {
            "HEIGHT": self.height,
            "WIDTH": self.width,
            "STRIDE_DOWN": self.stride[0],
            "STRIDE_ACROSS": self.stride[1],
            "STEP": self.step,
        }
