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
from ...runtime.weights import brief
from ...spec import Spec
from ...verify.samples import shapes_near
from ..console import print_table, report, shape_text
from .glossary import meanings_of

_MOST_STAGES = 10
_MOST_NAMED = 4
_BAR_WIDTH = 20
_LINE_WIDTH = 100
_UNKNOWN = "A ? is a size that each call chooses."


def print_summary(spec: Spec, plan: Plan) -> None:
    try:
        shapes = shapes_near(plan, DEFAULT_EXTENTS[spec.rank])
        sized = resolve(spec, shapes)
    except SpecError:
        _say(f"{_UNKNOWN} Give the sizes with --shape, to see time and memory.")
        return
    if not all(isinstance(size, int) for port in plan.graph.inputs for size in port.shape):
        example = " and ".join(map(shape_text, shapes))
        _say(f"{_UNKNOWN} These figures are for {example}; --shape sets another.")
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
    _say("A stage is a pass over the data. Shares are estimates; `bench --stages` measures them.")
    for word, meaning in meanings_of(" ".join(row[-1] for row in rows)):
        _say(f"{word}: {meaning}")


def _print_fusions(plan: Plan) -> None:
    nodes, stages = plan.graph.nodes, plan.stages
    report("\nWhat is fused")
    kinds = _kinds(plan)
    fused = Counter(
        " + ".join(kinds.get(name, "copy") for name in ops)
        for ops in dict.fromkeys(stage.ops for stage in stages if stage.ops[1:])
    )
    counts = f"{_counted(len(nodes), 'op')} in {_counted(len(stages), 'stage')}."
    if fused:
        _say(f"{counts} These share a stage, so the results between them never reach memory:")
        for text, count in fused.most_common():
            _say(text + f" ({count} times)" * (count > 1), indent=3)
    else:
        _say(f"{counts} No two ops share a stage.")
    done = {name for stage in stages for name in stage.ops}
    if free := [node.name for node in nodes if node.name not in done]:
        _say(f"With no stage, and so no work of their own: {brief(free, _MOST_NAMED)}.")


def _print_memory(plan: Plan, sized: Graph, workspace: int, whole: int) -> None:
    inputs, outputs = (
        sum(sized.elements(port.tensor) * port.tensor.element_bytes for port in ports)
        for ports in (sized.inputs, sized.outputs)
    )
    saving = f"; whole tensors between stages would take {decimal(whole)}" * (whole > 2 * workspace)
    rows = [
        ("input", decimal(inputs), "the caller's memory"),
        ("output", decimal(outputs), "the caller's memory"),
        ("weights", decimal(plan.packed_offsets[-1]), "rearranged once, and shared by all calls"),
        ("workspace", f"about {decimal(workspace)}", f"for a call on one thread{saving}"),
    ]
    print_table("Memory", ("", "", ""), rows)


def _share(share: float) -> str:
    return f"{share:4.0%} " + "#" * round(share * _BAR_WIDTH)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _say(text: str, indent: int = 1) -> None:
    report(textwrap.indent(textwrap.fill(text, _LINE_WIDTH - indent), " " * indent))
