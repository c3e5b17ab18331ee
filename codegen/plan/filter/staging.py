"""How the pixels of one phase of a stride are picked out of a row."""

from dataclasses import dataclass

from ...targets import Target
from ..arithmetic import size_of
from .geometry import Geometry
from .lanes import GROUP_BYTES


@dataclass(frozen=True)
class Gathering:
    """Two loads hold `pixels` pixels of a phase, and nothing before or after those.

    With one pixel there are no loads, and it is copied as it is.
    """

    pixels: int
    second_load: int = 0  # in elements from the first
    lanes: tuple[int, ...] = ()


def gathering(geometry: Geometry, target: Target) -> Gathering:
    step, stride, element_bytes = geometry.step, geometry.stride[1], size_of(geometry.input)
    # Narrow lanes cross groups cheaply only in the pattern of a stride of two.
    regular = stride == 2 and step.bit_count() == 1
    lanes = (target.vector_bytes if regular or element_bytes >= 4 else GROUP_BYTES) // element_bytes
    pixels = min((2 * lanes - step) // (stride * step) + 1, lanes // step)
    span = ((pixels - 1) * stride + 1) * step
    if pixels < 2 or span < lanes:
        return Gathering(1)
    second = span - lanes
    wanted = (pixel * stride * step + channel for pixel in range(pixels) for channel in range(step))
    picks = [at if at < lanes else lanes + at - second for at in wanted]
    return Gathering(pixels, second, (*picks, *[-1] * (lanes - len(picks))))
