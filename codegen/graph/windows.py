"""The window that a convolution or a pool slides along one axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..expression import Integer, ceil_div, evaluate, greatest
from .nodes import Footprint, Pair, Tensor


@dataclass(frozen=True)
class Window:
    """For a transposed convolution, the padding is what is cropped."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    # A word only where the amounts depend on the call: a named extent and a stride above 1.
    padding: Pair | Literal["same", "same_lower"] = (0, 0)
    surplus: int = 0  # of a transposed one's output, over input x stride

    @property
    def extent(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def slid(self, size: Integer, padding: Pair | str) -> tuple["Window", Integer]:
        """With its padding, and how many places it takes along an axis of this size."""
        if padding == "causal":
            padding = self.extent - 1, 0
        if not isinstance(padding, str):
            count = (size + sum(padding) - self.extent) // self.stride + 1
            return replace(self, padding=padding), count
        count = ceil_div(size, self.stride)
        total = (count - 1) * self.stride + self.extent - size
        if isinstance(total, int):
            return replace(self, padding=split_padding(total, padding)), count
        return replace(self, padding="same" if padding == "same" else "same_lower"), count

    def margins(self, source: Integer, output: Integer) -> tuple[Integer, Integer]:
        """The padding before and after an axis of these extents."""
        if not isinstance(self.padding, str):
            return self.padding
        total = greatest((output - 1) * self.stride + self.extent - source, 0)
        before = (total + (self.padding == "same_lower")) // 2
        return before, total - before

    def footprint(self, source: int, output: int) -> Footprint:
        """As it slides along an axis of these extents."""
        before = evaluate(self.margins(source, output)[0], {})
        return Footprint(self.stride, -before, self.extent - 1 - before)


def split_padding(total: int, word: str) -> Pair:
    total = max(total, 0)
    less, more = total // 2, total - total // 2
    return {"same": (less, more), "same_lower": (more, less), "causal": (0, total)}[word]


def too_wide(windows: Sequence[Window], source: Tensor) -> str:
    """The start of a message."""
    spans = "x".join(str(window.extent) for window in windows)
    return f"the kernel spans {spans}, more than the {source.size_text} input and its padding"
