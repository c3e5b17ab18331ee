"""Picks a filter's methods: for listed weights the fastest that is provably exact; for weights that
are data a few, of which the pack function takes the first that the weights allow."""

from collections.abc import Iterator

import numpy as np

from ...targets import Target
from .lanes import Operand, can_gather, operands
from .methods import Geometry, Method, Pass
from .multipliers import FLOAT32, Multiplier, Span, integer_multipliers, size_of
from .taps import Taps, factors, find_runs, sum_span, takes_weights

# Another method costs compile time, so it must be this much faster than the one it falls back on.
_WORTH_A_METHOD = 1.5
_SPARE_REGISTERS = 8  # for operands, weights and products
_MOST_ROWS = 6  # more save few loads, and crowd the cache


def for_listed(geometry: Geometry, taps: Taps, target: Target) -> Method:
    kernels: list[tuple[Taps, ...]] = [(taps,)]
    if split := factors(taps, integers=geometry.input != "float32"):
        kernels.append(split)
    exact = (
        method
        for kernel in kernels
        for method in _methods(geometry, kernel, target)
        if _is_exact(method, kernel, taps)
    )
    return min(exact, key=lambda method: method.cycles)


def for_data(geometry: Geometry, weight_dtype: str, target: Target) -> tuple[Method, ...]:
    """The last method takes any weights of the type."""
    ones = np.ones((geometry.height, geometry.width))
    weights = Span.of(weight_dtype)
    extremes = (ones * weights.low, ones * weights.high)
    unsigned = weights.low == 0 and Span.of(geometry.input).low == 0 and geometry.qbits > 0

    def suits_type(method: Method) -> bool:
        """Weights of 16 bits are asked for because 8 are too few, and so are sums of 16."""
        first = method.first
        narrow = method.sum_bytes == 2 and (method.separable or size_of(geometry.input) > 1)
        signs_differ = first.taps == 4 and not method.separable and first.weight != weight_dtype
        too_few = size_of(first.weight) < size_of(weight_dtype) and not method.separable
        return not (narrow or signs_differ or too_few) and (
            first.is_float or method.unsigned == unsigned
        )

    def candidates(*kernel: Taps) -> list[Method]:
        suited = filter(suits_type, _methods(geometry, kernel, target))
        return sorted(suited, key=lambda method: -method.cycles)

    dense = candidates(ones)
    safe = [m for m in dense if all(_is_exact(m, (taps,), taps) for taps in extremes)]
    chosen = [safe[-1]]
    for method in dense:
        if method.cycles * _WORTH_A_METHOD <= chosen[0].cycles:
            chosen.insert(0, method)
    # Factors are smaller than their product, but a first pass must still take any of 8 bits.
    separable = [
        method
        for method in candidates(ones[:1], ones[:, :1])
        if size_of(method.first.weight) >= size_of(weight_dtype)
        and (method.passes[1].down == 1 or size_of(geometry.input) == 1)
    ]
    if separable and separable[-1].cycles * _WORTH_A_METHOD <= chosen[0].cycles:
        chosen.insert(0, separable[-1])
    return tuple(chosen)


def _methods(geometry: Geometry, kernel: tuple[Taps, ...], target: Target) -> Iterator[Method]:
    """Every method that the image's type allows. `kernel` is the taps, or a row and a column."""
    multipliers = (FLOAT32,) if geometry.input == "float32" else integer_multipliers(target)
    for multiplier in multipliers:
        offset = multiplier.offset_for(geometry.input)
        if offset is None or not can_gather(multiplier, geometry.step):
            continue
        if not multiplier.is_float and geometry.qbits >= 8 * size_of(multiplier.total):
            continue
        rows, parts = _tile(multiplier, geometry, target)
        fetched = operands(multiplier, geometry.step, parts, target.vector_bytes)
        first = Pass(multiplier, find_runs(kernel[0], multiplier.taps, 1), fetched)
        choices: list[tuple[Pass, ...]] = [(first,)]
        if len(kernel) == 2:
            choices = [(first, down) for down in _down_passes(first, kernel[1], multipliers)]
        # A logical shift clears the top bit, which narrowing would take for a sign.
        signs = (False, True) if geometry.qbits and not multiplier.is_float else (False,)
        for passes in choices:
            for unsigned in signs:
                yield Method(geometry, target, passes, offset, unsigned, rows)


def _down_passes(first: Pass, column: Taps, multipliers: tuple[Multiplier, ...]) -> Iterator[Pass]:
    """A second pass reads the first one's sums as they are, or two rows of them in each lane."""
    total = first.multiplier.total
    for each in multipliers:
        if each.total == total and each.taps <= 2 and size_of(each.sample) > 1:
            if each.taps * size_of(each.sample) != size_of(total):
                continue
            samples = len(first.operands[0].elements) * each.taps
            fetched = tuple(
                Operand((part * samples,), None, operand.elements)
                for part, operand in enumerate(first.operands)
            )
            yield Pass(each, find_runs(column, 1, each.taps), fetched, down=each.taps)


def _tile(multiplier: Multiplier, geometry: Geometry, target: Target) -> tuple[int, int]:
    """Rows and parts. A row of sums makes whole output vectors."""
    parts = max(size_of(multiplier.total) // size_of(geometry.output), multiplier.taps, 2)
    rows = min((target.registers - _SPARE_REGISTERS) // parts, _MOST_ROWS)
    return rows, parts


def _is_exact(method: Method, kernel: tuple[Taps, ...], taps: Taps) -> bool:
    """cg_pack_filter makes the same checks in C, on weights that are data."""
    if not all(
        takes_weights(each.multiplier, factor, each.across, each.down)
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
    return method.sums.holds(Span(sums.low + rounding, sums.high + rounding))
