"""max_pool and avg_pool."""

from dataclasses import replace
from typing import ClassVar, Self

from pydantic import model_validator

from ..expression import Integer
from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..graph.windows import Window, too_wide
from ..plan.resample.pool import Pool
from ..spec import fields as f
from ..spec import limits
from ..spec.models import FLOATS
from .quantized import Moving, Quantizable


class PoolOp(Quantizable):
    dtypes: ClassVar[tuple[str, ...]]

    kernel: f.KernelSize
    stride: f.Steps | None = None
    dilation: f.Steps = f.on_each_axis(1)
    padding: f.Padding = f.on_each_axis(0)
    ceil_mode: bool = False

    def resolve(self, site: Site) -> Node:
        site.require_dtype(self.dtypes)
        source = site.source
        bare = map(Window, self.kernel, self.stride or self.kernel, self.dilation)
        windows, extents = zip(*(self._axis(w, n, site) for n, w in enumerate(bare)), strict=True)
        if any(isinstance(size, int) and size < 1 for size in extents):
            raise site.origin.error("kernel", f"{too_wide(windows, source)}; use a smaller kernel")
        return site.node(
            Pool,
            Tensor(self.name, source.dtype, source.channels, extents),
            windows=windows,
            averages=isinstance(self, AvgPoolOp),
            counts_padding=isinstance(self, AvgPoolOp) and bool(self.count_padding),
        )

    def _axis(self, window: Window, axis: int, site: Site) -> tuple[Window, Integer]:
        size = site.source.extents[axis]
        if window.extent > limits.POOL_SPAN:
            message = f"the window spans more than the limit of {limits.POOL_SPAN:,} pixels"
            raise site.origin.error("dilation", message)
        if isinstance(self.padding, str):
            return window.slid(size, self.padding)
        before, after = self.padding[axis]
        if max(before, after) >= window.extent:
            message = f"must be less than the window's span, {window.extent}, or some hold no pixel"
            raise site.origin.error("padding", message)
        # A last window may stick out of the padding, but starts before the source ends.
        reached = min(after + window.stride, window.extent) - 1 if self.ceil_mode else after
        return replace(window, padding=(before, after)), window.slid(size, (before, reached))[1]

    def likely_output(self, source: Tensor) -> Tensor | None:
        return replace(source, name=self.name).of_unknown_size()


class MaxPoolOp(PoolOp, Moving):
    """The largest value of each window. NaN wins, and padding never does."""

    kinds = ("max_pool",)
    dtypes = (*FLOATS, "uint8", "int8", "uint16", "int16")


class AvgPoolOp(PoolOp):
    """The mean of each window."""

    kinds = ("avg_pool",)
    dtypes = FLOATS
    dequantizes = True
    count_padding: bool | None = None

    @model_validator(mode="after")
    def _says_what_counts(self) -> Self:
        pads = isinstance(self.padding, str) or any(map(any, self.padding))
        if self.count_padding is None and pads:
            raise ValueError(
                "with padding, add `count_padding: true` to count it as zeros, as PyTorch does, "
                "or `count_padding: false` to leave it out, as ONNX and TensorFlow do"
            )
        return self
