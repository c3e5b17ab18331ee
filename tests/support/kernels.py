"""Kernels under the conditions of `convgen verify`: guard pages, poison, pitches and threads."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from convgen.graph import load_weights, resolve
from convgen.graph.weights import accept_for
from convgen.ops import load
from convgen.plan import make_plan
from convgen.render import render
from convgen.runtime.signature import input_array
from convgen.toolchain.host import find_target
from convgen.verify import Checker, Trial, depth, samples

_FENCES = Path(__file__).with_name("fences.h")
_THIN = {"kept_rows": 0, "least_units": 1}
_UNOPTIMISED = """#pragma GCC push_options
#pragma GCC optimize("O0")
#pragma push_macro("CG_INLINE")
#undef CG_INLINE
#define CG_INLINE static inline
"""
_OPTIMISED = '#pragma pop_macro("CG_INLINE")\n#pragma GCC pop_options\n'


def _leave_driver_unoptimised(sources):
    """It is the same C in every kernel, and optimising it is over a third of a small compile."""
    first, last = "convgen-support-boxes.h", "convgen-support-driver.h"
    sources[first] = _UNOPTIMISED + sources[first]
    sources[last] += _OPTIMISED


def _fence_inner_buffers(sources):
    file, base = "convgen-support-workspace.h", ".base = memory + used;"
    assert sources[file].count(base) == 1
    fenced = ".base = cg_fenced(memory + used, inner.slot_bytes, call->threads);"
    sources[file] = _FENCES.read_text() + sources[file].replace(base, fenced)


class Checked:
    """One compile. Each call is compared with the reference, and returns the output.

    Several inputs or outputs are a list.

    `edit` may change the generated files, a dictionary, before they are compiled.
    `thin_bands` makes bands as low as they can be, so that small images have many. A number
    gives them about so many pixels for each thread. Tensors between stages get guard pages too.
    `threads` are more thread counts that must give the same bits.
    """

    def __init__(
        self,
        spec,
        target="native",
        backend=None,
        sanitize=False,
        edit=None,
        thin_bands=False,
        threads=(),
    ):
        self.spec = load(spec, backend)
        plan = make_plan(resolve(self.spec), find_target(target))
        # Small inputs would start no threads, and so leave the sharing of work untested.
        schedule = replace(plan.schedule, cycles_per_thread=1e-9, cycles_per_box=1e-9)
        if thin_bands:
            pixels = dict.fromkeys(("band_pixels", "thread_pixels"), int(thin_bands))
            thin = (replace(each, **pixels, **_THIN) for each in schedule.segments)
            schedule = replace(schedule, segments=tuple(thin))
        self.plan = replace(plan, schedule=schedule)
        sources = render(self.plan)
        if edit:
            edit(sources)
        if thin_bands:
            _fence_inner_buffers(sources)
        if not (thin_bands or threads):  # else the driver is what is tested
            _leave_driver_unoptimised(sources)
        self.checker = Checker(self.spec, self.plan, sanitize, sources)
        dense = self.checker.conditions[1]
        self.checker.conditions += [replace(dense, threads=count) for count in threads]

    def __call__(self, x, weights=None, seed=0):
        """`weights` are as for bind. Those that neither they nor the spec give are random."""
        ports = self.spec.inputs.values()
        given = zip(x if len(ports) > 1 else [x], ports, strict=True)
        inputs = [input_array(each, port.dtype).astype(port.dtype) for each, port in given]
        return self._check(inputs, weights, seed, unit_normal=False)

    def random(self, shape=None, weights=None, seed=0):
        """On a random input. `shape` may be left out if the spec's is all numbers."""
        graph = resolve(self.spec, shape)
        shapes = [port.shape for port in graph.inputs]
        inputs = samples.random_inputs(graph, shapes, np.random.default_rng([seed, 1]))
        return self._check(inputs, weights, seed, unit_normal=True)

    def sweep(self):
        """On the sizes that `convgen verify` tries."""
        for shape in samples.sample_shapes(self.spec, self.plan):
            self.random(shape)

    def _check(self, inputs, weights, seed, unit_normal):
        graph = self.plan.graph
        given = load_weights(graph)
        given |= accept_for(graph, weights or {})
        random = samples.random_weights(graph, np.random.default_rng(seed))
        arrays = depth.steadied(self.spec, self.plan, inputs, random | given, random.keys() - given)
        outputs = self.checker.check(Trial(inputs, arrays, unit_normal)).outputs
        return outputs if outputs[1:] else outputs[0]


def check(spec, x=None, weights=None, **options):
    """Compiles and checks once: on `x`, or else on a random input of the spec's own shape."""
    kernel = Checked(spec, **options)
    return kernel.random(weights=weights) if x is None else kernel(x, weights)
