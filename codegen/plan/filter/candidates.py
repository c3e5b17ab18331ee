"""The methods that a filter's types allow, and whether one is exact for some weights."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np

from ...targets import Target
from ..arithmetic import FMA, Arithmetic, Span, integer_arithmetics, size_of, sum_span
from .geometry import Geometry
from .lanes import Elements, Operand, can_gather, operands, paired
from .methods import Method, Reading, most_qbits
from .passes import Pass
from .taps import (
    Stack,
    Taps,
    find_stacks,
    find_stacks_of_pairs,
    parts,
    takes_weights,
)

_TALLEST_FUSED = 7  # a vector of sums is live for each row of the kernel
_SPARE_REGISTERS = 8  # for operands, weights and products
_FUSED_SPARE_REGISTERS = 4
_LEAST_ROWS = 4  # with fewer, too few products share a load
_MOST_ROWS = 6  # more save few loads, and crowd the cache
_SIGNAL_VECTORS = 8  # a tile of one row needs as many sums to hide the latency of a product
_MOST_FRESH_ROWS = 16  # that a tile moves on by; the code for them is unrolled


def all_methods(
    geometry: Geometry, kernel: tuple[Taps, ...], target: Target, listed: bool
) -> Iterator[Method]:
    """Every method that the image's type allows. `kernel` is the taps, or a row and a column."""
    arithmetics = (FMA[geometry.input],) if geometry.is_float else integer_arithmetics(target)
    for arithmetic, shifts in product(arithmetics, (1, 2)):
        offset, stride = arithmetic.offset_for(geometry.input), geometry.stride[1]
        if offset is None or not can_gather(arithmetic, geometry.step):
            continue
        # A word's taps take up a stride, and floats are as cheap to pick as to stage.
        is_free = arithmetic.taps % stride == 0 or (geometry.is_float and stride == 2)
        pace = stride if geometry.step == 1 and is_free else 1
        if shifts > (arithmetic.taps if geometry.step == pace == 1 else 1):
            continue
        phases = min(stride // pace, geometry.width)
        stacks = find_stacks(kernel[0], arithmetic.taps, shifts, phases)
        vectors = _vectors(arithmetic, geometry, target)
        fetched = operands(
            arithmetic,
            geometry.width,
            geometry.step,
            2 * vectors,
            target.vector_bytes,
            shifts,
            pace,
        )
        first = Pass(arithmetic, stacks, fetched[:vectors], shifts=shifts, phases=phases)
        choices: list[tuple[tuple[Pass, ...], bool]] = []
        if len(kernel) == 1:
            dense = replace(first, advance=geometry.advance)
            choices += [((replace(dense, split=bits),), False) for bits in _splits(dense, geometry)]
        else:
            downs = _down_passes(first, kernel[1], geometry.advance, arithmetics)
            choices += [((first, down), False) for down in downs]
            if first.unrolled and geometry.height <= _TALLEST_FUSED and not geometry.row_qbits:
                # A low kernel has little to do for each row's address, so its blocks are wider.
                is_low = 2 * vectors * geometry.height <= target.registers - _FUSED_SPARE_REGISTERS
                across = replace(first, operands=fetched) if is_low else first
                down = next(_down_passes(across, kernel[1], geometry.advance, arithmetics))
                across = _with_constants(across, kernel[0]) if listed else across
                choices.append(((across, _fused(down, kernel[1], listed)), True))
        widening = size_of(arithmetic.sample) // size_of(geometry.input)
        places = (
            (False, True)
            if widening <= (1 if arithmetic.is_float else 2) and pace == stride
            else (False,)
        )
        for (passes, fused), in_place in product(choices, places):
            last = passes[-1]
            if geometry.qbits > most_qbits(last.arithmetic) + last.split:
                continue
            # Narrowing takes the top bit for a sign, so only a shift makes room for other readings.
            cramped = not last.arithmetic.is_float and last.arithmetic.sum_bits < 64
            method = Method(
                geometry, target, passes, offset, in_place, fused, "signed", 1, pace=pace
            )
            method = replace(
                method, rows=_rows(method), terms=kernel[-1].shape[1] if kernel[1:] else 1
            )
            for reading in get_args(Reading)[: None if geometry.qbits and cramped else 1]:
                yield replace(method, reading=reading)


def _splits(dense: Pass, geometry: Geometry) -> list[int]:
    """None, the most bits whose sums surely fit their lanes, and one more, as they usually do.

    Two products of pairs are cheaper than one of the next wider type.
    """
    arithmetic = dense.arithmetic
    if (
        arithmetic.taps != 2
        or dense.shifts > 1
        or size_of(arithmetic.sample) > size_of(geometry.input)
    ):
        return [0]
    room = arithmetic.sum_bits - 8 * size_of(geometry.input)
    surely = room - (2 * dense.words).bit_length() + 1
    most = min(geometry.qbits, arithmetic.weight_bits) - 1
    return sorted({0, *(min(bits, most) for bits in (surely, surely + 1) if min(bits, most) > 0)})


def _with_constants(across: Pass, row: Taps) -> Pass:
    if across.arithmetic.taps > 1 or across.arithmetic.word != "uint32":
        return across
    runs = (row[0, stack.column :: across.phases][: stack.count] for stack in across.stacks)
    return replace(across, constants=tuple(int(weight) for run in runs for weight in run))


def _fused(down: Pass, column: Taps, listed: bool) -> Pass:
    """The pass down as one stack. Listed integers are constants, so that a weight of 1 is free."""
    known = listed and down.arithmetic.word == "uint32"
    constants = tuple(int(weight) for weight in column.flat) if known else ()
    gaps = tuple(np.flatnonzero(column == 0).tolist()) if listed and not known else ()
    return replace(down, stacks=(Stack(0, 0, len(column)),), constants=constants, gaps=gaps)


def _down_passes(
    first: Pass, column: Taps, advance: int, arithmetics: tuple[Arithmetic, ...]
) -> Iterator[Pass]:
    """A second pass reads the first one's sums as they are, or else two rows to a lane."""
    total, held = first.arithmetic.accumulator, [each.elements for each in first.operands]
    for each in arithmetics:
        if each.accumulator == each.sample == total:
            yield Pass(each, find_stacks(column, 1), _in_turn(held, 1), advance)
        elif (each.taps, each.sample) == (2, "int16") and total in ("int16", "int32"):
            pairs = [own for elements in held for _, own in paired(elements, size_of(total))]
            shifts = 1 + advance % 2
            stacks = find_stacks_of_pairs(column, shifts)
            yield Pass(each, stacks, _in_turn(pairs, 2), advance, shifts, down=2)


def _in_turn(vectors: list[Elements], taps: int) -> tuple[Operand, ...]:
    return tuple(Operand((n * len(own) * taps,), None, own) for n, own in enumerate(vectors))


def _vectors(arithmetic: Arithmetic, geometry: Geometry, target: Target) -> int:
    """Enough for whole output vectors, if the registers then hold enough rows."""
    if geometry.is_signal:
        return _SIGNAL_VECTORS
    narrowing = size_of(arithmetic.accumulator) // size_of(geometry.output)
    roomy = (target.registers - _SPARE_REGISTERS) // _LEAST_ROWS
    return max(min(narrowing, 1 << roomy.bit_length() - 1), arithmetic.taps, 2)


def _rows(method: Method) -> int:
    """As many as leave registers for the weights. Fused sums are live for a few rows only."""
    if method.geometry.is_signal and not method.separable:
        return 1
    first, vectors = method.passes[0], method.vectors * method.passes[0].parts
    weights = first.shifts * first.stacks[0].words * (first.shifts > 1)
    rows = (method.target.registers - max(_SPARE_REGISTERS, weights + vectors)) // vectors
    most = min(_MOST_ROWS, _MOST_FRESH_ROWS // method.geometry.advance)
    grain = max(method.stored_rows, method.passes[-1].down)
    if method.fused:  # floats wait for memory, which serves fewer rows at once better
        rows = _LEAST_ROWS if method.geometry.is_float else most
    return max(min(rows, most) // grain, 1) * grain


def _parts(owner: Pass, taps: Taps) -> tuple[Taps, ...]:
    return parts(taps, owner.split) if owner.split else (taps,)


def is_exact(method: Method, kernel: tuple[Taps, ...]) -> bool:
    """cg_pack_filter makes the same checks in C, on weights that are data."""
    geometry = method.geometry
    if not all(
        all(
            takes_weights(each.arithmetic, p, each.shifts, each.phases)
            for p in _parts(each, factor)
        )
        and not (geometry.is_float and each.multiplies_a_zero(factor))
        for each, factor in zip(method.passes, kernel, strict=True)
    ):
        return False
    if geometry.is_float:
        return True
    sums = sum_span(kernel[0].reshape(1, -1), Span.of(geometry.input))
    if method.split:
        rests = sum_span(parts(kernel[0], method.split)[1].reshape(1, -1), Span.of(geometry.input))
        if rests.high - rests.low + 2**method.split > 2**method.last.sum_bits:
            return False
    if method.separable:
        half = 1 << geometry.row_qbits >> 1
        low, high = ((int(end) + half) >> geometry.row_qbits for end in (sums.low, sums.high))
        if method.row_sum_bits and high - low >= 1 << method.row_sum_bits:
            return False
        sums = sum_span(kernel[1].T, Span(low, high))
    return method.holds(Span(sums.low + geometry.rounding, sums.high + geometry.rounding))
