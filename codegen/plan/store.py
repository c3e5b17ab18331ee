"""The store: how the vectors of any core reach the output; see templates/store.c.j2.

Where the output has the core's own layout and type, vectors go straight there. Otherwise a block
is staged in scratch memory, rearranged into the lines that the output holds, and finished there.
"""

from dataclasses import dataclass, replace
from typing import Literal

from ..c_text import Constants
from ..expression import Integer, ceil_div, round_up
from .chain import VectorOp, chain_cycles
from .digits import Digit, index_of, split_run
from .finish import Finish
from .memory import ADDRESS_BYTES
from .rescaling import Rescaling
from .stage import Stepping
from .transposers import Transposer, transposer, transposer_cycles
from .views import Access

Routine = Literal[
    "in_place", "planes_to_runs", "pixels_to_planes", "pixels_to_pairs", "pixels_to_runs"
]


@dataclass(frozen=True)
class StoredPool:
    """Of windows that tile the core's pixels. Every block holds whole ones."""

    rows: int = 1
    columns: int = 1
    averages: bool = False

    @property
    def name(self) -> str:
        return "avg_pool" if self.averages else "max_pool"


@dataclass(frozen=True)
class Destination:
    """What is to become of a core's vectors. `planar` says whether their lanes are pixels."""

    axes: tuple[Stepping, Stepping]
    digits: tuple[Digit, ...]
    front: tuple[VectorOp, ...]  # these need only a value and its filter
    back: Finish  # what needs the value's place in the output
    rescaling: Rescaling | None = None  # if the vectors are exact sums
    pool: StoredPool | None = None  # between the front and the back, on interleaved pixels

    @property
    def shuffles(self) -> bool:
        return any(axis.scale > 1 for axis in self.axes)

    @property
    def window(self) -> tuple[int, int]:
        """Blocks are multiples of this many rows and columns."""
        return (self.pool.rows, self.pool.columns) if self.pool else (1, 1)

    def pooled(self, pool: StoredPool, back: Finish) -> "Destination | None":
        is_plain = self.is_direct(planar=False) and not (self.back.vector_ops or self.rescaling)
        return replace(self, pool=pool, back=back) if is_plain else None

    @property
    def lines(self) -> tuple[tuple[Digit, ...], int]:
        back = self.back
        return split_run(self.digits, back.planar, back.channels, back.spans_pixels)

    def is_direct(self, planar: bool) -> bool:
        back = self.back
        same_layout = planar == back.planar or (back.channels == 1 and not planar)
        same_type = all(each.dtype == back.real.dtype for each in (back.output, *back.operands))
        in_place = same_layout and not (self.shuffles or self.pool)
        return in_place and (same_type or self.rescaling is not None)

    def filters_kept_together(self, planar: bool) -> int:
        """Filters can be shared out only in multiples of this."""
        return 1 if self.is_direct(planar) or self.pool else self.lines[1]

    def in_registers(self, planar: bool) -> tuple[VectorOp, ...]:
        if not self.is_direct(planar):
            return self.front
        first = _parameters(self.front)
        later = (
            op if op.parameter is None else replace(op, parameter=first + op.parameter)
            for op in self.back.vector_ops
        )
        return (*self.front, *later)

    def parameters(self, planar: bool) -> int:
        """That the core packs, with a value for each filter. A rescaling's terms follow them."""
        return _parameters(self.in_registers(planar))


