"""Ops over the channels of each pixel: reductions, softmax and layer norm. They stay in bands."""

import math
from dataclasses import dataclass
from typing import Literal

from ...expression import ceil_div
from ...graph.nodes import Node
from ..arithmetic import REALS
from ..chain import Chain, chain_cycles
from ..finish import Finish
from ..lowering import Lowering
from ..pointwise import plan_ending
from ..runs import Runs
from ..stage import Grain, Source, Stage
from ..transposers import Transposer, transposer
from ..views import Access
from .core import FOLDS, Kind, SumCore

Function = Kind | Literal["softmax", "norm"]

_VECTOR_CYCLES = {"mean": 2, "sum": 2, "max": 3, "min": 3, "softmax": 12, "norm": 6}
_TOGETHER = 4
_LEAST_PART = 64
_MOST_BLOCK_PIXELS = 512


@dataclass(frozen=True, kw_only=True)
class OverChannels(SumCore):
    """Works on lines of vectors. A line is one pixel's channels; or, with lanes over pixels, a
    vector from each plane of a block that was gathered. A few lines go together, to hide latency.
    """

    template = "sums/channels.c.j2"
    together = _TOGETHER

    function: Function
    epsilon: float
    channels: int
    source: Access
    pixel_lanes: bool
    block_pixels: int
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
    def part_vectors(self) -> int:
        """A long line is summed in parts, since the rounding errors of like terms add up."""
        return max(_LEAST_PART, math.isqrt(self.line_vectors))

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
        blocks = 2 if self.pixel_lanes and not self.finish.planar else 1
        return blocks * self.block_pixels * self.channels * self.real.bytes

    def describe(self) -> dict[str, object]:
        lanes = "pixels" if self.pixel_lanes else "channels"
        return {
            "core": f"{self.function} of channels, lanes over {lanes}",
            "steps": [op.name for op in self.finish.vector_ops],
        }


def lower_over_channels(
    node: Node, function: Function, lowering: Lowering, chain: Chain, epsilon: float = 0
) -> list[Stage]:
    (source,), real, target = node.sources, REALS[node.output.dtype], lowering.target
    access, channels, lanes = lowering.access(source), source.channels, target.lanes(real.bytes)
    ending = plan_ending(node, lowering, real, chain)
    # Transposing costs less than folding the lanes of a vector or two. Only float32 has it quick.
    few = channels < (2 * lanes if real.bits == 32 else max(lanes // 2, 3) + 1)
    is_lone = source.is_one_pixel and channels > 1  # no other pixel would share its vectors
    pixel_lanes = (access.planar or few) and not is_lone
    pixel_bytes = channels * real.bytes
    least = _TOGETHER * (lanes if pixel_lanes else 1)
    if least * pixel_bytes > target.cpu.l2_bytes // 2:
        least //= _TOGETHER
    fitting = min(target.cpu.l1_bytes // 4 // pixel_bytes, _MOST_BLOCK_PIXELS)
    vectors = channels / lanes if pixel_lanes else ceil_div(channels, lanes) + 2
    core = OverChannels(
        real=real,
        cycles=vectors * (_VECTOR_CYCLES[function] + chain_cycles(ending.finish.vector_ops)),
        function=function,
        epsilon=epsilon,
        channels=channels,
        source=access,
        pixel_lanes=pixel_lanes,
        block_pixels=1 if is_lone else max(fitting // least, 1) * least,
        finish=ending.finish,
    )
    return [ending.stage(core, Source(source))]
