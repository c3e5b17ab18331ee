"""One compiled kernel, checked on one input after another."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..plan import Plan
from ..reference import evaluate
from ..render import render
from ..runtime.weights import Array, struct_bytes
from ..spec import Spec
from ..toolchain.extension import signature
from ..toolchain.program import build_program
from . import accuracy, comparing, harness
from .harness import Failure


@dataclass(frozen=True)
class Outcome:
    output: Array
    error: float  # of the output that comes nearest to its allowance
    allowed: float


class Checker:
    def __init__(
        self,
        spec: Spec,
        plan: Plan,
        sanitize: bool = False,
        sources: Mapping[str, str] | None = None,
    ) -> None:
        """`sources` are checked in place of the C that the plan renders to."""
        self.spec = spec
        self.plan = plan
        self.signature = signature(plan.graph, plan.target)
        self.command = build_program(spec.name, sources or render(plan), plan.target, sanitize)

    def check(
        self,
        x: Array,
        arrays: Mapping[str, Array],
        expected: Array | None = None,
        unit_normal: bool = False,
        larger: Array | None = None,
    ) -> Outcome:
        """Raises Failure unless each run gives the same bits, close enough to the reference.

        `arrays` are the weights as the C expects them. `expected` stands in for the reference.
        `unit_normal` says that input and weights are such, and so the tighter bound holds.
        `larger` is an input drawn as `x` was. Its bound serves where a few pixels give none.
        """
        graph = self.plan.graph
        y = evaluate(self.spec, x, arrays)
        allowed = accuracy.tolerance(self.spec, graph, x, arrays, y, unit_normal)
        if larger is not None and accuracy.sets_no_scale(graph, y):
            typical = evaluate(self.spec, larger, arrays)
            bound = accuracy.tolerance(self.spec, graph, larger, arrays, typical, unit_normal)
            allowed = np.maximum(allowed, bound)
        judge = "the reference" if expected is None else "the expected output"
        expected = y if expected is None else expected
        if expected.shape != y.shape:
            raise Failure(f"the output has shape {list(y.shape)}, expected {list(expected.shape)}")
        weights = struct_bytes(graph.weights, arrays)

        def run(
            conditions: harness.Conditions, wanted: Array, within: Array | float, unlike: str
        ) -> Array:
            try:
                actual = harness.run(self.command, self.signature, weights, x, y.shape, conditions)
            except Failure as failure:
                raise Failure(f"input {list(x.shape)}, {conditions}: {failure}") from None
            if text := comparing.first_difference(actual, wanted, within, graph.layout):
                raise Failure(f"input {list(x.shape)}, {conditions}, unlike {unlike}: {text}")
            return actual

        first, *others = harness.CONDITIONS
        output = run(first, expected, allowed, judge)
        for conditions in others:
            run(conditions, output, 0, f"the run {first}")
        return Outcome(output, *comparing.closest_call(output, expected, allowed))
