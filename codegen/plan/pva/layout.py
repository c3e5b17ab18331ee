"""How NVIDIA's Conv2d primitive blocks its work, and where a tile lies in VMEM."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...expression import ceil_div, round_up
from ...graph.nodes import Pair
from ...targets import KIB

SUPERBANK_BYTES = 128 * KIB
SUPERBANKS = {"orin": "ABC", "thor": "ABCD"}
VECTOR_BYTES = 64  # what a load can reach; also the unit of alignment


@dataclass(frozen=True)
class Block:
    """The outputs of one turn of the inner loop, and their cost in VLIW packets."""

    rows: int
    columns: int
    packets: int
    fewest: int  # in a tile, as the primitive's loop pragmas assume
    rounds_down: bool = False  # the primitive drops the rows of a last, partial block


# By bytes of a pixel and kernel size.
BLOCKS = {
    (1, 3): Block(6, 64, packets=8, fewest=8),
    (1, 5): Block(8, 32, packets=12, fewest=17),
    (1, 7): Block(6, 32, packets=12, fewest=13),
    (2, 3): Block(4, 32, packets=8, fewest=8),
    (2, 5): Block(4, 32, packets=24, fewest=3, rounds_down=True),
    (2, 7): Block(4, 32, packets=32, fewest=3, rounds_down=True),
}
KERNEL_SIZES = sorted({size for _, size in BLOCKS})


@dataclass(frozen=True)
class Region:
    name: str
    superbank: str
    offset: int
    bytes: int

    @property
    def end(self) -> int:
        return self.offset + self.bytes

    @property
    def address(self) -> int:
        return "ABCD".index(self.superbank) * SUPERBANK_BYTES + self.offset


@dataclass(frozen=True)
class Layout:
    """Pitches are in elements."""

    size: int
    element_bytes: int
    tile: Pair

    @property
    def block(self) -> Block:
        return BLOCKS[self.element_bytes, self.size]

    @property
    def row_pairs(self) -> int:
        return (self.size + 1) // 2

    @property
    def padded_width(self) -> int:
        return round_up(self.size, 4)

    @property
    def kernel_bytes(self) -> int:
        return 4 * self.padded_width * self.row_pairs * self.element_bytes

    @property
    def halo_lines(self) -> int:
        """Above and below a tile, in each of the two source buffers."""
        return (self.size // 2 + 1) // 2

    @property
    def source_pitch(self) -> int:
        return self.tile[1] + self.size - 1

    @property
    def source_tile_bytes(self) -> int:
        lines = self.tile[0] // 2 + 2 * self.halo_lines
        return lines * self.source_pitch * self.element_bytes

    @property
    def circular_bytes(self) -> int:
        """Room for the tile being filtered and the one that the DMA brings meanwhile."""
        return round_up(2 * self.source_tile_bytes, VECTOR_BYTES)

    @property
    def output_pitch(self) -> int:
        return round_up(self.tile[1], VECTOR_BYTES // self.element_bytes)

    @property
    def regions(self) -> dict[str, Region]:
        # A circular buffer is followed by a copy of its start, for loads that cross the end.
        source = self.circular_bytes + VECTOR_BYTES
        output = round_up(self.tile[0], self.block.rows) * self.output_pitch * self.element_bytes
        regions = (
            Region("reserved", "A", 0, VECTOR_BYTES),
            Region("even rows", "A", VECTOR_BYTES, source),
            Region("odd rows", "B", 0, source),
            Region("output 0", "C", 0, output),
            Region("output 1", "C", output, output),
            Region("kernel", "C", 2 * output, self.kernel_bytes),
        )
        return {region.name: region for region in regions}

    @property
    def overflow(self) -> Region | None:
        """The region that ends furthest past its superbank."""
        last = max(self.regions.values(), key=lambda region: region.end)
        return last if last.end > SUPERBANK_BYTES else None

    @property
    def instructions_per_block(self) -> int:
        """An instruction takes four taps of two rows for 2 x 32 pixels, or of one for 2 x 16."""
        words = self.row_pairs * self.padded_width // 4 * self.element_bytes
        return words * self.block.rows * self.block.columns * self.element_bytes // 64

    @property
    def blocks_per_tile(self) -> int:
        return self.blocks_covering(*self.tile)

    def blocks_covering(self, height: int, width: int) -> int:
        """What the model runs for one plane. The device also runs the rest of each edge tile."""

        def along(size: int, tile: int, block: int) -> int:
            return size // tile * ceil_div(tile, block) + ceil_div(size % tile, block)

        rows = along(height, self.tile[0], self.block.rows)
        return rows * along(width, self.tile[1], self.block.columns)

    def reformatted(self, kernel: NDArray[np.int64]) -> NDArray[np.int64]:
        """What cg_pva_reformat_kernel makes: a line for each pair of rows."""
        padded = np.pad(kernel, ((1, 1), (0, self.padded_width - self.size)))
        halves = [rows.reshape(self.row_pairs, -1) for rows in (padded[1:], padded[:-1])]
        return np.hstack(halves)
