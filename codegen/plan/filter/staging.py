"""How the pixels of one phase of a stride are picked out of a row."""

from dataclasses import dataclass

from ...targets import Target
from ..arithmetic import size_of
from .geometry import Geometry
from .lanes import GROUP_BYTES

_FEWEST_SHUFFLED_PIXELS = 4  # a pick from two vectors costs about as much as so many moves


@dataclass(frozen=True)
class Gathering:
    """Two loads hold `pixels` pixels of a phase, and nothing before or after those.

    Without `lanes`, each pixel is copied by itself, as `copied` elements.
    """

    pixels: int
    second_load: int = 0  # in elements from the first
    lanes: tuple[int, ...] = ()
    copied: int = 0


def gathering(geometry: Geometry, target: Target) -> Gathering:
    step, stride, element_bytes = geometry.step, geometry.stride[1], size_of(geometry.input)
    # Narrow lanes cross groups cheaply only in the pattern of a stride of two.
    regular = stride == 2 and step.bit_count() == 1
    lanes = (target.vector_bytes if regular or element_bytes >= 4 else GROUP_BYTES) // element_bytes
    pixels = min((2 * lanes - step) // (stride * step) + 1, lanes // step)
    span = ((pixels - 1) * stride + 1) * step
    if pixels < (2 if regular else _FEWEST_SHUFFLED_PIXELS) or span < lanes:
        # One move of a power of two, where the pixels between two of a phase hide what is too much.
        whole = 1 << (step - 1).bit_length()
        return Gathering(1, copied=whole if whole * element_bytes <= target.vector_bytes else step)
    second = span - lanes
    wanted = (pixel * stride * step + channel for pixel in range(pixels) for channel in range(step))
    picks = [at if at < lanes else lanes + at - second for at in wanted]
    return Gathering(pixels, second, (*picks, *[-1] * (lanes - len(picks))))
