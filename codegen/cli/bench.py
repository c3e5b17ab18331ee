"""convgen bench."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ..bench import baseline as baselines
from ..bench.timing import Measurement, measure
from ..errors import Error
from ..files import write_file
from .console import CHECK_FAILED, note, print_table, report, shape_text, working
from .options import Backend, Json, ShapeTexts, SpecPaths, TargetName, Threads, plan_jobs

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
    tolerance: Annotated[
        float, Option(min=0, metavar="PERCENT", help="The slowdown that passes, noise aside.")
    ] = 10,
) -> None:
    """Time each kernel, and show its share of this machine's limit.

    Named extents are near 1, 540 and 960 unless --shape gives them.
    """
    saved = baselines.read_baseline(baseline) if baseline else baselines.Baseline([])

    def is_slower(new: Measurement) -> bool:
        old = saved.find(new)
        return old is not None and baselines.is_slower(new, old, tolerance / 100)

    results = []
    for job in plan_jobs(specs, target, backend, shape):
        with working(f"Timing {job.spec.name}"):
            for _ in range(1 + _RETRIES):
                result = measure(job.spec, job.plan, job.arrays, threads, seconds)
                if not is_slower(result):
                    break
        results.append(result)

    if as_json:
        report(baselines.as_json(results))
    else:
        rows = [_row(new) | (_change(new, saved.find(new)) if baseline else {}) for new in results]
        print_table("", list(rows[0]), (list(row.values()) for row in rows))
    slower = [result.name for result in results if is_slower(result)]
    # A failed comparison must not become the baseline that the next one passes against.
    if save and not (slower and baseline and save.exists() and save.samefile(baseline)):
        write_file(save, f"{baselines.as_json(results)}\n".encode())
    if baseline and (new := [result.name for result in results if not saved.find(result)]):
        absent = f"{baseline} has no {', '.join(new)} with this target, back end, shape and threads"
        if len(new) == len(results):
            raise Error(absent)
        note(absent)
    if slower:
        note(f"slower than {baseline}, beyond the noise: {', '.join(slower)}")
        raise Exit(CHECK_FAILED)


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


def _change(new: Measurement, old: Measurement | None) -> dict[str, str]:
    return {"time against baseline": f"{new.seconds / old.seconds - 1:+.0%}" if old else "new"}