def _parameters(vector_ops: tuple[VectorOp, ...]) -> int:
    return sum(op.parameter is not None for op in vector_ops)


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
    line_row: Integer  # these three in terms of the variable `line`
    line_column: Integer
    line_channel: Integer
    finish: Finish
    pool: StoredPool | None

    @property
    def plane_elements(self) -> int:
        return self.columns if self.pool else round_up(self.columns, self.finish.lanes)

    @property
    def row_elements(self) -> int:
        return self.plane_elements * self.filters

    @property
    def whole_rows(self) -> bool:
        return self.run == self.step_elements and self.finish.spans_pixels

    @property
    def routine(self) -> Routine:
        """How the block becomes lines."""
        if self.planar:
            return "in_place" if self.run == 1 else "planes_to_runs"
        if self.run == self.filters or not self.whole_rows:
            return "in_place"
        if self.run == 2 and self.finish.real.bits == 32 and self.filters >= self.finish.lanes:
            return "pixels_to_pairs"
        return "pixels_to_planes" if self.run == 1 else "pixels_to_runs"

    @property
    def is_plain(self) -> bool:
        """Whether lines are copied as they are."""
        finish, output = self.finish, self.finish.output
        same = output.dtype == finish.real.dtype and output.is_dense(finish.channels)
        return same and not finish.vector_ops

    @property
    def fills_views(self) -> bool:
        """Whether runs need only be converted, and each goes to a part of one pixel."""
        return not (self.finish.vector_ops or self.finish.spans_pixels)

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
        transposes = self.routine in ("pixels_to_planes", "pixels_to_pairs")
        return min(self.finish.lanes, self.filters) // self.run if transposes else 1

    @property
    def bytes(self) -> int:
        """The block, then the lines that are being arranged."""
        lines = self.lines_at_once * self.run * self.plane_elements
        return (self.rows * self.row_elements + lines) * self.finish.real.bytes

    @property
    def constants(self) -> dict[str, int]:
        return {
            "STAGED_ELEMENTS": self.rows * self.row_elements,
            "STAGED_ROW_STEP": self.row_elements,
            "STAGED_COLUMN_STEP": 1 if self.planar else self.filters,
            "STAGED_FILTER_STEP": self.plane_elements if self.planar else 1,
            "LINE_FILTERS": self.run,
            "LINE_COLUMNS": self.plane_elements,
            "LINES_AT_ONCE": self.lines_at_once,
            "PIXEL_ELEMENTS": self.pixel_elements,
            "STEP_ELEMENTS": self.step_elements,
        } | ({"POOL_ROWS": self.pool.rows, "POOL_COLUMNS": self.pool.columns} if self.pool else {})

    def cycles(self, filters: int, columns: int) -> float:
        """For one row of a block."""
        lanes, lines = self.finish.lanes, filters // self.run
        if pool := self.pool:
            finishing = (3 + chain_cycles(self.finish.vector_ops)) / (pool.rows * pool.columns)
            return columns * ceil_div(filters, lanes) * (1 + finishing)
        arrange = {
            "in_place": 0,
            "planes_to_runs": lines * transposer_cycles(self.transposer, lanes, self.run, columns),
            "pixels_to_planes": transposer_cycles(self.transposer, lanes, filters, columns),
            "pixels_to_pairs": transposer_cycles("transpose", lanes // 2, lines, columns) / 2,
            "pixels_to_runs": lines * columns * 1.5 * ceil_div(self.run, lanes),
        }[self.routine]
        if self.goes_straight:
            return arrange
        per_vector = 1.5 + chain_cycles(self.finish.vector_ops)
        if self.whole_rows:
            return arrange + lines * (6 + per_vector * ceil_div(columns * self.run, lanes))
        return arrange + lines * (6 + per_vector * columns * ceil_div(self.run, lanes))


@dataclass(frozen=True)
class Store:
    """Its core includes these headers, and has these regions and constants among its own."""

    headers = ("simd/math.h.j2", "simd/rearrange.h.j2", "blocks.h")

    destination: Destination
    planar: bool  # whether the core's lanes are pixels
    parameter_step: int  # elements from one packed parameter to the next
    row_spacing: int  # steps from one row of a block to the next
    staging: Staging | None

    @property
    def vector_ops(self) -> tuple[VectorOp, ...]:
        """Those done in registers."""
        return self.destination.in_registers(self.planar)

    @property
    def parameters(self) -> int:
        return self.destination.parameters(self.planar)

    @property
    def tensors(self) -> dict[str, Access]:
        """What the store touches, in registers or later, by its name in the C."""
        back = self.destination.back
        return {"output": back.output} | {f"operand{n}": a for n, a in enumerate(back.operands)}

    @property
    def places(self) -> dict[str, Access]:
        """What a core's vectors touch."""
        if staging := self.staging:
            steps = (1, None) if self.planar else (staging.filters, 1)
            return {"output": Access(staging.finish.real.dtype, *steps)}
        return self.tensors

    @property
    def place_bytes(self) -> int:
        """Of a place in the C: a pointer and a plane's pitch for each tensor."""
        return 2 * ADDRESS_BYTES * len(self.places)

    def broadcasts(self, operand: int) -> bool:
        """Whether all lanes of a vector take the same element of it."""
        access = self.destination.back.operands[operand]
        return (access.pixel_step if self.planar else access.channel_step) == 0

    @property
    def scratch_regions(self) -> dict[str, int]:
        return {"staged": self.staging.bytes if self.staging else 0}

    @property
    def packed_regions(self) -> dict[str, int]:
        return {"finish": self.staging.finish.packed_bytes if self.staging else 0}

    @property
    def constants(self) -> Constants:
        values = {"PARAMETER_STEP": self.parameter_step, "ROW_SPACING": self.row_spacing}
        for name, access in self.places.items():
            values[f"{name.upper()}_PIXEL_STEP"] = access.pixel_step
            if access.channel_step is not None:
                values[f"{name.upper()}_CHANNEL_STEP"] = access.channel_step
        for way, axis in zip(("DOWN", "ACROSS"), self.destination.axes, strict=True):
            values[f"SCALE_{way}"], values[f"CROP_{way}"] = axis.scale, axis.crop
            values[f"FIRST_{way}"] = axis.first
        return {
            "The store. Step q writes from output q * SCALE + FIRST on.": values,
            "A staged block, and its lines.": self.staging.constants if self.staging else {},
        }

    @property
    def vector_cycles(self) -> float:
        return 0.6 + chain_cycles(self.vector_ops) + (3 if self.destination.rescaling else 0)

    def staging_cycles(self, filters: int, columns: int) -> float:
        """For each pixel, in blocks this wide."""
        return self.staging.cycles(filters, columns) / columns if self.staging else 0


def plan_store(
    destination: Destination,
    planar: bool,
    block: tuple[int, int],
    filters: int,
    parameter_step: int,
    row_spacing: int = 1,
) -> Store:
    """For blocks of at most this many rows, columns and filters."""
    staging = None
    if not destination.is_direct(planar):
        (lines, run), finish = destination.lines, destination.back
        pixel_elements = 1 if finish.planar else finish.channels
        staging = Staging(
            rows=block[0],
            columns=block[1],
            filters=filters,
            planar=planar,
            shuffles=destination.shuffles,
            run=run,
            pixel_elements=pixel_elements,
            step_elements=pixel_elements * destination.axes[1].scale,
            line_row=index_of("line", lines, lambda digit: digit.row),
            line_column=index_of("line", lines, lambda digit: digit.column),
            line_channel=index_of("line", lines, lambda digit: digit.channel),
            finish=finish,
            pool=destination.pool,
        )
    return Store(destination, planar, parameter_step, row_spacing, staging)
