"""A plan in a few plain words and figures, for one size of input."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from rich.filesize import decimal

from ...bench.timing import DEFAULT_EXTENTS
from ...errors import SpecError
from ...graph import Graph, resolve
from ...plan import Plan
from ...plan.estimates import estimated_cycles, estimated_workspace
from ...plan.summary import method_of
from ...spec import Spec
from ...verify.samples import shapes_near
from ..console import print_table, report, shape_text

_MOST_STAGES = 10
_MOST_NAMED = 4
_BAR_WIDTH = 20
_LINE_WIDTH = 100


def print_summary(spec: Spec, plan: Plan) -> None:
    try:
        shapes = shapes_near(plan, DEFAULT_EXTENTS[spec.rank])
        sized = resolve(spec, shapes)
    except SpecError:
        _say("A ? comes with each call. Give it a value with --shape, to see time and memory.")
        return
    if not all(isinstance(size, int) for port in plan.graph.inputs for size in port.shape):
        example = " and ".join(map(shape_text, shapes))
        _say(
            f"A ? comes with each call. The figures are for {example}; --shape gives another size."
        )
    sizes = plan.graph.sizes_for(shapes)
    _print_time(plan, estimated_cycles(plan, sizes))
    _print_fusions(plan)
    _print_memory(plan, sized, *estimated_workspace(plan, sizes))


def _kinds(plan: Plan) -> dict[str, str]:
    return {part.name: part.op for node in plan.graph.nodes for part in (*node.parts, node)}


def _print_time(plan: Plan, cycles: Sequence[float]) -> None:
    kinds, total = _kinds(plan), sum(cycles) or 1
    ranked = sorted(range(len(cycles)), key=lambda index: -cycles[index])
    shown = _MOST_STAGES + (len(ranked) == _MOST_STAGES + 1)  # one more takes no more room
    rows = [
        (
            _share(cycles[index] / total),
            " + ".join(stage.ops),
            " + ".join(kinds.get(name, "copy") for name in stage.ops),
            method_of(stage),
        )
        for index in ranked[:shown]
        for stage in [plan.stages[index]]
    ]
    if rest := ranked[shown:]:
        share = sum(cycles[index] for index in rest) / total
        rows.append((_share(share), _counted(len(rest), "other stage"), "", ""))
    print_table("Where the time goes", ("share", "stage", "ops", "method"), rows)
    _say("These shares are the planner's estimates. `convgen bench --stages` measures them.")


def _print_fusions(plan: Plan) -> None:
    nodes, stages = plan.graph.nodes, plan.stages
    report("\nWhat is fused")
    _say(
        f"{_counted(len(nodes), 'op')} in {_counted(len(stages), 'stage')}. A stage reads some "
        "tensors and stores one, so the results between its ops never reach memory."
    )
    kinds = _kinds(plan)
    fused = Counter(
        " + ".join(kinds.get(name, "copy") for name in ops)
        for ops in dict.fromkeys(stage.ops for stage in stages if stage.ops[1:])
    )
    if fused:
        listed = (text + f" ({count} times)" * (count > 1) for text, count in fused.most_common())
        _say(f"In one stage: {'; '.join(listed)}.")
    done = {name for stage in stages for name in stage.ops}
    if free := [node.name for node in nodes if node.name not in done]:
        more = f" and {len(free) - _MOST_NAMED} more" if free[_MOST_NAMED:] else ""
        _say(f"With no stage, and so no work of their own: {', '.join(free[:_MOST_NAMED])}{more}.")


def _print_memory(plan: Plan, sized: Graph, workspace: int, whole: int) -> None:
    inputs, outputs = (
        sum(sized.elements(port.tensor) * port.tensor.element_bytes for port in ports)
        for ports in (sized.inputs, sized.outputs)
    )
    saving = f"; its tensors would take {decimal(whole)} if all were whole" * (
        whole > 2 * workspace
    )
    rows = [
        ("input", decimal(inputs), "yours"),
        ("output", decimal(outputs), "yours"),
        ("weights", decimal(plan.packed_offsets[-1]), "rearranged once, and shared by all calls"),
        ("workspace", f"about {decimal(workspace)}", f"for a call on one thread{saving}"),
    ]
    print_table("Memory", ("", "", ""), rows)


def _share(share: float) -> str:
    return f"{share:4.0%} " + "#" * round(share * _BAR_WIDTH)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _say(text: str) -> None:
    report(textwrap.fill(text, _LINE_WIDTH, initial_indent=" ", subsequent_indent=" "))
