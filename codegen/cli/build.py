"""convgen build and convgen generate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ..errors import SpecError
from ..spec import Spec
from ..toolchain.host import NATIVE, lacking
from .console import CHECK_FAILED, note, report, working
from .options import Backend, Job, ShapeTexts, SpecPaths, TargetName, plan_jobs

Output = Annotated[
    Path, Option("--output", "-o", metavar="FOLDER", help="Gets a folder for each kernel.")
]


def build(
    specs: SpecPaths,
    output: Output = Path("build"),
    target: TargetName = None,
    backend: Backend = None,
    shape: ShapeTexts = None,
) -> None:
    """Write each spec's C and an importable Python module."""
    from ..toolchain.module import module_files

    for job in _distinct(plan_jobs(specs, target, backend, shape)):
        with working(f"Compiling {job.spec.name}"):
            module = module_files(job.plan, job.arrays)
        _write(job, output, module, "built")
        if absent := lacking(job.plan.target):
            note(f"{job.spec.name} won't import on this CPU, which lacks {', '.join(absent)}")


def generate(
    specs: SpecPaths,
    output: Output = Path("build"),
    target: TargetName = None,
    backend: Backend = None,
    shape: ShapeTexts = None,
    check: Annotated[
        bool,
        Option(
            "--check",
            help="Write nothing, and fail where the files on disk differ. The default target is "
            "the one recorded in them.",
        ),
    ] = False,
) -> None:
    """Write each spec's C, and its weights for C. Needs no compiler."""
    from ..toolchain import folder

    def target_for(spec: Spec) -> str:
        return target or (check and folder.recorded_target(output / spec.name)) or NATIVE

    jobs = _distinct(plan_jobs(specs, target_for, backend, shape))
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
        # Without --check, the default target is no longer the recorded one.
        targets = " or ".join(sorted({f"--target {job.plan.target.name}" for job in jobs}))
        note(f"to update them, put {targets} in place of --check, and remove what is left over")
        raise Exit(CHECK_FAILED)
    report(f"up to date: {', '.join(job.spec.name for job in jobs)}")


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
