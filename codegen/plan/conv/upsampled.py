"""A convolution of repeated pixels, as a transposed one of the pixels themselves.

Taps that meet the same pixel are added when the weights are packed. After a doubling, a 3x3
kernel so becomes four of 2x2, and the enlarged tensor is never stored.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...c_text import Constants
from ...graph.nodes import Node, Pair, Sides
from ...graph.windows import Window

if TYPE_CHECKING:
    from ...ops.convolution import Conv

_MOST_SCALE = 4  # the packed weights grow with its square


@dataclass(frozen=True)
class Upsampled:
    """How the weights as they are given make those of the transposed convolution."""

    scale: Sides
    kernel: Pair
    group_channels: int
    group_filters: int

    @property
    def constants(self) -> Constants:
        values = {"GIVEN_CHANNELS": self.group_channels, "GIVEN_FILTERS": self.group_filters}
        for way, scale, taps in zip(("DOWN", "ACROSS"), self.scale, self.kernel, strict=True):
            values |= {f"REPEATS_{way}": scale, f"GIVEN_{way}": taps}
            values[f"SPREAD_{way}"] = taps + scale - 1
        return {"The given kernel, which is spread over the repeats of a pixel.": values}


def as_transposed(upsample: Node, node: "Conv") -> "Conv | None":
    """The two as one op, if they can be."""
    scale = upsample.repeats
    if not scale or max(scale) > _MOST_SCALE or node.transposed or not _is_point(node.depth):
        return None
    down, across = (_spread(*axis, node.border) for axis in zip(node.windows, scale, strict=True))
    if not (down and across) or node.algorithm != "auto":
        return None
    (filters, channels, *_), (height, width) = node.weight.shape, (w.kernel for w in node.windows)
    return replace(
        node,
        sources=upsample.sources,
        transposed=True,
        windows=(down, across),
        border="replicate" if node.border == "reflect" else node.border,
        upsampled=Upsampled(scale, (height, width), channels, filters // node.groups),
    )


def _is_point(window: Window) -> bool:
    return (window.kernel, window.stride, window.padding) == (1, 1, (0, 0))


def _spread(window: Window, scale: int, border: str) -> "Window | None":
    if scale == 1 and _is_point(window):
        return window
    last, padding = window.kernel - 1, window.padding
    if isinstance(padding, str) or window.stride > 1 or window.dilation > 1:
        return None
    # A reflection repeats the edge, but only as far as that pixel's own copies go.
    if not last or max(padding) > (min(last, scale - 1) if border == "reflect" else last):
        return None
    crop = last - padding[0], last - padding[1]
    return replace(
        window, kernel=last + scale, stride=scale, padding=crop, surplus=sum(padding) - last
    )
