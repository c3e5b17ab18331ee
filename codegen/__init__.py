"""Compiles convolutions, pixel shuffles and fixed-point filters from YAML to C.

spec -> graph -> plan -> C (render) -> module (toolchain) -> Kernel (runtime)
"""

from .api import compile, explain, generate, reference
from .errors import BuildError, Error, SpecError
from .one_call.functions import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    filter1d,
    filter2d,
    filter3d,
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
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "explain",
    "filter1d",
    "filter2d",
    "filter3d",
    "generate",
    "map_tiles",
    "pixel_shuffle",
    "pixel_unshuffle",
    "reference",
    "upsample",
]
