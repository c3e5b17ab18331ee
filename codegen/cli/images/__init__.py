"""Image files as a kernel's input and output.

OpenImageIO reads and writes the formats that hold more than 8 bits, and reads JPEG. Pillow takes
the others, which OpenImageIO lacks or gets wrong.
"""

from .formats import output_format
from .reading import read
from .rendering import fitting_format, render
from .tensors import Source, to_tensor
from .writing import write

__all__ = ["Source", "fitting_format", "output_format", "read", "render", "to_tensor", "write"]
