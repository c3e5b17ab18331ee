"""The ops that slide a kernel, summed tap by tap."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ..ops.convolution import ConvolutionOp, ConvOp, ConvTransposeOp
from ..ops.filter import FilterOp
from ..runtime.axes import LETTERS
from ..runtime.weights import Array
from . import windows
from .large_kernels import LargeWindow, is_large
from .pointwise import saturate
from .tensors import Indices, Read, Tensor, Weights, pixelwise
from .windows import Window

_LARGEST_BIAS = 2**46  # in steps of the output


@dataclass(frozen=True)
class WeightedSum:
    source: Tensor
    window: Window
    weight: Array  # [groups, outputs, inputs, *kernel]
    bias: Array | int = 0

    def sums(self) -> Tensor:
        return self._tensor(self._sum)

    def scales(self) -> Tensor:
        """For each output, |x| conv |w| + |bias|; and in further channels, |bias| + the sum over
        channels of the largest |weight| times the largest |x| in the window.
        """
        window = replace(self.window, fill=abs(self.window.fill))
        sizes = WeightedSum(self.source, window, np.abs(self.weight), np.abs(self.bias))

        def compute(rows: Indices, read: Read) -> Array:
            def read_sizes(needed: Indices) -> Array:
                return np.abs(read(needed))

            return np.concatenate(
                [sizes._sum(rows, read_sizes), sizes._sum_of_largest(rows, read_sizes)], axis=1
            )

        return self._tensor(compute, 2)

    def _tensor(self, compute: Callable[[Indices, Read], Array], copies: int = 1) -> Tensor:
        axes = self.window.axes
        shape = copies * self._filters, *(axis.outputs for axis in axes)
        return Tensor(
            shape, self.source.dtype, (self.source,), compute, lambda rows: [axes[0].needed(rows)]
        )

    @property
    def _filters(self) -> int:
        return int(self.weight.shape[0] * self.weight.shape[1])

    @property
    def _wide(self) -> type[np.generic]:
        return np.float64 if np.dtype(self.source.dtype).kind == "f" else np.int64

    def _zeros(self, channels: int, rows: Indices, read: Read) -> Array:
        images = len(read(rows[:0]))
        return np.zeros((images, channels, *map(len, self.window.outputs(rows))), self._wide)

    def _sum(self, rows: Indices, read: Read) -> Array:
        y = self._zeros(self._filters, rows, read)
        if is_large(self.window, self.weight):
            for outputs, taps, window, own in self.window.phases(rows):
                large = LargeWindow.of(window, own, read, self._wide)
                y[..., outputs] = large.sums(self.weight[..., taps])
        else:
            by_tap = np.moveaxis(self.weight, (0, 1, 2), (-3, -2, -1))
            for place, outputs, x in self.window.slide(rows, read, self._wide):
                y[outputs] += _mix_channels(by_tap[place], x)
        y += self.bias
        return y

    def _sum_of_largest(self, rows: Indices, read: Read) -> Array:
        largest = self._zeros(self.source.shape[0], rows, read)
        if is_large(self.window, self.weight):
            for outputs, _, window, own in self.window.phases(rows):
                largest[..., outputs] = LargeWindow.of(window, own, read, self._wide).largest()
        else:
            for _, outputs, x in self.window.slide(rows, read, self._wide):
                largest[outputs] = np.maximum(largest[outputs], x)
        taps = tuple(range(3, self.weight.ndim))
        return _mix_channels(self.weight.max(axis=taps), largest) + self.bias


def _conv(op: ConvOp, weights: Weights, source: Tensor) -> WeightedSum:
    weight = weights["weight"]
    window = _window(windows.conv_axis, op, source, np.ones(weight.shape[2:], bool))
    grouped = weight.reshape(op.groups, -1, *weight.shape[1:])
    return WeightedSum(source, window, grouped, weights.get("bias", 0))


def _transposed(op: ConvTransposeOp, weights: Weights, source: Tensor) -> WeightedSum:
    weight = weights["weight"]
    window = _window(windows.transposed_axis, op, source, np.ones(weight.shape[2:], bool))
    grouped = weight.reshape(op.groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    return WeightedSum(source, window, grouped, weights.get("bias", 0))


@dataclass(frozen=True)
class SeparableSum:
    """A filter that is summed along its last axis, and those sums along each axis before."""

    op: FilterOp
    weights: Weights  # with a list under each axis' letter
    source: Tensor

    def last_pass(self) -> WeightedSum:
        sums, fill = self.source, _fill(self.op, self.source)
        for axis in range(self.source.rank - 1, 0, -1):
            sums, fill = self._along(axis, sums, fill).sums(), (fill * self._list(axis)).sum()
            is_across = axis == self.source.rank - 1
            if qbits := int(self.weights["row_qbits" if is_across else "slice_qbits"]):
                sums, fill = sums.then(partial(_shifted, qbits=qbits)), _shifted(fill, qbits)
        return self._along(0, sums, fill)

    def scales(self) -> Tensor:
        """As `WeightedSum.scales`."""
        channels, last = self.source.shape[0], self.source.rank - 1
        fills = np.full(2, abs(_fill(self.op, self.source)))
        both = self._along(last, self.source, fills[0]).scales()
        for axis in reversed(range(last)):
            sizes = np.abs(self._list(axis + 1))
            fills = fills * (sizes.sum(), sizes.max())
            joined = pixelwise(
                lambda a, b: np.concatenate([a[:, :channels], b[:, -channels:]], axis=1),
                *(self._along(axis, both, fill).scales() for fill in fills),
            )
            both = replace(joined, shape=(2 * channels, *joined.shape[1:]))
        return both

    def _list(self, axis: int) -> Array:
        return self.weights[LETTERS[self.source.rank][axis]]

    def _along(self, axis: int, source: Tensor, fill: float) -> WeightedSum:
        axes = range(source.rank)
        stride = tuple(self.op.stride[axis] if each == axis else 1 for each in axes)
        weight = self._list(axis).reshape([-1 if each == axis else 1 for each in axes])
        return _each_channel(self.op.model_copy(update={"stride": stride}), weight, source, fill)


def _filter(op: FilterOp, weights: Weights, source: Tensor) -> WeightedSum | SeparableSum:
    if "weight" not in weights:
        return SeparableSum(op, weights, source)
    return _each_channel(op, weights["weight"], source, _fill(op, source))


def _results(
    op: FilterOp | ConvolutionOp, weights: Weights, whole: WeightedSum | SeparableSum
) -> Tensor:
    """Integers give floor(sum / 2^qbits + bias + 1/2), in which nothing is rounded before."""
    products = whole.last_pass() if isinstance(whole, SeparableSum) else whole
    if np.dtype(products.source.dtype).kind == "f":
        return products.sums()
    dtype, qbits = op.output_dtype or products.source.dtype, int(weights["qbits"])
    biases = [
        Fraction(each) / 2**op.qbits + Fraction(1, 2) for each in np.ravel(products.bias).tolist()
    ]
    by_channel = -1, *[1] * products.source.rank
    steps = np.reshape(
        [min(max(b // 1, -_LARGEST_BIAS), _LARGEST_BIAS) for b in biases], by_channel
    )
    rests = np.reshape([b % 1 * 2**qbits // 1 for b in biases], by_channel)
    sums = replace(products, bias=rests).sums()
    divisor = int(weights.get("divisor", 1))  # of a mean, which has no qbits
    rounded = sums.then(lambda y: saturate(((y + divisor // 2) // divisor >> qbits) + steps, dtype))
    return replace(rounded, dtype=dtype)


def _each_channel(op: FilterOp, weight: Array, source: Tensor, fill: float) -> WeightedSum:
    """A zero weight is no tap."""
    window = replace(_window(windows.filter_axis, op, source, weight != 0), fill=fill)
    each_channel = np.broadcast_to(weight, (source.shape[0], 1, 1, *weight.shape))
    return WeightedSum(source, window, each_channel)


def _fill(op: FilterOp, source: Tensor) -> Any:
    return np.dtype(source.dtype).type(op.border_value).item()


def _shifted(sums: Any, qbits: int) -> Any:
    return (sums + (1 << qbits >> 1)) >> qbits


WEIGHTED_SUMS: dict[str, Callable[..., WeightedSum | SeparableSum]] = {
    **dict.fromkeys(ConvOp.kinds, _conv),
    **dict.fromkeys(ConvTransposeOp.kinds, _transposed),
    **dict.fromkeys(FilterOp.kinds, _filter),
}


def convolved(op: ConvolutionOp | FilterOp, weights: Weights, source: Tensor) -> Tensor:
    return _results(op, weights, WEIGHTED_SUMS[op.op](op, weights, source))


def _window(axis_of: Callable[..., windows.Axis], op: Any, source: Tensor, taps: Array) -> Window:
    sizes = zip(source.shape[1:], taps.shape, strict=True)
    return Window(tuple(axis_of(op, axis, *own) for axis, own in enumerate(sizes)), taps)


def _mix_channels(matrices: Array, x: Array) -> Array:
    """Applies a matrix of [outputs, inputs] to each group of channels, at every pixel."""
    groups, outputs, inputs = matrices.shape
    batch, _, *extents = x.shape
    if inputs == 1:
        mixed = matrices.reshape(groups, outputs, *[1] * len(extents)) * x[:, :, None]
    else:
        mixed = np.ascontiguousarray(matrices, x.dtype) @ x.reshape(batch, groups, inputs, -1)
    return np.reshape(mixed, (batch, groups * outputs, *extents))
