"""filter2d on a model of NVIDIA's PVA and its published Conv2d primitive."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...graph.nodes import Border, Filter, PvaOptions
from ...targets import Target
from ..filter import filter_stage, integer_headers
from ..stage import Core, Stage, ceil_div
from .layout import SUPERBANK_BYTES, SUPERBANKS, Layout
from .rules import check_graph, layout_of, size_rules

__all__ = ["check_graph", "lower_pva"]

_HOST_CYCLES_PER_INSTRUCTION = 1000  # divided by the bytes in a host vector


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
    height: int | None
    width: int | None

    @property
    def headers(self) -> tuple[str, ...]:
        return (*integer_headers(self.target), "pva/vpu.h.j2", "pva/conv2d.h")

    @property
    def packed_bytes(self) -> int:
        return self.layout.kernel_bytes

    @property
    def scratch_bytes(self) -> int:
        return self.layout.regions["kernel"].address + self.layout.kernel_bytes

    @property
    def row_multiple(self) -> int:
        return self.layout.block.rows

    @property
    def cycles_per_pixel(self) -> float:
        block = self.layout.block
        instructions = self.layout.instructions_per_block / (block.rows * block.columns)
        return (
            self.channels * instructions * _HOST_CYCLES_PER_INSTRUCTION / self.target.vector_bytes
        )

    def describe(self) -> dict[str, object]:
        layout, objections = self.layout, self._stock_objections()
        reformatted = tiles = blocks = None
        if self.weights is not None:
            kernel = np.array(self.weights, np.int64).reshape(layout.size, layout.size)
            reformatted = layout.reformatted(kernel).tolist()
        if self.height and self.width:
            tiles = [ceil_div(self.height, layout.tile[0]), ceil_div(self.width, layout.tile[1])]
            blocks = layout.blocks(self.height, self.width) * self.channels
        tile_blocks = layout.blocks(*layout.tile)
        stock: bool | None = not objections
        if stock and self.width is None:
            stock, objections = None, ["it needs an even width, which comes with the call"]
        return {
            "algorithm": "pva",
            "device": self.device,
            "instruction": "vfilt4x2x2_bbh" if layout.element_bytes == 1 else "vfilt4x2_hhw",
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
            "filter_instructions_per_tile": tile_blocks * layout.instructions_per_block,
            "packets_per_tile": tile_blocks * layout.block.packets,
            "filter_instructions_per_image": blocks and blocks * layout.instructions_per_block,
            "packets_per_image": blocks and blocks * layout.block.packets,
            "stock_operator_takes_it": stock,
            "stock_operator_objections": objections,
        }

    def _stock_objections(self) -> list[str]:
        """Why NVIDIA's Conv2d operator, which is narrower than the primitive, would not do."""
        bits = 8 * self.layout.element_bytes
        signed = min(self.weights) < 0 if self.weights else self.weight_dtype.startswith("int")
        objections = {
            f"it reads its weights as uint{bits}": signed,
            f"it fixes qbits at {bits}": self.qbits != bits,
            "it needs an even width": self.width is not None and self.width % 2 == 1,
        }
        return [objection for objection, holds in objections.items() if holds]


def lower_pva(node: Filter, planar: bool, options: PvaOptions, target: Target) -> Stage:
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
        height=source.height,
        width=source.width,
    )
    return filter_stage(node, core, size_rules(node, layout))
