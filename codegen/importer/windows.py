"""The attributes that convolutions and pools share."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from .layouts import arranged, channel_map, fits, misarranged, picked
from .node import Node
from .steps import Step, Tensor, UnsupportedError, View, pairs

_SAME = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


class Sliding:
    """A node that slides a window over an image, with its attributes for the image's own axes.

    The node may have more axes or fewer, of size 1: exporters spell a 1-D op as a 2-D one.
    """

    def __init__(self, node: Node) -> None:
        self.node, view = node, node.view()
        self._count, rank = len(view.axes) - 2, view.step.rank
        # For some of the image's spatial axes, the node's.
        self._axes = dict(enumerate(range(rank))) if self._count == rank else _matched(view)
        self.image = node.source() if self._count == rank else picked(view.step, channel_map(view))

    def each(
        self, name: str, neutral: Any, given: Sequence[Any] | None = None, is_free: bool = False
    ) -> tuple[Any, ...]:
        """The node's values for each axis, by default an attribute's, for the image's axes.

        Those for an axis that the image lacks must be neutral, unless they make no difference.
        """
        values = self.node.attribute(name, (neutral,) * self._count) if given is None else given
        if len(values) != self._count:
            raise UnsupportedError(f"its {name} must have a value for each of {self._count} axes")
        lacked = (value for axis, value in enumerate(values) if axis not in self._axes.values())
        if not is_free and any(value != neutral for value in lacked):
            raise UnsupportedError(f"its {name} must leave alone an axis that the input lacks")
        own = range(self.image.rank)
        return tuple(values[self._axes[axis]] if axis in self._axes else neutral for axis in own)

    def fields(self, kernel: Sequence[int] | None = None) -> dict[str, Any]:
        stride_enlarges = self.node.kind == "ConvTranspose" and bool(self.padding[1])
        fields = {
            "kernel": self.each("kernel_shape", 1, kernel),
            "stride": self.each("strides", 1, is_free=not stride_enlarges),
            "dilation": self.each("dilations", 1, is_free=True),
        }
        if min(map(min, fields.values())) < 1:
            raise UnsupportedError("it needs a positive kernel, stride and dilation for each axis")
        return fields

    @cached_property
    def padding(self) -> tuple[Any, str | None]:
        """Its sides, and the spec's word for its auto_pad if it has one."""
        auto_pad = self.node.attribute("auto_pad") or "NOTSET"
        pads = self.node.attribute("pads", [0, 0] * self._count)
        if auto_pad not in ("NOTSET", "VALID", *_SAME):
            raise UnsupportedError(f"its auto_pad {auto_pad!r} is not known")
        if auto_pad != "NOTSET" and any(pads):
            raise UnsupportedError("it has both pads and auto_pad, which ONNX forbids")
        if len(pads) != 2 * self._count:
            raise UnsupportedError("it needs two pads for each axis")
        sides = self.each("pads", (0, 0), pairs(np.reshape(pads, (2, -1)).T))
        return sides, _SAME.get(auto_pad)

    def result(self, step: Step) -> Tensor:
        batch, channels, *own = arranged(step).axes
        loops = {theirs: own[ours] for ours, theirs in self._axes.items()}
        spatial = (loops.get(axis, ()) for axis in range(self._count))
        return self.node.result(View(step, (batch, channels, *spatial)))


def _matched(view: View) -> dict[int, int]:
    """Pairs the image's spatial axes with the view's, the last ones if there is a choice."""
    rank, spatial = view.step.rank, view.axes[2:]
    shared = min(rank, len(spatial))
    for ours in reversed(list(combinations(range(rank), shared))):
        for theirs in reversed(list(combinations(range(len(spatial)), shared))):
            axes = dict(zip(ours, theirs, strict=True))
            loops = (spatial[axes[axis]] if axis in axes else () for axis in range(rank))
            is_whole = not any(each for axis, each in enumerate(spatial) if axis not in theirs)
            if (
                axes
                and is_whole
                and fits(View(view.step, (*view.axes[:2], *loops)), view.step.layout)
            ):
                return axes
    raise misarranged(view)


def spans_of(fields: dict[str, Any]) -> list[int]:
    return [d * (k - 1) + 1 for k, d in zip(fields["kernel"], fields["dilation"], strict=True)]
