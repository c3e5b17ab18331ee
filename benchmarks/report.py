"""Results as Markdown."""

from collections.abc import Iterable

from .case import OURS
from .classes import CLASSES
from .results import Results, Timing


def markdown(results: Results, cases: bool = True) -> str:
    standings = [
        [
            standing.class_name,
            standing.goal.against,
            standing.threads,
            len(standing.speedups),
            f"{standing.mean:.2f}x",
            f"{min(standing.speedups):.2f}x",
            f"{standing.goal.mean:g}x, {standing.goal.worst:g}x",
            _verdict(standing.met),
        ]
        for standing in results.standings()
    ]
    figures = [
        [
            figure.name,
            f"{figure.value:.3g}{figure.unit}",
            f"at {'least' if figure.at_least else 'most'} {figure.goal:g}{figure.unit}",
            _verdict(figure.met),
            figure.detail,
        ]
        for figure in results.figures
    ]
    timings = [
        [each.class_name, _case(each), each.threads, _times(each), _speedups(each), _share(each)]
        for each in results.timings
    ]
    heads = ["Class", "Case", "Threads", "ms (error)", "Speed-up", "Of its limit"]
    parts = [
        f"{results.machine}; target `{results.target}`; seed {results.seed}.",
        _table(["Class", "Against", "Threads", "Cases", "Mean", "Worst", "Goal", "Met"], standings),
        _table(["Figure", "Measured", "Goal", "Met", "Detail"], figures),
        _table(heads, timings if cases else []),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def progress_line(timing: Timing) -> str:
    start = f"{_speedups(timing):>7} {_share(timing):>4} t{timing.threads}"
    return f"{start} {_case(timing):<58} {_times(timing)}"


def _share(timing: Timing) -> str:
    return f"{timing.share_of_limit:.0%}" if timing.share_of_limit else ""


def _verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def _case(timing: Timing) -> str:
    return timing.case + " (drawn)" * timing.drawn


def _times(timing: Timing) -> str:
    order = sorted(timing.seconds, key=lambda name: (name != OURS, timing.seconds[name]))
    errors = {name: f" ({error:.0e})" for name, error in timing.errors.items()}
    times = [f"{name} {timing.seconds[name] * 1e3:.4g}{errors.get(name, '')}" for name in order]
    faults = [f"{name} FAILED ({' '.join(text.split())})" for name, text in timing.faults.items()]
    return ", ".join(times + faults)


def _speedups(timing: Timing) -> str:
    speedups = (timing.speedup(goal) for goal in CLASSES[timing.class_name].goals)
    return ", ".join(f"{speedup:.2f}x" for speedup in speedups if speedup)


def _table(heads: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(heads), *lines[1:]]) if lines[1:] else ""
