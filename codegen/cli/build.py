"""convgen build and convgen generate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ..errors import BuildError, SpecError
from ..plan import make_plan
from ..spec import Spec
from ..targets import TARGETS
from ..toolchain.host import MACHINE, NATIVE, lacking
from .console import CHECK_FAILED, note, report, working
from .options import Backend, Job, ShapeTexts, SpecPaths, plan_jobs

Output = Annotated[
    Path, Option("--output", "-o", metavar="FOLDER", help="Gets a folder for each kernel.")
]
NewTarget = Annotated[
    str | None,
    Option(
        "--target",
        metavar="T",
        help=f"{NATIVE}, {', '.join(TARGETS)}. Default: the one recorded in the output folder, "
        f"else {NATIVE}.",
    ),
]


def build(
    specs: SpecPaths,
    output: Output = Path("build"),
    target: NewTarget = None,
    backend: Backend = None,
    shape: ShapeTexts = None,
) -> None:
    """Write each spec's C and an importable Python module."""
    from ..toolchain.folder import recorded_target
    from ..toolchain.module import module_files

    jobs = _jobs(specs, output, target, backend, shape)
    for job in jobs:
        place, kept = output / job.spec.name, job.plan.target
        if not target and kept.machine not in (None, MACHINE) and recorded_target(place):
            raise BuildError(
                f"{place} is for {kept.name}, whose module must be built on an {kept.machine} "
                "machine; choose another -o, or replace it with --target native"
            )
    for job in jobs:
        with working(f"Compiling {job.spec.name}"):
            module = module_files(job.plan, job.arrays)
        _write(job, output, module, "built")
        if absent := lacking(job.plan.target):
            note(f"{job.spec.name} won't import on this CPU, which lacks {', '.join(absent)}")


def generate(
    specs: SpecPaths,
    output: Output = Path("build"),
    target: NewTarget = None,
    backend: Backend = None,
    shape: ShapeTexts = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing, and fail where the files on disk differ.")
    ] = False,
) -> None:
    """Write each spec's C, and its weights for C. Needs no compiler."""
    from ..toolchain import folder

    jobs = _jobs(specs, output, target, backend, shape)
    if not check:
        for job in jobs:
            _write(job, output, {}, "generated")
        return
    findings = [
        finding
        for job in jobs
        for finding in folder.differences(
            output / job.spec.name, folder.c_files(job.plan, job.arrays)
        )
    ]
    if all(path.is_dir() for path in specs):  # then these are all the specs that there are
        others = set(output.glob("*")) - {output / job.spec.name for job in jobs}
        findings += (f"left over: {p}" for p in sorted(others) if folder.recorded_target(p))
    if findings:
        report("\n".join(findings))
        note("to update them, run this without --check, and remove what is left over")
        raise Exit(CHECK_FAILED)
    report(f"up to date: {', '.join(job.spec.name for job in jobs)}")


def _jobs(
    specs: Sequence[Path],
    output: Path,
    target: str | None,
    backend: str | None,
    shape: Sequence[str] | None,
) -> Sequence[Job]:
    """Without `target`, a kernel keeps its own, and a new one joins the others if they agree."""
    from ..toolchain.folder import recorded_target, target_to_keep

    def target_for(spec: Spec) -> str:
        return target or target_to_keep(output / spec.name) or NATIVE

    jobs = _distinct(plan_jobs(specs, target_for, backend, shape))
    kept = {job.plan.target for job in jobs if recorded_target(output / job.spec.name)}
    if len(kept) != 1:
        return jobs
    (shared,) = kept
    return [
        job if job.plan.target == shared else replace(job, plan=make_plan(job.plan.graph, shared))
        for job in jobs
    ]


def _write(job: Job, output: Path, module: dict[str, bytes], verb: str) -> None:
    from ..toolchain import folder

    place = output / job.spec.name
    files = folder.c_files(job.plan, job.arrays) | module
    old, new = folder.recorded_target(place), job.plan.target.name
    folder.write(place, files)
    report(f"{verb} {place} for {new}")
    if old not in (None, new):
        note(f"{place} was for {old}; to keep that, run this again with --target {old}")
    for path in folder.left_over(place, files):
        note(f"{path} is left over; remove it if it is not yours")


def _distinct(jobs: Sequence[Job]) -> Sequence[Job]:
    owners: dict[str, Job] = {}
    for job in jobs:
        # Some file systems ignore case.
        if (first := owners.setdefault(job.spec.name.lower(), job)) is not job:
            raise SpecError(
                f"{first.path} and {job.path} would both be written to {job.spec.name}; "
                "give one of them another `name`"
            )
    return jobs
