"""ATen's ops in ONNX's terms. Each takes a builder, and then the arguments of the op's schema."""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from .building import Builder, Unsupported
from .nodes import RANKS, expression, value_of

Translator = Callable[..., Any]
_END = 2**63 - 1
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def _fixed(*values: Any) -> None:
    is_fixed = all(isinstance(each, torch.Tensor | int | float | None) for each in values)
    _require(is_fixed, "its weights or settings are computed from the input")


def _plain(op: str, **attributes: Any) -> Translator:
    return lambda b, *inputs: b(op, *inputs, **attributes)


def _same(b: Builder, x: Any, *_: Any) -> Any:
    return b("Identity", x)


def _conv(
    b: Builder,
    x: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Any:
    if isinstance(padding, str):
        reach = [
            (side - 1) * step * (padding == "same")
            for side, step in zip(weight.shape[2:], b.each_axis(dilation), strict=True)
        ]
        pads = [each // 2 for each in reach] + [each - each // 2 for each in reach]
    else:
        pads = b.each_axis(padding) * 2
    return b(
        "Conv",
        x,
        weight,
        bias,
        strides=b.each_axis(stride),
        pads=pads,
        dilations=b.each_axis(dilation),
        group=groups,
    )


def _conv_transpose(b: Builder, x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    stride, padding, extra, groups, dilation = settings
    window = {
        "strides": b.each_axis(stride),
        "pads": b.each_axis(padding) * 2,
        "dilations": b.each_axis(dilation),
    }
    return b(
        "ConvTranspose", x, weight, bias, output_padding=b.each_axis(extra), group=groups, **window
    )


def _linear(b: Builder, x: Any, weight: Any, bias: Any) -> Any:
    _fixed(weight, bias)
    y = b("MatMul", x, weight.t())
    return y if bias is None else b("Add", y, bias)


def _terms(weight: Any, bias: Any, *shape: int) -> tuple[Any, Any]:
    _fixed(weight, bias, *shape)
    ones = torch.ones(shape, device="cpu")
    return ones if weight is None else weight, 0 * ones if bias is None else bias


def _batch_norm(
    b: Builder, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any
) -> Any:
    epsilon = rest[2]
    _fixed(mean, variance, epsilon)
    return b(
        "BatchNormalization", x, *_terms(weight, bias, len(mean)), mean, variance, epsilon=epsilon
    )


def _instance_norm(b: Builder, x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    mean, variance, uses_own, momentum, epsilon, _ = rest
    if not uses_own:
        return _batch_norm(b, x, weight, bias, mean, variance, False, momentum, epsilon, False)
    return b("InstanceNormalization", x, *_terms(weight, bias, int(b.shape[1])), epsilon=epsilon)


def _group_norm(
    b: Builder, x: Any, groups: int, weight: Any, bias: Any, epsilon: float, _: bool
) -> Any:
    terms = _terms(weight, bias, int(b.shape[1]))
    return b("GroupNormalization", x, *terms, num_groups=groups, epsilon=epsilon)


def _layer_norm(
    b: Builder, x: Any, shape: Any, weight: Any, bias: Any, epsilon: float, _: bool
) -> Any:
    return b(
        "LayerNormalization", x, *_terms(weight, bias, *shape), axis=-len(shape), epsilon=epsilon
    )


def _window(b: Builder, kernel: Any, stride: Any, padding: Any, ceil_mode: bool) -> dict[str, Any]:
    steps = {"kernel_shape": b.each_axis(kernel), "strides": b.each_axis(stride or kernel)}
    return {**steps, "pads": b.each_axis(padding) * 2, "ceil_mode": int(ceil_mode)}


def _max_pool(
    b: Builder, x: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Any:
    return b(
        "MaxPool",
        x,
        dilations=b.each_axis(dilation),
        **_window(b, kernel, stride, padding, ceil_mode),
    )


def _avg_pool(b: Builder, x: Any, *settings: Any) -> Any:
    window, (counts_padding, *divisor) = settings[:4], settings[4:]  # one axis has no divisor
    _require(divisor in ([], [None]), "it has a divisor of its own")
    return b("AveragePool", x, count_include_pad=int(counts_padding), **_window(b, *window))


def _adaptive_avg_pool(b: Builder, x: Any, size: Any) -> Any:
    size = b.each_axis(size)
    if set(map(expression, size)) == {1}:
        return b("GlobalAveragePool", x)
    kernel = [expression(a) / expression(z) for a, z in zip(b.source_shape[2:], size, strict=True)]
    _require(all(side.is_Integer for side in kernel), "its windows differ in size")
    return b("AveragePool", x, **_window(b, list(map(int, kernel)), None, [0], False))


def _reduce(op: str) -> Translator:
    def translate(b: Builder, x: Any, axes: Any = None, keeps: bool = False, *_: Any) -> Any:
        _require(isinstance(axes, list) and axes, "it reduces the batch")
        return b(op, x, b.sizes(axes), keepdims=int(keeps))

    return translate


def _variance(
    b: Builder, x: Any, axes: Any = None, correction: Any = 1, keeps: bool = False
) -> Any:
    mean = _reduce("ReduceMean")
    y = mean(b, b("Pow", b("Sub", x, mean(b, x, axes, True)), 2), axes, keeps)
    if correction == 0:
        return y
    count: Any = math.prod(expression(b.source_shape[axis]) for axis in axes)
    _require(count.is_Integer, "it corrects for a count that is dynamic")
    spare = int(count) - (1 if correction is None else correction)
    _require(spare > 0, "it has too few values")
    return b("Mul", y, int(count) / spare)


def _interpolate(mode: str, **attributes: Any) -> Translator:
    def translate(b: Builder, x: Any, size: Any, *rest: Any) -> Any:
        _require(len(rest) == 1 + (mode != "nearest"), "convgen has no such op")
        is_aligned, scales = mode != "nearest" and rest[0], rest[-1]
        usual = "asymmetric" if mode == "nearest" else "half_pixel"
        how = {"coordinate_transformation_mode": "align_corners" if is_aligned else usual}
        if size:
            whole = b.sizes([*b.shape[:2], *size])
            return b("Resize", x, None, None, whole, mode=mode, **how, **attributes)
        _fixed(*scales)
        # At other scales, PyTorch's positions depend on how it rounds them.
        is_exact = all((2 * each).is_integer() or math.log2(each).is_integer() for each in scales)
        _require(is_exact, "its scale is neither a multiple of a half nor a power of two")
        factors = b.constant([1, 1, *scales], np.float32)
        return b("Resize", x, None, factors, mode=mode, **how, **attributes)

    return translate


def _pad(b: Builder, x: Any, amounts: Any, mode: str, value: Any) -> Any:
    both = [*amounts, *[0] * (2 * len(b.shape) - len(amounts))]  # from the last axis back
    pads = b.sizes(both[-2::-2] + both[::-2], [*range(len(b.shape))] * 2)
    return b("Pad", x, pads, value if mode == "constant" else None, mode=_PAD_MODES[mode])


def _slice(b: Builder, x: Any, axis: int, start: Any, end: Any, step: int = 1) -> Any:
    bounds = (0 if start is None else start, _END if end is None else end, axis, step)
    return b("Slice", x, *(b.sizes([each], [axis]) for each in bounds))


def _concat(b: Builder, parts: Any, axis: int) -> Any:
    return b("Concat", *parts, axis=axis)


def _stack(b: Builder, parts: Any, axis: int) -> Any:
    return _concat(b, [b("Unsqueeze", each, b.sizes([axis])) for each in parts], axis)


def _select(b: Builder, x: Any, axis: int, index: int) -> Any:
    _fixed(index)
    return b("Gather", x, b.constant(index, np.int64), axis=axis)


def _split(b: Builder, x: Any, _: Any, axis: int) -> Any:
    lengths = [expression(part.shape[axis]) for part in value_of(b.node)]
    _require(all(each.is_Integer for each in lengths), "it splits a dynamic axis")
    edges = accumulate(map(int, lengths), initial=0)
    return [_slice(b, x, axis, start, end) for start, end in pairwise(edges)]


def _reshape(b: Builder, x: Any, *_: Any) -> Any:
    return b("Reshape", x, b.sizes(b.shape, [0, *range(1 - len(b.shape), 0)]))


def _transpose(b: Builder, x: Any, first: int, second: int) -> Any:
    order = list(range(len(b.shape)))
    order[first], order[second] = order[second], order[first]
    return b("Transpose", x, perm=order)


def _pixel_unshuffle(b: Builder, x: Any, scale: int) -> Any:
    """ONNX's SpaceToDepth has the other order."""
    _require(len(b.shape) == b.ndim == 4, "it reads no batch of images")
    batch, channels, height, width = *b.source_shape[:2], *b.shape[2:]
    blocks = b.sizes([batch, channels, height, scale, width, scale], [0, 1, 2, 2, 3, 3])
    return _reshape(b, b("Transpose", b("Reshape", x, blocks), perm=[0, 1, 3, 5, 2, 4]))


def _sum(op: str) -> Translator:
    return lambda b, x, y, alpha: b(op, x, y if alpha == 1 else b("Mul", y, alpha))


def _divide(b: Builder, x: Any, y: Any, rounding: str | None = None) -> Any:
    _require(rounding is None, "it rounds")
    return b("Div", x, y)


def _with_alpha(op: str) -> Translator:
    def translate(b: Builder, x: Any, alpha: float, *scales: float) -> Any:
        _fixed(alpha, *scales)
        _require(all(each == 1 for each in scales), "it has scales of its own")
        return b(op, x, alpha=float(alpha))

    return translate


def _prelu(b: Builder, x: Any, slope: Any) -> Any:
    _fixed(slope)
    return b("PRelu", x, slope.reshape(-1, *[1] * (len(b.shape) - 2)))


def _softplus(b: Builder, x: Any, beta: float, threshold: float) -> Any:
    _require(beta == 1 and threshold >= 20, "it has a beta or a threshold of its own")
    return b("Softplus", x)


def _of_two(op: str) -> Translator:
    def translate(b: Builder, *operands: Any) -> Any:
        _require(len(operands) == 2, "it gives indices")
        return b(op, *operands)

    return translate


def _narrow(b: Builder, x: Any, axis: int, start: Any, length: Any) -> Any:
    end = start + length
    is_to_the_end = expression(end) == 0 and expression(length) != 0
    return _slice(b, x, axis, start, None if is_to_the_end else end)


def _glu(b: Builder, x: Any, axis: int) -> Any:
    half = b.shape[axis]
    return b("Mul", _slice(b, x, axis, 0, half), b("Sigmoid", _slice(b, x, axis, half, None)))


def _channel_shuffle(b: Builder, x: Any, groups: int) -> Any:
    order = np.arange(int(b.shape[1])).reshape(groups, -1).T.ravel()
    return b("Gather", x, b.constant(order, np.int64), axis=1)


def _vector_norm(b: Builder, x: Any, order: float, *rest: Any) -> Any:
    _require(order in (1, 2), "its order is neither 1 nor 2")
    return _reduce(f"ReduceL{int(order)}")(b, x, *rest)


_FUNCTIONS = (
    "Abs",
    "Erf",
    "Exp",
    "Log",
    "Mish",
    "Neg",
    "Reciprocal",
    "Relu",
    "Selu",
    "Sigmoid",
    "Sqrt",
    "Tanh",
    "Mul",
    "Pow",
)
_RESHAPES = ("view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
_OF_EACH_RANK: dict[str, Translator] = {
    "adaptive_avg_pool": _adaptive_avg_pool,
    "avg_pool": _avg_pool,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "max_pool": _max_pool,
    "upsample_nearest": _interpolate("nearest", nearest_mode="floor"),
}

TRANSLATORS: dict[str, Translator] = {
    **{op.lower(): _plain(op) for op in _FUNCTIONS},
    **dict.fromkeys(("alias", "clone", "contiguous", "detach", "to", "type_as"), _same),
    **dict.fromkeys(_RESHAPES, _reshape),
    **dict.fromkeys(("chunk", "split", "split_with_sizes"), _split),
    **dict.fromkeys(("clamp", "clamp_min", "clip", "hardtanh"), _plain("Clip")),
    **dict.fromkeys(("cat", "concat", "concatenate"), _concat),
    **dict.fromkeys(("dropout", "dropout_", "feature_dropout", "feature_dropout_"), _same),
    **dict.fromkeys(("max", "maximum"), _of_two("Max")),
    **dict.fromkeys(("min", "minimum"), _of_two("Min")),
    **dict.fromkeys(("expand", "expand_as"), lambda b, x, *_: b("Expand", x, b.sizes(b.shape))),
    **{f"{op}{rank}d": each for op, each in _OF_EACH_RANK.items() for rank in RANKS},
    "add": _sum("Add"),
    "addcmul": lambda b, x, y, z, value: _sum("Add")(b, x, b("Mul", y, z), value),
    "amax": _reduce("ReduceMax"),
    "amin": _reduce("ReduceMin"),
    "batch_norm": _batch_norm,
    "celu": _with_alpha("Celu"),
    "channel_shuffle": _channel_shuffle,
    "clamp_max": lambda b, x, most: b("Clip", x, None, most),
    "div": _divide,
    "elu": _with_alpha("Elu"),
    "gelu": lambda b, x, approximate: b("Gelu", x, approximate=approximate),
    "getitem": lambda b, parts, index: parts[index],
    "glu": _glu,
    "group_norm": _group_norm,
    "hardsigmoid": _plain("HardSigmoid", alpha=1 / 6),
    "hardswish": _plain("HardSwish"),
    "instance_norm": _instance_norm,
    "layer_norm": _layer_norm,
    "leaky_relu": _with_alpha("LeakyRelu"),
    "linalg_vector_norm": _vector_norm,
    "linear": _linear,
    "log_softmax": lambda b, x, axis, _: b("LogSoftmax", x, axis=axis),
    "matmul": _plain("MatMul"),
    "mean": _reduce("ReduceMean"),
    "narrow": _narrow,
    "pad": _pad,
    "permute": lambda b, x, order: b("Transpose", x, perm=[each % len(order) for each in order]),
    "pixel_shuffle": lambda b, x, scale: b("DepthToSpace", x, blocksize=scale, mode="CRD"),
    "pixel_unshuffle": _pixel_unshuffle,
    "prelu": _prelu,
    "relu6": lambda b, x: b("Clip", x, 0, 6),
    "repeat": lambda b, x, counts: b("Tile", x, b.sizes(counts)),
    "rsqrt": lambda b, x: b("Pow", x, -0.5),
    "rsub": lambda b, x, y, alpha: _sum("Sub")(b, y, x, alpha),
    "select": _select,
    "silu": lambda b, x: b("Mul", x, b("Sigmoid", x)),
    "slice": _slice,
    "softmax": lambda b, x, axis, _: b("Softmax", x, axis=axis),
    "softplus": _softplus,
    "square": lambda b, x: b("Pow", x, 2),
    "stack": _stack,
    "std": lambda b, *arguments: b("Sqrt", _variance(b, *arguments)),
    "sub": _sum("Sub"),
    "sum": _reduce("ReduceSum"),
    "transpose": _transpose,
    "upsample_bicubic2d": _interpolate("cubic"),
    "upsample_bilinear2d": _interpolate("linear"),
    "upsample_linear1d": _interpolate("linear"),
    "upsample_trilinear3d": _interpolate("linear"),
    "var": _variance,
}
