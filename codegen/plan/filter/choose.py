"""Picks a filter's methods: for listed weights the fastest that is provably exact; for weights that
are data a few, of which the pack function takes the first that the weights allow."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from typing import get_args

import numpy as np

from ...runtime.fixed_point import for_filter
from ...targets import Target
from ..arithmetic import FMA, Arithmetic, Span, integer_arithmetics, size_of, sum_span
from .geometry import Geometry
from .lanes import Elements, Operand, can_gather, operands, paired
from .methods import Method, Reading, most_qbits
from .passes import Pass
from .taps import (
    Stack,
    Taps,
    factors,
    find_stacks,
    find_stacks_of_pairs,
    parts,
    rank,
    takes_weights,
)

# Another method costs compile time, so it must be this much faster than the one it falls back on.
_WORTH_A_METHOD = 1.5
_TALLEST_FUSED = 7  # a vector of sums is live for each row of the kernel
_SPARE_REGISTERS = 8  # for operands, weights and products
_FUSED_SPARE_REGISTERS = 4
_MOST_TERMS = 4
_LEAST_ROWS = 4  # with fewer, too few products share a load
_MOST_ROWS = 6  # more save few loads, and crowd the cache
_MOST_FRESH_ROWS = 16  # that a tile moves on by; the code for them is unrolled


def for_listed(geometry: Geometry, kernels: list[tuple[Taps, ...]], target: Target) -> Method:
    """Each of `kernels` is the taps, or a row and a column, and all of them give the same sums."""
    candidates = [
        (method, kernel)
        for kernel in kernels
        for method in _methods(geometry, kernel, target, listed=True)
    ]
    candidates.sort(key=lambda candidate: candidate[0].cycles)
    exact = (method for method, kernel in candidates if _is_exact(method, kernel))
    # Only a float kernel of zeros has none, since a listed pass has at least one word.
    best = next(exact, None) or _sparse(candidates[0][0])
    if geometry.is_float and not best.separable and len(kernels) == 1:
        terms = rank(kernels[0][0], geometry.input, _MOST_TERMS)
        if terms and _beats(in_terms := _in_terms(geometry, terms, target), best):
            return in_terms
    return best


def for_data(geometry: Geometry, weight_dtype: str, target: Target) -> tuple[Method, ...]:
    """Fastest first. The last method takes any weights of the type."""
    if geometry.is_float:
        return _for_floats(geometry, target)
    if geometry.fractions:
        methods = _for_fractions(geometry, target)
    else:
        methods = _for_integers(geometry, weight_dtype, target)
    return tuple(m if m.separable or m.passes[0].unrolled else _sparse(m) for m in methods)


def _sparse(method: Method) -> Method:
    return replace(method, passes=tuple(replace(each, sparse=True) for each in method.passes))


def _in_terms(geometry: Geometry, terms: int, target: Target) -> Method:
    kernel = np.ones((1, geometry.width)), np.ones((geometry.height, terms))
    unfused = (m for m in _methods(geometry, kernel, target, listed=False) if not m.fused)
    return _sparse(min(unfused, key=lambda method: method.cycles))


def _for_any_taps(geometry: Geometry, target: Target) -> tuple[list[Method], list[Method]]:
    """The dense methods and the separable ones, each fastest first."""
    ones = np.ones((geometry.height, geometry.width))
    dense, separable = (
        sorted(_methods(geometry, kernel, target, listed=False), key=lambda m: m.cycles)
        for kernel in ((ones,), (ones[:1], ones[:, :1]))
    )
    return dense, separable


def _for_floats(geometry: Geometry, target: Target) -> tuple[Method, ...]:
    """A zero is no tap, so weights with zeros need a sparse method. Small ones have another too."""
    (dense, *_), (separable, *_) = _for_any_taps(geometry, target)
    methods = [separable] * (separable.fused and _beats(separable, dense))
    in_terms = (_in_terms(geometry, terms, target) for terms in range(_MOST_TERMS, 0, -1))
    methods += islice((method for method in in_terms if _beats(method, dense)), 1)
    return *methods, *[dense] * dense.passes[0].unrolled, _sparse(dense)


def _for_fractions(geometry: Geometry, target: Target) -> tuple[Method, ...]:
    """The best for a bell and for a sharpening that is not separable, then doubles and longs."""
    bell = np.outer(
        *(np.hanning(side + 2)[1:-1] + 0.1 for side in (geometry.height, geometry.width))
    )
    sharpening = -bell / bell.sum()
    sharpening[geometry.height // 2, geometry.width // 2] += 2
    wanted = []
    for kernel in (bell / bell.sum(), sharpening):
        usual = for_filter(kernel, geometry.input)
        assert usual
        # A bit to spare, since other weights of the kind may need it.
        taps, qbits = 2 * usual.integers.reshape(kernel.shape), usual.qbits + 1
        dense, separable = _for_any_taps(replace(geometry, qbits=qbits), target)
        split = factors(taps, geometry.input)
        exact = [m for m in dense if _is_roomy(m) and _is_exact(m, (taps,))][:1]
        exact += [m for m in separable if split and _is_roomy(m) and _is_exact(m, split)][:1]
        wanted.append(replace(min(exact, key=lambda m: m.cycles), geometry=geometry))
    dense, separable = _for_any_taps(geometry, target)
    doubles, last = (
        next(m for m in dense if m.first.instruction == name) for name in ("f64", "s64")
    )
    wide = next(
        m
        for m in separable
        if m.first.instruction == ("s64" if size_of(geometry.input) == 2 else "f64")
    )
    wanted += [doubles, wide] if _beats(wide, doubles) else [doubles]
    distinct = {_kind(m): m for m in wanted}
    return (*sorted(distinct.values(), key=lambda method: method.cycles), last)


def _is_roomy(method: Method) -> bool:
    """Whether it takes weights of either sign, and of more than 8 bits."""
    wide_enough = method.first.sum_bits > 16 and size_of(method.first.weight) > 1
    return wide_enough and (method.reading == "centred" or method.sum_bytes == 8)


def _for_integers(geometry: Geometry, weight_dtype: str, target: Target) -> tuple[Method, ...]:
    ones = np.ones((geometry.height, geometry.width))
    weights = Span.of(weight_dtype)
    dense, separable = _for_any_taps(geometry, target)
    extremes = (ones * weights.low, ones * weights.high)
    last = next(m for m in dense if not m.split and all(_is_exact(m, (taps,)) for taps in extremes))

    chosen: list[Method] = []
    for method in dense:
        distinct = all(_kind(each) != _kind(method) and _beats(each, method) for each in chosen)
        if distinct and _is_likely(method, weight_dtype) and _beats(method, last):
            chosen.append(method)
    usual = (*chosen, last)[0]
    # Two hopes: that the weights are a column times a row, and that they would fit in 8 bits.
    for methods, dtype in ((separable, weight_dtype), (dense, weight_dtype.replace("16", "8"))):
        hope = next(m for m in methods if _is_likely(m, dtype))
        if _beats(hope, usual):
            chosen.append(hope)
    return (*sorted(chosen, key=lambda method: method.cycles), last)


def _kind(method: Method) -> tuple[Arithmetic, bool, bool]:
    return method.first, method.separable, bool(method.split)


def _beats(method: Method, other: Method) -> bool:
    return method.cycles * _WORTH_A_METHOD <= other.cycles


def _is_likely(method: Method, weight_dtype: str) -> bool:
    """Whether it takes the usual weights of a type: full width, with a sum near one."""
    first, geometry = method.first, method.geometry
    if method.sum_bytes == 8:
        return True
    if method.split:  # for weights of any sum
        return method.reading == "centred" and size_of(first.weight) >= size_of(weight_dtype)
    unsigned = Span.of(weight_dtype).low == 0 == Span.of(geometry.input).low
    short = method.sum_bytes == 2 or method.pairs_rows
    return (
        (method.reading == ("unsigned" if unsigned else "centred") or not geometry.qbits)
        and size_of(first.weight) >= size_of(weight_dtype)
        and (first.taps < 4 or first.weight == weight_dtype)
        and not (short and size_of(geometry.input) == 2)
        and not (first.sum_bits == 16 and (method.separable or size_of(weight_dtype) == 2))
    )


def _methods(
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
    narrowing = size_of(arithmetic.accumulator) // size_of(geometry.output)
    roomy = (target.registers - _SPARE_REGISTERS) // _LEAST_ROWS
    return max(min(narrowing, 1 << roomy.bit_length() - 1), arithmetic.taps, 2)


def _rows(method: Method) -> int:
    """As many as leave registers for the weights. Fused sums are live for a few rows only."""
    first, vectors = method.passes[0], method.vectors * method.passes[0].parts
    weights = first.shifts * first.stacks[0].words * (first.shifts > 1)
    rows = (method.target.registers - max(_SPARE_REGISTERS, weights + vectors)) // vectors
    most = min(_MOST_ROWS, _MOST_FRESH_ROWS // method.geometry.advance)
    grain = max(method.stored_rows, method.passes[-1].down)
    return max((most if method.fused else min(rows, most)) // grain, 1) * grain


def _parts(owner: Pass, taps: Taps) -> tuple[Taps, ...]:
    return parts(taps, owner.split) if owner.split else (taps,)


def _is_exact(method: Method, kernel: tuple[Taps, ...]) -> bool:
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
