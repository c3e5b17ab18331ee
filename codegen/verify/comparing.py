"""Compares arrays a run of elements at a time, so that large ones need no more memory."""

from collections.abc import Iterator

import numpy as np

from ..runtime.weights import Array

_RUN_ELEMENTS = 1 << 16


def in_runs(values: Array) -> Iterator[Array]:
    """The elements in C order. The runs of a contiguous array are views."""
    flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
    return (flat[start : start + _RUN_ELEMENTS] for start in range(0, values.size, _RUN_ELEMENTS))


def largest(values: Array) -> float:
    """The largest finite magnitude."""
    sizes = (np.abs(run).max(initial=0, where=np.isfinite(run)) for run in in_runs(values))
    return float(max(sizes, default=0))


def first_difference(
    actual: Array, expected: Array, allowed: Array | float, layout: str
) -> str | None:
    """A description of it, if there is one. Where `allowed` is the number 0, the bits count."""
    bitwise = np.ndim(allowed) == 0 and not allowed and actual.dtype == expected.dtype
    first, count = 0, 0
    for number, (got, wanted, bounds) in enumerate(_side_by_side(actual, expected, allowed)):
        if bitwise:
            wrong = got.view(f"u{got.itemsize}") != wanted.view(f"u{got.itemsize}")
        else:
            errors = _errors(got, wanted)
            wrong = ~((errors <= bounds) & np.isfinite(errors)) & (got != wanted)
        if got.dtype.kind == "f":
            wrong &= ~(np.isnan(got) & np.isnan(wanted))
        if not count:
            first = number * _RUN_ELEMENTS + wrong.argmax()
        count += wrong.sum()
    if not count:
        return None
    index = np.unravel_index(first, actual.shape)
    place = ", ".join(f"{axis}={i}" for axis, i in zip(layout, index, strict=True))
    bound = np.broadcast_to(allowed, actual.shape)[index]
    within = f" within {bound:.3g}" if bound else " exactly"
    return (
        f"the first difference is at [{place}]: got {actual[index]!s}, expected "
        f"{expected[index]!s}{within}; {count:,} of {actual.size:,} values differ"
    )


def closest_call(actual: Array, expected: Array, allowed: Array | float) -> tuple[float, float]:
    """The error that takes the largest share of its allowance, and that allowance."""
    calls = [(0.0, 0.0, 0.0)]
    for got, wanted, bounds in _side_by_side(actual, expected, allowed):
        errors = _errors(got, wanted)
        counted = np.isfinite(errors) & (bounds > 0)
        shares = np.divide(errors, bounds, out=np.zeros(len(errors)), where=counted)
        if shares[worst := shares.argmax()]:
            calls.append((shares[worst], float(errors[worst]), float(bounds[worst])))
    return max(calls)[1:]


def largest_error(actual: Array, expected: Array) -> float:
    pairs = zip(in_runs(actual), in_runs(expected), strict=True)
    return max((largest(_errors(*pair)) for pair in pairs), default=0)


def _side_by_side(
    actual: Array, expected: Array, allowed: Array | float
) -> Iterator[tuple[Array, Array, Array]]:
    each = isinstance(allowed, np.ndarray) and allowed.ndim
    bounds = in_runs(np.asarray(allowed))
    for got, wanted in zip(in_runs(actual), in_runs(expected), strict=True):
        yield got, wanted, next(bounds) if each else np.broadcast_to(allowed, got.shape)


def _errors(actual: Array, expected: Array) -> Array:
    wide = np.result_type(actual, expected, np.float64)
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(np.subtract(actual, expected, dtype=wide)))
