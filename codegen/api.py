"""The Python interface. A spec is a path or a mapping; `shape` gives values to named extents."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from .graph import load_weights, resolve
from .graph.inputs import Shape
from .ops import load
from .plan import Plan, describe, make_plan
from .reference import reference as evaluate_in_numpy
from .runtime.kernel import Kernel
from .spec import Source
from .toolchain.extension import open_kernel
from .toolchain.host import NATIVE, find_target


def compile(
    spec: Source, target: str = NATIVE, backend: str | None = None, shape: Shape | None = None
) -> Kernel:
    """Builds a kernel, or loads it from the cache, with the weights of the spec's file."""
    graph = resolve(load(spec, backend), shape)
    return open_kernel(graph, target, load_weights(graph))


def generate(
    spec: Source, target: str = NATIVE, backend: str | None = None, shape: Shape | None = None
) -> dict[str, str]:
    """The kernel's C, by file name. Needs no compiler."""
    from .render import render  # Jinja2 is slow to import, and a cached kernel does without

    return render(plan_for(spec, target, backend, shape))


def explain(
    spec: Source, target: str = NATIVE, backend: str | None = None, shape: Shape | None = None
) -> dict[str, Any]:
    """The plan as plain data. What depends on a named extent without a value is None."""
    return describe(plan_for(spec, target, backend, shape))


def reference(
    spec: Source, x: ArrayLike, *more: Any, weights: Mapping[str, Any] | None = None
) -> Any:
    """NumPy's answer for an array of each input; a tuple if the spec lists several outputs.

    `weights` are as for `Kernel.bind`, and override the spec's file. They may follow the arrays.
    """
    return evaluate_in_numpy(load(spec), x, *more, weights=weights)


def plan_for(spec: Source, target: str, backend: str | None, shape: Shape | None) -> Plan:
    return make_plan(resolve(load(spec, backend), shape), find_target(target))
