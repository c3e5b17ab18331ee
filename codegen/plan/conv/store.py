"""How a core's sums reach the output.

Where the output has the core's own layout and type, vectors go straight there. Otherwise a block
is staged in scratch memory, rearranged into the lines that the output holds, and finished there.
"""

from dataclasses import dataclass, replace

from ...expression import round_up
from ...targets import CACHE_LINE
from ..chain import VectorOp, chain_cycles
from ..finish import Finish
from ..transposers import Transposer, transposer, transposer_cycles
from ..views import Access
from .filter_order import Digit, Index, index_of, split_run
from .layer import Layer


@dataclass(frozen=True)
class Staging:
    """Indexed [row], then [filter][column] if the core is planar, else [column][filter]."""

    rows: int
    columns: int
    filters: int
    planar: bool
    shuffles: bool
    run: int  # filters that lie side by side in a line of the output
    pixel_elements: int  # in a row of the output, not counting gaps
    step_elements: int  # of the output, from one column of the block to the next
    line_row: Index
    line_column: Index
    line_channel: Index
    finish: Finish

    @property
    def plane_elements(self) -> int:
        return round_up(self.columns, self.finish.lanes)

    @property
    def row_elements(self) -> int:
        return self.plane_elements * self.filters

    @property
    def whole_rows(self) -> bool:
        return self.run == self.step_elements and self.finish.spans_pixels

    @property
    def routine(self) -> str:
        """How the block becomes lines."""
        if self.planar:
            return "in_place" if self.run == 1 else "planes_to_runs"
        if self.run == self.filters or not self.whole_rows:
            return "in_place"
        return "pixels_to_planes" if self.run == 1 else "pixels_to_runs"

    @property
    def is_plain(self) -> bool:
        """Whether lines are copied as they are."""
        finish, output = self.finish, self.finish.output
        same = output.dtype == finish.real.dtype and output.is_dense(finish.channels)
        return same and not finish.vector_ops

    @property
    def goes_straight(self) -> bool:
        """Whether the transpose can write the output's planes itself."""
        return self.is_plain and self.routine == "pixels_to_planes" and not self.shuffles

    @property
    def transposer(self) -> Transposer:
        if self.planar:
            return transposer(self.finish.lanes, dense_rows=self.run)
        return transposer(self.finish.lanes, from_stride=self.filters)

    @property
    def lines_at_once(self) -> int:
        return min(self.finish.lanes, self.filters) if self.routine == "pixels_to_planes" else 1

    @property
    def bytes(self) -> int:
        lines = self.lines_at_once * self.run * self.plane_elements
        return round_up(
            (self.rows * self.row_elements + lines) * self.finish.real.bytes, CACHE_LINE
        )

    def cycles(self, filters: int, columns: int) -> float:
        """For one row of a block."""
        lanes, lines = self.finish.lanes, filters // self.run
        arrange = {
            "in_place": 0,
            "planes_to_runs": lines * transposer_cycles(self.transposer, lanes, self.run, columns),
            "pixels_to_planes": transposer_cycles(self.transposer, lanes, filters, columns),
            "pixels_to_runs": lines * columns * 1.5 * -(-self.run // lanes),
        }[self.routine]
        if self.goes_straight:
            return arrange
        per_vector = 1.5 + chain_cycles(self.finish.vector_ops)
        if self.whole_rows:
            return arrange + lines * (6 + per_vector * -(-columns * self.run // lanes))
        return arrange + lines * (6 + per_vector * columns * -(-self.run // lanes))


@dataclass(frozen=True)
class Store:
    planar: bool  # whether the core's lanes are pixels
    vector_ops: tuple[VectorOp, ...]  # done in registers
    filter_weight: Index
    filter_parameter: Index
    filter_phases: tuple[Index, Index]
    row_spacing: int  # steps from one row of a block to the next
    beside: tuple[Access, ...]  # the tensors that the vector ops read, in registers or later
    output: Access
    output_channels: int
    staging: Staging | None = None

    @property
    def parameters(self) -> int:
        return sum(op.parameter is not None for op in self.vector_ops)

    @property
    def places(self) -> dict[str, Access]:
        """What a core's vectors touch, by its name in the C."""
        if staging := self.staging:
            steps = (1, None) if self.planar else (staging.filters, 1)
            return {"output": Access(staging.finish.real.dtype, *steps)}
        return {"output": self.output} | {f"operand{n}": a for n, a in enumerate(self.beside)}

    @property
    def scratch_bytes(self) -> int:
        return self.staging.bytes if self.staging else 0

    @property
    def vector_cycles(self) -> float:
        return 0.6 + chain_cycles(self.vector_ops)

    def staging_cycles(self, filters: int, columns: int) -> float:
        """For each pixel, in blocks this wide."""
        return self.staging.cycles(filters, columns) / columns if self.staging else 0


def _finish(layer: Layer) -> Finish:
    real, channels = layer.conv.real, layer.output_channels
    return Finish(
        real, layer.lanes, channels, layer.back, layer.operands, layer.output, staged=True
    )


def _lines(layer: Layer) -> tuple[tuple[Digit, ...], int]:
    finish = _finish(layer)
    return split_run(layer.digits, finish.planar, finish.channels, finish.spans_pixels)


def is_direct(layer: Layer, planar: bool) -> bool:
    conv = layer.conv
    same_layout = planar == layer.output.planar or (layer.output_channels == 1 and not planar)
    unshuffled = conv.rows.scale == conv.columns.scale == 1
    return same_layout and unshuffled and layer.output.dtype == conv.real.dtype


def filters_kept_together(layer: Layer, planar: bool) -> int:
    """Filters can be shared out only in multiples of this."""
    return 1 if is_direct(layer, planar) else _lines(layer)[1]


def plan_store(
    layer: Layer, planar: bool, block: tuple[int, int], filters: int, row_spacing: int = 1
) -> Store:
    """For blocks of at most this many rows, columns and filters."""
    front, back = layer.front, layer.back
    store = Store(
        planar=planar,
        vector_ops=front,
        filter_weight=index_of(layer.digits, lambda digit: digit.weight),
        filter_parameter=index_of(layer.digits, lambda digit: digit.parameter),
        filter_phases=(
            index_of(layer.digits, lambda digit: digit.row),
            index_of(layer.digits, lambda digit: digit.column),
        ),
        row_spacing=row_spacing,
        beside=layer.operands,
        output=layer.output,
        output_channels=layer.output_channels,
    )
    if is_direct(layer, planar):
        later = (
            op if op.parameter is None else replace(op, parameter=op.parameter + store.parameters)
            for op in back
        )
        return replace(store, vector_ops=(*front, *later))

    lines, run = _lines(layer)
    pixel_elements = 1 if layer.output.planar else layer.output_channels
    staging = Staging(
        rows=block[0],
        columns=block[1],
        filters=filters,
        planar=planar,
        shuffles=any(axis.scale > 1 for axis in layer.conv.axes),
        run=run,
        pixel_elements=pixel_elements,
        step_elements=pixel_elements * layer.conv.columns.scale,
        line_row=index_of(lines, lambda digit: digit.row),
        line_column=index_of(lines, lambda digit: digit.column),
        line_channel=index_of(lines, lambda digit: digit.channel),
        finish=_finish(layer),
    )
    return replace(store, staging=staging)
