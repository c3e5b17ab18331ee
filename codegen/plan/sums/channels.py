"""Ops over the channels of each pixel: reductions, softmax and layer norm. They stay in bands."""

import math
from dataclasses import dataclass
from typing import Literal

from ...c_text import Constants
from ...expression import ceil_div, round_up
from ...graph.nodes import Node
from ..arithmetic import REALS
from ..chain import Chain, chain_cycles
from ..finish import Finish
from ..lowering import Lowering
from ..memory import odd_lines
from ..pointwise import plan_ending
from ..runs import Runs
from ..stage import Grain, Source, Stage
from ..transposers import Transposer, transposer
from ..views import Access
from .core import FOLDS, Kind, SumCore

Function = Kind | Literal["softmax", "norm"]

_VECTOR_CYCLES = {"mean": 2, "sum": 2, "max": 3, "min": 3, "softmax": 10, "norm": 5}
_TOGETHER = 4
_LEAST_PART = 64
_MOST_LINES = 64
_PLANE_RUN_BYTES = 1024  # at once from each plane, for the hardware's prefetcher to follow


@dataclass(frozen=True, kw_only=True)
class OverChannels(SumCore):
    """Works on lines of vectors. A line is one pixel's channels; or, with lanes over pixels, a
    vector from each plane of a block that was gathered. A few lines go together, to hide latency.
    """

    template = "sums/channels.c.j2"

    function: Function
    epsilon: float
    channels: int
    source: Access
    pixel_lanes: bool
    block_pixels: int
    together: int  # lines
    finish: Finish

    @property
    def fold(self) -> str | None:
        """If it is a reduction."""
        return FOLDS.get(self.function)

    @property
    def line_vectors(self) -> int:
        """The whole ones."""
        return self.channels if self.pixel_lanes else self.channels // self.finish.lanes

    @property
    def last_lanes(self) -> int:
        return 0 if self.pixel_lanes else self.channels % self.finish.lanes

    @property
    def reads_in_place(self) -> bool:
        """Planes that are read only once."""
        return (
            self.pixel_lanes and self.source.planar and bool(self.fold) and not self.source.quantize
        )

    @property
    def plane_elements(self) -> int:
        """From one channel of the block to the next."""
        return odd_lines(self.block_pixels, self.real.bytes) if self.pixel_lanes else 1

    @property
    def constants(self) -> Constants:
        lanes, by_pixels = self.finish.lanes, self.pixel_lanes
        pixel_step = self.channels if self.source.quantize else self.source.pixel_step
        return {
            "A line's whole vectors, and those of a part: the errors of like terms add up.": {
                "CHANNELS": self.channels,
                "LANES": lanes,
                "VECTORS": self.line_vectors,
                "LAST_LANES": self.last_lanes,
                "PART_VECTORS": max(_LEAST_PART, math.isqrt(self.line_vectors)),
            },
            "A block. Steps count elements.": {
                "BLOCK_PIXELS": self.block_pixels,
                "BLOCK_LENGTH": round_up(self.block_pixels, lanes),
                "TOGETHER": self.together,
                "PIXEL_STEP": self.source.pixel_step,
                "PLANE_STEP": self.plane_elements,
                "VECTOR_STEP": self.plane_elements if by_pixels else lanes,
                "LINE_STEP": lanes if by_pixels else pixel_step,
                "RESULT_STEP": lanes if by_pixels else self.finish.channels,
            },
        }

    @property
    def transposers(self) -> tuple[Transposer, Transposer]:
        """From interleaved pixels to planes, and back."""
        lanes = self.finish.lanes
        return (
            transposer(lanes, from_stride=self.source.pixel_step),
            transposer(lanes, dense_rows=self.channels),
        )

    @property
    def runs(self) -> Runs:
        return Runs((self.source, *self.finish.operands), self.finish.output, planes=1)

    @property
    def grain(self) -> Grain:
        return self.runs.grain

    @property
    def packed_bytes(self) -> int:
        return self.finish.packed_bytes

    @property
    def scratch_bytes(self) -> int:
        pixels = self.plane_elements * self.pixel_lanes + self.block_pixels * (
            not (self.pixel_lanes and self.finish.planar)
        )
        return pixels * self.channels * self.real.bytes

    def describe(self) -> dict[str, object]:
        lanes = "pixels" if self.pixel_lanes else "channels"
        return {
            "core": f"{self.function} of channels, lanes over {lanes}",
            "steps": self.finish.steps,
        }


def lower_over_channels(
    node: Node, function: Function, lowering: Lowering, chain: Chain, epsilon: float = 0
) -> list[Stage]:
    (source,), real, target = node.sources, REALS[node.output.dtype], lowering.target
    access, channels, lanes = lowering.values(source), source.channels, target.lanes(real.bytes)
    ending = plan_ending(node, lowering, real, chain)
    # Transposing costs less than folding the lanes of a vector or two. Only float32 has it quick.
    # Nor does it store parts of vectors, which is slow.
    fewest = 4 * lanes if channels % lanes and function not in FOLDS else 2 * lanes
    few = channels < (fewest if real.bits == 32 else max(lanes // 2, 3) + 1)
    is_lone = source.is_one_pixel and channels > 1  # no other pixel would share its vectors
    pixel_lanes = (access.planar or few) and not is_lone
    line_pixels = lanes if pixel_lanes else 1
    line_bytes = line_pixels * channels * real.bytes
    lines = target.cpu.l1_bytes // 4 // line_bytes
    if access.planar:
        run = _PLANE_RUN_BYTES // target.vector_bytes
        lines = max(lines, min(run, target.cpu.l2_bytes // 4 // line_bytes))
    fits = _TOGETHER * line_bytes <= target.cpu.l2_bytes // 2
    together = _TOGETHER if fits and not is_lone else 1
    lines = max(min(lines, _MOST_LINES) // together, 1) * together
    vectors = channels / lanes if pixel_lanes else ceil_div(channels, lanes) + 2
    core = OverChannels(
        real=real,
        cycles=vectors * (_VECTOR_CYCLES[function] + chain_cycles(ending.finish.vector_ops)),
        function=function,
        epsilon=epsilon,
        channels=channels,
        source=access,
        pixel_lanes=pixel_lanes,
        block_pixels=1 if is_lone else lines * line_pixels,
        together=together,
        finish=ending.finish,
    )
    return [ending.stage(core, Source(source))]
