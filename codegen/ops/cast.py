"""cast: a change of dtype, with a scale."""

from dataclasses import dataclass, replace

import numpy as np

from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..plan.arithmetic import REALS, Real
from ..plan.chain import Chain
from ..plan.formula import VALUE
from ..plan.integers import CONVERSION, lower_integers
from ..plan.lowering import Lowering
from ..plan.pointwise import Pointwise
from ..plan.stage import Stage
from ..spec import fields as f
from ..spec.models import NUMBERS, Op


class CastOp(Op):
    """Multiplies by `scale` and converts. To integers: ties to even, saturating, NaN gives 0."""

    kinds = ("cast",)
    dtype: f.Dtype
    scale: f.Number = 1.0

    def resolve(self, site: Site) -> Node:
        site.require_dtype(NUMBERS)
        if self.dtype not in NUMBERS:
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

    def lower(self, lowering: Lowering) -> list[Stage]:
        exact = lower_integers(self, CONVERSION, lowering) if self.scale == 1 else []
        return exact or super().lower(lowering)
