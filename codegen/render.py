"""Plans as C files, through the Jinja2 templates."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from typing import NoReturn, TypeVar

import jinja2

from . import c_text
from .c_scope import parameters_of, scope_of
from .expression import symbol
from .graph.nodes import Graph, Port
from .plan import Plan
from .plan.arithmetic import REALS
from .plan.stage import Core
from .runtime.weights import Weight
from .sources import banner, target_macro

_T = TypeVar("_T")
_COUNTED = {"depth": "slices", "height": "rows", "width": "columns", "length": "samples"}
_SUPPORT = (
    "base",
    "tensor",
    "job",
    "boxes",
    "plan",
    "faces",
    "workspace",
    "ports",
    "bands",
    "team",
    "driver",
)


def render(*plans: Plan) -> dict[str, str]:
    """The files of a kernel: NAME.h, NAME.c and the headers that it includes.

    There is a plan for each target, best first.
    """
    graph, targets = plans[0].graph, [plan.target for plan in plans]
    name, fields = graph.name, _names(graph.weights, [weight.name for weight in graph.weights])
    support = {_file_name(f"support/{part}.h"): _expand(f"support/{part}.h") for part in _SUPPORT}
    interface = {
        "name": name,
        "graph": graph,
        "targets": targets,
        "support": list(support),
        "inputs": _ports(graph, graph.inputs, "input"),
        "outputs": _ports(graph, graph.outputs, "output"),
        "takes_row_ranges": all(plan.schedule.takes_row_ranges for plan in plans),
        "fields": [_declaration(weight, field) for weight, field in fields.items()],
    }
    texts, scopes = {f"{name}.h": _expand("kernel.h.j2", **interface), **support}, {}
    for plan in reversed(plans):
        target, headers = plan.target, _headers(plan, texts)
        kernel = _kernel(plan, list(headers), fields, interface)
        texts |= headers
        if not plans[1:]:
            texts[f"{name}.c"] = kernel
            continue
        own, scopes[target] = (f"convgen-{name}.{target.name}{end}.h" for end in ("", ".scope"))
        scope = scope_of([*headers.values(), kernel])
        texts[own] = kernel
        texts[scopes[target]] = _expand(
            "scope.h.j2", target=target, scope=scope, kernel=own, **interface
        )
    if scopes:
        texts[f"{name}.c"] = _expand("dispatch.c.j2", scopes=scopes, **interface)
    first_line = f"/* {banner([target.name for target in targets])} */\n"
    return {file: first_line + texts[file] for file in (f"{name}.h", f"{name}.c", *texts)}


def _headers(plan: Plan, others: Mapping[str, str]) -> dict[str, str]:
    """Those of one target. One that is unlike its namesake in `others` gets the target's name."""
    target, texts = plan.target, {}
    of_cores = (header for s in plan.stages for core in _cores(s.core) for header in core.headers)
    for header in dict.fromkeys([*target.simd_headers, *of_cores]):
        file, text = _file_name(header), _expand(header, name=plan.graph.name, target=target)
        if others.get(file, text) != text:
            file = f"{file.removesuffix('.h')}.{target.name}.h"
        texts[file] = text
    return texts


def _kernel(
    plan: Plan,
    includes: Sequence[str],
    fields: Mapping[Weight, str],
    interface: Mapping[str, object],
) -> str:
    """One target's stages, tables and entry points."""
    ids: dict[Core, str] = {}
    ops: dict[Core, list[str]] = {}
    for stage, core in ((each, core) for each in plan.stages for core in _cores(each.core)):
        # The number keeps apart the names that templates make by adding words.
        ids.setdefault(core, c_text.c_identifier(f"cg_{len(ids)}_{stage.ops[0]}"))
        ops.setdefault(core, []).extend(stage.ops)
    expand = partial(_expand, name=plan.graph.name, target=plan.target, ids=ids)
    constants = dict.fromkeys(w for s in plan.stages for w in s.weights if w.values is not None)
    listed = _names(constants, [f"cg_listed_{weight.name}" for weight in constants])
    given = {weight.name: f"weights->{field}" for weight, field in fields.items()}
    return expand(
        "kernel.c.j2",
        plan=plan,
        includes=includes,
        functions=[
            {"ops": dict.fromkeys(ops[core]), "code": expand(core.template, core=core, id=id)}
            for core, id in ids.items()
        ],
        listed=listed,
        arrays={w: listed.get(w) or given[w.name] for s in plan.stages for w in s.weights},
        **_table_names(plan),
        **interface,
    )


def _cores(core: Core) -> list[Core]:
    """It, after those that it calls."""
    return [*(each for callee in core.callees for each in _cores(callee)), core]


def _expand(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(reals=REALS.values(), **values)


def _file_name(header: str) -> str:
    """With hyphens, so that no kernel's name can clash with it."""
    return "convgen-" + header.removesuffix(".j2").replace("/", "-")


def _names(things: Iterable[_T], texts: Iterable[str]) -> dict[_T, str]:
    return dict(zip(things, c_text.c_identifiers(texts), strict=True))


def _table_names(plan: Plan) -> dict[str, object]:
    """The constants that number the sizes, and the tensors: first the buffers, then the views."""
    schedule, extents = plan.schedule, plan.sizes.extents
    buffers = (each.buffer for each in schedule.storage)
    views = {buffer.whole: buffer.tensor.name for buffer in buffers} | schedule.partial_views
    return {
        "size_names": _names(extents, (f"cg_{axis}_of_{name}" for name, axis in extents.values())),
        "tensor_names": _names(views, (f"cg_tensor_of_{name}" for name in views.values())),
    }


def _ports(graph: Graph, ports: Sequence[Port], role: str) -> list[dict[str, object]]:
    """Their parameters in C, and a line about each."""
    names = c_text.c_identifiers(f"{role}_{port.name}" for port in ports)
    return [
        {
            "data": name if ports[1:] else role,
            "pitch": f"pitch_of_{name}" if ports[1:] else f"{role}_pitch",
            "sizes": [
                f"{_COUNTED[axis]}_of_{name}" if ports[1:] else f"{role}_{axis}"
                for axis in port.tensor.axes
            ],
            "type": c_text.c_type(port.tensor.dtype),
            "text": f"{port.tensor.dtype}, {port.layout} [{shape}]",
        }
        for name, port in zip(names, ports, strict=True)
        for shape in [", ".join(map(str, graph.shape_of(port.tensor, port.layout)))]
    ]


def _declaration(weight: Weight, field: str) -> str:
    return f"{c_text.c_type(weight.dtype)} {field}" + "".join(f"[{n}]" for n in weight.shape)


def _unhandled(case: object) -> NoReturn:
    """For the `else` of a template that has a branch for each case."""
    raise AssertionError(f"the template has no code for {case!r}")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(files("convgen.templates"))),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        c_type=c_text.c_type,
        c_float=c_text.c_float,
        c_number=c_text.c_number,
        c_list=c_text.c_list,
        c_parameters=parameters_of,
        target_macro=target_macro,
        c_string=c_text.c_string,
        c_comment=c_text.c_comment,
        put_in=lambda value, pattern: pattern % value,
        plus=c_text.c_plus,
        times=lambda count, name: symbol(name) * count,
        with_constants=c_text.with_constants,
        lookup=lambda key, mapping: mapping[key],
    )
    environment.globals.update(symbol=symbol, c_fields=c_text.c_fields, unhandled=_unhandled)
    return environment
