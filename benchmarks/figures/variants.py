"""convgen against itself: what a named extent or a layout costs, and what threads gain."""

from dataclasses import dataclass, replace

from ..case import OURS, Settings
from ..classes.convolutions import single
from ..classes.networks import compact
from ..model import Conv, Model
from ..race import Entry, Track
from ..results import Figure

_COMPUTE_BOUND = (
    single(64, 180, 320, Conv(64, 3)),
    single(128, 28, 28, Conv(128, 3)),
    single(48, 64, 64, Conv(64, 5)),
    single(64, 112, 112, Conv(128, 3, stride=2)),
    compact((180, 320), depth=4),
)
_LARGE_MAPS = (
    single(64, 180, 320, Conv(64, 3)),
    single(32, 360, 640, Conv(9, 3)),
    single(3, 427, 640, Conv(2, 7, stride=2)),
    single(96, 112, 112, Conv(96, 3, groups=96)),
    compact((180, 320), depth=4),
)


@dataclass(frozen=True)
class Comparison:
    """In each heat, the time of the first entry over that of the fastest of the others."""

    name: str
    goal: float
    heats: list[list[Entry]]
    at_least: bool = False


def comparisons(target: str) -> list[Comparison]:
    def entries(*models: Model, threads: int = 1) -> list[Entry]:
        return [Entry(OURS, model, Settings(target, threads)) for model in models]

    return [
        Comparison(
            "Time with named extents over numbers",
            1.1,
            [entries(replace(model, named_extents=True), model) for model in _LARGE_MAPS],
        ),
        Comparison(
            "Time on one thread over two",
            1.8,
            [entries(model) + entries(model, threads=2) for model in _COMPUTE_BOUND],
            at_least=True,
        ),
        Comparison(
            "Time in NCHW over NHWC",
            1.15,
            [entries(replace(model, layout="NCHW"), model) for model in _COMPUTE_BOUND],
        ),
    ]


def measure(comparison: Comparison, track: Track) -> Figure:
    """The figure is that of the worst heat."""
    ratios = {}
    for heat in comparison.heats:
        outcome = track.race({str(lane): entry for lane, entry in enumerate(heat)})
        name = heat[0].case.name
        if outcome.faults:
            raise RuntimeError(f"{comparison.name}, {name}: {outcome.faults}")
        first, *others = outcome.seconds.values()
        ratios[name] = first / min(others)
        print(f"{ratios[name]:6.2f}x {comparison.name}: {name}", flush=True)
    return Figure.worst_of(comparison.name, ratios, comparison.goal, comparison.at_least)
