"""The weights that a kernel takes, and how users' arrays become them."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import spill
from .axes import LETTERS, padded, spatial
from .fixed_point import FixedPoint, for_convolution, for_filter
from .losses import bare_numbers

Array = NDArray[Any]

# PyTorch's and TensorFlow's layout, by the axes that the C expects.
USUAL_LAYOUTS = {
    channels + taps: (channels + taps, taps + channels[::-1])
    for taps in LETTERS.values()
    for channels in ("OI", "IO")
}


LARGEST_SCALE = 1e6


class WeightError(ValueError):
    """Weights do not suit a kernel. Each line of the message is one mistake."""


@dataclass(frozen=True)
class Weight:
    """One array of a kernel, as the C expects it.

    A convolution's weight is OIHW and a transposed one's IOHW, whatever layout the user has; a
    linear layer's is OI and a filter's HW; a bias (O), slope or affine weight (C) has one value for
    each channel. Other ranks have W or DHW in the place of HW.
    """

    name: str  # "c1.weight"
    shape: tuple[int, ...]
    dtype: str
    values: tuple[float, ...] | None = None  # flat, when the spec lists them
    axes: str = "C"
    layout: str | None = None  # of the user's array, when the spec gives it
    groups: int = 1
    default: float | None = None  # stands in when the user gives none
    pixels: str | None = None  # for fractions that filter an integer image, its dtype
    is_scale: bool = False  # of quantised weights
    factored: bool = False  # `values` are a filter's list for each axis, one after the other

    @property
    def kernel(self) -> tuple[int, ...]:
        """Its taps along each spatial axis."""
        return self.shape[len(self.shape) - len(spatial(self.axes)) :]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def is_filter(self) -> bool:
        return self.axes in LETTERS.values()

    @property
    def is_transposed(self) -> bool:
        return self.axes.startswith("IO")

    @property
    def factors(self) -> list[Array]:
        """Of a factored weight, for each axis."""
        return np.split(np.array(self.values), np.cumsum(self.shape[:-1]))

    @property
    def listed(self) -> Array:
        """All of the values that the spec gives, in their shape."""
        values = reduce(np.multiply.outer, self.factors) if self.factored else np.array(self.values)
        return values.reshape(self.shape)


def accept(
    weights: Sequence[Weight], ops: Collection[str], given: Mapping[str, Any]
) -> dict[str, Array]:
    """Checks and converts those of `given` that are among `weights`.

    `ops` are the names of the kernel's ops. Arrays that bear no op's name are not even read, so a
    whole model's state will do.
    """
    if not isinstance(given, Mapping):
        raise TypeError(f"weights are a mapping of names to arrays, not {type(given).__name__}")
    if not given:
        return {}
    wanted = {weight.name: weight for weight in weights}
    takes = f"the kernel takes {brief(wanted) or 'no weights'}"
    owners = {name.rpartition(".")[0] for name in wanted}
    arrays: dict[str, Array] = {}
    names = [_full_name(str(key), owners) for key in given]
    present = set(names)
    problems, struct = [], empty_struct([weight for weight in weights if weight.name in present])
    for key, name in zip(given, names, strict=True):
        if name in arrays:
            problems.append(f"{name} is given twice")
        elif name in wanted:
            try:
                arrays[name] = put(struct, name, canonical(wanted[name], given[key]))
            except WeightError as error:
                problems.append(str(error))
        elif name in ops or name.rpartition(".")[0] in ops:
            remedy = "set `bias: true` on its op, or " if name.endswith(".bias") else ""
            problems.append(f"{name} is not used: {takes}; {remedy}leave it out")
    if not arrays and not problems:
        problems.append(f"none of {brief(map(str, given))} is used: {takes}")
    if problems:
        raise WeightError("\n".join(problems))
    return arrays


def _full_name(name: str, owners: Collection[str]) -> str:
    is_short = len(owners) == 1 and name in ("weight", "weight_scale", "bias", "slope")
    return f"{min(owners)}.{name}" if is_short else name


def missing(weights: Sequence[Weight], arrays: Mapping[str, Array]) -> list[str]:
    return [w.name for w in weights if w.name not in arrays and w.default is None]


def complete(weights: Sequence[Weight], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """An array for each of `weights`: the accepted one, or else its default."""
    if absent := missing(weights, arrays):
        raise WeightError(
            f"missing weights: {', '.join(absent)}; give them to bind(), or in the spec's "
            "`weights` file"
        )
    return {
        w.name: arrays[w.name] if w.name in arrays else np.full(w.shape, w.default, w.dtype)
        for w in weights
    }


def struct_bytes(weights: Sequence[Weight], arrays: Mapping[str, Array]) -> bytes:
    return struct_array(weights, arrays).tobytes()


def empty_struct(weights: Sequence[Weight]) -> Array:
    """The C struct NAME_weights. A large one takes memory only while it is read or written."""
    return spill.zeros(_struct_dtype(weights))


def _struct_dtype(weights: Sequence[Weight]) -> np.dtype[Any]:
    return np.dtype([(w.name, w.dtype, w.shape) for w in weights], align=True)


def put(struct: Array, name: str, array: Array) -> Array:
    """Gives the field, to be kept in the array's place, so that a model is held only once."""
    struct[name] = array
    spill.put_away(struct)
    spill.put_away(array.base)  # which may be another struct
    return struct[name]


