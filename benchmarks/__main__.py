"""The command line."""

import argparse
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random, randrange

from .case import OURS, BenchmarkClass, Case, Settings
from .classes import CLASSES
from .race import ANSWERS, Entry, Track, warm_caches
from .report import markdown, progress_line
from .results import Results, Timing


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Races convgen's peers.")
    parts = [*CLASSES]
    add = parser.add_argument
    add("--class", dest="parts", nargs="+", choices=parts, default=parts, help="default: all")
    add("--case", nargs="+", default=[""], metavar="TEXT", help="cases whose name holds a TEXT")
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    add("--target", default="native", help="with avx2, the peers that allow it keep to AVX2")
    add("--seed", type=int, default=randrange(10_000), help="of the drawn cases; default: fresh")
    add("--draws", type=int, default=4, metavar="N", help="random cases of each class")
    add("--only", nargs="+", metavar="CONTENDER", help="such as convgen, or convgen ncnn")
    add("--rounds", type=int, default=3, metavar="N")
    add("--prepare", action="store_true", help="only compile, and work out the right answers")
    add("--output", type=Path, default=ANSWERS.parent / "speed", help="writes .json and .md")
    add("--join", nargs="+", type=Path, metavar="JSON", help="report earlier runs, time nothing")
    return parser.parse_args()


def _cases(options: argparse.Namespace) -> Iterator[tuple[BenchmarkClass, Case]]:
    for each in (CLASSES[name] for name in options.parts if name in CLASSES):
        rng = Random(f"{each.name} {options.seed}")
        for case in (*each.listed, *(each.draw(rng) for _ in range(options.draws))):
            label = case.name + " (drawn)" * (case not in each.listed)
            if any(text in label for text in options.case):
                yield each, case


def _measure(options: argparse.Namespace) -> Results:
    machine = f"{platform.machine()}, {os.cpu_count()} cores"
    results = Results(machine, options.target, options.seed)
    print(f"Seed {options.seed}. Speed-up, threads, case and milliseconds:", flush=True)
    with Track(options.target, options.rounds) as track:
        for each, case in _cases(options):
            names = [name for name in (OURS, *case.peers) if name in (options.only or [name])]
            rivals = each.goals[0].peers if len(each.goals) == 1 else ()
            for threads in (n for n in options.threads if n <= (each.most_threads or n)):
                settings = Settings(options.target, threads)
                outcome = track.race({name: Entry(name, case, settings) for name in names}, rivals)
                drawn = case not in each.listed
                timing = Timing(
                    each.name, case.name, drawn, threads, outcome.seconds, outcome.faults
                )
                results.timings.append(timing)
                print(progress_line(timing), flush=True)
    return results


def main() -> int:
    options = _options()
    if options.prepare:
        for _, case in _cases(options):
            warm_caches(case, options.target)
        return 0
    results = Results.load(options.join) if options.join else _measure(options)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    results.save(Path(f"{options.output}.json"))
    Path(f"{options.output}.md").write_text(markdown(results))
    print(f"\n{markdown(results, cases=False)}\nWrote {options.output}.json and .md")
    return any(timing.faults for timing in results.timings)


if __name__ == "__main__":
    sys.exit(main())
