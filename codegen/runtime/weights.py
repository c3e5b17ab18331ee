"""The weights that a kernel takes, and how users' arrays become them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Weight:
    """One array of a kernel, as the C expects it.

    A convolution's weight is OIHW and a transposed one's IOHW, whatever layout the user has; a
    filter's is HW; a bias, slope or affine weight has one value for each channel.
    """

    name: str  # "c1.weight"
    shape: tuple[int, ...]
    dtype: str
    values: tuple[float, ...] | None = None  # flat, when the spec lists them
