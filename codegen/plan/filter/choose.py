"""Picks a filter's methods: for listed weights the fastest that is provably exact; for weights that
are data a few, of which the pack function takes the first that the weights allow."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np

from ...targets import Target
from .lanes import Operand, can_gather, operands
from .methods import Geometry, Method, Reading
from .multipliers import FLOAT32, Multiplier, Span, integer_multipliers, size_of
from .passes import Pass
from .taps import Run, Taps, factors, find_runs, sum_span, takes_weights

# Another method costs compile time, so it must be this much faster than the one it falls back on.
_WORTH_A_METHOD = 1.5
_TALLEST_FUSED = 7  # a vector of sums is live for each row of the kernel
_SPARE_REGISTERS = 8  # for operands, weights and products
_MOST_ROWS = 6  # more save few loads, and crowd the cache


def for_listed(geometry: Geometry, taps: Taps, target: Target) -> Method:
    kernels: list[tuple[Taps, ...]] = [(taps,)]
    if split := factors(taps, integers=geometry.input != "float32"):
        kernels.append(split)
    exact = (
        method
        for kernel in kernels
        for method in _methods(geometry, kernel, target, listed=True)
        if _is_exact(method, kernel, taps)
    )
    return min(exact, key=lambda method: method.cycles)


def for_data(geometry: Geometry, weight_dtype: str, target: Target) -> tuple[Method, ...]:
    """Fastest first. The last method takes any weights of the type."""
    ones = np.ones((geometry.height, geometry.width))
    weights = Span.of(weight_dtype)
    dense, separable = (
        sorted(_methods(geometry, kernel, target, listed=False), key=lambda m: m.cycles)
        for kernel in ((ones,), (ones[:1], ones[:, :1]))
    )
    extremes = (ones * weights.low, ones * weights.high)
    last = next(m for m in dense if all(_is_exact(m, (taps,), taps) for taps in extremes))

    chosen: list[Method] = []
    for method in dense:
        distinct = all(each.first != method.first and _beats(each, method) for each in chosen)
        if distinct and _is_likely(method, weight_dtype) and _beats(method, last):
            chosen.append(method)
    usual = (*chosen, last)[0]
    # Two hopes: that the weights are a column times a row, and that they would fit in 8 bits.
    for methods, dtype in ((separable, weight_dtype), (dense, weight_dtype.replace("16", "8"))):
        hope = next(m for m in methods if _is_likely(m, dtype))
        if _beats(hope, usual):
            chosen.append(hope)
    return (*sorted(chosen, key=lambda method: method.cycles), last)


def _beats(method: Method, other: Method) -> bool:
    return method.cycles * _WORTH_A_METHOD <= other.cycles


def _is_likely(method: Method, weight_dtype: str) -> bool:
    """Whether it takes the usual weights of a type: full width, with a sum near one."""
    first, geometry = method.first, method.geometry
    if first.is_float:
        return True
    unsigned = Span.of(weight_dtype).low == 0 == Span.of(geometry.input).low
    short = method.sum_bytes == 2 or method.passes[-1].down == 2
    return (
        (method.reading == ("unsigned" if unsigned else "centred") or not geometry.qbits)
        and size_of(first.weight) >= size_of(weight_dtype)
        and (first.taps < 4 or first.weight == weight_dtype)
        and not (short and size_of(geometry.input) == 2)
        and not (method.sum_bytes == 2 and (method.separable or size_of(weight_dtype) == 2))
    )


def _methods(
    geometry: Geometry, kernel: tuple[Taps, ...], target: Target, listed: bool
) -> Iterator[Method]:
    """Every method that the image's type allows. `kernel` is the taps, or a row and a column."""
    multipliers = (FLOAT32,) if geometry.input == "float32" else integer_multipliers(target)
    for multiplier, shifts in product(multipliers, (1, 2)):
        offset = multiplier.offset_for(geometry.input)
        if offset is None or not can_gather(multiplier, geometry.step):
            continue
        if shifts > (multiplier.taps if geometry.step == 1 else 1):
            continue
        if not multiplier.is_float and geometry.qbits >= multiplier.sum_bits:
            continue
        runs = find_runs(kernel[0], multiplier.taps, shifts=shifts)
        rows, parts = _tile(multiplier, geometry, target, shifts * runs[0].words * (shifts > 1))
        first = Pass(
            multiplier,
            runs,
            operands(multiplier, geometry.width, geometry.step, parts, target.vector_bytes, shifts),
        )
        choices: list[tuple[tuple[Pass, ...], bool]] = [((first,), False)]
        if len(kernel) == 2:
            downs = list(_down_passes(first, kernel[1], multipliers))
            choices = [((first, down), False) for down in downs]
            if first.unrolled and geometry.height <= _TALLEST_FUSED:
                choices.append(((first, _fused(downs[0], kernel[1], listed)), True))
        # Narrowing takes the top bit for a sign, so only a shift makes room for other readings.
        readings = get_args(Reading) if geometry.qbits and not multiplier.is_float else ["signed"]
        as_wide = size_of(multiplier.sample) == size_of(geometry.input)
        places = (False, True) if as_wide else (False,)
        for (passes, fused), reading, in_place in product(choices, readings, places):
            yield Method(geometry, target, passes, offset, in_place, fused, reading, rows)


def _fused(down: Pass, column: Taps, listed: bool) -> Pass:
    """The pass down as one run. Listed integers are constants, so that a weight of 1 is free."""
    known = listed and not down.multiplier.is_float
    constants = tuple(int(weight) for weight in column.flat) if known else ()
    return replace(down, runs=(Run(0, 0, len(column)),), constants=constants)


def _down_passes(first: Pass, column: Taps, multipliers: tuple[Multiplier, ...]) -> Iterator[Pass]:
    """A second pass reads the first one's sums as they are, or else two rows to a lane."""
    total = first.multiplier.total
    for each in multipliers:
        fills_lane = each.taps * size_of(each.sample) == size_of(total)
        if each.total == total and fills_lane and size_of(each.sample) > 1:
            samples = len(first.operands[0].elements) * each.taps
            fetched = tuple(
                Operand((part * samples,), None, operand.elements)
                for part, operand in enumerate(first.operands)
            )
            yield Pass(each, find_runs(column, 1, each.taps), fetched, down=each.taps)


def _tile(
    multiplier: Multiplier, geometry: Geometry, target: Target, words: int
) -> tuple[int, int]:
    """Rows, and parts enough for whole output vectors, such that `words` stay in registers."""
    parts = max(size_of(multiplier.total) // size_of(geometry.output), multiplier.taps, 2)
    rows = (target.registers - max(_SPARE_REGISTERS, words + parts)) // parts
    return min(max(rows, 1), _MOST_ROWS), parts


def _is_exact(method: Method, kernel: tuple[Taps, ...], taps: Taps) -> bool:
    """cg_pack_filter makes the same checks in C, on weights that are data."""
    if not all(
        takes_weights(each.multiplier, factor, each.across, each.down, each.shifts)
        for each, factor in zip(method.passes, kernel, strict=True)
    ):
        return False
    if method.first.is_float:
        return True
    pixels = Span.of(method.geometry.input)
    row_sums, sums = sum_span(kernel[0], pixels), sum_span(taps, pixels)
    if method.passes[-1].down == 2 and row_sums.high - row_sums.low >= 1 << 16:
        return False
    rounding = method.geometry.rounding
    return method.holds(Span(sums.low + rounding, sums.high + rounding))
