"""The quantities of Caffe's BaseConvolutionLayer::Reshape, under Caffe's names."""

import math
from typing import TYPE_CHECKING

from ..expression import known
from ..graph.nodes import Tensor

if TYPE_CHECKING:
    from ..ops.convolution import Conv


def _product(*factors: int | None) -> int | None:
    """None where a factor comes with the call."""
    return None if None in factors else math.prod(f for f in factors if f is not None)


def _sizes(tensor: Tensor) -> list[int | None]:
    return list(map(known, tensor.extents))


def kernel_dim(node: "Conv") -> int:
    channels = node.output.channels if node.transposed else node.sources[0].channels
    return channels // node.groups * math.prod(window.kernel for window in node.windows)


def caffe_quantities(node: "Conv", batch: int | None) -> dict[str, object]:
    bottom, top = node.sources[0], node.output
    # A transposed layer is the backward pass of a convolution from its top to its bottom.
    conv_in, conv_out = (top, bottom) if node.transposed else (bottom, top)
    terms = kernel_dim(node)
    spatial = _product(*_sizes(conv_out))
    bottom_dim = _product(bottom.channels, *_sizes(bottom))
    top_dim = _product(top.channels, *_sizes(top))
    return {
        "num_axes": 2 + bottom.rank,
        "num": batch,
        "channels": bottom.channels,
        "bottom_shape": [batch, bottom.channels, *_sizes(bottom)],
        "top_shape": [batch, top.channels, *_sizes(top)],
        "conv_input_shape": [conv_in.channels, *_sizes(conv_in)],
        "conv_out_spatial_dim": spatial,
        "kernel_dim": terms,
        "weight_offset": conv_out.channels * terms // node.groups,
        "col_offset": _product(terms, spatial),
        "output_offset": _product(conv_out.channels // node.groups, spatial),
        "col_buffer_shape": [terms * node.groups, *_sizes(conv_out)],
        "bottom_dim": bottom_dim,
        "top_dim": top_dim,
        "num_kernels_im2col": _product(conv_in.channels, spatial),
        "num_kernels_col2im": top_dim if node.transposed else bottom_dim,
        "out_spatial_dim": _product(*_sizes(top)),
        "bias_multiplier": _product(*_sizes(top)),
    }
