"""One compiled kernel, checked on one input after another."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..graph import resolve
from ..plan import Plan
from ..reference import evaluate
from ..render import render
from ..runtime.signature import Shape
from ..runtime.weights import Array, struct_bytes
from ..spec import Spec
from ..toolchain.extension import signature
from ..toolchain.program import build_program
from . import accuracy, comparing, costs, harness
from .harness import Failure
from .trials import Trial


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
        timeout: float | None = None,
        emulate: bool = False,
    ) -> None:
        """`sources` are checked in place of the C that the plan renders to.

        `timeout` is the seconds that each run may take; by default that depends on its work.
        """
        self.timeout = timeout
        self.spec = spec
        self.plan = plan
        self.signature = signature(plan.graph, plan.target)
        sources = sources or render(plan)
        self.command = build_program(spec.name, sources, plan.target, sanitize, emulate)

    def check(self, trial: Trial, expected: Array | None = None) -> Outcome:
        """Raises Failure unless each run gives the same bits, close enough to the reference.

        `expected` stands in for the reference.
        """
        graph, x = self.plan.graph, trial.x
        weights = struct_bytes(graph.weights, trial.arrays)
        seconds = self.timeout or costs.time_limit(resolve(self.spec, x.shape))
        subject = f"input {list(x.shape)}" + (f" with {trial.hardship}" if trial.hardship else "")

        def run(conditions: harness.Conditions, shape: Shape) -> Array:
            try:
                return harness.run(
                    self.command, self.signature, weights, x, shape, conditions, seconds
                )
            except Failure as failure:
                raise Failure(f"{subject}, {conditions}: {failure}") from None

        first, *others = harness.CONDITIONS
        judge = "the reference" if expected is None else "the expected output"
        expected, allowed = self._wanted(trial, expected)
        output = run(first, expected.shape)
        if text := comparing.first_difference(output, expected, allowed, graph.layout):
            cause = accuracy.blame_on_data(self.spec, graph, x, trial.arrays, allowed)
            raise Failure(f"{subject}, {first}, unlike {judge}: {text}{cause}")
        outcome = Outcome(output, *comparing.closest_call(output, expected, allowed))
        del expected, allowed  # each may be as large as the output
        for conditions in others:
            if text := comparing.first_difference(
                run(conditions, output.shape), output, 0, graph.layout
            ):
                raise Failure(f"{subject}, {conditions}, unlike the run {first}: {text}")
        return outcome

    def _wanted(self, trial: Trial, expected: Array | None) -> tuple[Array, Array | float]:
        """The output, and the error allowed in it."""

        def answer(x: Array) -> tuple[Array, Array | float]:
            y = evaluate(self.spec, x, trial.arrays)
            return y, accuracy.tolerance(self.spec, graph, x, trial.arrays, y, trial.unit_normal)

        graph = self.plan.graph
        y, allowed = answer(trial.x)
        if trial.larger is not None and accuracy.sets_no_scale(graph, y):
            allowed = np.maximum(allowed, answer(trial.larger)[1])
        if expected is not None and expected.shape != y.shape:
            raise Failure(f"the output has shape {list(y.shape)}, expected {list(expected.shape)}")
        return y if expected is None else expected, allowed
