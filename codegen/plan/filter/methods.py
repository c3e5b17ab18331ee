"""A method is one way to compute a filter: its passes, register tile, buffers and cost."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import Literal

from ...c_text import Constants
from ...expression import round_up
from ...targets import CACHE_LINE, Target
from ..arithmetic import WHOLE_DOUBLES, Arithmetic, Span, size_of
from ..memory import odd_lines
from .lanes import OutputVector, output_vectors
from .passes import Pass, Work

_NARROWEST_STRIP_BLOCKS = 8
_NARROWING_INSTRUCTIONS = {"float32": 0, "int16": 2, "int32": 2, "int64": 6, "float64": 6}

# How a final sum is read. A centred one is moved into the signed range, and back after the shift.
Reading = Literal["signed", "unsigned", "centred"]


@dataclass(frozen=True)
class Geometry:
    """The filter, apart from its weights. Planar channels count as planes, others as `step`."""

    height: int
    width: int
    planes: int
    step: int
    input: str
    output: str
    qbits: int
    image_width: int | None
    fractions: bool = False  # the weights are, so packing finds the qbits

    @property
    def rounding(self) -> int:
        return 1 << self.qbits >> 1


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
    def first(self) -> Arithmetic:
        return self.passes[0].arithmetic

    @property
    def vectors(self) -> int:
        return len(self.passes[0].operands)

    @property
    def sum_bytes(self) -> int:
        return size_of(self.first.accumulator)

    @property
    def output_bytes(self) -> int:
        return size_of(self.geometry.output)

    @property
    def block(self) -> int:
        """Elements of a row in one tile."""
        return self.vectors * self.target.lanes(self.sum_bytes)

    @property
    def accumulator(self) -> str:
        return ("u" if self.reading == "unsigned" else "") + self.first.accumulator

    @property
    def sums(self) -> Span:
        return WHOLE_DOUBLES if self.accumulator == "float64" else Span.of(self.accumulator)

    def holds(self, sums: Span) -> bool:
        """Whether final sums of this span, rounding included, come out right."""
        if self.reading == "centred":
            return sums.high - sums.low <= (1 << self.first.sum_bits) - (1 << self.geometry.qbits)
        return self.sums.holds(sums)

    @cached_property
    def output_vectors(self) -> tuple[OutputVector, ...]:
        elements = [operand.elements for operand in self.passes[0].operands]
        return output_vectors(elements, self.sum_bytes, self.output_bytes)

    @property
    def packs(self) -> tuple[str, ...]:
        """The types that integer sums are narrowed through, with saturation."""
        output = self.geometry.output
        if self.output_bytes == self.sum_bytes:
            return ()
        return ("int16", output) if self.output_bytes == 1 and self.sum_bytes > 2 else (output,)

    @property
    def ring_rows(self) -> int:
        return self.geometry.height - 1 + self.rows

    @property
    def reach(self) -> int:
        """How many samples the loads for a block span."""
        first = self.passes[0]
        column = max(stack.column for stack in first.stacks) * self.geometry.step
        load = max(load for operand in first.operands for load in operand.loads)
        return column + load + self.target.lanes(size_of(self.first.sample))

    @cached_property
    def strip_grain(self) -> int:
        """Strips of a multiple of this many pixels are whole blocks."""
        step = self.geometry.step
        return self.block // gcd(self.block, step) if step <= _NARROWEST_STRIP_BLOCKS else 1

    @cached_property
    def strip_pixels(self) -> int:
        """The widest strip of the image whose rows stay in the cache."""
        geometry, sample_bytes = self.geometry, size_of(self.first.sample)
        column_bytes = self.ring_rows * (self.sum_bytes if self.keeps_row_sums else sample_bytes)
        column_bytes += self.rows * sample_bytes * self.keeps_row_sums
        in_first_cache = self.keeps_row_sums or not self.in_place
        cache_bytes = self.target.cpu.l1_bytes if in_first_cache else self.target.cpu.l2_bytes // 8
        elements = max(cache_bytes // column_bytes, _NARROWEST_STRIP_BLOCKS * self.block)
        pixels = max(elements // geometry.step, geometry.width)
        return round_up(min(pixels, geometry.image_width or pixels), self.strip_grain)

    @property
    def staged_lead(self) -> int:
        """Bytes before a staged row, which put the strip's own first pixel on a cache line."""
        geometry = self.geometry
        return -(geometry.width // 2 * geometry.step * size_of(self.first.sample)) % CACHE_LINE

    @property
    def staged_pitch(self) -> int:
        """With room for the loads of a whole block and a whole word past the last pixel."""
        pixels = self.strip_pixels + self.geometry.width + self.first.taps
        samples = pixels * self.geometry.step + 2 * self.block
        return odd_lines(self.staged_lead + samples * size_of(self.first.sample))

    @property
    def sums_pitch(self) -> int:
        elements = round_up(self.strip_pixels * self.geometry.step, self.block) + self.block
        return odd_lines(elements * self.sum_bytes) if self.keeps_row_sums else 0

    @property
    def spare_bytes(self) -> int:
        """For results that have no place in the output: rows a block apart, which may overlap."""
        elements = self.strip_pixels * self.geometry.step + self.rows * self.block
        return round_up(elements * self.output_bytes, CACHE_LINE)

    @property
    def scratch_bytes(self) -> int:
        staged_rows = self.rows if self.keeps_row_sums else self.ring_rows
        buffers = staged_rows * self.staged_pitch + self.ring_rows * self.sums_pitch
        return buffers + self.spare_bytes

    @cached_property
    def cycles(self) -> float:
        """For one element of the output."""
        # A load as wide as a cache line nearly always touches two.
        unaligned = 0.3 + 1.2 * self.target.vector_bytes / CACHE_LINE
        narrowing = _NARROWING_INSTRUCTIONS[self.first.accumulator]
        finishing = Work(instructions=narrowing + (self.reading == "centred"))
        first = self.passes[0].work(self.rows, unaligned, self.flips)
        if self.fused:
            down = self.passes[1].work(self.rows, 0)
            vector = finishing.plus(down).plus(first, self.ring_rows / self.rows).cycles
        elif self.separable:
            keeping = Work(instructions=3 * (self.passes[1].down - 1), load_cycles=1)
            vector = first.plus(keeping).cycles + 1
            vector += finishing.plus(self.passes[1].work(self.rows, 0.5)).cycles
        else:
            vector = finishing.plus(first).cycles
        staging = 0 if self.in_place else 2.5 / self.target.lanes(size_of(self.staged))
        return vector / self.target.lanes(self.sum_bytes) + staging

    @property
    def name(self) -> str:
        return f"{'separable' if self.separable else 'dense'}_{self.first.instruction}"

    @property
    def pass_names(self) -> tuple[str, ...]:
        return ("across", "down") if self.separable else ("pass",)

    @property
    def most_qbits(self) -> int:
        return most_qbits(self.first)

    @property
    def constants(self) -> Constants:
        return {
            "A tile is ROWS rows of BLOCK elements, each summed in VECTORS vectors.": {
                "ROWS": self.rows,
                "BLOCK": self.block,
                "VECTORS": self.vectors,
                "OUTPUT_VECTORS": len(self.output_vectors),
                "SUM_BYTES": self.sum_bytes,
                "SAMPLE_OFFSET": self.staging_offset,
            }
        }

    def describe(self) -> dict[str, object]:
        return {
            "separable": self.separable,
            "fused": self.fused,
            "in_place": self.in_place,
            "instructions": [each.arithmetic.instruction for each in self.passes],
            "multiplies_per_vector": [each.words for each in self.passes],
            "accumulator": self.accumulator,
            "tile": [self.rows, self.block],
            "strip_pixels": self.strip_pixels,
            "cycles_per_element": round(self.cycles, 3),
        }


def most_qbits(arithmetic: Arithmetic) -> int:
    """cg_floor_doubles adds whole numbers of 17 bits to the shifted sum, exactly."""
    return 53 - 17 if arithmetic.accumulator == "float64" else arithmetic.sum_bits - 1
