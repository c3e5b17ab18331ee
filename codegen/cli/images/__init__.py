"""Image files as a kernel's input and output.

OpenImageIO reads and writes the formats that hold more than 8 bits, and reads JPEG. Pillow takes
the others, which OpenImageIO lacks or gets wrong.
"""

from .formats import FORMATS, Format, output_format
from .picture import Picture, Raster
from .placement import followed_input
from .reading import is_image_name, read
from .rendering import Followed, fitting_format, mask_under, render, spacing_under
from .stacks import read_stack
from .tensors import as_pixels, cover_hidden, to_tensor
from .writing import write

__all__ = [
    "FORMATS",
    "Followed",
    "Format",
    "Picture",
    "Raster",
    "as_pixels",
    "cover_hidden",
    "fitting_format",
    "followed_input",
    "is_image_name",
    "mask_under",
    "output_format",
    "read",
    "read_stack",
    "render",
    "spacing_under",
    "to_tensor",
    "write",
]
