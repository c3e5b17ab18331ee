"""The node of filter2d, with the fixed point that stands for fractions on an integer image."""

from dataclasses import replace

import numpy as np

from ..runtime.fixed_point import Reals, with_right_sum
from ..runtime.weights import Weight, WeightError, fixed_point
from ..spec import models
from ..spec.origin import Origin
from .convolution import plane_size
from .elementwise import FLOATS, require_dtype
from .nodes import Filter, Tensor
from .weights import declare, listed_array

FIXED_POINT = ("uint8", "int8", "uint16", "int16")
_MOST_QBITS = 31  # that a spec can ask for
_MOST_SHOWN_TAPS = 49


def image_filter(op: models.Filter2d, source: Tensor, backend: str, origin: Origin) -> Filter:
    require_dtype(op, source, (*FIXED_POINT, "float32"), origin)
    listed = None if op.weight is True else listed_array(op.weight, origin)
    kernel = op.kernel or plane_size(np.shape(op.weight), origin)
    _check_dtypes(op, source.dtype, origin)
    _check_constants(op, source.dtype, origin)
    weight = Weight(f"{op.name}.weight", kernel, "float32", axes="HW")
    output_dtype = op.output_dtype or source.dtype
    node = Filter(
        op=op.op,
        sources=(source,),
        output=Tensor(op.name, output_dtype, source.channels, source.height, source.width),
        origin=origin,
        weight=weight,
        qbits=op.qbits,
        border=op.border,
        border_value=op.border_value if source.dtype == "float32" else int(op.border_value),
    )
    if source.dtype == "float32":
        return replace(node, weight=declare(weight, op.weight, origin))
    if listed is None:
        return replace(node, weight=_data_weight(op, node, backend))
    return _with_listed_weights(op, node, backend)


def _data_weight(op: models.Filter2d, node: Filter, backend: str) -> Weight:
    pixels = node.sources[0].dtype
    if op.weight_dtype not in FLOATS:
        return replace(node.weight, dtype=op.weight_dtype or pixels.removeprefix("u"))
    if backend == "pva":
        raise node.origin.error(
            "weight_dtype",
            "the PVA's shift is fixed before the data comes, so it can't be fractions; list the "
            "weights in the spec, or use `backend: openmp`",
        )
    return replace(node.weight, dtype="float64", pixels=pixels)


def _with_listed_weights(op: models.Filter2d, node: Filter, backend: str) -> Filter:
    pixels, origin = node.sources[0].dtype, node.origin
    exact = declare(replace(node.weight, dtype="float64"), op.weight, origin)
    kernel = np.array(exact.values, np.float64).reshape(exact.shape)
    asked = op.weight_dtype if op.weight_dtype in FIXED_POINT else None
    whole = np.array_equal(kernel, np.rint(kernel))
    if op.qbits and not whole:
        raise origin.error(
            "qbits",
            f"divides whole weights by {2**op.qbits}, but these hold fractions; leave it out, and "
            "list each weight at its true value, such as 1/9 for a 3x3 mean",
        )
    try:
        chosen = fixed_point(exact.name, kernel, pixels)
    except WeightError as error:
        raise origin.error("weight", str(error)) from None
    bits = np.iinfo(pixels).bits
    dtypes = (asked,) if asked else (f"uint{bits}", f"int{bits}")
    if not whole and not any(map(chosen.fits, dtypes)):
        if backend == "pva":
            raise origin.error("weight", _too_fine_for_pva(kernel.ravel(), exact, pixels, dtypes))
        if asked:
            raise origin.error(
                "weight_dtype",
                f"{asked} can't keep these fractions' results within one step; leave it out",
            )
    wider = () if asked else ("uint16", "int16", "int32", "int64")
    dtype = next(filter(chosen.fits, (*dtypes, *wider)), dtypes[0])
    weight = declare(
        replace(node.weight, dtype=dtype), chosen.integers.reshape(exact.shape), origin
    )
    if whole:
        return replace(node, weight=weight)
    error_steps = chosen.error(kernel.ravel(), pixels)
    return replace(node, weight=weight, qbits=chosen.qbits, error_steps=error_steps)


def _too_fine_for_pva(weights: Reals, weight: Weight, pixels: str, dtypes: tuple[str, ...]) -> str:
    problem = (
        f"the PVA's {' or '.join(dtypes)} weights can't keep these fractions' results within "
        "one step; use `backend: openmp`"
    )
    if weights.size > _MOST_SHOWN_TAPS:
        return problem
    candidates = (with_right_sum(weights, qbits) for qbits in range(_MOST_QBITS + 1))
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


def _check_dtypes(op: models.Filter2d, pixels: str, origin: Origin) -> None:
    outputs = FIXED_POINT if pixels in FIXED_POINT else ("float32",)
    weights = (*FIXED_POINT, *FLOATS) if pixels in FIXED_POINT else outputs
    for field, dtype, family in (
        ("weight_dtype", op.weight_dtype, weights),
        ("output_dtype", op.output_dtype, outputs),
    ):
        if dtype and dtype not in family:
            raise origin.error(
                field, f"a {pixels} image takes {', '.join(family)} here; add a cast op"
            )
    if op.qbits and pixels in FIXED_POINT and op.weight_dtype in FLOATS:
        raise origin.error(
            "qbits",
            f"is for integer weights, not {op.weight_dtype}; leave it out, and give each weight "
            "its true value",
        )


def _check_constants(op: models.Filter2d, dtype: str, origin: Origin) -> None:
    if op.border_value and op.border != "constant":
        raise origin.error("border_value", f"has no use with `border: {op.border}`; leave it out")
    if dtype == "float32":
        if op.qbits:
            raise origin.error("qbits", "is for integer images; divide float weights instead")
        if abs(op.border_value) > float(np.finfo(dtype).max):
            raise origin.error("border_value", "is outside float32's range")
        return
    pixel = np.iinfo(dtype)
    if not (op.border_value.is_integer() and pixel.min <= op.border_value <= pixel.max):
        raise origin.error(
            "border_value",
            f"must be a {dtype} pixel: a whole number from {pixel.min} to {pixel.max}",
        )
