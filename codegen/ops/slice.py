"""slice: some of the channels, and a stretch of each axis."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import ValidationInfo, model_validator

from ..expression import Integer, ceil_div, greatest, least, symbol
from ..graph.nodes import Node, Tensor
from ..graph.requirements import Requirement
from ..graph.resolving import Site
from ..plan.move.copy import SIZE, Copy, Picking
from ..runtime import axes
from ..spec import fields as f
from ..spec import limits
from .quantized import Moving

# Exporters write the largest integer for "to the end".
_BOUND = f.integer(-(2**63), 2**63 - 1)
_STEP = f.integer(-limits.FIELD_VALUE)


def _parse(value: Any) -> slice:
    if not isinstance(value, list) or len(value) not in (2, 3):
        raise ValueError(f"expected [start, stop] or [start, stop, step], not {f.shown(value)}")
    start, stop, step = (
        None if part is None else kind.parse(part)
        for part, kind in zip([*value, None], (_BOUND, _BOUND, _STEP), strict=False)
    )
    if step == 0:
        raise ValueError("the step can't be 0")
    return slice(start, stop, step or 1)


_SCHEMA = f.array_of(f.any_of(_BOUND.schema, {"type": "null"})) | {"minItems": 2, "maxItems": 3}
_Range = Annotated[Any, f.Kind(_parse, _SCHEMA)]
_PICK = f.integer(-limits.CHANNELS, limits.CHANNELS)


def _refuse_list_of_channels(value: Any) -> None:
    """Such as [2, 1, 0], which is no range, or [0, 1, 2], which as a range is channel 0 alone."""
    if not isinstance(value, list) or not all(type(part) is int and part >= 0 for part in value):
        return
    if len(value) == 3:
        start, stop, step = value
        is_range = step == 1 or (step > 1 and start + step < stop)
    else:
        is_range = len(value) in (0, 2)
    if not is_range:
        raise ValueError(
            "is [start, stop] or [start, stop, step], not a list of channels; "
            f"for those, write {{pick: {f.shown(value)}}}"
        )


def _parse_channels(value: Any) -> slice | list[int]:
    if not isinstance(value, dict):
        _refuse_list_of_channels(value)
        return _parse(value)
    if list(value) != ["pick"] or not isinstance(value["pick"], list) or not value["pick"]:
        raise ValueError(f"expected channels as in {{pick: [2, 0, 1]}}, not {f.shown(value)}")
    return list(map(_PICK.parse, value["pick"]))


_PICKS = {
    "type": "object",
    "properties": {"pick": f.array_of(_PICK.schema)},
    "required": ["pick"],
    "additionalProperties": False,
}
_Channels = Annotated[Any, f.Kind(_parse_channels, f.any_of(_SCHEMA, _PICKS))]
_ALL = slice(None, None, 1)


class SliceOp(Moving):
    """Takes [start, stop, step] of each axis that is named, as Python does; or crops to a size.

    `channels: {pick: [2, 0, 0]}` takes any channels in any order.
    """

    kinds = ("slice",)
    channels: _Channels = None
    depth: _Range = None
    height: _Range = None
    width: _Range = None
    length: _Range = None
    like: f.OpName | None = None

    @model_validator(mode="after")
    def _says_what_to_take(self, info: ValidationInfo) -> Self:
        rank = info.context or 2
        names = axes.NAMES[rank]
        given = [name for name in (*axes.NAMES[3], "length") if getattr(self, name)]
        if strangers := [name for name in given if name not in (*names, "width")]:
            raise ValueError(f"{axes.KINDS[rank]}s have no {strangers[0]}, but {axes.listed(rank)}")
        if self.width and self.length:
            raise ValueError("`width` and `length` name the same axis; keep one")
        if self.like and given:
            raise ValueError(f"`like` gives the {axes.listed(rank)}; leave `{given[0]}` out")
        if not (self.like or self.channels or given):
            raise ValueError(f"slice needs `channels`, `{'`, `'.join(names)}` or `like`")
        return self

    def ranges(self, rank: int) -> list[slice]:
        """Along each spatial axis."""
        parts = self.depth, self.height, self.width or self.length
        return [part or _ALL for part in parts[-rank:]]

    @classmethod
    def remedy_for(cls, word: str) -> str | None:
        return "write `op: slice`" if word.lower() in ("crop", "split", "chunk") else None

    def resolve(self, site: Site) -> Node:
        source = site.source
        channels = self._channels_of(source, site)
        requirements = []
        if self.like:
            extents, pickings = site.like(self.like).extents, (Picking(),) * source.rank
            for axis, size, wanted in zip(source.axes, source.extents, extents, strict=True):
                message = f"{self.name} can't crop {source.name} to {self.like}'s larger {axis}"
                if isinstance(spare := size - wanted, int) and spare < 0:
                    raise site.origin.error("like", message)
                requirements.append(Requirement(size, ">=", wanted, message))
        else:
            ranges = self.ranges(source.rank)
            pickings, extents = zip(*map(_taken, ranges, source.extents), strict=True)
            for axis, size, count in zip(source.axes, source.extents, extents, strict=True):
                if isinstance(count, int) and count < 1:
                    raise site.origin.error(axis, f"takes nothing of a {axis} of {size}")
        output = Tensor(self.name, source.dtype, len(channels), extents)
        return site.node(
            Copy, output, requirements=tuple(requirements), axes=pickings, channels=channels
        )

    def _channels_of(self, source: Tensor, site: Site) -> Sequence[int]:
        every, which = range(source.channels), f"the {source.channels} channels of {source.name}"
        if not isinstance(self.channels, list):
            if not (taken := every[self.channels or _ALL]):
                raise site.origin.error("channels", f"takes none of {which}")
            return taken
        for channel in self.channels:
            if not -len(every) <= channel < len(every):
                raise site.origin.error("channels", f"{channel} is not among {which}")
        return tuple(every[channel] for channel in self.channels)


def _taken(part: slice, size: Integer) -> tuple[Picking, Integer]:
    """Where it starts, and how many it takes."""
    if isinstance(size, int):
        taken = range(size)[part]
        return Picking(taken.start, part.step), len(taken)
    return Picking(_span(part, symbol(SIZE))[0], part.step), _span(part, size)[1]


def _span(part: slice, size: Integer) -> tuple[Integer, Integer]:
    # Going backwards is going forwards in the mirrored axis, where index i is -1 - i.
    backwards, step = part.step < 0, abs(part.step)
    start, stop = (i if i is None or not backwards else -1 - i for i in (part.start, part.stop))
    first, end = _place(start, 0, size), _place(stop, size, size)
    if start is not None and 0 <= start < limits.TENSOR_ELEMENTS:
        first = start  # a start past the end leaves nothing, which is refused anyway
    return size - 1 - first if backwards else first, ceil_div(end - first, step)


def _place(index: int | None, default: Integer, size: Integer) -> Integer:
    if index is None:
        return default
    if abs(index) >= limits.TENSOR_ELEMENTS:
        return size if index > 0 else 0
    return least(size, index) if index >= 0 else greatest(size + index, 0)
