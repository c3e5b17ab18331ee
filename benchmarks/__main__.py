"""The command line."""

import argparse
import os
import platform
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from random import Random, randrange

from convgen.toolchain.host import find_target

from .case import BUILD, OURS, BenchmarkClass, Case, Kind, Settings
from .classes import CLASSES
from .figures import choices, memory, ops, overheads, pytorch, runs, scaling, teams, variants
from .race import Entry, Track, warm_caches
from .report import markdown, progress_line
from .results import Figure, Results, Timing

Options = argparse.Namespace


def _options() -> Options:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Races convgen's peers.")
    parts = [
        *CLASSES,
        "ops",
        "variants",
        "choices",
        "overheads",
        "pytorch",
        "runs",
        "threads",
        "scaling",
        "memory",
    ]
    add = parser.add_argument
    add("--class", dest="parts", nargs="+", choices=parts, default=parts, help="default: all")
    add("--case", nargs="+", default=[""], metavar="TEXT", help="cases whose name holds a TEXT")
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    add("--target", default="native", help="with avx2, the peers that allow it keep to AVX2")
    add("--seed", type=int, default=randrange(10_000), help="of the drawn cases; default: fresh")
    add("--draws", type=int, default=4, metavar="N", help="random cases of each class")
    add("--only", nargs="+", metavar="CONTENDER", help="such as convgen, or convgen ncnn")
    add("--rounds", type=int, default=3, metavar="N", help="default: 3")
    add("--prepare", action="store_true", help="only compile, and work out the right answers")
    add("--output", type=Path, default=BUILD / "speed", help="writes .json and .md")
    add("--chart", type=Path, metavar="FILE", help="also draw a .png or .svg")
    add("--join", nargs="+", type=Path, metavar="JSON", help="report earlier runs, time nothing")
    options = parser.parse_args()
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be 1 or more")
    return options


def _wanted(options: Options, name: str) -> bool:
    return any(text in name for text in options.case)


def _cases(options: Options) -> Iterator[tuple[BenchmarkClass[Case], Case]]:
    for each in (CLASSES[name] for name in options.parts if name in CLASSES):
        rng = Random(f"{each.name} {options.seed}")
        for case in (*each.listed, *(each.draw(rng) for _ in range(options.draws))):
            if _wanted(options, case.name + " (drawn)" * (case not in each.listed)):
                yield each, case


def _comparisons(options: Options) -> list[variants.Comparison]:
    if "variants" not in options.parts:
        return []
    found = variants.comparisons(options.target)
    return [each for each in found if each.heats and _wanted(options, each.name)]


def _chosen(options: Options, part: str, cases: Iterable[Kind]) -> list[Kind]:
    return [case for case in cases if part in options.parts and _wanted(options, case.name)]


def _timings(options: Options, track: Track) -> Iterator[Timing]:
    for each, case in _cases(options):
        names = [name for name in (OURS, *case.peers) if name in (options.only or [name])]
        rivals = each.goals[0].peers if len(each.goals) == 1 else ()
        drawn = case not in each.listed
        for threads in (n for n in options.threads if n <= (each.most_threads or n)):
            settings = Settings(options.target, threads)
            outcome = track.race({name: Entry(name, case, settings) for name in names}, rivals)
            ours = Entry(OURS, case, settings)
            limit = track.limit_seconds(ours) if OURS in outcome.seconds else None
            timing = Timing(each.name, case.name, drawn, threads, **asdict(outcome), limit=limit)
            print(progress_line(timing), flush=True)
            yield timing


def _figures(options: Options, track: Track) -> Iterator[Figure]:
    for comparison in _comparisons(options):
        yield variants.measure(comparison, track)
    track.close()  # the workers hold on to their memory
    if drawn := _chosen(options, "choices", choices.layers(options.seed, options.draws)):
        yield from choices.measure(drawn, options.target)
    if "ops" in options.parts:
        yield from ops.measure(partial(_wanted, options), options.target, options.rounds)
    if "overheads" in options.parts:
        yield from overheads.measure(options.target)
    for case in _chosen(options, "pytorch", pytorch.CASES):
        yield from pytorch.measure(case, options.target)
    for run in (run for run in runs.RUNS if "runs" in options.parts and _wanted(options, run.name)):
        yield runs.measure(run, options.target)
    if "threads" in options.parts:
        yield from teams.measure(options.target)
    for network in _chosen(options, "scaling", scaling.GOALS):
        yield from scaling.measure(network, options.target)
    for model in _chosen(options, "memory", memory.GOALS):
        yield memory.measure(model, options.target)


def _measure(options: Options) -> Results:
    print(
        f"Seed {options.seed}. Speed-up, share of the limit, threads, case and milliseconds:",
        flush=True,
    )
    with Track(options.target, options.rounds) as track:
        timings, figures = list(_timings(options, track)), list(_figures(options, track))
    machine = f"{platform.machine()}, {os.cpu_count()} cores"
    return Results(machine, find_target(options.target).name, options.seed, timings, figures)


def _prepare(options: Options) -> None:
    cases = [case for _, case in _cases(options)]
    cases += [entry.case for each in _comparisons(options) for heat in each.heats for entry in heat]
    for case in dict.fromkeys(cases):
        print(f"Preparing {case.name}", flush=True)
        warm_caches(case, options.target)
    if "ops" in options.parts:
        ops.prepare(partial(_wanted, options), options.target)


def main() -> int | str:
    options = _options()
    if options.prepare:
        _prepare(options)
        return 0
    results = Results.load(options.join) if options.join else _measure(options)
    if not results.timings and not results.figures:
        return "No case matches those options."
    options.output.parent.mkdir(parents=True, exist_ok=True)
    results.save(Path(f"{options.output}.json"))
    Path(f"{options.output}.md").write_text(markdown(results))
    print(f"\n{markdown(results, cases=False)}\nWrote {options.output}.json and .md")
    if options.chart:
        from .chart import draw_chart  # matplotlib is slow to import

        if not results.standings():
            return "There is nothing to chart: no case was timed against a peer."
        draw_chart(results, options.chart)
    return int(any(timing.faults for timing in results.timings))


if __name__ == "__main__":
    sys.exit(main())
