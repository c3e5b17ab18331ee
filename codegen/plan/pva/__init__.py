"""filter2d on a model of NVIDIA's PVA and its published Conv2d primitive."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...c_text import Constants, c_identifier
from ...expression import Integer, ceil_div, known, round_up, symbol
from ...graph.nodes import Border, Graph
from ...targets import CACHE_LINE, Target
from ..arithmetic import integer_headers
from ..filter import filter_stage
from ..move.weave import Weave, plan_plane_weaves
from ..stage import Core, Grain, Stage
from .layout import SUPERBANK_BYTES, SUPERBANKS, Layout
from .rules import check_filter, check_graph, layout_of, size_rules
from .verdicts import primitive_cautions, stock_verdict

if TYPE_CHECKING:
    from ...ops.filter import Filter

__all__ = ["check_graph", "lower_pva"]

_MOST_PREFETCHED_BYTES = 1024  # of a row; the hardware follows longer ones
_HOST_CYCLES_PER_INSTRUCTION = 600  # divided by the bytes in a host vector


@dataclass(frozen=True)
class PvaCore(Core):
    template: ClassVar[str] = "pva/pva.c.j2"

    layout: Layout
    device: str
    target: Target
    dtype: str
    weight_dtype: str
    weights: tuple[float, ...] | None
    qbits: int
    border: Border
    border_value: int
    channels: int
    planar: bool
    batch: int | None
    height: int | None
    width: int | None

    @property
    def step(self) -> int:
        return 1 if self.planar else self.channels

    @property
    def parting(self) -> tuple[Weave, ...]:
        """Takes interleaved channels apart. Without it, the DMA picks them."""
        return self.joining and self._weaves(to_planes=True)

    @property
    def joining(self) -> tuple[Weave, ...]:
        return self._weaves(to_planes=False) if 1 < self.step <= self.target.registers else ()

    def _weaves(self, to_planes: bool) -> tuple[Weave, ...]:
        return plan_plane_weaves(self.layout.element_bytes, self.step, to_planes, self.target)

    @property
    def channel_lines(self) -> list[Integer]:
        return [symbol("lines") + symbol("LINE_BYTES") * n for n in range(self.step)]

    @property
    def _line_bytes(self) -> int:
        return round_up(self.layout.source_pitch * self.layout.element_bytes, CACHE_LINE)

    @property
    def _vmem_bytes(self) -> int:
        return round_up(self.layout.regions["kernel"].address + self.packed_bytes, CACHE_LINE)

    @property
    def headers(self) -> tuple[str, ...]:
        weaving = ("move/vectors.h.j2",) if self.parting else ()
        return (*integer_headers(self.target), *weaving, "pva/vpu.h.j2", "pva/conv2d.h")

    @property
    def constants(self) -> Constants:
        layout = self.layout
        return {
            "A tile, the rows beside it, and the elements from one pixel to the next.": {
                "TILE_ROWS": layout.tile[0],
                "TILE_COLUMNS": layout.tile[1],
                "HALO": layout.size // 2,
                "DMA_HALO": 2 * layout.halo_lines,
                "STEP": self.step,
                "ELEMENT_BYTES": layout.element_bytes,
                "KERNEL_BYTES": layout.kernel_bytes,
            },
            "Bytes of a row that are fetched ahead, and the lines that hold parted channels.": {
                "PREFETCHED_BYTES": min(
                    layout.tile[1] * self.step * layout.element_bytes, _MOST_PREFETCHED_BYTES
                ),
                "PARTED_LINES": self._vmem_bytes,
                "LINE_BYTES": self._line_bytes,
            },
            "Addresses in superbanks A, B and C.": {
                f"VMEM_{c_identifier(name).upper()}": region.address
                for name, region in layout.regions.items()
            },
        }

    @property
    def packed_bytes(self) -> int:
        return self.layout.kernel_bytes

    @property
    def scratch_bytes(self) -> int:
        lines = (self.layout.tile[0] + 4 * self.layout.halo_lines) * self.step
        return self._vmem_bytes + (lines * self._line_bytes if self.parting else 0)

    @property
    def grain(self) -> Grain:
        units = self.channels if self.planar else 1
        return Grain(
            self.layout.block.rows, self.layout.tile[1], units, extra_rows=self.layout.size
        )

    @property
    def step_cycles(self) -> float:
        block = self.layout.block
        instructions = self.layout.instructions_per_block / (block.rows * block.columns)
        return (
            self.channels * instructions * _HOST_CYCLES_PER_INSTRUCTION / self.target.vector_bytes
        )

    def describe(self) -> dict[str, object]:
        layout = self.layout
        reformatted = tiles = blocks = emulated = None
        if self.weights is not None:
            kernel = np.array(self.weights, np.int64).reshape(layout.size, layout.size)
            reformatted = layout.reformatted(kernel).tolist()
        if self.height and self.width:
            tiles = [ceil_div(self.height, layout.tile[0]), ceil_div(self.width, layout.tile[1])]
            blocks = tiles[0] * tiles[1] * layout.blocks_per_tile * self.channels
            emulated = layout.blocks_covering(self.height, self.width) * self.channels
        stock, objections = stock_verdict(self)
        return {
            "algorithm": "pva",
            "device": self.device,
            "instruction": "vfilt4x2x2_bbh" if layout.element_bytes == 1 else "vfilt4x2_hhw",
            "qbits": self.qbits,
            "reformatted_weights": reformatted,
            "superbanks": list(SUPERBANKS[self.device]),
            "superbank_bytes": SUPERBANK_BYTES,
            "vmem": [
                {"superbank": r.superbank, "holds": r.name, "offset": r.offset, "bytes": r.bytes}
                for r in layout.regions.values()
            ],
            "tile": list(layout.tile),
            "tiles": tiles,
            "block": [layout.block.rows, layout.block.columns],
            "source_pitch": layout.source_pitch,
            "output_pitch": layout.output_pitch,
            "circular_bytes": layout.circular_bytes,
            "filter_instructions_per_tile": layout.blocks_per_tile * layout.instructions_per_block,
            "packets_per_tile": layout.blocks_per_tile * layout.block.packets,
            "filter_instructions_per_image": blocks and blocks * layout.instructions_per_block,
            "packets_per_image": blocks and blocks * layout.block.packets,
            "emulated_instructions_per_image": emulated
            and emulated * layout.instructions_per_block,
            "primitive_cautions": primitive_cautions(self),
            "stock_operator_takes_it": stock,
            "stock_operator_objections": objections,
        }


def lower_pva(node: "Filter", planar: bool, graph: Graph, target: Target) -> Stage:
    options = graph.pva
    check_filter(node, graph)
    source, layout = node.sources[0], layout_of(node, options.tile)
    core = PvaCore(
        layout=layout,
        device=options.device,
        target=target,
        dtype=source.dtype,
        weight_dtype=node.weight.dtype,
        weights=node.weight.values,
        qbits=node.qbits,
        border=node.border,
        border_value=int(node.border_value),
        channels=source.channels,
        planar=planar,
        batch=known(graph.batch),
        height=source.height,
        width=source.width,
    )
    return filter_stage(node, core, size_rules(node, layout))
