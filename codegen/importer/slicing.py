"""Translates the nodes that take a part of an image: Slice, Split and Gather."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..runtime.axes import NAMES, listed, name_of
from .layouts import channel_map, letters_of, mapped, without_axes
from .likeness import step_of_size
from .node import Node, checked_axes
from .sizes import Positive, Shape, Size, maximum, minimum, plain
from .steps import Step, Tensor, UnsupportedError, View

OPEN_END = 2**31 - 1  # from here on, an index is how exporters say "to the end"
_CUT = "what it cuts off"


def slice_(node: Node) -> Tensor:
    starts, ends = (np.ravel(node.formula(*at)).tolist() for at in ((1, "starts"), (2, "ends")))
    axes = checked_axes(node.constant(3, "axes", range(len(starts))), len(node.shape()))
    steps = np.ravel(node.constant(4, default=[1] * len(starts))).tolist()
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise UnsupportedError("it needs a start, an end and a step other than 0 for each axis")
    view = node.view()
    for axis, *part in zip(axes, starts, ends, steps, strict=True):
        view = _part(node, view, axis, *part)
    return node.result(view)


def split(node: Node) -> list[Tensor]:
    view, count = node.view(), len(node.onnx.outputs)
    (axis,) = checked_axes(node.attribute("axis"), len(view.axes))
    node.unaffected_by("num_outputs")  # ONNX's inference has compared it with the outputs
    if (lengths := node.constant(1, "split")) is None:
        size = node.fixed("the axis that it splits", view.shape[axis])
        bounds = [-(-size // count) * index for index in range(count + 1)]
    else:
        bounds = list(accumulate(np.ravel(lengths).tolist(), initial=0))
        node.require_zero(bounds[-1] - view.shape[axis], "its parts don't add up to the axis")
    parts = (_part(node, view, axis, start, end, 1) for start, end in pairwise(bounds))
    return [node.result(part, index) for index, part in enumerate(parts)]


def gather(node: Node) -> Tensor:
    view, indices = node.view(), np.asarray(node.constant(1))
    (axis,) = checked_axes(node.attribute("axis"), len(view.axes))
    letters, size = letters_of(view), view.shape[axis]
    if size == 1 and not indices.ndim and indices in (0, -1):
        return node.result(without_axes(view, [axis]))
    if letters[axis] != "C":
        raise UnsupportedError("only channels can be gathered")
    if not ((-size <= indices) & (indices < size)).all():
        raise UnsupportedError(f"an index is outside the {size} channels")
    letters = (*letters[:axis], *"C" * indices.ndim, *letters[axis + 1 :])
    return node.result(mapped(view.step, letters, channel_map(view).take(indices, axis)))


def _part(node: Node, view: View, axis: int, start: Size, end: Size, step: int) -> View:
    size = view.shape[axis]
    first, stop = _index(node, start, size, step), _index(node, end, size, step)
    if first is None:
        first = node.fixed(_CUT, maximum(position(start, size), 0) if step == 1 else start)
    letters = letters_of(view)
    is_spatial = letters[axis] in list(view.step.letters)
    is_crop = stop is None and step == 1 and first >= 0 and is_spatial
    if stop is None:
        stop = OPEN_END if is_crop else node.fixed(_CUT, end)
    if step < 0 and isinstance(size, int):
        first = max(first, -size)  # ONNX starts at the first element, where Python takes none
    part = slice(first, None if stop * step // abs(step) >= OPEN_END else stop, step)
    channels, image = channel_map(view), view.step
    if letters[axis] == "C":
        return mapped(image, letters, channels[(slice(None),) * axis + (part,)])
    if is_crop:
        image = _cropped_along(node, image, letters[axis], part, position(end, size) - first)
        return mapped(image, letters, channels)
    if is_spatial:
        return mapped(sliced(image, {letters[axis]: part}), letters, channels)
    if _count(part, size) != size or step != 1:
        raise UnsupportedError(f"only channels, and the {listed(image.rank)}, can be sliced")
    return view


def _index(node: Node, index: Size, size: Size, step: int) -> int | None:
    """As a number that means the same at every size, counted from either end."""
    if (number := node.sizes.always(index)) is not None or step != 1:
        return number
    if (dropped := node.sizes.always(maximum(size - position(index, size), 0))) is None:
        return None
    return -int(dropped) or OPEN_END


def position(index: Size, size: Size) -> Size:
    """Where a Slice's index points, which may be outside the tensor."""
    if isinstance(plain(index), int) and abs(index) >= OPEN_END:
        return size if index > 0 else 0
    return index + size * Positive(-index)


def sliced(step: Step, parts: dict[str, slice]) -> Step:
    """`parts` is by the axes' letters."""
    size, fields = dict(zip(step.letters, step.size, strict=True)), {}
    for letter, part in parts.items():
        count = _count(part, size[letter])
        if isinstance(count, int) and count < 1:
            raise UnsupportedError("its result is empty")
        if count != size[letter] or part.step != 1:
            size[letter], fields[name_of(letter, step.letters)] = count, part
    if not fields:
        return step
    if step.op == "slice" and step.fields and not step.fields.keys() & {"channels", *fields}:
        step, fields = step.sources[0], step.fields | fields
    return step.then("slice", fields, size.values())


def _count(part: slice, size: Size) -> Size:
    """Wherever it is positive."""
    if isinstance(size, int):
        return len(range(size)[part])
    start, stop, step = part.start, part.stop, abs(part.step)
    if part.step < 0:  # forwards in the mirrored axis
        start, stop = -1 - start, None if stop is None else -1 - stop
    first = start if start >= 0 else maximum(position(start, size), 0)
    end = size if stop is None else size + stop if stop < 0 else minimum(size, stop)
    return plain((end - first + step - 1) // step)


def _cropped_along(node: Node, step: Step, letter: str, rest: slice, length: Size) -> Step:
    """The start of `rest`, which runs to the end of the axis."""
    axis, size = step.letters.index(letter), list(step.size)
    size[axis] = length
    if step.is_open and step.op == "slice" and step.size[axis] == step.sources[0].size[axis]:
        step = step.sources[0]
    return cropped(node, sliced(step, {letter: rest}), tuple(size))


def cropped(node: Node, source: Step, size: Shape) -> Step:
    """From the start of each axis. Exporters crop one axis at a time."""
    step, earlier = source.then("slice", {}, size), node.earlier_steps()
    step.is_open = True

    def settle() -> None:
        step.like = step_of_size(step.size, earlier, node.sizes)
        if not step.like:
            cuts: list[Any] = [
                node.fixed(_CUT, a - b) for a, b in zip(source.size, size, strict=True)
            ]
            if min(cuts) < 0:
                raise UnsupportedError("it ends beyond the image at some sizes")
            parts = (slice(0, -cut or None, 1) for cut in cuts)
            step.fields = dict(zip(NAMES[step.rank], parts, strict=True))

    node.later(settle, step)
    return step
