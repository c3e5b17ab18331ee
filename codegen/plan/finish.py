"""The end of every store that is not straight from registers: a chain on a run of elements, in the
order that the output has them; then their conversion, and their store."""

from dataclasses import dataclass

import numpy as np

from ..c_text import Constants
from .arithmetic import REALS, Real
from .chain import VectorOp
from .views import Access


@dataclass(frozen=True)
class Finish:
    real: Real
    lanes: int
    channels: int
    vector_ops: tuple[VectorOp, ...]
    operands: tuple[Access, ...]
    output: Access
    staged: bool  # the run comes from a core's sums; else the first vector op loads it
    starts_whole: bool = False  # a staged run is quantised already

    @property
    def planar(self) -> bool:
        return self.output.planar

    @property
    def spans_pixels(self) -> bool:
        """Whether a run of an interleaved row may go on from one pixel to the next."""
        return all(
            access.is_dense(self.channels)
            or self.is_spread(access)
            or access.pixel_step == access.channel_step == 0
            for access in (*self.operands, self.output)
        )

    def is_spread(self, access: Access) -> bool:
        """Whether a shuffle repeats its values over a vector that holds several pixels."""
        few = not self.planar and self.channels < self.lanes
        return few and (access.pixel_step, access.channel_step) in ((0, 1), (1, 0))

    def lane_step(self, access: Access) -> int | None:
        """From one lane's element to the next: 1, or 0 for one value in all of them."""
        return access.pixel_step if self.planar else access.channel_step

    @property
    def spreads(self) -> bool:
        return self.spans_pixels and any(map(self.is_spread, self.operands))

    @property
    def lane_pixels(self) -> list[int]:
        """Of a vector that starts at channel 0, and of those that start at the others."""
        return [lane // self.channels for lane in range(self.parameter_length)]

    @property
    def lane_channels(self) -> list[int]:
        return [lane % self.channels for lane in range(self.parameter_length)]

    @property
    def steps(self) -> list[str]:
        """For `explain`."""
        return [op.name for op in self.vector_ops[0 if self.staged else 1 :] if op.keeps is None]

    @property
    def parameters(self) -> int:
        return sum(op.parameter is not None for op in self.vector_ops)

    @property
    def parameter_length(self) -> int:
        """Interleaved, the channels repeat, so that a vector can be loaded from any of them."""
        return self.channels if self.planar else self.channels + self.lanes

    @property
    def packed_bytes(self) -> int:
        return self.parameters * self.parameter_length * self.real.bytes

    @property
    def constants(self) -> Constants:
        values = {
            "FINISH_LANES": self.lanes,
            "FINISH_CHANNELS": self.channels,
            "FINISH_PARAMETERS": self.parameters,
            "FINISH_PARAMETER_STEP": self.parameter_length,
            "FINISH_OUTPUT_STEP": self.output.pixel_step,
        }
        values |= {f"FINISH_OPERAND{n}_STEP": a.pixel_step for n, a in enumerate(self.operands)}
        return {"Finishing a run. A tensor's step is the elements from pixel to pixel.": values}

    @property
    def converted_dtypes(self) -> list[str]:
        read = dict.fromkeys(access.dtype for access in self.operands)
        return [dtype for dtype in read if dtype != self.real.dtype]

    @property
    def output_bits(self) -> int:
        return 8 * np.dtype(self.output.dtype).itemsize

    @property
    def output_limits(self) -> tuple[int, int] | None:
        if self.output.dtype in REALS:
            return None
        limits = np.iinfo(self.output.dtype)
        return limits.min, limits.max
