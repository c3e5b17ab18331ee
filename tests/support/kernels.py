"""Kernels under the conditions of `convgen verify`: guard pages, poison, pitches and threads."""

from dataclasses import replace

import numpy as np

from convgen.graph import load_weights, resolve
from convgen.plan import make_plan
from convgen.render import render
from convgen.runtime.signature import input_array
from convgen.runtime.weights import accept
from convgen.spec import load
from convgen.toolchain.host import find_target
from convgen.verify import Checker, Trial, depth, samples


class Checked:
    """One compile. Each call is compared with the reference, and returns the output.

    `edit` may change the generated files, a dictionary, before they are compiled.
    `thin_bands` makes bands as low as they can be, so that small images have many.
    """

    def __init__(
        self, spec, target="native", backend=None, sanitize=False, edit=None, thin_bands=False
    ):
        self.spec = load(spec, backend)
        plan = make_plan(resolve(self.spec), find_target(target))
        # Small inputs would start no threads, and so leave the sharing of work untested.
        schedule = replace(plan.schedule, cycles_per_thread=1e-9)
        self.plan = replace(
            plan, schedule=replace(schedule, most_units=1) if thin_bands else schedule
        )
        sources = render(self.plan)
        if edit:
            edit(sources)
        self.checker = Checker(self.spec, self.plan, sanitize, sources)

    def __call__(self, x, weights=None, seed=0):
        """`weights` are as for bind. Those that neither they nor the spec give are random."""
        return self._check(input_array(x, self.spec.input.dtype), weights, seed, unit_normal=False)

    def random(self, shape=None, weights=None, seed=0):
        """On a random input. `shape` may be left out if the spec's is all numbers."""
        shape = tuple(shape or self.spec.input.shape)
        x = samples.random_input(self.spec.input.dtype, shape, np.random.default_rng([seed, 1]))
        return self._check(x, weights, seed, unit_normal=True)

    def sweep(self):
        """On the sizes that `convgen verify` tries."""
        for shape in samples.sample_shapes(self.spec, self.plan):
            self.random(shape)

    def _check(self, x, weights, seed, unit_normal):
        graph = self.plan.graph
        given = load_weights(graph)
        given |= accept(graph.weights, [node.name for node in graph.nodes], weights or {})
        random = samples.random_weights(graph, np.random.default_rng(seed))
        x = x.astype(graph.input.dtype)
        arrays = depth.steadied(self.spec, self.plan, x, random | given, random.keys() - given)
        return self.checker.check(Trial(x, arrays, unit_normal)).output


def check(spec, x=None, weights=None, **options):
    """Compiles and checks once: on `x`, or else on a random input of the spec's own shape."""
    kernel = Checked(spec, **options)
    return kernel.random(weights=weights) if x is None else kernel(x, weights)
