"""A spec's inputs as tensors, with the sizes that each call gives as symbols."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, SupportsIndex

from ..c_text import c_identifiers
from ..expression import Integer, symbol
from ..runtime import axes
from ..spec import Spec, models
from ..spec.origin import Origin, suggestion
from .nodes import Argument, Port, Tensor
from .requirements import Requirement

Declared = int | str | None  # a number, a name, or a free size
# Values by name, or the first input's whole shape, or every input's.
Shape = Mapping[str, int] | Sequence[int] | Sequence[Sequence[int]]


@dataclass
class Inputs:
    ports: list[Port] = field(default_factory=list)
    arguments: list[Argument] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    batch: Integer = 1
    _named: dict[str, Integer] = field(default_factory=dict)

    def add(self, name: str, given: models.Input, shape: Sequence[Declared], at: Origin) -> None:
        sizes = dict(zip(given.layout, shape, strict=True))
        if not self.ports:
            self.batch = self._extent(name, "N", given, sizes.get("N", 1))
        elif "N" in sizes:
            self._share_batch(sizes["N"], at)
        extents = tuple(
            self._extent(name, axis, given, sizes[axis]) for axis in axes.LETTERS[given.rank]
        )
        names = axes.NAMES[given.rank]
        whose = f" of {name}" if self.ports else ""
        for axis, extent, multiple in zip(names, extents, given.multiple_of, strict=True):
            message = f"the {axis}{whose} must be a multiple of {multiple}"
            if isinstance(extent, int) and extent % multiple:
                raise at.error("multiple_of", f"{message}, not {extent}")
            self.requirements.append(Requirement(extent % multiple, "==", 0, message))
        for axis, extent, least in zip(names, extents, given.at_least, strict=True):
            message = f"the {axis}{whose} must be at least {least}"
            if isinstance(extent, int) and extent < least:
                raise at.error("at_least", f"{message}, not {extent}")
            if least > 1:
                self.requirements.append(Requirement(extent, ">=", least, message))
        channels = sizes.get("C", 1)
        assert isinstance(channels, int)
        tensor = Tensor(name, given.dtype, channels, extents, quantize=given.quantize)
        self.ports.append(Port(tensor, given.layout, tuple(shape), given.range))

    def _extent(self, input_name: str, axis: str, given: models.Input, size: Declared) -> Integer:
        """The first input's sizes are all arguments. Another's are only if nothing fixes them."""
        fixed = self._named.get(size) if isinstance(size, str) else size
        if self.ports and fixed is not None:
            return fixed
        name = axes.name_of(axis, given.layout)
        if self.ports:
            wanted = [*(each.name for each in self.arguments), f"{name}_of_{input_name}"]
            name = c_identifiers(wanted)[-1]
        self.arguments.append(Argument(name, len(self.ports), axis))
        argument, smallest = symbol(name), int(axis != "N")
        if fixed is None:
            message = f"the {name} must be at least {smallest}"
            self.requirements.append(Requirement(argument, ">=", smallest, message))
            return self._named.setdefault(size, argument) if isinstance(size, str) else argument
        message = f"the {name} must be {fixed}"
        if isinstance(size, str):
            message = f"the {fixed} and the {name} must be equal, as both are named {size}"
        self.requirements.append(Requirement(argument, "==", fixed, message))
        return fixed

    def _share_batch(self, size: Declared, at: Origin) -> None:
        first = self.ports[0]
        if "N" not in first.layout:
            raise at.error("layout", f"has a batch, and {first.name} has none; put this one first")
        if isinstance(size, int) and size != self.batch:
            raise at.error(
                "shape",
                f"the batch must be {first.name}'s, {first.shape[0]}; an input with no batch axis "
                "serves every image",
            )
        if isinstance(size, str):
            self._named.setdefault(size, self.batch)


def resolve_inputs(spec: Spec, shape: Shape | None) -> Inputs:
    inputs = Inputs()
    for name, sizes in _shapes(spec, shape).items():
        given, at = spec.inputs[name], spec.input_origin(name)
        for axis, size in zip(given.layout, sizes, strict=True):
            if isinstance(size, int) and size < (0 if axis == "N" else 1):
                message = f"{axis} can't be {size}; a batch starts at 0, other sizes at 1"
                raise at.error("shape", message)
        inputs.add(name, given, sizes, at)
    return inputs


def extent_names(spec: Spec) -> set[str]:
    """A free size has no name of its own, so its axis' letter stands for it."""
    return {
        size or axis
        for given in spec.inputs.values()
        for axis, size in zip(given.layout, given.shape, strict=True)
        if not isinstance(size, int)
    }


def shape_text(shape: Sequence[Declared], layout: str) -> str:
    sizes = ", ".join("any" if size is None else str(size) for size in shape)
    return f"[{sizes}] ({layout})"


def _shapes(spec: Spec, shape: Shape | None) -> dict[str, Sequence[Declared]]:
    at = spec.input_origin(next(iter(spec.inputs))).at("shape")
    values: dict[str, int] = {}
    whole: dict[str, Sequence[Declared]] = {}
    if isinstance(shape, Mapping):
        known = sorted(extent_names(spec))
        for name, size in shape.items():
            if name not in known:
                remedy = suggestion(name, known) if known else "its sizes are all numbers"
                raise at.error("", f"has no extent named {name}; {remedy}")
            values[name] = _whole(size, at)
    elif shape is not None:
        shapes: Any = shape if len(shape) and isinstance(shape[0], list | tuple) else [shape]
        if len(shapes) > len(spec.inputs):
            raise at.error("", f"there are {len(shapes)} shapes for {len(spec.inputs)} inputs")
        for name, sizes in zip(spec.inputs, shapes, strict=False):
            whole[name] = _fitted(spec.inputs[name], sizes, values, spec.input_origin(name))
    return {
        name: whole.get(name)
        or [
            size if isinstance(size, int) else values.get(size or axis, size)
            for axis, size in zip(given.layout, given.shape, strict=True)
        ]
        for name, given in spec.inputs.items()
    }


def _fitted(
    given: models.Input, shape: Sequence[int], values: dict[str, int], origin: Origin
) -> list[int]:
    """Adds the names that `shape` gives values to."""
    at = origin.at("shape")
    sizes = [_whole(size, at) for size in shape]
    if len(sizes) != len(given.shape) or any(
        size != (values.setdefault(wanted, size) if isinstance(wanted, str) else wanted)
        for wanted, size in zip(given.shape, sizes, strict=True)
        if wanted is not None
    ):
        wanted = shape_text(given.shape, given.layout)
        raise at.error("", f"the shape {sizes} does not fit {wanted}")
    return sizes


def _whole(size: SupportsIndex, origin: Origin) -> int:
    """As Python's own int, which is how later stages tell a size from a name."""
    try:
        return operator.index(size)
    except TypeError:
        raise origin.error("", f"`shape` must give whole numbers, not {size!r}") from None
