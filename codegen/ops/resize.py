"""resize: nearest, linear or cubic, by a scale or to a size."""

from fractions import Fraction
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import model_validator

from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..plan.resample.resize import Coordinates, Interpolation, Mode, Resize, Rounding
from ..spec import fields as f
from ..spec.models import FLOATS
from .quantized import Quantizable

_SCALE_BITS = 16


def _parse_scale(value: Any) -> Fraction:
    """The simplest fraction that is the same float32, since a model holds 1/3 as one."""
    scale = f.NUMBER.parse(value)
    if not 2**-_SCALE_BITS <= scale <= 2**_SCALE_BITS:
        most = f"{2**_SCALE_BITS:,}"
        raise ValueError(f"must be from 1/{most} to {most}, not {f.shown(value)}")
    nearby = (Fraction(scale).limit_denominator(2**bits) for bits in range(64))
    return next(each for each in nearby if np.float32(each) == np.float32(scale))


_Scales = Annotated[tuple[Fraction, ...], f.per_axis(f.Kind(_parse_scale, f.NUMBER.schema))]
_MODE = f.choice(
    *get_args(Mode), synonyms={"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
)
_ONLY_WITH = {"rounding": "nearest", "cubic_coefficient": "cubic", "exclude_outside": "cubic"}


class ResizeOp(Quantizable):
    """Resamples each channel, as ONNX's Resize does."""

    kinds = ("resize",)
    dequantizes = True
    scale: _Scales | None = None
    size: f.Steps | None = None
    like: f.OpName | None = None
    mode: Annotated[Mode, _MODE] = "nearest"
    coordinates: Annotated[Coordinates, f.choice(*get_args(Coordinates))] = "half_pixel"
    rounding: Annotated[Rounding, f.choice(*get_args(Rounding))] = "round_prefer_floor"
    cubic_coefficient: f.Number = -0.75
    exclude_outside: bool = False

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if [self.scale, self.size, self.like].count(None) != 2:
            raise ValueError("resize needs one of `scale`, `size` and `like`")
        for field, mode in _ONLY_WITH.items():
            if field in self.model_fields_set and self.mode != mode:
                raise ValueError(f"`{field}` is only for `mode: {mode}`; leave it out")
        if not -2 <= self.cubic_coefficient <= 0:
            raise ValueError("`cubic_coefficient` must be from -2 to 0, as -0.75 and -0.5 are")
        return self

    def resolve(self, site: Site) -> Node:
        site.require_dtype(FLOATS)
        source = site.source
        if self.scale:
            scaled = zip(source.extents, self.scale, strict=True)
            extents = tuple(size * by.numerator // by.denominator for size, by in scaled)
        else:
            extents = site.like(self.like).extents if self.like else tuple(self.size or ())
        if 0 in extents:
            raise site.origin.error("scale", f"leaves nothing of the {source.size_text} input")
        interpolation = Interpolation(
            mode=self.mode,
            coordinates=self.coordinates,
            rounding=self.rounding,
            cubic_coefficient=self.cubic_coefficient,
            excludes_outside=self.exclude_outside,
            scales=self.scale or (None,) * len(extents),
        )
        output = Tensor(self.name, source.dtype, source.channels, extents)
        return site.node(Resize, output, interpolation=interpolation)

    def likely_output(self, source: Tensor) -> Tensor:
        return source.as_floats(self.name).of_unknown_size()
