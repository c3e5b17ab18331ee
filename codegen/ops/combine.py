"""add, subtract, multiply, divide, minimum and maximum: tensors combined element by element."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..graph.nodes import Node, Tensor
from ..graph.resolving import Site
from ..plan import formula as v
from ..plan.chain import Chain
from ..plan.formula import ARGUMENT, VALUE, Formula
from ..plan.integers import Exact
from ..plan.pointwise import Pointwise
from ..spec.models import FLOATS, NUMBERS
from .quantized import Quantizable


@dataclass(frozen=True)
class Operator:
    formula: Callable[[Formula, Formula], Formula]
    exact: Exact | None = None  # without it, integers are computed as floats, and then rounded


OPERATORS = {
    "add": Operator(operator.add, Exact("{0} + {1}", operator.add)),
    "subtract": Operator(operator.sub, Exact("{0} - {1}", operator.sub)),
    "multiply": Operator(operator.mul, Exact("{0} * {1}", operator.mul)),
    "divide": Operator(operator.truediv),
    "minimum": Operator(v.minimum, Exact("{0} < {1} ? {0} : {1}", min)),
    "maximum": Operator(v.maximum, Exact("{0} > {1} ? {0} : {1}", max)),
}


class CombineOp(Quantizable):
    """Combines the tensors named in `from`, element by element and from left to right."""

    kinds = tuple(OPERATORS)
    joins = True

    @classmethod
    def remedy_for(cls, word: str) -> str | None:
        if word.lower() not in ("min", "max"):
            return None
        return f"write `op: {word.lower()}imum` for several sources, or `op: reduce` for one"

    def resolve(self, site: Site) -> Node:
        site.require_dtype(NUMBERS)
        site.require_one_dtype()
        deepest = max(site.sources, key=lambda source: source.channels)
        for source in site.sources:
            if source.channels not in (1, deepest.channels):
                first, second = sorted((source, deepest), key=site.sources.index)
                raise site.unlike("channel count, or of one channel", first, second, "filters")
        sized = [source for source in site.sources if not source.is_one_pixel] or [site.source]
        output = replace(sized[0], name=self.name, channels=deepest.channels)
        return site.node(Combine, output, requirements=site.require_alike(sized))

    def resolve_quantized(self, site: Site) -> Node:
        has_scales = all(source.quantize for source in site.sources)
        if self.op == "divide" or (self.op == "multiply" and not has_scales):
            return self.through_floats(site)
        return self.stepwise(site, operator=OPERATORS[self.op].formula) or self.through_floats(site)


@dataclass(frozen=True, kw_only=True)
class Combine(Pointwise):
    def extend_chain(self, chain: Chain, value: Tensor) -> Chain:
        formula = OPERATORS[self.op].formula
        if self.sources[0] != value:
            return chain.with_operand(self.op, formula(ARGUMENT, VALUE), self.sources[0])
        for turn, other in enumerate(self.sources[1:]):
            if turn and value.dtype not in FLOATS:
                limits = np.iinfo(value.dtype)
                chain = chain.then("saturate", v.saturate(VALUE, limits.min, limits.max))
            chain = chain.with_operand(self.op, formula(VALUE, ARGUMENT), other)
        return chain

    @property
    def exact_steps(self) -> tuple[Exact, ...] | None:
        exact = OPERATORS[self.op].exact
        return (exact,) if exact else None
