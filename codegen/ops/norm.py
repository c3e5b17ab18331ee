"""norm: instance, group and layer normalisation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import model_validator

from ..graph.nodes import Footprint, Node
from ..graph.resolving import Site
from ..plan.arithmetic import REALS
from ..plan.chain import Chain
from ..plan.formula import ARGUMENT, VALUE
from ..plan.lowering import Lowering
from ..plan.pointwise import PointwiseCore, plan_ending
from ..plan.stage import Stage
from ..plan.steps import dequantized
from ..plan.sums.channels import lower_over_channels
from ..plan.sums.space import lower_norm_terms
from ..spec import fields as f
from ..spec.models import FLOATS
from .affine import Scaled, ScaledOp


class NormOp(ScaledOp):
    """(x - mean) / sqrt(variance + epsilon) * weight + bias, in each group or in each pixel."""

    kinds = ("norm",)
    dequantizes = True
    groups: f.Count | None = None
    over: Annotated[Literal["space", "channels"], f.Words()] = "space"
    epsilon: f.Number = 1e-5

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.groups and self.over == "channels":
            raise ValueError("`over: channels` takes all channels of a pixel; leave `groups` out")
        return self

    def resolve(self, site: Site) -> Node:
        site.require_dtype(FLOATS)
        source, origin = site.source, site.origin
        groups = None if self.over == "channels" else self.groups or source.channels
        if groups and source.channels % groups:
            raise origin.error("groups", f"{groups} must divide the {source.channels} channels")
        limits = np.finfo(source.dtype)
        if self.epsilon and not float(limits.tiny) <= self.epsilon <= float(limits.max):
            raise origin.error("epsilon", f"must be 0, or positive and in {source.dtype}'s range")
        output, (weight, bias) = replace(source, name=self.name), self.terms(site)
        return site.node(
            Norm, output, groups=groups, epsilon=self.epsilon, weight=weight, bias=bias
        )


@dataclass(frozen=True, kw_only=True)
class Norm(Scaled):
    takes_views = True

    groups: int | None  # None for a layer norm
    epsilon: float

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        return Footprint() if self.groups is None else None

    def lower(self, lowering: Lowering) -> list[Stage]:
        if self.groups is None:
            return lower_over_channels(self, "norm", lowering, self.scale(Chain()), self.epsilon)
        stages, (centre, scale, shift) = lower_norm_terms(self, self.groups, self.epsilon, lowering)
        chain = (
            Chain()
            .with_operand("load", dequantized(ARGUMENT, self.sources[0]), self.sources[0])
            .with_operand("subtract", VALUE - ARGUMENT, centre)
            .with_operand("multiply", VALUE * ARGUMENT, scale)
            .with_operand("add", VALUE + ARGUMENT, shift)
        )
        ending = plan_ending(self, lowering, REALS[self.output.dtype], chain, staged=False)
        return [*stages, ending.stage(PointwiseCore(ending.finish))]
