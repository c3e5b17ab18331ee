"""The register tile that every core but the depthwise ones runs on.

A tile multiplies some scalars by some vectors, term after term. One side is the input and the
other the weights, which are packed in the order that they are used. Both are read as the words of
its arithmetic, so a word may hold several samples or weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from ...expression import Integer, ceil_div, symbol
from ..arithmetic import Arithmetic
from .tiles import Tile

# Rounding errors of like terms add up. A longer sum is split, which keeps the error bound.
LONGEST_SUM = 640

LANES = symbol("LANES")


@dataclass(frozen=True)
class Loop:
    name: str
    offsets: tuple[int, ...] | range  # of the input, at each turn
    # If it is unrolled: for each turn, the tile's filters that have no such tap.
    idle: tuple[frozenset[int], ...] = ()

    @property
    def count(self) -> int:
        return len(self.offsets)

    @property
    def step(self) -> int | None:
        """None where it is unrolled, or where its offsets are uneven and need a table."""
        if self.idle:
            return None
        if isinstance(self.offsets, range):
            return self.offsets.step
        step = self.offsets[1] if self.count > 1 else 0
        return step if all(at == turn * step for turn, at in enumerate(self.offsets)) else None


@dataclass(frozen=True)
class Microkernel:
    """Its offsets, from the input or the weights, are in terms of its core's constants."""

    arithmetic: Arithmetic
    tile: Tile
    input_steps: tuple[Integer, Integer]  # from a row, and a pixel or vector of them, to the next
    loops: tuple[Loop, ...]  # outermost first
    longest_sum: int = LONGEST_SUM
    listed_taps: int = 1  # of a listed tile: so many lists of pixels, each run through all loops
    # Of a tile that spans columns: for each input's offset, the (pixel, tap) pairs that it serves.
    spanned_uses: tuple[tuple[Integer, tuple[tuple[int, int], ...]], ...] = ()

    @property
    def weights_per_term(self) -> int:
        return self.tile.filters * self.tile.fold * self.tile.stacked

    @property
    def scalars(self) -> Sequence[Integer]:
        return range(self.tile.filters) if self.tile.pixel_lanes else self._inputs

    @property
    def vectors(self) -> Sequence[Integer]:
        if self.tile.pixel_lanes:
            return self._inputs
        return [LANES * n for n in range(ceil_div(self.weights_per_term, self.tile.lanes))]

    @property
    def stacked_uses(self) -> dict[Integer, list[tuple[int, int]]]:
        """For each input offset, the (vector of sums, tap) pairs that it serves."""
        uses: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for vector, (row, column) in enumerate(self.places):
            for tap in range(self.tile.stacked):
                uses.setdefault((row + tap, column), []).append((vector, tap))
        return {self._offset(*place): pairs for place, pairs in sorted(uses.items())}

    @property
    def places(self) -> list[tuple[int, int]]:
        """The row of each of the tile's inputs, and its number in that row."""
        tile = self.tile
        across = tile.columns // tile.lanes if tile.pixel_lanes else tile.columns
        return list(product(range(tile.rows), range(across)))

    @property
    def _inputs(self) -> list[Integer]:
        return [self._offset(*place) for place in self.places]

    def _offset(self, row: int, column: int) -> Integer:
        return self.input_steps[0] * row + self.input_steps[1] * column

    @property
    def folds(self) -> list[tuple[int, int, int]]:
        """In turn: a vector of sums, and the two whose neighbouring lanes are added to make it."""
        counts = (
            ceil_div(len(self.vectors), fold) for fold in (1, 2, 4, 8) if fold < self.tile.fold
        )
        return [(v // 2, v, min(v + 1, count - 1)) for count in counts for v in range(0, count, 2)]

    @property
    def results(self) -> list[Integer]:
        """With lanes over filters, the first filter of each vector of sums."""
        return [LANES * n for n in range(ceil_div(self.tile.filters, self.tile.lanes))]

    @property
    def terms(self) -> int:
        return self.listed_taps * math.prod(loop.count for loop in self.loops)

    @property
    def holds_vectors(self) -> bool:
        """The smaller side stays in registers while the other streams past."""
        return len(self.vectors) <= len(self.scalars)

    @property
    def split(self) -> tuple[int, int] | None:
        """For a long sum: a loop, and after how many of its turns a partial sum ends."""
        if self.terms <= self.longest_sum or not self.arithmetic.is_float:
            return None
        level, body = -1, self.terms // self.listed_taps  # the listed taps are a loop too
        while body > self.longest_sum:
            level += 1
            body //= self.loops[level].count
        turns, most = self.terms // body, self.longest_sum // body
        return level, min(turns // ceil_div(turns, most) + 1, most)  # about equal ones


def microkernel(
    arithmetic: Arithmetic,
    tile: Tile,
    input_steps: tuple[Integer, Integer],
    loops: list[Loop],
    longest_sum: int = LONGEST_SUM,
) -> Microkernel:
    """Joins loops that walk the input as one, and drops those of a single turn."""
    joined: list[Loop] = []
    for loop in loops:
        if loop.count == 1 and loop.offsets[0] == 0:
            continue
        if joined and loop.step and loop.count and joined[-1].step == loop.step * loop.count:
            outer = joined.pop()
            offsets = range(0, outer.count * loop.count * loop.step, loop.step)
            loop = Loop(f"{outer.name}_{loop.name}", offsets)
        joined.append(loop)
    if joined and arithmetic.is_float:
        joined += _in_pieces(joined.pop(), longest_sum)
    return Microkernel(arithmetic, tile, input_steps, tuple(joined), longest_sum)


def _in_pieces(loop: Loop, longest_sum: int) -> list[Loop]:
    """As two loops if it is too long for one sum, so that no counter slows the inner one."""
    lengths = (n for n in range(longest_sum, longest_sum // 3, -1) if loop.count % n == 0)
    if loop.count <= longest_sum or not loop.step or not (length := next(lengths, 0)):
        return [loop]
    pieces = range(0, loop.count * loop.step, length * loop.step)
    return [Loop("piece", pieces), Loop(loop.name, range(0, length * loop.step, loop.step))]
