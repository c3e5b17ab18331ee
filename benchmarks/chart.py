"""One chart of every case's speed-up, class by class."""

from pathlib import Path

from matplotlib.figure import Figure

from .results import Results

_COLOURS = ("#1f6fb2", "#d9822b", "#3c9d5b", "#8a5bb8")
_TICKS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128)


def draw_chart(results: Results, path: Path) -> None:
    standings = results.standings()
    rows = list(dict.fromkeys((standing.class_name, standing.goal) for standing in standings))
    thread_counts = sorted({standing.threads for standing in standings})
    figure = Figure(figsize=(8.5, 1.4 + 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for standing in standings:
        order = thread_counts.index(standing.threads)
        y = rows.index((standing.class_name, standing.goal))
        y_dots = y + 0.3 * (order - (len(thread_counts) - 1) / 2)
        colour = _COLOURS[order % len(_COLOURS)]
        dots = [y_dots] * len(standing.speedups)
        label = f"{standing.threads} thread{'s' * (standing.threads > 1)}"
        axes.plot(standing.speedups, dots, "o", color=colour, alpha=0.45, markersize=4, label=label)
        axes.plot(standing.mean, y_dots, "D", color=colour, markeredgecolor="black", label="mean")
        axes.plot([standing.goal.mean] * 2, [y - 0.35, y + 0.35], "k", label="goal for the mean")

    speedups = [speedup for standing in standings for speedup in standing.speedups]
    axes.axvline(1, color="grey", linestyle=":")
    axes.set_xscale("log", base=2)
    axes.set_xticks(_TICKS, [f"{tick:g}x" for tick in _TICKS])
    axes.set_xlim(min(*speedups, 0.7) / 1.2, max(*speedups, 1) * 1.3)
    axes.set_xlabel("The peer's time over convgen's; each dot is a case")
    axes.set_yticks(range(len(rows)), [f"{name}\nagainst {goal.against}" for name, goal in rows])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    handles, labels = axes.get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=4, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
