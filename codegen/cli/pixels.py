"""From pictures to a kernel's tensors and back: layouts, and what black and white are."""

import numpy as np

from ..errors import Error
from ..graph import Graph
from ..runtime.weights import Array
from .console import note
from .images import Picture, white

Levels = tuple[float, float]  # black, white
_PICTURE_DTYPES = ("uint8", "uint16")


def to_tensor(picture: Picture, graph: Graph) -> Array:
    pixels, dtype = picture.pixels, np.dtype(graph.input.dtype)
    if pixels.dtype.kind != "f":
        pixels = _rescaled(pixels, (0, white(pixels.dtype)), _levels(dtype, graph), dtype)
    elif dtype.kind != "f":
        raise Error(f"the image holds floats, and the kernel takes {dtype}")
    ordered = pixels[None].transpose(["NHWC".index(axis) for axis in _all_axes(graph.layout)])
    return ordered.reshape(ordered.shape[4 - len(graph.layout) :]).astype(dtype, copy=False)


def to_picture(y: Array, graph: Graph, source: Picture | None, normalize: bool) -> Picture:
    axes = _all_axes(graph.layout)
    batch = y.reshape((1,) * (4 - y.ndim) + y.shape).transpose([axes.index(a) for a in "NHWC"])
    if len(batch) != 1 or y.dtype.kind == "c":
        raise Error(f"a batch of {len(batch)}, of {y.dtype}, is not one image; write a .npy")
    values, input_dtype = batch[0], np.dtype(graph.input.dtype)

    # A signed result, such as a gradient, is on the scale of the integers that it came from.
    signed = y.dtype.kind == "i" and input_dtype.kind in "iu"
    levels = _levels(input_dtype if signed else y.dtype, graph)
    if normalize and (finite := values[np.isfinite(values)]).size and finite.min() < finite.max():
        levels = float(finite.min()), float(finite.max())
    deep = (source.pixels.dtype if source else input_dtype) == np.uint16
    dtype = y.dtype if y.dtype in _PICTURE_DTYPES else np.dtype(np.uint16 if deep else np.uint8)
    margin = abs(levels[1] - levels[0]) / white(dtype) / 2
    inside = (values >= min(levels) - margin) & (values <= max(levels) + margin)
    if (clipped := 1 - inside.mean()) > 0:
        note(
            f"{100 * clipped:.3g}% of the values are outside {levels[0]:g} to {levels[1]:g}, and "
            "are clipped; --normalize or a .npy output keeps them"
        )
    pixels = _rescaled(values, levels, (0, white(dtype)), dtype)

    channels = pixels.shape[2]
    if channels == 2 != graph.input.channels:
        note("the output's two channels are written as red and green")
        pixels = np.dstack([pixels, np.zeros_like(pixels[..., 0])])
    alpha = source.alpha if source and pixels.shape[2] % 2 else None
    profile = source.profile if source and channels == graph.input.channels else None
    return Picture(pixels, alpha, profile)


def _levels(dtype: np.dtype[np.generic], graph: Graph) -> Levels:
    is_narrow = dtype.kind in "iub" and dtype.itemsize <= 2
    if is_narrow:
        return 0, white(dtype)
    if graph.value_range is None:
        raise Error(
            f"the spec does not say what black and white are to {graph.name}. Give the values that "
            "it was trained on, such as `--range 0 1`, or `range: [0, 1]` in the spec's input"
        )
    return graph.value_range


def _rescaled(values: Array, old: Levels, new: Levels, dtype: np.dtype[np.generic]) -> Array:
    if old == new and np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    scaled: Array = (values.astype(float) - old[0]) * (new[1] - new[0]) / (old[1] - old[0]) + new[0]
    if dtype.kind not in "fc":
        scaled = np.rint(np.nan_to_num(scaled)).clip(min(new), max(new))
    return scaled.astype(dtype)


def _all_axes(layout: str) -> str:
    return "".join(axis for axis in "NC" if axis not in layout) + layout
