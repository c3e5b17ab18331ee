"""convgen build and convgen generate."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ..api import make_plans, render_plans
from ..errors import BuildError, SpecError
from ..sources import Sources
from ..spec import Spec
from ..targets import TARGETS, Target
from ..toolchain.host import NATIVE, TargetNames, buildable, lacking
from .console import CHECK_FAILED, note, report, working
from .options import Backend, Job, ShapeTexts, SpecPaths, plan_jobs

Output = Annotated[
    Path, Option("--output", "-o", metavar="FOLDER", help="Gets a folder for each kernel.")
]
NewTarget = Annotated[
    list[str] | None,
    Option(
        "--target",
        metavar="T",
        help=f"{NATIVE}, {', '.join(TARGETS)}. Repeat it, and the kernel runs the best that the "
        f"CPU supports. Default: those recorded in the output folder, else {NATIVE}.",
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
    from ..toolchain.folder import recorded_targets
    from ..toolchain.module import module_files

    jobs = _jobs(specs, output, target, backend, shape)
    for job in jobs:
        place = output / job.spec.name
        if not target and not buildable(job.targets) and recorded_targets(place):
            raise BuildError(
                f"{place} is for {_listed(job.targets)}, whose module must be built on an "
                f"{job.plan.target.machine} machine; choose another -o, or replace it with "
                "--target native"
            )
    for job in jobs:
        name, held = job.spec.name, buildable(job.targets)
        with working(f"Compiling {name}"):
            sources = render_plans(job.plans)
            module = module_files(job.plan.graph, job.targets, sources, job.arrays)
        _write(job, output, sources, module, "built")
        if foreign := [each for each in job.targets if each not in held]:
            note(
                f"the module {name} is for this architecture, so only its C has {_listed(foreign)}"
            )
        if absent := lacking(job.plan.target):
            note(f"{name} won't import on this CPU, which lacks {', '.join(absent)}")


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
            _write(job, output, render_plans(job.plans), {}, "generated")
        return
    findings = [
        finding
        for job in jobs
        for finding in folder.differences(
            output / job.spec.name,
            folder.c_files(job.plan.graph, render_plans(job.plans), job.arrays),
        )
    ]
    if all(path.is_dir() for path in specs):  # then these are all the specs that there are
        others = set(output.glob("*")) - {output / job.spec.name for job in jobs}
        findings += (f"left over: {p}" for p in sorted(others) if folder.recorded_targets(p))
    if findings:
        report("\n".join(findings))
        note("to update them, run this without --check, and remove what is left over")
        raise Exit(CHECK_FAILED)
    report(f"up to date: {', '.join(job.spec.name for job in jobs)}")


def _jobs(
    specs: Sequence[Path],
    output: Path,
    target: Sequence[str] | None,
    backend: str | None,
    shape: Sequence[str] | None,
) -> Sequence[Job]:
    """Without `target`, a kernel keeps its own, and a new one joins the others if they agree."""
    from ..toolchain.folder import recorded_targets, targets_to_keep

    def targets_for(spec: Spec) -> TargetNames:
        return target or targets_to_keep(output / spec.name) or NATIVE

    jobs = _distinct(plan_jobs(specs, targets_for, backend, shape))
    kept = {job.targets for job in jobs if recorded_targets(output / job.spec.name)}
    if len(kept) != 1:
        return jobs
    (shared,) = kept
    return [
        job if job.targets == shared else replace(job, plans=make_plans(job.plan.graph, shared))
        for job in jobs
    ]


def _write(job: Job, output: Path, sources: Sources, module: dict[str, bytes], verb: str) -> None:
    from ..toolchain import folder

    place = output / job.spec.name
    files = folder.c_files(job.plan.graph, sources, job.arrays) | module
    old = folder.recorded_targets(place)
    folder.write(place, files)
    report(f"{verb} {place} for {_listed(job.targets)}")
    if set(old) - {target.name for target in job.targets}:
        options = " ".join(f"--target {name}" for name in old)
        note(f"{place} was for {', '.join(old)}; to keep that, run this again with {options}")
    for path in folder.left_over(place, files):
        note(f"{path} is left over; remove it if it is not yours")


def _listed(targets: Iterable[Target]) -> str:
    return ", ".join(target.name for target in targets)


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
