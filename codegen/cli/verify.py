"""convgen verify."""

import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ..api import render_plans
from ..errors import Error
from ..files import write_file
from ..graph.inputs import Shape
from ..plan import Plan
from ..runtime.weights import missing
from ..spec import Spec
from ..toolchain.host import NATIVE, TargetNames
from .arrays import check_count, read_array, suited_inputs
from .console import BAD_INPUT, CHECK_FAILED, complain, report, working
from .junit import Result, junit_xml
from .options import Backend, Job, ShapeTexts, SpecPaths, TargetName, plan_jobs

_MOST_SECONDS = 1_000_000


@dataclass(frozen=True)
class Settings:
    sanitize: bool
    emulate: bool
    seed: int
    inputs: Sequence[Path]
    expected: Sequence[Path]
    sources: Path | None
    timeout: float | None


def verify(
    specs: SpecPaths,
    target: TargetName = None,
    backend: Backend = None,
    shape: ShapeTexts = None,
    sanitize: Annotated[
        bool, Option("--sanitize", help="Use the address and undefined-behaviour sanitizers.")
    ] = False,
    emulate: Annotated[
        bool, Option("--emulate", help="Act as if this CPU lacked the target's instructions.")
    ] = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write a JUnit report.")] = None,
    input: Annotated[
        list[Path] | None,
        Option(metavar="X.npy", help="In place of random data; one for each input."),
    ] = None,
    expect: Annotated[
        list[Path] | None,
        Option(metavar="Y.npy", help="What --input should give; one for each output."),
    ] = None,
    sources: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Check the C that `generate -o FOLDER` wrote, as it is now."),
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Of the random data.")] = 0,
    timeout: Annotated[
        float | None,
        Option(
            metavar="SECONDS", help="For each run of a kernel. Default: 30, and more for much work."
        ),
    ] = None,
) -> None:
    """Compile each spec, run it, and compare it with NumPy.

    Each target is checked. Those that this CPU lacks are emulated: AVX-512 in software, and the
    others under QEMU.
    """
    from ..toolchain.folder import targets_to_keep
    from ..toolchain.program import emulation
    from ..verify import Failure

    def targets_for(spec: Spec) -> TargetNames:
        return target or (sources and targets_to_keep(sources / spec.name)) or NATIVE

    if expect and not input:
        raise Error("--expect needs --input")
    if timeout is not None and not 0 < timeout <= _MOST_SECONDS:
        raise Error(f"--timeout must be above 0 and at most {_MOST_SECONDS:,} seconds")
    settings = Settings(sanitize, emulate, seed, input or (), expect or (), sources, timeout)
    results: list[Result] = []
    jobs = plan_jobs(specs, targets_for, backend, shape)
    for job, plan in ((each, plan) for each in jobs for plan in each.plans.values()):
        name, failure, error = job.spec.name, None, None
        where = plan.target.name + emulation(plan.target, emulate)
        start = time.perf_counter()
        try:
            with working(f"Verifying {name}"):
                summary = _check(job, plan, settings)
            report(f"ok      {name} ({where}): {summary}")
        except Failure as problem:
            failure = f"{problem}\nrepeat with: {_command(job, plan, settings, backend)}"
            report(f"FAILED  {name} ({where}): {failure}")
        except Error as problem:
            error = str(problem)
            if error not in (result.error for result in results):
                complain(f"{name}: {error}")
        results.append(Result(name, plan.target.name, time.perf_counter() - start, failure, error))
    if junit:
        write_file(junit, junit_xml(results))
    if any(result.error for result in results):
        raise Exit(BAD_INPUT)
    if any(result.failure for result in results):
        raise Exit(CHECK_FAILED)


def _check(job: Job, plan: Plan, settings: Settings) -> str:
    from ..toolchain.folder import read_sources
    from ..verify import Checker, trials

    graph = plan.graph
    absent = missing(graph.weights, job.arrays)
    if settings.expected and absent:
        raise Error(f"--expect needs real weights, and the spec's file lacks {', '.join(absent)}")
    if settings.expected:
        check_count("output", settings.expected, graph.outputs)
    expected = list(map(read_array, settings.expected))
    inputs = suited_inputs(settings.inputs, job) if settings.inputs else ()
    files = (
        read_sources(settings.sources / graph.name) if settings.sources else render_plans(job.plans)
    )
    checker = Checker(job.spec, plan, settings.sanitize, files, settings.timeout, settings.emulate)
    shapes, calls = set(), []
    for trial in trials.trials(job.spec, plan, job.arrays, settings.seed, inputs):
        shapes.add(trial.inputs[0].shape)
        calls.append(attrgetter("error", "allowed")(checker.check(trial, expected)))
    error, allowed = max(calls, key=lambda call: call[0] and call[0] / call[1])
    parts = [
        " and ".join(map(str, settings.inputs)) or f"{len(shapes)} size{'s' * (len(shapes) > 1)}",
        f"error {error:.2g} of {allowed:.2g} allowed" if error else "exact",
    ]
    return ", ".join(parts + ["random weights"] * bool(absent))


def _command(job: Job, plan: Plan, settings: Settings, backend: str | None) -> str:
    options = {
        "--seed": settings.seed,
        "--backend": backend,
        "--shape": _shape_text(job.shape) if job.shape else None,
        "--sources": settings.sources,
        "--timeout": settings.timeout,
    }
    targets = [plan.target] if settings.sources else job.targets
    pairs = [*(("--target", target.name) for target in targets), *options.items()]
    words = [str(word) for pair in pairs if pair[1] is not None for word in pair]
    for option, paths in (("--input", settings.inputs), ("--expect", settings.expected)):
        words += (word for path in paths for word in (option, str(path)))
    flags = ["--sanitize"] * settings.sanitize + ["--emulate"] * settings.emulate
    return shlex.join(["convgen", "verify", str(job.path), *words, *flags])


def _shape_text(shape: Shape) -> str:
    if isinstance(shape, Mapping):
        return ",".join(f"{name}={size}" for name, size in shape.items())
    return ",".join(map(str, shape))
