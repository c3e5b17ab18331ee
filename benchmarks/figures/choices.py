"""How near `auto` comes to the best core and tile that can be forced, on random layers."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from random import Random
from typing import Any
from unittest.mock import patch

import convgen
from convgen.bench.library import Library, aligned_bytes
from convgen.plan import conv
from convgen.plan.conv import direct, winograd_choice

from ..classes.convolutions import BOUND, DENSE, NARROW, SMALL_DENSE
from ..model import Model
from ..race import best_seconds
from ..results import Figure
from .from_c import weights_struct

_GOAL = 1.05
_TRIED = 3  # of each core's tiles, and of Winograd's sizes, in the order of their estimates
_HOPELESS = 1.6  # times the best estimate
_ROUNDS = 4


def layers(seed: int, draws: int) -> list[Model]:
    rng = Random(f"choices {seed}")
    return [each.draw(rng) for each in (DENSE, SMALL_DENSE, NARROW, BOUND) for _ in range(draws)]


def measure(models: list[Model], target: str) -> Iterator[Figure]:
    ratios = {model.name: _auto_over_best(model, target) for model in models}
    worst = max(ratios, key=ratios.__getitem__)
    name = "Time of `auto` over the best forced core and tile"
    yield Figure(f"{name}, mean", statistics.geometric_mean(ratios.values()), "x", _GOAL)
    yield Figure(f"{name}, worst", ratios[worst], "x", _GOAL, detail=worst)


def _auto_over_best(model: Model, target: str) -> float:
    calls = dict(_forced_calls(model, target))
    seconds = best_seconds(calls.values(), _ROUNDS)
    print(f"{seconds[0] / min(seconds):6.2f}x {model.name}", flush=True)
    for title, own in zip(calls, seconds, strict=True):
        print(f"{own * 1e3:16.4g} ms {title}", flush=True)
    return seconds[0] / min(seconds)


def _forced_calls(model: Model, target: str) -> Iterator[tuple[str, Callable[[], int]]]:
    """The first is `auto`'s."""
    struct, x = weights_struct(model), model.input()
    seen: list[dict[str, str]] = []
    for rank in range(4 * _TRIED):
        with patch.object(conv, "_choose", partial(_ranked, conv._choose, rank)):
            sources = convgen.generate(model.spec(), target)
            stages = convgen.explain(model.spec(), target)["stages"]
        if sources in seen:
            continue
        seen.append(sources)
        library = Library("benchmark", sources)
        buffers = [aligned_bytes(size) for size in library.buffer_bytes([x], 1)]
        estimates = (each for stage in stages for each in stage.get("estimates", [])[:1])
        cycles = sum(each["cycles_per_pixel"] for each in estimates)
        title = f"{rank}. {stages[0]['core']}, {stages[0]['tile']}; {cycles:.0f} cycles estimated"
        yield title, library.caller(struct, [x], buffers, 1)


def _ranked(choose: Callable[..., Any], rank: int, layer: Any, algorithm: str) -> Any:
    if not (chosen := choose(layer, algorithm)):
        return None
    others = (core for core in _cores(layer) if core.cycles < _HOPELESS * chosen.cycles)
    core = [chosen, *others, *[chosen] * rank][rank]
    return replace(core, rivals=((core.method, core.cycles),))


@cache
def _cores(layer: Any) -> list[Any]:
    cores: list[Any] = []
    if conv._winograd(layer, "auto"):
        for key in (lambda c: (c.down, c.across), lambda c: c.tile):
            cores += islice(_winograds(layer, key), _TRIED)
    cores += islice(_directs(layer, direct.over_pixels, "pixel_tiles"), _TRIED)
    if not layer.conv.skips_taps:
        cores += islice(_directs(layer, direct.over_filters, "filter_tiles"), _TRIED)
        with patch.object(direct, "spanning", return_value=[]):
            cores.append(direct.over_filters(layer))
        cores += filter(None, (conv.over_channels(layer), conv.over_planes(layer)))
    return sorted(dict.fromkeys(cores), key=lambda core: core.cycles)


def _winograds(layer: Any, key: Callable[[Any], object]) -> Iterator[Any]:
    best = {key(choice): choice for choice in reversed(winograd_choice.ranked(layer))}
    for choice in sorted(best.values(), key=lambda choice: choice.cycles):
        yield conv.winograd(layer, choice)


def _directs(layer: Any, plan: Callable[[Any], Any], lister: str) -> Iterator[Any]:
    tiles = set(getattr(direct, lister)(layer))
    while tiles:
        with patch.object(direct, lister, return_value=sorted(tiles, key=repr)):
            core = plan(layer)
        if not core:
            return
        tiles.remove(replace(core.tile, listed=False, spanned=1))
        yield core
