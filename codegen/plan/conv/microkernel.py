"""The register tile that every core but the depthwise one runs on, and its packed weights.

A tile multiplies some scalars by some vectors, term after term. One side is the input and the
other the weights, which are packed in the order that they are used.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

from ...expression import ceil_div, round_up
from ...targets import CACHE_LINE
from .correlation import Correlation
from .tiles import Tile

# Rounding errors of like terms add up. A longer sum is made in parts, which keeps the error bound.
LONGEST_SUM = 640

_T = TypeVar("_T")


@dataclass(frozen=True)
class Loop:
    name: str
    offsets: tuple[int, ...] | range  # of the input, at each turn

    @property
    def count(self) -> int:
        return len(self.offsets)

    @property
    def step(self) -> int | None:
        """None where the offsets are not evenly spaced from 0, and need a table."""
        if isinstance(self.offsets, range):
            return self.offsets.step
        step = self.offsets[1] if self.count > 1 else 0
        return step if all(at == turn * step for turn, at in enumerate(self.offsets)) else None


@dataclass(frozen=True)
class Microkernel:
    tile: Tile
    input_offsets: tuple[int, ...]
    loops: tuple[Loop, ...]  # outermost first
    longest_sum: int = LONGEST_SUM
    skips_absent_taps: bool = False
    row_step: int = 0  # of the input, if taps are stacked

    @property
    def weights_per_term(self) -> int:
        return self.tile.filters * self.tile.fold * self.tile.stacked

    @property
    def scalars(self) -> Sequence[int]:
        """Offsets from the input or the weights, as are the vectors'."""
        return range(self.tile.filters) if self.tile.pixel_lanes else self.input_offsets

    @property
    def vectors(self) -> Sequence[int]:
        if self.tile.pixel_lanes:
            return self.input_offsets
        return range(0, self.weights_per_term, self.tile.lanes)

    @property
    def stacked_uses(self) -> dict[int, list[tuple[int, int]]]:
        """For each input offset, the (vector of sums, tap) pairs that it serves."""
        uses: dict[int, list[tuple[int, int]]] = {}
        for (vector, offset), tap in product(enumerate(self.vectors), range(self.tile.stacked)):
            uses.setdefault(offset + tap * self.row_step, []).append((vector, tap))
        return dict(sorted(uses.items()))

    @property
    def folds(self) -> list[int]:
        """How many vectors there are before each halving."""
        return [ceil_div(len(self.vectors), fold) for fold in (1, 2) if fold < self.tile.fold]

    @property
    def results(self) -> range:
        """With lanes over filters, the first filter of each vector of sums."""
        return range(0, self.tile.filters, self.tile.lanes)

    @property
    def terms(self) -> int:
        return math.prod(loop.count for loop in self.loops)

    @property
    def holds_vectors(self) -> bool:
        """The smaller side stays in registers while the other streams past."""
        return len(self.vectors) <= len(self.scalars)

    @property
    def parts(self) -> tuple[int, int] | None:
        """For a long sum: a loop, and after how many of its turns a part ends."""
        if self.terms <= self.longest_sum:
            return None
        level, body = 0, self.terms // self.loops[0].count
        while body > self.longest_sum:
            level += 1
            body //= self.loops[level].count
        turns, most = self.terms // body, self.longest_sum // body
        return level, min(turns // ceil_div(turns, most) + 1, most)  # about equal parts


def in_order(tile: Tile, channels: _T, rows: _T, columns: _T) -> list[_T]:
    """The order of a sum's loops: the innermost walks along the patch's memory."""
    if tile.stacked > 1:
        return [channels, columns, rows]
    return [channels, rows, columns] if tile.pixel_lanes else [rows, columns, channels]


def microkernel(tile: Tile, input_offsets: tuple[int, ...], loops: list[Loop]) -> Microkernel:
    """Joins loops that walk the input as one, and drops those of a single turn."""
    joined: list[Loop] = []
    for loop in loops:
        if loop.count == 1 and loop.offsets[0] == 0:
            continue
        if joined and loop.step and loop.count and joined[-1].step == loop.step * loop.count:
            outer = joined.pop()
            loop = Loop(loop.name, range(0, outer.count * loop.count * loop.step, loop.step))
        joined.append(loop)
    return Microkernel(tile, input_offsets, tuple(joined))


@dataclass(frozen=True)
class Packing:
    """[parameter][slot], then [block][term][filter of the block]. A group has whole blocks."""

    groups: int
    group_filters: int
    block_filters: int
    first_weight: int
    term_loops: tuple[tuple[int, int], ...]  # count, and step in the user's weights
    parameters: int
    element_bytes: int
    fold: int  # this many terms lie side by side for each filter

    @property
    def group_blocks(self) -> int:
        return ceil_div(self.group_filters, self.block_filters)

    @property
    def blocks(self) -> int:
        return self.groups * self.group_blocks

    @property
    def slots(self) -> int:
        return self.blocks * self.block_filters

    @property
    def has_partial_blocks(self) -> bool:
        return self.group_filters % self.block_filters != 0 or self.fold > 1

    @property
    def block_weights(self) -> int:
        return self.block_filters * math.prod(count for count, _ in self.term_loops)

    @property
    def weights_start(self) -> int:
        return self._whole_lines(self.parameters * self.slots)

    @property
    def elements(self) -> int:
        return self._whole_lines(self.weights_start + self.blocks * self.block_weights)

    def term_offset(self, term: str) -> str:
        """In C: where in a block the first filter has this term."""
        if self.fold == 1:
            return f"{term} * {self.block_filters}"
        return f"{term} / {self.fold} * {self.block_filters * self.fold} + {term} % {self.fold}"

    def _whole_lines(self, elements: int) -> int:
        return round_up(elements, CACHE_LINE // self.element_bytes)


def plan_packing(conv: Correlation, tile: Tile, parameters: int) -> Packing:
    rows, columns = conv.axes
    channel = (conv.group_channels, conv.channel_weights)
    taps = (rows.taps, rows.tap_step * conv.row_weights), (columns.taps, columns.tap_step)
    return Packing(
        groups=conv.groups,
        group_filters=conv.group_filters,
        block_filters=tile.filters,
        first_weight=rows.first_tap * conv.row_weights + columns.first_tap,
        term_loops=tuple(in_order(tile, channel, *taps)),
        parameters=parameters,
        element_bytes=conv.real.bytes,
        fold=tile.fold,
    )
