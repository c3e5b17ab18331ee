"""Translates Resize and Upsample."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from ..ops.resize import ResizeOp
from ..runtime.axes import listed
from .layouts import channel_map, letters_of, mapped
from .likeness import step_of_size
from .node import Node, checked_axes
from .sizes import Shape, Size, at_round_sizes, plain, ratio
from .steps import Step, Tensor, UnsupportedError, View

# Where an output pixel lies in the input, when the scale is a whole number.
_COORDINATES = {
    "asymmetric": lambda at, scale: at / scale,
    "half_pixel": lambda at, scale: (at + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda at, scale: (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale: (at + 0.5) / scale - 0.5,
    "tf_half_pixel_for_nn": lambda at, scale: (at + 0.5) / scale,
}
_ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda at: math.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: math.floor(at + 0.5),
}
_ASPECT_POLICIES = {"not_larger": min, "not_smaller": max}


def resize(node: Node) -> Tensor:
    view = node.view()
    letters, source, fields = letters_of(view), view.step, _sampling(node)
    scales, sizes = _request(node, view)
    for letter, scale in zip(letters, scales, strict=True):
        if letter not in list(source.letters) and node.sizes.constant(scale) != 1:
            raise UnsupportedError(f"only {listed(source.rank)} can be resized")
    wanted = dict(zip(letters, zip(scales, sizes, strict=True), strict=True))
    scale, size = zip(
        *(wanted.get(a, (1, n)) for a, n in zip(source.letters, source.size, strict=True)),
        strict=True,
    )
    shrinks = not all((at_round_sizes(each) or 0) >= 1 for each in scale)
    smooths = node.attribute("antialias") and fields["mode"] != "nearest"
    if smooths and (shrinks or None in map(node.sizes.always, scale)):
        raise UnsupportedError("antialias is supported only for enlarging by a fixed scale")
    if shrinks and node.opset < 11 and fields["mode"] == "nearest":
        raise UnsupportedError("opset 10 does not say which pixels are kept; use a newer one")
    step = _resized(node, source, fields, scale, size)
    if step.op == "resize":
        node.require_floats()
    return node.result(mapped(step, letters, channel_map(view)))


def _sampling(node: Node) -> dict[str, Any]:
    node.unaffected_by("extrapolation_value", "nearest_mode", "cubic_coeff_a", "exclude_outside")
    # The defaults here are what the opsets before 11 do, which have neither attribute.
    coordinates = node.attribute("coordinate_transformation_mode", "asymmetric")
    if coordinates not in (*_COORDINATES, "align_corners"):
        raise UnsupportedError(f"its coordinates, {coordinates!r}, are not supported")
    fields = {"mode": node.attribute("mode"), "coordinates": coordinates}
    match fields["mode"]:
        case "nearest" if (rounding := node.attribute("nearest_mode", "floor")) in _ROUNDINGS:
            return fields | {"rounding": rounding}
        case "linear":
            return fields
        case "cubic" if node.opset >= 11:
            return fields | {
                "cubic_coefficient": np.float32(node.attribute("cubic_coeff_a")),
                "exclude_outside": bool(node.attribute("exclude_outside")),
            }
    raise UnsupportedError("its mode or its nearest_mode is not known")


def _request(node: Node, view: View) -> tuple[list[Size], list[Size]]:
    """For each axis, the scale that places the pixels, and the size."""
    before = view.shape
    axes = checked_axes(node.attribute("axes", range(len(before))), len(before))
    policy = node.attribute("keep_aspect_ratio_policy", "stretch")
    if policy != "stretch" and policy not in _ASPECT_POLICIES:
        raise UnsupportedError(f"its keep_aspect_ratio_policy {policy!r} is not known")
    stated = np.ravel(node.constant(1 if node.opset < 11 else 2, "scales", [])).tolist()
    given = np.ravel(node.formula(3, default=[])).tolist()
    if sorted((len(stated), len(given))) != [0, len(axes)]:
        raise UnsupportedError("it needs either a scale or a size for each axis")
    scales: list[Size] = [sympy.Integer(1)] * len(before)
    sizes = list(before)
    for axis, scale in zip(axes, stated, strict=False):
        scales[axis] = _fraction(scale)
        sizes[axis] = sympy.floor(before[axis] * scales[axis])
    for axis, size in zip(axes, given, strict=False):
        scales[axis], sizes[axis] = ratio(size, before[axis]), size
    if given and policy in _ASPECT_POLICIES:
        scale = _ASPECT_POLICIES[policy](node.fixed("its scale", scales[axis]) for axis in axes)
        for axis in axes:
            scales[axis], sizes[axis] = scale, sympy.floor(before[axis] * scale)
            rounded = sympy.floor(before[axis] * scale + sympy.S.Half)
            node.require_zero(rounded - sizes[axis], "it rounds its size up, to keep its aspect")
    return scales, [plain(size) for size in sizes]


def _fraction(scale: float) -> Size:
    """As the spec will read it."""
    try:
        fractions: Any = ResizeOp.model_validate({"op": "resize", "scale": scale}).scale
    except ValueError:
        raise UnsupportedError(f"it can't scale by {scale:g}") from None
    return sympy.Rational(fractions[0])


def _resized(node: Node, source: Step, fields: dict[str, Any], scale: Shape, size: Shape) -> Step:
    fixed: list[Any] = [node.sizes.always(each) for each in scale]
    is_whole = all(isinstance(each, int) for each in fixed)
    is_stretched = all(a * b == c for a, b, c in zip(source.size, scale, size, strict=True))
    if not is_whole and (None in fixed or is_stretched):
        if None not in (numbers := tuple(map(node.sizes.always, size))):
            return source.then("resize", {"size": numbers, **fields}, numbers)
        if None in fixed and (like := step_of_size(size, node.earlier_steps(), node.sizes)):
            return replace(source.then("resize", fields, like.size), like=like)
    fixed = [node.fixed("its scale", each) for each in scale]
    size = tuple(sympy.floor(side * each) for side, each in zip(source.size, fixed, strict=True))
    if all(_repeats_pixels(fields, *axis) for axis in zip(source.size, fixed, strict=True)):
        return source.then("upsample", {"scale": tuple(fixed)}, size) if max(fixed) > 1 else source
    written = tuple(each if isinstance(each, int) else float(each) for each in fixed)
    return source.then("resize", {"scale": written, **fields}, size)


def _repeats_pixels(fields: dict[str, Any], size: Size, scale: Size) -> bool:
    if not isinstance(scale, int):
        return False
    if size == 1 or (scale == 1 and fields["coordinates"] != "tf_half_pixel_for_nn"):
        return True
    if fields["mode"] != "nearest" or fields["coordinates"] not in _COORDINATES:
        return False
    positions = (_COORDINATES[fields["coordinates"]](at, scale) for at in (0, scale - 1))
    return all(_ROUNDINGS[fields["rounding"]](position) == 0 for position in positions)
