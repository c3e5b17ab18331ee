"""A filter's weights by name, or as a list for each axis. Each is the product of such lists."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ..runtime import axes
from . import fields as f
from . import limits

_RADIUS_IN_SIGMAS = 4  # as in SciPy
_ANY_SIDES = f.per_axis(f.integer(1, max(limits.FILTER_SIDES.values()))).schema
_TAPS = f.array_of(f.NUMBER.schema) | {"maxItems": max(limits.FILTER_SIDES.values())}


@dataclass(frozen=True)
class Factors:
    kind: str  # as the spec names it
    lists: tuple[tuple[float, ...], ...]  # for each axis

    @property
    def shape(self) -> f.Sides:
        return tuple(map(len, self.lists))


def _sides(value: Any, rank: int) -> f.Sides:
    return tuple(f.per_axis(f.integer(1, limits.FILTER_SIDES[rank])).parse_for(value, rank))


def _bell(value: Any, most_taps: int) -> list[float]:
    sigma = f.NUMBER.parse(value)
    limit = (most_taps // 2 + 0.5) / _RADIUS_IN_SIGMAS
    if not 0 <= sigma < limit:
        raise ValueError(
            f"sigma must be from 0 to under {limit}, where the kernel passes "
            f"{most_taps:,} taps, not {f.shown(value)}"
        )
    radius = int(_RADIUS_IN_SIGMAS * sigma + 0.5)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2) if radius else np.ones(1)
    return list((bell / bell.sum()).tolist())


def _gaussian(value: Any, rank: int) -> list[list[float]]:
    sigmas = f.for_each_axis(value, rank, "sigma")
    return [_bell(sigma, limits.FILTER_SIDES[rank]) for sigma in sigmas]


def _box(value: Any, rank: int) -> list[list[float]]:
    return [[1 / side] * side for side in _sides(value, rank)]


def _separable(value: Any, rank: int) -> list[list[float]]:
    if not isinstance(value, list) or [type(taps) for taps in value] != [list] * rank:
        example = [[1, 2, 1]] * (rank - 1) + [[-1, 0, 1]]
        raise ValueError(
            f"expected a list of weights for the {axes.listed(rank)}, as in {example}, "
            f"not {f.shown(value)}"
        )
    for taps in value:
        if not 1 <= len(taps) <= (most := limits.FILTER_SIDES[rank]):
            raise ValueError(f"an axis takes 1 to {most:,} weights, not {len(taps):,}")
    return [[f.NUMBER.parse(weight) for weight in taps] for taps in value]


_KINDS = {
    "gaussian": f.RankedKind(
        _gaussian, f.any_of(f.NUMBER.schema, f.array_of(f.NUMBER.schema) | {"maxItems": 3})
    ),
    "box": f.RankedKind(_box, _ANY_SIDES),
    "separable": f.RankedKind(_separable, f.array_of(_TAPS) | {"maxItems": 3}),
}
_KIND = f.choice(*_KINDS)
_FORMS = "{gaussian: sigma}, {box: size} or {separable: [[...], [...]]}"


def _filter_weight(value: Any, rank: int) -> Any:
    if isinstance(value, str) and value.lower() in _KINDS:
        raise ValueError(f"{value} needs its numbers; write {_FORMS}")
    if not isinstance(value, dict):
        return f.WEIGHT_SOURCE.parse(value)
    if len(value) != 1:
        raise ValueError(f"expected numbers, or one of {_FORMS}, not {f.shown(value)}")
    [(word, argument)] = value.items()
    kind = _KIND.parse(word)
    return Factors(kind, tuple(map(tuple, _KINDS[kind].parse_for(argument, rank))))


_BY_NAME = {
    "type": "object",
    "propertyNames": _KIND.schema,
    "properties": {name: kind.schema for name, kind in _KINDS.items()},
    "minProperties": 1,
    "maxProperties": 1,
}

FilterSize = Annotated[f.Sides, f.RankedKind(_sides, _ANY_SIDES)]
FilterWeight = Annotated[
    Any, f.RankedKind(_filter_weight, f.any_of(f.WEIGHT_SOURCE.schema, _BY_NAME))
]
