"""convgen explain."""

import json
from typing import Annotated

from typer import Option

from ..api import describe_plans
from .console import report
from .options import Backend, Json, ShapeTexts, SpecFile, TargetName, plan_jobs


def explain(
    spec: SpecFile,
    target: TargetName = None,
    backend: Backend = None,
    shape: ShapeTexts = None,
    details: Annotated[
        bool, Option("--details", help="Add every op, stage and buffer, and what their words mean.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show where a kernel's time goes, what is fused, and its memory."""
    from .explaining import print_plans

    jobs = plan_jobs([spec], target, backend, shape, weights=False)
    if as_json:
        plans = [describe_plans(job.plans) for job in jobs]
        report(json.dumps(plans if spec.is_dir() else plans[0], indent=2))
    else:
        print_plans(jobs, details)
