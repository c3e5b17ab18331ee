"""The fields that give a weighted sum of an integer image its fixed point."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from ..graph.weights import declare
from ..runtime.weights import Array, Weight, WeightError, fixed_point, sums_of
from ..spec import fields as f
from ..spec.models import FLOATS, Op
from ..spec.origin import Origin

FIXED_POINT = ("uint8", "int8", "uint16", "int16")
MOST_QBITS = 31  # that a spec can ask for


@dataclass(frozen=True)
class FixedWeights:
    """They are integers over 2^qbits, unless they are data with `weight.pixels`."""

    weight: Weight
    qbits: int
    error_steps: float | None = None  # the most that a result is off, if the spec lists fractions

    def describe(self) -> dict[str, object]:
        if self.error_steps is None:
            return {}
        integers = self.weight.listed.tolist()
        return {"qbits": self.qbits, "error_steps": self.error_steps, "weights": integers}


class FixedPointOp(Op):
    weight: f.WeightSource = True
    weight_dtype: f.Dtype | None = None
    qbits: Annotated[int, f.integer(0, MOST_QBITS)] = 0
    output_dtype: f.Dtype | None = None

    def check_dtypes(self, pixels: str, origin: Origin) -> None:
        outputs = FIXED_POINT if pixels in FIXED_POINT else (pixels,)
        weights = (*FIXED_POINT, *FLOATS) if pixels in FIXED_POINT else outputs
        for field, dtype, family in (
            ("weight_dtype", self.weight_dtype, weights),
            ("output_dtype", self.output_dtype, outputs),
        ):
            if dtype and dtype not in family:
                raise origin.error(
                    field, f"a {pixels} image takes {', '.join(family)} here; add a cast op"
                )
        if self.qbits and pixels not in FIXED_POINT:
            raise origin.error("qbits", "is for integer images; divide float weights instead")
        if self.qbits and self.weight_dtype in FLOATS:
            raise origin.error(
                "qbits",
                f"is for integer weights, not {self.weight_dtype}; leave it out, and give each "
                "weight its true value",
            )

    def are_whole(self, weights: Array, origin: Origin) -> bool:
        """With qbits they must be."""
        whole = np.array_equal(weights, np.rint(weights))
        if self.qbits and not whole:
            raise origin.error(
                "qbits",
                f"divides whole weights by {2**self.qbits}, but these hold fractions; leave it "
                "out, and list each weight at its true value, such as 1/9 for a 3x3 mean",
            )
        return whole

    def fixed_weights(self, weight: Weight, pixels: str, origin: Origin) -> FixedWeights:
        """For an integer image. Listed ones take the narrowest type that holds them."""
        if self.weight is True and self.weight_dtype in FLOATS:
            return FixedWeights(replace(weight, dtype="float64", pixels=pixels), 0)
        if self.weight is True:
            dtype = self.weight_dtype or pixels.removeprefix("u")
            return FixedWeights(replace(weight, dtype=dtype), self.qbits)
        exact = declare(replace(weight, dtype="float64"), self.weight, origin)
        kernel = exact.listed
        asked = self.weight_dtype if self.weight_dtype in FIXED_POINT else None
        whole = self.are_whole(kernel, origin)
        try:
            chosen = fixed_point(exact, kernel, pixels)
        except WeightError as error:
            raise origin.error("weight", str(error)) from None
        if asked and not whole and not chosen.fits(asked):
            raise origin.error(
                "weight_dtype",
                f"{asked} can't keep these fractions' results within one step; leave it out",
            )
        bits = np.iinfo(pixels).bits
        dtypes = (f"uint{bits}", f"int{bits}", "uint16", "int16", "int32", "int64")
        narrow = replace(weight, dtype=asked or next(filter(chosen.fits, dtypes)))
        integers = np.empty(kernel.size)
        integers[sums_of(weight)] = chosen.integers
        listed = declare(replace(narrow, layout=weight.axes), integers.reshape(exact.shape), origin)
        if whole:
            return FixedWeights(listed, self.qbits)
        error_steps = chosen.error(kernel.ravel()[sums_of(weight)], pixels)
        return FixedWeights(listed, chosen.qbits, error_steps)
