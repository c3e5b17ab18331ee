"""Compiles convolutions, pixel shuffles and fixed-point filters from YAML to C.

spec -> graph -> plan -> C (render) -> module (toolchain) -> Kernel (runtime)
"""

from .api import compile, explain, generate, reference
from .errors import BuildError, Error, SpecError
from .one_call.functions import (
    conv2d,
    conv_transpose2d,
    filter2d,
    pixel_shuffle,
    pixel_unshuffle,
    upsample,
)
from .runtime.kernel import Kernel
from .tiling import map_tiles
from .version import VERSION as __version__

__all__ = [
    "BuildError",
    "Error",
    "Kernel",
    "SpecError",
    "__version__",
    "compile",
    "conv2d",
    "conv_transpose2d",
    "explain",
    "filter2d",
    "generate",
    "map_tiles",
    "pixel_shuffle",
    "pixel_unshuffle",
    "reference",
    "upsample",
]
