"""cast: a change of dtype, with a scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..plan.arithmetic import REALS, Real
from ..plan.chain import Chain
from ..plan.formula import VALUE
from ..plan.integers import Exact, scaling
from ..plan.pointwise import Pointwise
from ..spec import fields as f
from ..spec.models import FLOATS, NUMBERS
from .quantized import Quantizable, conversion, stored_as


class CastOp(Quantizable):
    """Multiplies by `scale` and converts. To integers: ties to even, saturating, NaN gives 0."""

    kinds = ("cast",)
    dtype: f.Dtype | None = None
    scale: f.Number = 1.0

    @classmethod
    def conflicts(cls, entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
        if entry.get("dtype") is None and entry.get("quantize") is None:
            yield "dtype", "is required; add it"

    def resolve_quantized(self, site: Site) -> Node:
        if self.quantize and self.dtype not in (None, self.quantize.dtype):
            raise site.origin.error(
                "dtype", f"differs from `quantize`'s {self.quantize.dtype}; leave it out"
            )
        if self.scale != 1:
            raise site.origin.error(
                "scale", "can't be used to or from a quantised tensor; fold it into `quantize`'s"
            )
        if not self.quantize and self.dtype not in FLOATS:
            raise site.origin.error(
                "dtype",
                f"the quantised {site.source.name} can be cast to floats, or to another `quantize`",
            )
        output = stored_as(replace(site.source, name=self.name), self.quantize or self.dtype)
        return conversion(site.source, output, site)

    def resolve(self, site: Site) -> Node:
        site.require_dtype(NUMBERS)
        if not self.dtype or self.dtype not in NUMBERS:
            message = f"cast can't give {self.dtype}; choose from {', '.join(NUMBERS)}"
            raise site.origin.error("dtype", message)
        output = replace(site.source, name=self.name, dtype=self.dtype)
        return site.node(Cast, output, scale=self.scale)


@dataclass(frozen=True, kw_only=True)
class Cast(Pointwise):
    scale: float

    @property
    def real(self) -> Real:
        source, result = np.dtype(self.sources[0].dtype), np.dtype(self.output.dtype)
        if self.scale == 1:
            rounds_once = source.kind != "f" and result == np.float32  # in the conversion
            return REALS["float32"] if rounds_once else super().real
        is_ordinary = 1e-30 < abs(self.scale) < 1e30 and "f" in (source.kind, result.kind)
        return super().real if is_ordinary else REALS["float64"]

    def extend_chain(self, chain: Chain, value: Tensor) -> Chain:
        return chain if self.scale == 1 else chain.then("multiply", VALUE * self.scale)

    @property
    def exact_steps(self) -> tuple[Exact, ...] | None:
        return scaling(self.scale)
