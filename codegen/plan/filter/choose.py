"""Picks a filter's methods: for listed weights the fastest that is provably exact; for weights that
are data a few, of which the pack function takes the first that the weights allow."""

from dataclasses import replace
from itertools import islice

import numpy as np

from ...runtime.fixed_point import for_filter
from ...targets import Target
from ..arithmetic import Arithmetic, Span, size_of
from .candidates import all_methods, is_exact
from .geometry import Geometry
from .methods import Method
from .taps import (
    Taps,
    factors,
    rank,
)

# Another method costs compile time, so it must be this much faster than the one it falls back on.
_WORTH_A_METHOD = 1.5
_MOST_TERMS = 4


def for_listed(geometry: Geometry, kernels: list[tuple[Taps, ...]], target: Target) -> Method:
    """Each of `kernels` is the taps, or a row and a column, and all of them give the same sums."""
    candidates = [
        (method, kernel)
        for kernel in kernels
        for method in all_methods(geometry, kernel, target, listed=True)
    ]
    candidates.sort(key=lambda candidate: candidate[0].cycles)
    exact = (method for method, kernel in candidates if is_exact(method, kernel))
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
    unfused = (m for m in all_methods(geometry, kernel, target, listed=False) if not m.fused)
    return _sparse(min(unfused, key=lambda method: method.cycles))


def _for_any_taps(geometry: Geometry, target: Target) -> tuple[list[Method], list[Method]]:
    """The dense methods and the separable ones, each fastest first."""
    ones = np.ones((geometry.height, geometry.width))
    dense, separable = (
        sorted(all_methods(geometry, kernel, target, listed=False), key=lambda m: m.cycles)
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
        exact = [m for m in dense if _is_roomy(m) and is_exact(m, (taps,))][:1]
        exact += [m for m in separable if split and _is_roomy(m) and is_exact(m, split)][:1]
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
    last = next(m for m in dense if not m.split and all(is_exact(m, (taps,)) for taps in extremes))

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
