"""One compiled kernel, checked on one input after another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat

import numpy as np

from ..graph import Graph, resolve, signature
from ..plan import Plan
from ..reference import evaluate
from ..render import render
from ..runtime.weights import Array, struct_bytes
from ..sources import Sources, has_function
from ..spec import Spec
from ..toolchain.program import build_program
from . import accuracy, comparing, costs, harness
from .cancelling import spread_of_rounding
from .harness import Failure
from .poles import doubt_near_poles
from .trials import Trial


@dataclass(frozen=True)
class Outcome:
    outputs: list[Array]
    error: float  # of the output that comes nearest to its allowance
    allowed: float


class Checker:
    def __init__(
        self,
        spec: Spec,
        plan: Plan,
        sanitize: bool = False,
        sources: Sources | None = None,
        timeout: float | None = None,
        emulate: bool = False,
    ) -> None:
        """`sources` are checked in place of the C that the plan renders to. If they hold several
        targets, the plan's is checked.

        `timeout` is the seconds that each run may take; by default that depends on its work.
        """
        self.timeout = timeout
        self.spec = spec
        self.plan = plan
        self.signature = signature(plan.graph, plan.target.name)
        sources = sources or render(plan)
        self.command = build_program(self.signature, sources, plan.target, sanitize, emulate)
        has_rows = has_function(spec.name, sources, "run_rows")
        self.conditions = [each for each in harness.CONDITIONS if has_rows or not each.rows]

    def check(self, trial: Trial, expected: Sequence[Array] = ()) -> Outcome:
        """Raises Failure unless each run gives the same bits, close enough to the reference.

        `expected` stands in for the reference.
        """
        graph, shapes = self.plan.graph, [list(x.shape) for x in trial.inputs]
        weights = struct_bytes(graph.weights, trial.arrays)
        seconds = self.timeout or costs.time_limit(resolve(self.spec, shapes))
        subject = f"input {' and '.join(map(str, shapes))}"
        subject += f" with {trial.hardship}" if trial.hardship else ""
        layouts = [port.layout for port in graph.outputs]

        def run(conditions: harness.Conditions, like: Sequence[Array]) -> list[Array]:
            shapes = [y.shape for y in like]
            try:
                outputs = harness.run(
                    self.command, self.signature, weights, trial.inputs, shapes, conditions, seconds
                )
                if conditions.rows:
                    for actual, y in zip(outputs, like, strict=True):
                        conditions.fill_other_rows(actual, y, layouts[0], shapes[0])
            except Failure as failure:
                raise Failure(f"{subject}, {conditions}: {failure}") from None
            return outputs

        first, *others = self.conditions
        kernels = list(self._each_output())
        wanted = evaluate(self.spec, trial.inputs, trial.arrays)
        allowed = [_allowance(s, g, trial, y) for (s, g, _), y in zip(kernels, wanted, strict=True)]
        for number, given in enumerate(expected):
            if given.shape != (shape := wanted[number].shape):
                found = f"the output{kernels[number][2]} has shape {list(shape)}"
                raise Failure(f"{found}, expected {list(given.shape)}")
            wanted[number] = given
        judge = "the expected output" if expected else "the reference"
        outputs = run(first, wanted)
        for n, (spec, own, whose) in enumerate(kernels):
            beyond = partial(comparing.first_difference, outputs[n], wanted[n], layout=layouts[n])
            text = beyond(allowed[n])
            if text and (spread := spread_of_rounding(spec, own, trial.inputs, trial.arrays)):
                allowed[n] = np.maximum(allowed[n], spread)
                text = beyond(allowed[n])
            if text and (doubt := doubt_near_poles(spec, own, trial.inputs, trial.arrays)):
                allowed[n] = np.maximum(allowed[n], doubt.spread)
                wanted[n] = doubt.settled(outputs[n], wanted[n])
                text = comparing.first_difference(outputs[n], wanted[n], allowed[n], layouts[n])
            if text:
                cause = accuracy.blame_on_data(spec, own, trial.inputs, trial.arrays, allowed[n])
                raise Failure(f"{subject}, {first}, unlike {judge}{whose}: {text}{cause}")
        calls = list(map(comparing.closest_call, outputs, wanted, allowed))
        wanted.clear()  # each of these may be as large as an output
        allowed.clear()
        for conditions in others:
            if text := _difference(run(conditions, outputs), outputs, layouts):
                raise Failure(f"{subject}, {conditions}, unlike the run {first}: {text}")
        return Outcome(outputs, *max(calls, key=lambda call: call[0] and call[0] / call[1]))

    def _each_output(self) -> Iterator[tuple[Spec, Graph, str]]:
        """As a kernel of its own, with words that name it."""
        if not self.spec.outputs[1:]:
            yield self.spec, self.plan.graph, ""
            return
        for name in self.spec.outputs:
            spec = replace(self.spec, outputs=(name,))
            yield spec, resolve(spec), f" for {name}"


def _difference(
    actual: Sequence[Array], wanted: Sequence[Array], layouts: Sequence[str]
) -> str | None:
    texts = map(comparing.first_difference, actual, wanted, repeat(0), layouts)
    return next(filter(None, texts), None)


def _allowance(spec: Spec, graph: Graph, trial: Trial, y: Array) -> Array | float:
    def on(inputs: Sequence[Array], y: Array) -> Array | float:
        return accuracy.tolerance(spec, graph, inputs, trial.arrays, y, trial.unit_normal)

    allowed = on(trial.inputs, y)
    if trial.larger and accuracy.sets_no_scale(graph, y):
        return np.maximum(allowed, on(trial.larger, *evaluate(spec, trial.larger, trial.arrays)))
    return allowed
