"""convgen bench --stages."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from ..bench.stages import StageTime, time_stages
from ..bench.timing import Work
from .console import print_table, report, shape_text, working


def show_stages(works: Iterable[Work], seconds: float, as_json: bool) -> None:
    results = []
    for work in works:
        name, target, shape = work.plan.graph.name, work.plan.target.name, work.inputs[0].shape
        with working(f"Timing {name}"):
            stages = time_stages(work, seconds)
        heading = {"name": name, "target": target, "shape": shape, "threads": work.threads}
        results.append(heading | {"stages": list(map(asdict, stages))})
        if not as_json:
            threads = f"{work.threads} thread{'s' * (work.threads > 1)}"
            _print_stages(f"{name} on {target}: {shape_text(shape)}, {threads}", stages)
    if as_json:
        report(json.dumps({"results": results}, indent=2))


def _print_stages(title: str, stages: Sequence[StageTime]) -> None:
    total = sum(stage.seconds for stage in stages)
    rows = [
        (
            " + ".join(stage.ops),
            stage.method,
            f"{stage.seconds * 1e3:.4g}",
            f"{stage.seconds / total:.1%}" if total else "",
            f"{stage.gflops:.1f}" if stage.gflops else "",
            f"{stage.estimated_cycles / 1e6:.4g}",
        )
        for stage in stages
    ]
    columns = "stage", "method", "ms", "share", "GFLOP/s", "estimated Mcycles"
    print_table(title, columns, [*rows, ("all", "", f"{total * 1e3:.4g}")])
