"""convgen bench."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ..bench import baseline as baselines
from ..bench.timing import Measurement, Work, measure, prepare
from ..bench.verdict import Comparison, Verdict
from ..errors import Error
from ..files import write_file
from ..plan import Plan
from ..spec import Spec
from ..toolchain.host import NATIVE, TargetNames, lacking, require_runnable, runnable_targets
from .console import CHECK_FAILED, note, print_table, report, shape_text, working
from .options import Backend, Job, Json, ShapeTexts, SpecPaths, TargetName, Threads, plan_jobs

_RETRIES = 2  # a slowdown must outlast whatever else the machine was doing


def bench(
    specs: SpecPaths,
    target: TargetName = None,
    backend: Backend = None,
    shape: ShapeTexts = None,
    threads: Threads = None,
    seconds: Annotated[
        float, Option(min=0.001, max=3600, metavar="S", help="How long to time each kernel.")
    ] = 0.5,
    as_json: Json = False,
    save: Annotated[Path | None, Option(metavar="FILE", help="Save a baseline.")] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Fail where a kernel is slower than it was there.")
    ] = None,
    sources: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            help="Fail where a kernel is slower than the C that `generate -o FOLDER` wrote. The "
            "two take turns, so this works on a busy machine. The default targets are that C's.",
        ),
    ] = None,
    tolerance: Annotated[
        float, Option(min=0, metavar="PERCENT", help="The slowdown that passes, noise aside.")
    ] = 10,
    stages: Annotated[
        bool, Option("--stages", help="Time each stage of the kernel, in place of the whole.")
    ] = False,
) -> None:
    """Time each kernel, and show its share of this machine's limit.

    Each target that this CPU runs is timed. Unless --shape gives them, named extents are near a
    batch of 1 and 540x960; 16,000 for a signal, and 64x64x64 for a volume.
    """
    from ..bench.library import Incomparable
    from ..bench.paired import compare_with_sources
    from ..toolchain.folder import recorded_targets
    from .bench_stages import show_stages

    def targets_for(spec: Spec) -> TargetNames:
        recorded = recorded_targets(sources / spec.name) if sources else ()
        return target or [name for name in recorded if name in runnable_targets()] or NATIVE

    if baseline and sources:
        raise Error("compare with --baseline or with --sources, not both")
    if stages and (baseline or sources or save):
        raise Error("--stages times no whole kernel, so it has nothing to save or to compare")
    saved = baselines.read_baseline(baseline) if baseline else baselines.Baseline([])
    results: list[tuple[Measurement, Comparison | None]] = []
    unmatched = []
    jobs = plan_jobs(specs, targets_for, backend, shape)

    def title(new: Measurement) -> str:
        return f"{new.name} ({new.target})" if any(job.targets[1:] for job in jobs) else new.name

    runnable = [(job, plan) for job in jobs for plan in _runnable_plans(job)]
    if stages:
        works = (prepare(job.spec, plan, job.arrays, threads) for job, plan in runnable)
        show_stages(works, seconds, as_json)
        return
    for job, plan in runnable:
        name = job.spec.name
        with working(f"Timing {name}"):
            work = prepare(job.spec, plan, job.arrays, threads)
            result, comparison = _against_baseline(work, saved, seconds, tolerance / 100)
            if baseline and not comparison:
                unmatched.append(
                    f"{baseline} has no {title(result)} with this target, back end, shape "
                    "and threads"
                )
            if sources:
                try:
                    comparison = compare_with_sources(
                        work, sources / name, seconds, tolerance / 100
                    )
                except Incomparable as reason:
                    unmatched.append(f"can't compare with {sources / name}: {reason}")
        results.append((result, comparison))

    document = baselines.as_json(results)
    if as_json:
        report(document)
    else:
        rows = [
            _row(new) | (_change(found) if baseline or sources else {}) for new, found in results
        ]
        print_table("", list(rows[0]), (list(row.values()) for row in rows))
    compared = [(title(new), found) for new, found in results if found]
    # A slowdown, proved or not, must not become the baseline that the next run passes against.
    rose = any(found.change > tolerance / 100 for _, found in compared)
    if save and rose and baseline and save.exists() and save.samefile(baseline):
        note(f"{save} is kept as it was")
    elif save:
        write_file(save, f"{document}\n".encode())
    if busy := [title(new) for new, _ in results if new.least_seconds]:
        advice = "" if sources else "; --sources compares fairly all the same"
        note(f"the machine was busy, so these times may be too long: {', '.join(busy)}{advice}")
    if unmatched and not compared:
        raise Error("\n".join(unmatched))
    for text in unmatched:
        note(text)
    for name, found in compared:
        if found.verdict == Verdict.UNSURE:
            note(f"can't tell whether {name} is slower: {found.doubt}")
    if slower := [name for name, found in compared if found.verdict == Verdict.SLOWER]:
        note(f"slower than {baseline or sources}, beyond the noise: {', '.join(slower)}")
        raise Exit(CHECK_FAILED)


def _runnable_plans(job: Job) -> list[Plan]:
    require_runnable(job.targets)
    if others := [target.name for target in job.targets if lacking(target)]:
        note(f"{job.spec.name} is not timed for {', '.join(others)}, which this CPU can't run")
    return [plan for target, plan in job.plans.items() if not lacking(target)]


def _against_baseline(
    work: Work, saved: baselines.Baseline, seconds: float, tolerance: float
) -> tuple[Measurement, Comparison | None]:
    attempts = [measure(work, seconds)]
    old = saved.find(attempts[0])
    if not old:
        return attempts[0], None
    while len(attempts) <= _RETRIES and attempts[-1].seconds > old.seconds * (1 + tolerance):
        attempts.append(measure(work, seconds))
    judged = [(new, baselines.compare(new, old, tolerance)) for new in attempts]
    # The quickest, of those that do not prove a slowdown if there are any.
    return min(judged, key=lambda pair: (pair[1].verdict == Verdict.SLOWER, pair[0].seconds))


def _row(result: Measurement) -> dict[str, str]:
    return {
        "kernel": result.name,
        "target": result.target,
        "input": shape_text(result.shape),
        "threads": str(result.threads),
        "ms": f"{result.seconds * 1e3:.4g}",
        "GFLOP/s": f"{result.gflops:.1f}" if result.gflops else "",
        "GB/s": f"{result.gigabytes_per_second:.1f}",
        "of the limit": f"{result.share_of_limit:.0%} ({result.limited_by})",
    }


def _change(found: Comparison | None) -> dict[str, str]:
    return {
        "change in time": f"{found.change:+.0%}" if found else "new",
        "verdict": found.verdict if found else "",
    }
