"""What `explain` prints: a summary of each plan, and on request its details and their words."""

from collections.abc import Sequence

from ...ops.convolution import Conv
from ...plan import describe
from ..console import report, shape_text
from ..options import Job
from .details import print_asked_for, print_details
from .glossary import print_glossary
from .summary import print_summary


def print_plans(jobs: Sequence[Job], details: bool) -> None:
    described: list[object] = []
    for job in jobs:
        for plan in (job.plan, *(plan for plan in job.plans.values() if plan is not job.plan)):
            data = describe(plan)
            sides = (data["inputs"], data["outputs"])
            shapes = " -> ".join(", ".join(map(shape_text, ports.values())) for ports in sides)
            where = f"{data['backend']} on {data['target']}"
            report("\n" * bool(described) + f"{data['name']}: {shapes} ({data['layout']}), {where}")
            described.append(data)
            print_summary(job.spec, plan)
            if details:
                print_details(data)
            else:
                layers = (node for node in plan.graph.nodes if isinstance(node, Conv))
                print_asked_for(data, [node.name for node in layers if node.algorithm == "im2col"])
    if details:
        print_glossary(described)
    else:
        report("\n--details shows every op, stage and buffer, and says what their words mean.")
