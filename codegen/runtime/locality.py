"""How far a kernel looks, for callers that cut an image into tiles."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class AxisLocality:
    """Moving the input by `period` pixels moves each output by its own of `output_periods`.

    So a stretch of the input that starts at a multiple of the period has its stretch of each
    output. That comes out right from a tile with `before` and `after` more pixels, if the tile's
    size leaves the same remainder as the image's. All lengths count pixels of the input.
    """

    period: int
    output_periods: tuple[int, ...]
    before: int  # a multiple of the period
    after: int
    margin: int  # on each side, if the tile's output is taken from its middle
    least: int  # of a stretch, so that a border at the image's edge finds what it mirrors
    remainders: tuple[int, ...]  # of the sizes at which all this holds


Locality = Mapping[str, AxisLocality] | str  # by the layout's letters, or the reason for none
