"""A filter's weights: dense or factored and, on an integer image, in which fixed point."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from ..graph.fixed_factors import for_factors
from ..graph.nodes import Sides
from ..graph.weights import declare
from ..runtime.fixed_point import WIDEST_PVA_KERNEL, Reals, for_filter, with_right_sum
from ..runtime.weights import Weight, too_large
from ..spec import limits
from ..spec.kernels import Factors
from ..spec.models import FLOATS
from ..spec.origin import Origin
from .fixed_point import FIXED_POINT, MOST_QBITS

if TYPE_CHECKING:
    from .filter import Filter, FilterOp

_MOST_SHOWN_TAPS = 49
_MOST_TAPS_AT_ONCE = 125  # of a volume: up to here, one pass in integers beats three in floats


def with_weights(op: "FilterOp", node: "Filter", backend: str) -> "Filter":
    """`node` comes with a weight that has only the kernel's shape."""
    if isinstance(op.weight, Factors):
        return _with_factors(op, node, backend)
    _check_dense_size(node.weight.shape, node.origin)
    if node.sources[0].dtype in FLOATS:
        return replace(node, weight=declare(node.weight, op.weight, node.origin))
    return _with_fixed_weights(op, node, backend)


def _with_fixed_weights(op: "FilterOp", node: "Filter", backend: str) -> "Filter":
    pixels, origin = node.sources[0].dtype, node.origin
    if backend == "pva":
        _check_fractions_for_pva(op, node)
    fixed = op.fixed_weights(node.weight, pixels, origin)
    return replace(node, weight=fixed.weight, qbits=fixed.qbits, error_steps=fixed.error_steps)


def _with_factors(op: "FilterOp", node: "Filter", backend: str) -> "Filter":
    pixels, origin, rank = node.sources[0].dtype, node.origin, node.output.rank
    lists = list(map(np.array, op.weight.lists))
    # Each factor fits the type, but so must the largest of their products.
    largest = math.prod(float(np.abs(each).max()) for each in lists)
    declare(
        Weight(node.weight.name, (1,), pixels if pixels in FLOATS else "float64"), largest, origin
    )
    if pixels in FLOATS and rank == 1:
        return replace(node, weight=declare(node.weight, lists[0], origin))
    if pixels in FLOATS:
        return replace(node, weight=_factored(node, lists, pixels))
    area = math.prod(node.weight.shape)
    has_mean = op.weight.kind == "box" and not op.qbits
    needs_taps = backend == "pva" or op.weight_dtype in FIXED_POINT
    needs_taps |= op.algorithm == "fft" and rank < 3
    if has_mean and not needs_taps:
        ones = _factored(node, list(map(np.ones_like, lists)), "uint8")
        if area.bit_count() == 1:
            return replace(node, weight=ones, qbits=area.bit_length() - 1)
        return replace(node, weight=ones, divisor=area)
    # Where the PVA can take a kernel, the host is to give the same picture.
    suits_pva = rank == 2 and max(node.weight.shape) <= WIDEST_PVA_KERNEL
    if suits_pva or needs_taps or rank == 1 or (rank == 3 and area <= _MOST_TAPS_AT_ONCE):
        _check_dense_size(node.weight.shape, origin)
        listed = op.model_copy(update={"weight": reduce(np.multiply.outer, lists)})
        return _with_fixed_weights(listed, node, backend)
    whole = op.are_whole(np.concatenate(lists), origin)
    chosen = for_factors(lists, pixels)
    if not chosen:
        raise origin.error("weight", str(too_large(node.weight.name, pixels)))
    return replace(
        node,
        weight=_factored(node, chosen.lists, "int64"),
        qbits=op.qbits + chosen.qbits[0],
        row_qbits=chosen.qbits[-1],
        slice_qbits=chosen.qbits[1] if rank == 3 else 0,
        error_steps=None if whole else chosen.error_steps,
    )


def _factored(node: "Filter", lists: Sequence[Reals], dtype: str) -> Weight:
    joined = Weight(node.weight.name, (sum(map(len, lists)),), dtype)
    values = declare(joined, np.concatenate(lists), node.origin).values
    return replace(node.weight, dtype=dtype, values=values, factored=True)


def _check_dense_size(kernel: Sides, origin: Origin) -> None:
    if len(kernel) == 3 and kernel[0] * kernel[1] > limits.FFT_SPAN:
        raise origin.error(
            "kernel",
            f"its depth times its height is over {limits.FFT_SPAN:,}, which only a gaussian, box "
            "or separable `weight` with no integer `weight_dtype` may be",
        )


def _check_fractions_for_pva(op: "FilterOp", node: "Filter") -> None:
    pixels, origin = node.sources[0].dtype, node.origin
    if op.weight is True:
        if op.weight_dtype in FLOATS:
            raise origin.error(
                "weight_dtype",
                "the PVA's shift is fixed before the data comes, so it can't be fractions; list "
                "the weights in the spec, or use `backend: openmp`",
            )
        return
    exact = declare(replace(node.weight, dtype="float64"), op.weight, origin)
    bits = np.iinfo(pixels).bits
    dtypes = (op.weight_dtype,) if op.weight_dtype in FIXED_POINT else (f"uint{bits}", f"int{bits}")
    chosen = None if op.are_whole(exact.listed, origin) else for_filter(exact.listed, pixels)
    if chosen and not any(map(chosen.fits, dtypes)):
        raise origin.error("weight", _too_fine_for_pva(exact.listed.ravel(), exact, pixels, dtypes))


def _too_fine_for_pva(weights: Reals, weight: Weight, pixels: str, dtypes: tuple[str, ...]) -> str:
    problem = (
        f"the PVA's {' or '.join(dtypes)} weights can't keep these fractions' results within "
        "one step; use `backend: openmp`"
    )
    if weights.size > _MOST_SHOWN_TAPS:
        return problem
    candidates = (with_right_sum(weights, qbits) for qbits in range(MOST_QBITS + 1))
    fitting = [each for each in candidates if any(map(each.fits, dtypes))]
    if not fitting:
        return problem
    nearest = min(fitting, key=lambda each: each.error(weights, pixels))
    return (
        f"{problem}. The nearest integers with the right sum are "
        f"`weight: {nearest.integers.astype(int).reshape(weight.shape).tolist()}` with "
        f"`qbits: {nearest.qbits}`, which can be off by "
        f"{np.ceil(10 * nearest.error(weights, pixels)) / 10:.1f} steps"
    )
