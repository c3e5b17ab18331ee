"""A method is one way to compute a filter: its passes, register tile, buffers and cost."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import Literal

from ...c_text import Constants
from ...expression import ceil_div, round_up
from ...targets import CACHE_LINE, Target
from ..arithmetic import WHOLE_DOUBLES, Arithmetic, Span, size_of
from ..memory import Arena, odd_lines
from .geometry import Geometry
from .lanes import OutputVector, Pick, output_vectors, packs, paired
from .passes import MOST_FLOAT_TAPS_IN_TURN, Pass, Work
from .staging import Gathering, gathering

_NARROWEST_STRIP_BLOCKS = 8
_MOST_ROWS_AHEAD = 12  # CG_MOST_ROWS_AHEAD
_WIDEST_PREFETCHED_STRIDE = 4
_POINTER_BYTES = 8
_NARROWING_INSTRUCTIONS = {"int16": 2, "int32": 2, "int64": 6, "float64": 6}

# How a final sum is read. A centred one is moved into the signed range, and back after the shift.
Reading = Literal["signed", "unsigned", "centred"]


@dataclass(frozen=True)
class Method:
    """One pass with the whole kernel, or a pass across and a pass down with its factors."""

    geometry: Geometry
    target: Target
    passes: tuple[Pass, ...]
    offset: int  # taken from each pixel to make it a sample
    in_place: bool  # only the ends of a row are staged, and as they are
    fused: bool  # the sums across stay in registers, and those of the halo are made twice
    reading: Reading
    rows: int
    terms: int = 1  # the most products of a column and a row that it adds up
    pace: int = 1  # the stride across, where the loads take it up with no gathering

    @property
    def separable(self) -> bool:
        return len(self.passes) == 2

    @property
    def keeps_row_sums(self) -> bool:
        return self.separable and not self.fused

    @property
    def staged(self) -> str:
        return self.geometry.input if self.in_place else self.first.sample

    @property
    def staging_offset(self) -> int:
        return 0 if self.in_place else self.offset

    @property
    def flips(self) -> bool:
        """Whether the offset is taken off as pixels are fetched, by inverting their top bits."""
        return self.in_place and self.offset != 0

    @property
    def widens(self) -> bool:
        """Whether pixels become samples as they are fetched."""
        return size_of(self.staged) < size_of(self.first.sample)

    @property
    def split(self) -> int:
        return self.passes[-1].split

    @property
    def first(self) -> Arithmetic:
        return self.passes[0].arithmetic

    @property
    def last(self) -> Arithmetic:
        return self.passes[-1].arithmetic

    @property
    def pairs_rows(self) -> bool:
        return self.passes[-1].down == 2

    @property
    def pairings(self) -> list[tuple[int, Pick]]:
        """How each vector of the pass down is made: from which of the sums across, by what pick."""
        lane_bytes = size_of(self.first.accumulator)
        return [
            (vector, pick)
            for vector, operand in enumerate(self.passes[0].operands)
            for pick, _ in paired(operand.elements, lane_bytes)
        ]

    @property
    def row_sum_bits(self) -> int:
        """That the rounded sums across must span at most; 0 where they may wrap."""
        if not self.pairs_rows and not self.geometry.row_qbits:
            return 0
        exact = (51 if self.first.is_float else self.first.sum_bits) - self.geometry.row_qbits
        return max(min(exact, 16) if self.pairs_rows else exact, 1)

    @property
    def gathering(self) -> Gathering | None:
        """How a stride's phases are taken apart as a row is staged."""
        geometry = self.geometry
        return gathering(geometry, self.target) if geometry.stride[1] > self.pace else None

    @property
    def vectors(self) -> int:
        return self.passes[-1].vectors

    @property
    def sum_bytes(self) -> int:
        return size_of(self.last.accumulator)

    @property
    def output_bytes(self) -> int:
        return size_of(self.geometry.output)

    @property
    def block(self) -> int:
        """Elements of a row in one tile."""
        return self.vectors * self.target.lanes(self.sum_bytes)

    @property
    def accumulator(self) -> str:
        return ("u" if self.reading == "unsigned" else "") + self.last.accumulator

    @property
    def sums(self) -> Span:
        lanes = WHOLE_DOUBLES if self.accumulator == "float64" else Span.of(self.accumulator)
        unit = 1 << self.split
        return Span(lanes.low * unit, lanes.high * unit + unit - 1)

    def holds(self, sums: Span) -> bool:
        """Whether final sums of this span, rounding included, come out right."""
        if self.reading == "centred":
            bits = self.last.sum_bits + self.split
            return sums.high - sums.low <= (1 << bits) - (1 << self.geometry.qbits)
        return self.sums.holds(sums)

    @property
    def stored_rows(self) -> int:
        """That are narrowed together, to fill a vector."""
        return ceil_div(self.target.vector_bytes, self.block * self.output_bytes)

    @property
    def stored_lanes(self) -> list[range]:
        """The 32-bit lanes of that vector that go to each row."""
        lanes = self.target.lanes(4) // self.stored_rows
        return [range(row * lanes, (row + 1) * lanes) for row in range(self.stored_rows)]

    @property
    def starts_at_zero(self) -> bool:
        """Whether its sums do, whatever the weights."""
        return not (self.geometry.qbits or self.geometry.fractions or self.offset)

    @property
    def needs_no_words(self) -> bool:
        return self.starts_at_zero and all(each.constants for each in self.passes)

    @property
    def words_across(self) -> int:
        return self.passes[0].packed_bytes // size_of(self.first.word)

    @cached_property
    def output_vectors(self) -> tuple[OutputVector, ...]:
        elements = [
            tuple(row * self.block + element for element in operand.elements)
            for row in range(self.stored_rows)
            for operand in self.passes[-1].operands
        ]
        return output_vectors(elements, self.sum_bytes, self.output_bytes)

    @property
    def packs(self) -> tuple[str, ...]:
        return packs(self.sum_bytes, self.geometry.output)

    @property
    def kept_rows(self) -> int:
        """Of the ring, from one tile to the next."""
        return round_up(self.geometry.height - self.geometry.advance, self.passes[-1].down)

    @property
    def ring_rows(self) -> int:
        return self.kept_rows + self.rows * self.geometry.advance

    @property
    def rows_ahead(self) -> int:
        """Of the next tile's source, which this one prefetches."""
        near = self.geometry.stride[1] <= _WIDEST_PREFETCHED_STRIDE
        return min(self.rows * self.geometry.advance, _MOST_ROWS_AHEAD) * near

    @property
    def cached_bytes(self) -> int:
        """Of a source that is likely in L3. The hardware streams long rows from there unaided."""
        return 0 if self.keeps_row_sums or not self.in_place else self.target.cpu.l3_bytes // 4

    @property
    def reach(self) -> int:
        """How many samples the loads for a block span."""
        first = self.passes[0]
        column = (
            max(s.column + (s.count - 1) * first.across for s in first.stacks) * self.geometry.step
        )
        load = max(load for operand in first.operands for load in operand.loads)
        return column + load + self.target.lanes(size_of(self.first.sample))

    @cached_property
    def strip_grain(self) -> int:
        """Strips of a multiple of this many pixels are whole blocks."""
        step = self.geometry.step
        return self.block // gcd(self.block, step) if step <= _NARROWEST_STRIP_BLOCKS else 1

    @cached_property
    def strip_pixels(self) -> int:
        """The widest strip of the output whose rows stay in the cache."""
        geometry, sample_bytes = self.geometry, size_of(self.first.sample)
        column_bytes = self.staged_rows * sample_bytes * self.pace * self.passes[0].phases
        column_bytes += self.ring_rows * self.row_sum_bytes
        # A stride shortens the strips, and short runs of a row are slow to fetch.
        in_first_cache = (self.keeps_row_sums or not self.in_place) and not self.gathering
        cache_bytes = self.target.cpu.l1_bytes if in_first_cache else self.target.cpu.l2_bytes // 3
        elements = max(cache_bytes // column_bytes, _NARROWEST_STRIP_BLOCKS * self.block)
        pixels = max(elements // geometry.step, geometry.width // geometry.stride[1], 1)
        return round_up(min(pixels, geometry.output_width or pixels), self.strip_grain)

    @property
    def staged_rows(self) -> int:
        return self.rows if self.keeps_row_sums else self.ring_rows

    @property
    def row_sum_bytes(self) -> int:
        return size_of(self.last.sample) * self.keeps_row_sums

    @property
    def staged_lead(self) -> int:
        """Bytes before a staged row, which put the strip's own first pixel on a cache line."""
        geometry = self.geometry
        return -(geometry.width // 2 * geometry.step * size_of(self.first.sample)) % CACHE_LINE

    @property
    def phase_samples(self) -> int:
        """With room for the loads of a whole block and a whole word past the last pixel."""
        geometry, phases = self.geometry, self.passes[0].phases
        pixels = self.strip_pixels * self.pace + ceil_div(geometry.width, phases) + self.first.taps
        samples = pixels * geometry.step + 2 * self.block * self.pace + self.target.vector_bytes
        return round_up(samples, CACHE_LINE)

    @property
    def staged_pitch(self) -> int:
        samples = self.passes[0].phases * self.phase_samples
        return odd_lines(self.staged_lead + samples * size_of(self.first.sample))

    @property
    def term_samples(self) -> int:
        """One term's ring of row sums."""
        blocks = ceil_div(self.strip_pixels * self.geometry.step, self.block) + 1
        return blocks * self.block * self.ring_rows

    @property
    def packed_bytes(self) -> int:
        """Each term has a first pass of its own."""
        return sum(each.packed_bytes for each in (*self.passes[:1] * self.terms, *self.passes[1:]))

    @property
    def scratch(self) -> Arena:
        elements = self.strip_pixels * self.geometry.step
        return Arena(
            {
                # For results that have no place in the output: rows a block apart, which overlap.
                "spare": (elements + self.rows * self.block) * self.output_bytes,
                "staged": self.staged_rows * self.staged_pitch,
                "sums": self.terms * self.term_samples * self.row_sum_bytes,
                "lists": 4 * self.ring_rows * _POINTER_BYTES,
                "border": 2 * self.geometry.width * _POINTER_BYTES,
            }
        )

    @cached_property
    def cycles(self) -> float:
        """For one element of the output."""
        geometry, across = self.geometry, self.passes[0]
        # A load as wide as a cache line nearly always touches two.
        unaligned = 0.3 + 1.2 * self.target.vector_bytes / (1 + self.widens) / CACHE_LINE
        narrowing = 0 if geometry.is_float else _NARROWING_INSTRUCTIONS[self.last.accumulator]
        finishing = Work(instructions=narrowing + (self.reading == "centred"))
        first = across.work(self.rows, unaligned, self.flips + self.widens)
        if self.fused:
            down = self.passes[1].work(self.rows, 0)
            vector = finishing.plus(down).plus(first, self.ring_rows / self.rows).cycles
        elif self.separable:
            keeping = Work(instructions=self.pairs_rows + bool(geometry.row_qbits), load_cycles=1)
            vectors = self.terms * geometry.advance * across.vectors / self.vectors
            vector = (first.plus(keeping).cycles + 1) * vectors
            vector += finishing.plus(self.passes[1].work(self.rows, 0.5)).cycles
        else:
            vector = finishing.plus(first).cycles
        staged = geometry.advance * self.pace * across.phases * (not self.in_place)
        staging = 2.5 * staged / self.target.lanes(size_of(self.staged))
        return vector / self.target.lanes(self.sum_bytes) + staging

    @property
    def name(self) -> str:
        kind = ("separable" if self.separable else "dense") + "_sparse" * self.passes[0].sparse
        return f"{kind}{'_split' * bool(self.split)}_{self.first.instruction}"

    @property
    def pass_names(self) -> tuple[str, ...]:
        return ("across", "down") if self.separable else ("pass",)

    @property
    def most_qbits(self) -> int:
        return most_qbits(self.last) + self.split

    @property
    def constants(self) -> Constants:
        return {
            "A tile is ROWS rows of BLOCK elements, each summed in VECTORS vectors.": {
                "ROWS": self.rows,
                "BLOCK": self.block,
                "VECTORS": self.vectors,
                "OUTPUT_VECTORS": len(self.output_vectors),
                "SPLIT_BITS": self.split,
                "STORED_ROWS": self.stored_rows,
                "MOST_IN_TURN": MOST_FLOAT_TAPS_IN_TURN,
            },
            "A staged row has PHASES phases. In each, the windows are PACE samples apart.": {
                "PHASES": self.passes[0].phases,
                "PHASE_SAMPLES": self.phase_samples,
                "PACE": self.pace,
                "SAMPLE_OFFSET": self.staging_offset,
            },
            "The rows that a tile reads, and those that it prefetches.": {
                "RING_ROWS": self.ring_rows,
                "TERM_SAMPLES": self.term_samples,
                "ROWS_AHEAD": self.rows_ahead,
            },
            "In bytes.": self.scratch.starts("SCRATCH", 1),
        }

    def describe(self) -> dict[str, object]:
        return {
            "separable": self.separable,
            "terms": self.terms,
            "sparse": self.passes[0].sparse,
            "split_bits": self.split,
            "fused": self.fused,
            "in_place": self.in_place,
            "instructions": [each.arithmetic.instruction for each in self.passes],
            "multiplies_per_vector": [each.words * each.parts for each in self.passes],
            "accumulator": self.accumulator,
            "tile": [self.rows, self.block],
            "strip_pixels": self.strip_pixels,
            "cycles_per_element": round(self.cycles, 3),
        }


def most_qbits(arithmetic: Arithmetic) -> int:
    """cg_floor_doubles adds whole numbers of 17 bits to the shifted sum, exactly."""
    return 53 - 17 if arithmetic.accumulator == "float64" else arithmetic.sum_bits - 1
