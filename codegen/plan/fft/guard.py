"""What the FFT core allows its rounding errors; see "Large kernels" in docs/algorithms.md."""

import numpy as np

from ...c_text import Constants, c_float
from ..arithmetic import Real

# The promises of docs/accuracy.md, as shares of a window's load and of |x| conv |w|.
_OF_LOAD = {"float32": 1e-3, "float64": 1e-12}
_OF_MAGNITUDE = {"float32": 5e-5, "float64": 1e-12}
_OF_SUM = {"float32": 2.0**-26, "float64": 1e-12}  # the first is lost in rounding the result
_SUBNORMAL_STEPS = 2**12


def guard_constants(real: Real, taps: int) -> Constants:
    limits = np.finfo(real.dtype)
    rounding, tiniest = float(limits.epsneg), float(limits.smallest_subnormal)
    values = {
        "ROUNDING": rounding,
        "TINIEST": tiniest,
        "LARGEST": float(limits.max),
        "OF_LOAD": _OF_LOAD[real.dtype],
        "OF_MAGNITUDE": _OF_MAGNITUDE[real.dtype],
        "OF_SUM": min(taps * rounding, _OF_SUM[real.dtype]),
        "ALWAYS_ALLOWED": _SUBNORMAL_STEPS * tiniest,
    }
    heading = "The pixels' type. An output may err by a share of its load, or of its own sum."
    return {heading: {name: c_float(value, "float64") for name, value in values.items()}}
