"""PyTorch through oneDNN: channels last, weights reordered, activations and sums fused."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from ..case import Array, Runner, Settings
from ..float_case import channels_first
from ..model import Conv, Model, Shuffle, Skip

_ONEDNN = torch.ops.mkldnn

Tensors = dict[int, Any]  # by number, those that are still needed
Step = Callable[[Any, Tensors], Any]


def prepare(model: Model, settings: Settings) -> Runner:
    torch.set_num_threads(settings.threads)
    torch.set_grad_enabled(False)
    weights = {name: torch.from_numpy(array) for name, array in model.weights().items()}
    order = [model.layout.index(axis) for axis in channels_first(model.shape)]
    x = _with_rows(torch.from_numpy(model.input()).permute(order))
    last_use = {layer.tensor: n for n, layer in model.numbered_layers() if isinstance(layer, Skip)}

    steps: dict[int, Step] = {}  # by the number of the tensor that each makes
    shapes = model.shapes()
    for number, layer in model.numbered_layers():
        if isinstance(layer, Conv):
            after = model.layers[number] if number < len(model.layers) else None
            skip = after.tensor if isinstance(after, Skip) and not layer.activation else None
            step = _convolution(layer, f"t{number}", weights, list(shapes[number - 1]), skip)
            steps[number + (skip is not None)] = step
        elif isinstance(layer, Shuffle):
            steps[number] = partial(_shuffle, layer.scale)
        elif number not in steps:
            steps[number] = partial(_add, layer)

    def call() -> Any:
        y, kept = x, {0: x}
        for number, step in steps.items():
            y = step(y, kept)
            if last_use:
                kept = {
                    n: t for n, t in (*kept.items(), (number, y)) if last_use.get(n, 0) > number
                }
        return y

    def result() -> Array:
        output: Array = call().view(shapes[-1]).permute(model.axes).numpy()
        return output

    return Runner(call, result)


def _with_rows(tensor: Any) -> Any:
    """oneDNN's operators take a signal as an image of one row, which is how PyTorch runs it."""
    return tensor.unsqueeze(2) if tensor.ndim == 3 else tensor


def _shuffle(scale: int, x: Any, kept: Tensors) -> Any:
    return functional.pixel_shuffle(x, scale)


def _add(layer: Skip, x: Any, kept: Tensors) -> Any:
    earlier = kept[layer.tensor]
    if layer.scale > 1:
        earlier = functional.interpolate(earlier, scale_factor=layer.scale)
    return x.add_(earlier)


def _convolution(
    layer: Conv, name: str, weights: dict[str, Any], shape: list[int], skip: int | None
) -> Step:
    rank = len(shape) - 2
    shape = [*shape[:2], *[1] * (rank == 1), *shape[2:]]

    def sides(value: int, neutral: int) -> list[int]:
        return [neutral] * (rank == 1) + [value] * rank

    padding = [sides(layer.padding, 0), *[sides(layer.output_padding, 0)] * layer.transposed]
    geometry = (*padding, sides(layer.stride, 1), sides(layer.dilation, 1), layer.groups)
    if layer.transposed:
        reorder = _ONEDNN._reorder_convolution_transpose_weight
        convolve = _ONEDNN._convolution_transpose_pointwise.default
    else:
        reorder = _ONEDNN._reorder_convolution_weight
        convolve = _ONEDNN._convolution_pointwise.default
    weight = reorder(_with_rows(weights[f"{name}.weight"]), *geometry, shape)
    operands = (weight, weights[f"{name}.bias"], *geometry)
    if skip is not None:
        with_sum = _ONEDNN._convolution_pointwise.binary
        return lambda x, kept: with_sum(x, kept[skip], *operands, "add", None, None, [], None)
    if layer.activation == "prelu":
        slope = weights[f"{name}.slope"]
        return lambda x, kept: functional.prelu(convolve(x, *operands, "none", [], ""), slope)
    return lambda x, kept: convolve(x, *operands, layer.activation or "none", [], "")
