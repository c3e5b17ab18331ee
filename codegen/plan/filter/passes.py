"""A pass sums one kernel, or one factor of it, over a tile of registers."""

from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from ...expression import ceil_div, round_up
from ..arithmetic import Arithmetic, size_of
from .lanes import Operand
from .taps import Stack, Taps

# Adding n float32 products in turn errs by up to n * 2^-24, so long sums are made in blocks.
MOST_FLOAT_TAPS_IN_TURN = 256
_MOST_UNROLLED_WORDS = 28
_MOST_UNROLLED_STACKS = 8
_SHORT_STACKS = (3, 2, 1)  # words; for what a sparse pass's longest stacks leave over
_TABLE_HEAD_BYTES = 32  # cg_stack_table
_STACK_BYTES = 8  # cg_stack
_WORD_KINDS = {
    "uint32": "CG_INTEGER_WORDS",
    "uint64": "CG_LONG_WORDS",
    "float32": "CG_FLOAT_WORDS",
    "float64": "CG_DOUBLE_WORDS",
}


@dataclass(frozen=True)
class StackGroup:
    """Stacks `begin` to `end`, which all have one length."""

    begin: int | str
    end: int | str
    words: int


@dataclass(frozen=True)
class Work:
    """What one vector of sums takes."""

    multiplier_cycles: float = 0
    instructions: float = 0
    load_cycles: float = 0

    def plus(self, other: "Work", times: float = 1) -> "Work":
        return Work(*(a + b * times for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def cycles(self) -> float:
        """The busiest resource sets the pace, and the others get in its way a little."""
        busiest = max(self.multiplier_cycles, self.instructions / 3.5, self.load_cycles)
        return busiest + self.instructions / 24 + self.load_cycles / 8


@dataclass(frozen=True)
class Pass:
    arithmetic: Arithmetic
    stacks: tuple[Stack, ...]
    operands: tuple[Operand, ...]
    advance: int = 1  # rows from one output row's window to the next
    shifts: int = 1  # with 2, each word is followed by itself moved on by a tap
    phases: int = 1  # the kernel's columns from one of a word's taps to the next
    down: int = 1  # a word's taps lie side by side, or with 2 one above the other
    constants: tuple[int, ...] = ()  # its weights, where the compiler is to see them
    gaps: tuple[int, ...] = ()  # rows of a fused pass down that are no taps
    # Packing finds the stacks among the weights that are not zero. `stacks` are the most there are.
    sparse: bool = False
    # The weights' lowest bits, which have sums of their own. Those are shifted by as many bits and
    # added to the others, so that the sum may be that much wider than its lanes.
    split: int = 0

    @property
    def across(self) -> int:
        return self.arithmetic.taps // self.down

    @property
    def is_across(self) -> bool:
        return all(stack.row == 0 and stack.words == 1 for stack in self.stacks)

    @property
    def word_kind(self) -> str:
        return _WORD_KINDS[self.arithmetic.word]

    @property
    def top_bits(self) -> int:
        """Of the samples in a word."""
        return {1: 0x80808080, 2: 0x80008000}[size_of(self.arithmetic.sample)]

    @property
    def parts(self) -> int:
        return 2 if self.split else 1

    @property
    def vectors(self) -> int:
        return len(self.operands)

    @property
    def packed_words(self) -> int:
        """The word that sums start from, then each of the kernel's in each shift, in parts."""
        return (1 + self.words * self.shifts) * self.parts

    @cached_property
    def words(self) -> int:
        return sum(stack.words * stack.count for stack in self.stacks)

    def multiplies_a_zero(self, taps: Taps) -> bool:
        """For words of one tap."""
        columns = np.arange(taps.shape[1])
        gapless = np.where(np.isin(np.arange(len(taps)), self.gaps)[:, None], 1, taps)
        return not all(
            gapless[s.row : s.row + s.words, columns[s.column :: self.phases][: s.count]].all()
            for s in self.stacks
        )

    @property
    def lengths(self) -> list[int]:
        """Of its stacks, longest first."""
        longest = self.stacks[0].words
        shorter = (words for words in _SHORT_STACKS if words < longest and self.sparse)
        return sorted({*shorter, *(stack.words for stack in self.stacks)}, reverse=True)

    @property
    def table_bytes(self) -> int:
        """For a sparse pass's stacks. No two stacks of one word are neighbours in a column."""
        stacks = sum(stack.count * ceil_div(stack.words, 2) for stack in self.stacks)
        return self.sparse * (_TABLE_HEAD_BYTES + stacks * _STACK_BYTES)

    @property
    def packed_bytes(self) -> int:
        words = self.packed_words * size_of(self.arithmetic.word)
        return self.table_bytes + round_up(words, _STACK_BYTES)

    @property
    def groups(self) -> tuple[StackGroup, ...]:
        if self.sparse:
            ends = ["0", *(f"table->ends[{n}]" for n in range(len(self.lengths)))]
            return tuple(map(StackGroup, ends, ends[1:], self.lengths))
        groups, begin = [], 0
        for words, stacks in groupby(stack.words for stack in self.stacks):
            groups.append(StackGroup(begin, begin := begin + len(list(stacks)), words))
        return tuple(groups)

    def packed_step(self, group: StackGroup) -> int:
        """Packed words from one of its stacks to the next."""
        return group.words * self.shifts * self.parts

    @property
    def unrolled(self) -> bool:
        stacks = sum(stack.count for stack in self.stacks)
        few = self.words <= _MOST_UNROLLED_WORDS and stacks <= _MOST_UNROLLED_STACKS
        return few and not self.sparse

    @property
    def is_long(self) -> bool:
        """Whether its sums would gather too many rounding errors, if they were floats."""
        return self.words > MOST_FLOAT_TAPS_IN_TURN

    @property
    def constant_words(self) -> tuple[int, ...]:
        bits = self.arithmetic.sum_bits
        return tuple(weight % 2**bits * (2**32 // (2**bits - 1)) for weight in self.constants)

    def work(self, rows: int, load_cycles: float, conversions: int = 0) -> Work:
        arithmetic, words = self.arithmetic, self.words * self.parts
        below = (rows - 1) * self.advance // self.down
        fetches = sum(s.count * min(s.words * rows, s.words + below) for s in self.stacks) / rows
        loads = (
            fetches * len({at for each in self.operands for at in each.loads}) / len(self.operands)
        )
        preparing = fetches * (self.operands[0].shuffle is not None) + loads * conversions
        if self.constants and self.is_across:
            sizes = [abs(weight) for weight in self.constants]
            products = sum(size.bit_count() > 1 for size in sizes)
            instructions = words - 1 + sum(size > 1 for size in sizes) + preparing
            return Work(products * arithmetic.cycles, instructions, loads * load_cycles)
        if self.constants:
            # Equal weights share a product, and a power of two is a shift.
            distinct = {abs(weight) for weight in self.constants} - {0, 1}
            shared = fetches * sum(size.bit_count() > 1 for size in distinct)
            return Work(shared * arithmetic.cycles, words + fetches * len(distinct))
        instructions = words * arithmetic.operations + preparing + 2 * bool(self.split)
        splats = words * self.shifts / rows / self.vectors
        return Work(words * arithmetic.cycles, instructions, loads * load_cycles + splats / 2)