def struct_array(weights: Sequence[Weight], arrays: Mapping[str, Array]) -> Array:
    """The C struct NAME_weights, holding accepted arrays: the one that they lie in, if they do."""
    whole = complete(weights, arrays)
    home = next((array.base for array in whole.values()), None)
    if (
        isinstance(home, np.ndarray)
        and home.dtype == _struct_dtype(weights)
        and all(home[n].__array_interface__ == a.__array_interface__ for n, a in whole.items())
    ):
        return home
    struct = empty_struct(weights)
    for name, array in whole.items():
        put(struct, name, array)
    return struct


def canonical(weight: Weight, value: object) -> Array:
    """A copy of `value` with the shape, order and dtype that the C expects."""
    array = _converted(weight, _arranged(weight, numbers(weight.name, value)))
    if weight.is_scale and not 0 < array.min() <= array.max() <= LARGEST_SCALE:
        raise WeightError(f"{weight.name} must be above 0, and at most {LARGEST_SCALE:g}")
    if weight.pixels:
        array.ravel()[sums_of(weight)] = fixed_point(weight, array, weight.pixels).values
    return array


def sum_terms(weight: Weight) -> int:
    """How many of its values one output channel has."""
    outputs = weight.shape[1] * weight.groups if weight.is_transposed else weight.shape[0]
    return math.prod(weight.shape) // (outputs if "O" in weight.axes else 1)


def sums_of(weight: Weight) -> Array:
    """Its flat indices: a filter's in one list, and else a row for each output channel."""
    indices = np.arange(math.prod(weight.shape))
    if weight.is_transposed:
        outputs, area = weight.shape[1], math.prod(weight.shape[2:])
        by_output = indices.reshape(weight.groups, -1, outputs, area).swapaxes(1, 2)
        return by_output.reshape(weight.groups * outputs, -1)
    return indices.reshape(weight.shape[0], -1) if "O" in weight.axes else indices


def fixed_point(weight: Weight, kernel: Array, pixels: str) -> FixedPoint:
    """Its integers are arranged as `sums_of` says."""
    if "O" in weight.axes:
        chosen = for_convolution(kernel.ravel()[sums_of(weight)], pixels)
    else:
        chosen = for_filter(kernel, pixels)
    if chosen:
        return chosen
    raise too_large(weight.name, pixels)


def too_large(name: str, pixels: str) -> WeightError:
    return WeightError(
        f"{name} is so large that 64-bit sums can't keep results on {pixels} within one "
        "step; scale it down, or cast the image to float32"
    )


