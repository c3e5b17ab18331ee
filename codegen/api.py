"""The Python interface.

A spec is a mapping, or the path of a YAML file or an ONNX model. `shape` gives values to named
extents.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from .graph import Graph, load_weights, resolve
from .graph.inputs import Shape
from .graph.locality import find_locality
from .loading import load_spec
from .plan import Plan, describe, make_plan
from .reference import reference as evaluate_in_numpy
from .runtime.kernel import Kernel
from .runtime.weights import Array
from .spec import Source
from .targets import Target
from .toolchain.extension import build_extension, find_extension, load_extension, module_signature
from .toolchain.host import NATIVE, TargetNames, chosen_target, find_targets, require_runnable


def compile(
    spec: Source,
    target: TargetNames = NATIVE,
    backend: str | None = None,
    shape: Shape | None = None,
) -> Kernel:
    """Builds a kernel, or loads it from the cache, with the weights of the spec's file.

    A kernel of several targets runs the best of them that the CPU supports.
    """
    graph = resolve(load_spec(spec, backend), shape)
    return open_kernel(graph, target, load_weights(graph))


def open_kernel(graph: Graph, target: TargetNames, arrays: Mapping[str, Array]) -> Kernel:
    """The pipeline from a graph on: plans, C, module, kernel."""
    # A pickle keeps the names that were asked for, so `native` is chosen afresh where it arrives.
    names = target if isinstance(target, str) else tuple(target)
    targets = find_targets(names)
    require_runnable(targets)
    if not (extension := find_extension(graph, targets)):
        plans = make_plans(graph, targets)
        sources = render_plans(plans)
        extension = build_extension(graph, targets, sources)
    module, signature = load_extension(extension, graph.name), module_signature(graph, targets)
    graph = replace(graph, stored_weights=None)  # the kernel has its own
    reopen = partial(open_kernel, graph, names)
    return Kernel(module, signature, arrays, reopen, partial(find_locality, graph))


def generate(
    spec: Source,
    target: TargetNames = NATIVE,
    backend: str | None = None,
    shape: Shape | None = None,
) -> dict[str, str]:
    """The kernel's C, by file name. Needs no compiler."""
    return render_plans(make_plans(resolve(load_spec(spec, backend), shape), find_targets(target)))


def explain(
    spec: Source,
    target: TargetNames = NATIVE,
    backend: str | None = None,
    shape: Shape | None = None,
) -> dict[str, Any]:
    """The plan as plain data. What depends on a named extent without a value is None.

    Of several targets it is the plan that this CPU runs, with the rest under `other_targets`.
    """
    return describe_plans(
        make_plans(resolve(load_spec(spec, backend), shape), find_targets(target))
    )


def reference(
    spec: Source, x: ArrayLike, *more: Any, weights: Mapping[str, Any] | None = None
) -> Any:
    """NumPy's answer for an array of each input; a tuple if the spec lists several outputs.

    `weights` are as for `Kernel.bind`, and override the spec's file. They may follow the arrays.
    """
    return evaluate_in_numpy(load_spec(spec), x, *more, weights=weights)


def make_plans(graph: Graph, targets: Sequence[Target]) -> dict[Target, Plan]:
    return {target: make_plan(graph, target) for target in targets}


def describe_plans(plans: Mapping[Target, Plan]) -> dict[str, Any]:
    others = {target: describe(plan) for target, plan in plans.items()}
    chosen = others.pop(chosen_target(list(plans)))
    return chosen | ({"other_targets": list(others.values())} if others else {})


def render_plans(plans: Mapping[Target, Plan]) -> dict[str, str]:
    from .render import render  # Jinja2 is slow to import, and a cached kernel does without

    return render(*plans.values())
