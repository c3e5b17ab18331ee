"""A filter or a convolution, in the terms that the FFT core needs of either."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...c_text import Constants
from ..arithmetic import REALS, Real
from ..conv.correlation import Axis
from ..filter.geometry import Depth


@dataclass(frozen=True)
class WeightOrder:
    """Where the user's weights lie, as distances in elements."""

    dtype: str
    # Factors are a column and then a row. Fractions are doubles, for packing to make integers of.
    form: Literal["taps", "factors", "fractions"] = "taps"
    group_step: int = 0
    filter_step: int = 0
    channel_step: int = 0
    flipped: bool = False


@dataclass(frozen=True)
class Problem:
    rows: Axis
    columns: Axis
    groups: int
    group_channels: int
    group_filters: int
    weights: WeightOrder
    pixels: str  # the source's dtype
    border: str
    fill: float = 0
    is_filter: bool = False  # one kernel serves all groups, and its zeros are no taps
    qbits: int = 0
    depth: Depth | None = None  # of a volume's filter
    fixed_point: dict[str, object] = field(default_factory=dict, compare=False)  # for `explain`

    @property
    def axes(self) -> tuple[Axis, Axis]:
        return self.rows, self.columns

    @property
    def is_signal(self) -> bool:
        """Whether it reads one row, and gives one."""
        return self.rows.extent == self.rows.steps == 1

    @property
    def is_integer(self) -> bool:
        return np.dtype(self.pixels).kind != "f"

    @property
    def real(self) -> Real:
        """In float32, too many results of 16 bits would be in doubt."""
        return REALS["float32" if np.dtype(self.pixels).itemsize in (1, 4) else "float64"]

    @property
    def filters(self) -> int:
        return self.groups * self.group_filters

    @property
    def distinct_filters(self) -> int:
        return 1 if self.is_filter else self.filters

    @property
    def kernels(self) -> int:
        """Planes of taps: one for each distinct filter and channel that it reads."""
        return self.distinct_filters * self.group_channels

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    @property
    def is_one_to_one(self) -> bool:
        """Whether each channel's spectrum is used once, and so need not be kept."""
        return self.group_channels == self.group_filters == 1

    @property
    def is_centred(self) -> bool:
        """Whether tiles are transformed less their mean; see templates/fft/centring.c.j2."""
        return self.real.dtype == "float32" and self.group_channels == 1

    @property
    def constants(self) -> Constants:
        values: dict[str, int] = {
            "FILTERS": self.filters,
            "DISTINCT_FILTERS": self.distinct_filters,
            "GROUP_CHANNELS": self.group_channels,
            "GROUP_FILTERS": self.group_filters,
            "TAPS": self.taps,
            "QBITS": self.qbits,
        }
        for way, axis in zip(("DOWN", "ACROSS"), self.axes, strict=True):
            values[f"TAPS_{way}"] = axis.taps
            values[f"STRIDE_{way}"] = axis.stride
            values[f"DILATION_{way}"] = axis.dilation
            values[f"WINDOW_{way}"] = axis.extent
        return {
            "The sums.": values,
            "Distances in the user's weights.": {
                "WEIGHT_GROUP_STEP": self.weights.group_step,
                "WEIGHT_FILTER_STEP": self.weights.filter_step,
                "WEIGHT_CHANNEL_STEP": self.weights.channel_step,
            },
        }
