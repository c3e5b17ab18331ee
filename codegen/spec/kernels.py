"""A filter's weights by name, or as a list for each axis. Each is a column times a row."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from . import fields as f
from . import limits

_RADIUS_IN_SIGMAS = 4  # as in SciPy
_SIDE = f.per_axis(f.integer(1, limits.FILTER_SIDE))
_TAPS = f.array_of(f.NUMBER.schema) | {"maxItems": limits.FILTER_SIDE}


@dataclass(frozen=True)
class Factors:
    kind: str  # as the spec names it
    column: tuple[float, ...]
    row: tuple[float, ...]

    @property
    def shape(self) -> f.Pair:
        return len(self.column), len(self.row)


def _bell(value: Any) -> list[float]:
    sigma = f.NUMBER.parse(value)
    limit = (limits.FILTER_SIDE // 2 + 0.5) / _RADIUS_IN_SIGMAS
    if not 0 <= sigma < limit:
        raise ValueError(
            f"sigma must be from 0 to under {limit}, where the kernel passes "
            f"{limits.FILTER_SIDE:,} taps, not {f.shown(value)}"
        )
    radius = int(_RADIUS_IN_SIGMAS * sigma + 0.5)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2) if radius else np.ones(1)
    return list((bell / bell.sum()).tolist())


def _gaussian(value: Any) -> list[list[float]]:
    sigmas = value if isinstance(value, list) else [value]
    if len(sigmas) not in (1, 2):
        raise ValueError(f"expected one sigma or [down, across], not {f.shown(value)}")
    return [_bell(sigmas[0]), _bell(sigmas[-1])]


def _box(value: Any) -> list[list[float]]:
    return [[1 / side] * side for side in _SIDE.parse(value)]


def _separable(value: Any) -> list[list[float]]:
    if not isinstance(value, list) or [type(taps) for taps in value] != [list, list]:
        raise ValueError(
            "expected the weights down and then those across, as in [[1, 2, 1], [-1, 0, 1]], "
            f"not {f.shown(value)}"
        )
    for taps in value:
        if not 1 <= len(taps) <= limits.FILTER_SIDE:
            raise ValueError(
                f"an axis takes 1 to {limits.FILTER_SIDE:,} weights, not {len(taps):,}"
            )
    return [[f.NUMBER.parse(weight) for weight in taps] for taps in value]


_KINDS = {
    "gaussian": f.Kind(
        _gaussian, f.any_of(f.NUMBER.schema, f.array_of(f.NUMBER.schema) | {"maxItems": 2})
    ),
    "box": f.Kind(_box, _SIDE.schema),
    "separable": f.Kind(_separable, f.array_of(_TAPS, 2)),
}
_KIND = f.choice(*_KINDS)
_FORMS = "{gaussian: sigma}, {box: size} or {separable: [[...], [...]]}"


def _filter_weight(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in _KINDS:
        raise ValueError(f"{value} needs its numbers; write {_FORMS}")
    if not isinstance(value, dict):
        return f.WEIGHT_SOURCE.parse(value)
    if len(value) != 1:
        raise ValueError(f"expected numbers, or one of {_FORMS}, not {f.shown(value)}")
    [(word, argument)] = value.items()
    kind = _KIND.parse(word)
    column, row = _KINDS[kind].parse(argument)
    return Factors(kind, tuple(column), tuple(row))


_BY_NAME = {
    "type": "object",
    "propertyNames": _KIND.schema,
    "properties": {name: kind.schema for name, kind in _KINDS.items()},
    "minProperties": 1,
    "maxProperties": 1,
}

FilterSize = Annotated[f.Pair, _SIDE]
FilterWeight = Annotated[Any, f.Kind(_filter_weight, f.any_of(f.WEIGHT_SOURCE.schema, _BY_NAME))]
