"""A pass sums one kernel, or one factor of it, over a tile of registers."""

from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import groupby

from .lanes import Operand
from .multipliers import Multiplier
from .taps import Run, Taps

# Adding n float32 products in turn errs by up to n * 2^-24, so long sums are made in blocks.
_MOST_FLOAT_TAPS_IN_TURN = 256
_RUNS_IN_BLOCK = 32
_MOST_UNROLLED_WORDS = 28
_MOST_UNROLLED_RUNS = 8


@dataclass(frozen=True)
class Loop:
    """Runs `begin` to `end`, which all have one length."""

    begin: int
    end: int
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
        """The busiest unit sets the pace, and the others get in its way a little."""
        busiest = max(self.multiplier_cycles, self.instructions / 3.5, self.load_cycles)
        return busiest + self.instructions / 24 + self.load_cycles / 8


@dataclass(frozen=True)
class Pass:
    multiplier: Multiplier
    runs: tuple[Run, ...]
    operands: tuple[Operand, ...]
    down: int = 1  # a word's taps lie side by side, or with 2 one above the other
    constants: tuple[int, ...] = ()  # its weights, where the compiler is to see them
    gaps: tuple[int, ...] = ()  # rows of a fused pass down that are no taps

    @property
    def across(self) -> int:
        return self.multiplier.taps // self.down

    @property
    def shifts(self) -> int:
        return 1 + max(operand.shift for operand in self.operands)

    @property
    def packed_words(self) -> int:
        """The word that sums start from, then each of the kernel's in each shift."""
        return 1 + self.words * self.shifts

    @cached_property
    def words(self) -> int:
        return sum(run.words for run in self.runs)

    def multiplies_a_zero(self, taps: Taps) -> bool:
        """For words of one tap."""
        rows = (
            (row, run.column) for run in self.runs for row in range(run.row, run.row + run.words)
        )
        return any(taps[row, column] == 0 and row not in self.gaps for row, column in rows)

    @property
    def loops(self) -> tuple[Loop, ...]:
        loops, begin = [], 0
        for words, runs in groupby(run.words for run in self.runs):
            loops.append(Loop(begin, begin := begin + len(list(runs)), words))
        return tuple(loops)

    @property
    def unrolled(self) -> bool:
        return self.words <= _MOST_UNROLLED_WORDS and len(self.runs) <= _MOST_UNROLLED_RUNS

    @property
    def runs_in_block(self) -> int | None:
        long = self.multiplier.total == "float32" and self.words > _MOST_FLOAT_TAPS_IN_TURN
        return _RUNS_IN_BLOCK if long else None

    @property
    def constant_words(self) -> tuple[int, ...]:
        bits = self.multiplier.sum_bits
        return tuple(weight % 2**bits * (2**32 // (2**bits - 1)) for weight in self.constants)

    def work(self, rows: int, load_cycles: float, flips: bool = False) -> Work:
        multiplier, words = self.multiplier, self.words
        fetches = (
            sum(min(r.words * rows, (r.words - 1) * self.down + rows) for r in self.runs) / rows
        )
        loads = (
            fetches * len({at for each in self.operands for at in each.loads}) / len(self.operands)
        )
        preparing = fetches * (self.operands[0].shuffle is not None) + loads * flips
        if self.constants:
            # Equal weights share a product, and a power of two is a shift.
            sizes = {abs(weight) for weight in self.constants} - {0, 1}
            products = fetches * sum(size.bit_count() > 1 for size in sizes)
            return Work(products * multiplier.cycles, words + fetches * len(sizes))
        instructions = words * multiplier.instructions + preparing
        return Work(words * multiplier.cycles, instructions, loads * load_cycles)