def numbers(name: str, value: object) -> Array:
    """`value` as an array of real numbers."""
    try:
        plain = bare_numbers(value, name, snapshot=True)
    except ValueError as error:
        raise WeightError(str(error)) from None
    try:
        array = np.asarray(plain)
    except ValueError:
        raise WeightError(f"{name} has rows of different lengths") from None
    except TypeError as error:
        raise WeightError(f"{name} can't be read as an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise WeightError(f"{name} must hold real numbers, not {array.dtype.name}")
    return array


def _arranged(weight: Weight, array: Array) -> Array:
    if weight.axes in USUAL_LAYOUTS:
        return _arranged_filters(weight, array)
    if weight.axes == "OI" or weight.is_filter:
        if padded(array.shape, len(weight.shape)) == weight.shape:
            return array.reshape(weight.shape)
        expected = str(list(weight.shape)) + " (filters, features)" * (weight.axes == "OI")
    else:
        if array.ndim == 0 or (weight.axes == "C" and array.size == 1):
            return np.broadcast_to(array.reshape(()), weight.shape)
        if array.size == max(array.shape) == weight.shape[0]:
            return array.reshape(weight.shape)
        expected = f"{list(weight.shape)}, one value for each channel"
    raise WeightError(f"{weight.name} has shape {list(array.shape)}; expected {expected}")


def _arranged_filters(weight: Weight, array: Array) -> Array:
    if array.ndim <= len(weight.kernel) and padded(array.shape, len(weight.shape)) == weight.shape:
        return array.reshape(weight.shape)
    layouts = (weight.layout,) if weight.layout else USUAL_LAYOUTS[weight.axes]
    orders = {
        layout: order for layout in layouts if (order := _axis_order(weight, layout, array.shape))
    }
    if not orders:
        shapes = (
            f"{[weight.shape[weight.axes.index(axis)] for axis in layout]} ({layout})"
            for layout in layouts
        )
        raise WeightError(
            f"{weight.name} has shape {list(array.shape)}; expected {' or '.join(shapes)}"
        )
    # Judged by position and not by value, so that a spec does not break when it is retrained.
    if len({tuple(a for a in order if array.shape[a] > 1) for order in orders.values()}) > 1:
        raise ambiguous_layout(weight.name, array.shape, layouts)
    return array.transpose(min(orders.values())).reshape(weight.shape)


def _axis_order(weight: Weight, layout: str, shape: tuple[int, ...]) -> list[int] | None:
    """The transposition that puts an array of this layout in the C's order, if its shape fits."""
    if len(shape) != len(layout):
        return None
    order = [layout.index(axis) for axis in weight.axes]
    if tuple(shape[axis] for axis in order) == weight.shape:
        return order
    filters, inputs, *kernel = weight.shape
    depthwise, rank = (*kernel, weight.groups, filters // weight.groups), len(kernel)
    is_tensorflows = not weight.is_transposed and layout == USUAL_LAYOUTS[weight.axes][1]
    if is_tensorflows and (inputs, shape) == (1, depthwise):
        return [rank, rank + 1, *range(rank)]  # it splits a depthwise O into channel and multiplier
    return None


def ambiguous_layout(name: str, shape: Sequence[int], layouts: Sequence[str]) -> WeightError:
    return WeightError(
        f"{name} of shape {list(shape)} may be PyTorch's or TensorFlow's; add "
        f"`weight_layout: {layouts[0]}` or `weight_layout: {layouts[1]}` to its op"
    )


def _converted(weight: Weight, array: Array) -> Array:
    extremes = array.min().item(), array.max().item()
    if not np.isfinite(extremes).all():
        raise WeightError(f"{weight.name} holds NaN or infinity; weights must be finite")
    integral = np.dtype(weight.dtype).kind != "f"
    if integral and (array != np.rint(array)).any():
        raise WeightError(
            f"{weight.name} holds fractions, but the kernel was made for {weight.dtype} weights; "
            "give its op `weight_dtype: float64` and no `qbits`, and each weight its true value; "
            "or on a quantised source, give the integers and their `weight_scale`"
        )
    limits = np.iinfo(weight.dtype) if integral else np.finfo(weight.dtype)
    for extreme in extremes:
        if not float(limits.min) <= extreme <= float(limits.max):
            remedy = "; choose another `weight_dtype`, unless the source is quantised" * integral
            raise WeightError(
                f"{weight.name} holds {extreme:g}, outside {weight.dtype}'s range of "
                f"{limits.min:g} to {limits.max:g}{remedy}"
            )
    return np.array(array, dtype=weight.dtype, order="C")


def brief(names: Iterable[str], most: int = 8) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
