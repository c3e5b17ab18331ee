"""pad: a border around the image."""

from typing import Self

import numpy as np
from pydantic import model_validator

from ..expression import round_up
from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..plan.move.copy import Copy, Picking
from ..spec import fields as f
from ..spec.models import Op, Quantize
from .quantized import Moving


class PadOp(Moving):
    """Adds `padding`, or pads at the bottom and right up to a multiple."""

    kinds = ("pad",)
    padding: f.Margins | None = None
    to_multiple: f.Steps | None = None
    border: f.Border = "constant"
    border_value: f.Fill = 0.0

    @model_validator(mode="after")
    def _says_how_much(self) -> Self:
        if (self.padding is None) == (self.to_multiple is None):
            raise ValueError("pad needs either `padding` or `to_multiple`")
        return self

    def on_integers(self, quantize: Quantize) -> Op:
        if self.border != "constant":
            return self
        limits = np.iinfo(quantize.dtype)
        with np.errstate(over="ignore"):
            steps = np.nan_to_num(np.float32(self.border_value) / np.float32(quantize.scale))
        stored = np.clip(np.rint(steps) + quantize.zero_point, limits.min, limits.max)
        return self.model_copy(update={"border_value": float(stored)})

    def resolve(self, site: Site) -> Node:
        source = site.source
        check_border_value(self.border, self.border_value, site)
        if self.padding:
            sides = list(zip(source.extents, self.padding, strict=True))
            extents = tuple(extent + sum(amounts) for extent, amounts in sides)
            axes = tuple(Picking(-before, most_after=after) for before, after in self.padding)
        else:
            assert self.to_multiple
            multiples = zip(source.extents, self.to_multiple, strict=True)
            extents = tuple(round_up(extent, each) for extent, each in multiples)
            axes = tuple(Picking(most_after=each - 1) for each in self.to_multiple)
        output = Tensor(self.name, source.dtype, source.channels, extents)
        return site.node(Copy, output, axes=axes, border=self.border, fill=self.border_value)


def check_border_value(border: str, value: float, site: Site) -> None:
    dtype = np.dtype(site.source.dtype)
    if value and border != "constant":
        raise site.origin.error("border_value", f"has no use with `border: {border}`; leave it out")
    if dtype.kind in "fc":
        if float(np.finfo(dtype).max) < abs(value) < np.inf:
            raise site.origin.error("border_value", f"is outside {dtype}'s range")
        return
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not (value.is_integer() and low <= value <= high):
        message = f"must be a {dtype} pixel: a whole number from {low} to {high}"
        raise site.origin.error("border_value", message)
