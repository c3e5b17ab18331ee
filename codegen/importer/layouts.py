"""What a view's axes mean: which hold channels or a spatial axis, and in which order."""

import math
from collections.abc import Sequence
from itertools import accumulate, chain, product

import numpy as np

from ..runtime.weights import Array
from .sizes import Size, Sizes, plain
from .steps import Factor, Step, UnsupportedError, View, layouts_of

_LARGEST_BLOCK = 32  # beyond it, a view of an image of fixed size is hardly meant as a shuffle


def arranged(step: Step, letters: Sequence[str] = "", channels: Sequence[int] = ()) -> View:
    """`channels` has a count for each axis, where several of them are C."""
    sizes = dict(zip(step.layout, step.shape, strict=True))
    axes = [
        [Factor("C", channels[axis], math.prod(channels[axis + 1 :]))]
        if word == "C" and channels
        else [Factor(letter, sizes[letter]) for letter in word]
        for axis, word in enumerate(letters or step.layout)
    ]
    return View(step, tuple(tuple(f for f in axis if f.size != 1) for axis in axes))


def spelling(view: View) -> tuple[str, ...]:
    """The letters of each axis. One of size 1 has none."""
    words = ("".join(factor.letter for factor in axis) for axis in view.axes)
    return tuple("C" if set(word) == {"C"} else word for word in words)


def fits(view: View, layout: str) -> bool:
    words = spelling(view)
    is_split = any(factor.stride != 1 for factor in chain(*view.axes) if factor.letter != "C")
    return (
        len(words) == len(layout)
        and not is_split
        and all(word in ("", letter) for word, letter in zip(words, layout, strict=True))
    )


def letters_of(view: View) -> tuple[str, ...]:
    """The spelling of a view that keeps channels apart from pixels, and the spatial axes whole.

    An axis of size 1 has the letter that it would have in an image, or else counts as channels.
    """
    for layout in layouts_of(view.step.rank):
        if fits(view, layout):
            return tuple(layout)
    if not is_tidy(view):
        raise misarranged(view)
    return tuple(word or "C" for word in spelling(view))


def is_tidy(view: View) -> bool:
    words = [word for word in spelling(view) if word != "C"]
    letters = "".join(words)
    return "C" not in letters and len(set(letters)) == len(letters)


def misarranged(view: View) -> UnsupportedError:
    return UnsupportedError(f"it can't work on an image that is arranged as {described(view)}")


def described(view: View) -> str:
    return f"[{', '.join('*'.join(word) or '1' for word in spelling(view))}]"


def offsets(factors: Sequence[Factor], strides: dict[str, int]) -> Array:
    """Where each turn of these nested loops is, given the strides of the image's axes."""
    places = np.zeros(1, int)
    for letter, size, stride in factors:
        places = np.add.outer(places, np.arange(size) * int(stride) * strides[letter]).ravel()
    return places


def strides_of(letters: str, sizes: Sequence[int]) -> dict[str, int]:
    """Of axes that nest in this order."""
    return {letter: math.prod(sizes[axis + 1 :]) for axis, letter in enumerate(letters)}


def places_in(step: Step, factors: Sequence[Factor]) -> Array:
    """Where each turn of these loops is in one of the step's images, flattened channel first."""
    return offsets(factors, strides_of(step.layout[1:], step.shape[1:]))


def channel_map(view: View) -> Array:
    """The step's channel at each place of a tidy view. Other axes have size 1 in it."""
    parts = [offsets([f for f in axis if f.letter == "C"], {"C": 1}) for axis in view.axes]
    return np.asarray(sum(np.ix_(*parts)))


def mapped(step: Step, letters: Sequence[str], channels: Array) -> View:
    """The view that has this channel map."""
    return arranged(picked(step, channels), letters, channels.shape)


def picked(step: Step, channels: Array) -> Step:
    """Those channels of a step, in that order."""
    channels = channels.ravel()
    if not channels.size:
        raise UnsupportedError("its result is empty")
    if np.array_equal(channels, np.arange(step.channels)):
        return step
    if step.op == "slice" and step.fields.keys() == {"channels"}:
        return picked(step.sources[0], np.take(step.fields["channels"], channels))
    if step.op == "concat":
        firsts = accumulate((part.channels for part in step.sources), initial=0)
        for part, first in zip(step.sources, firsts, strict=False):
            # A part's size is the whole's only because the concat checks it.
            is_alike = all(other.size == part.size for other in step.sources)
            if is_alike and first <= channels.min() and channels.max() < first + part.channels:
                return picked(part, channels - first)
    return step.then("slice", {"channels": tuple(channels.tolist())}, channels=len(channels))


def as_image(view: View, layout: str, sizes: Sizes) -> Step | None:
    """The step that holds what the view does, if shuffles can bring it into this layout."""
    if len(view.axes) != len(layout):
        return None
    if fits(view, layout):
        return picked(view.step, channel_map(view))
    axes = dict(zip(layout, view.axes, strict=True))
    before = dict(zip(view.step.layout, view.step.shape, strict=True))
    if list(axes["N"]) != [Factor("N", before["N"])][: before["N"] != 1]:
        return None
    # The outermost loops over the spatial axes stay; the others are unshuffled into channels.
    gathered, spread = [], []
    for letter in view.step.letters:
        first = axes[letter][0] if axes[letter] else None
        others = (f for f in chain(*view.axes) if f.letter == letter and f is not first)
        inner = plain(math.prod(factor.size for factor in others))
        stays = first is not None and first.letter == letter and first.stride == inner
        gathered.append(inner if stays else before[letter])
        spread.append(axes[letter][stays:])
    scale = tuple(math.prod(factor.size for factor in side) for side in spread)
    if not all(isinstance(side, int) and side <= _LARGEST_BLOCK for side in (*gathered, *scale)):
        return None
    return _reshuffled(view.step, tuple(gathered), (axes["C"], *spread), sizes)


def _reshuffled(
    step: Step, block: tuple[int, ...], loops: Sequence[Sequence[Factor]], sizes: Sizes
) -> Step:
    """An unshuffle by `block`, an order of channels and a shuffle; modes that need no order win."""
    strides = {
        "crd": strides_of(f"C{step.letters}", (step.channels, *block)),
        "dcr": strides_of(f"{step.letters}C", (*block, step.channels)),
    }
    nests = {"crd": loops, "dcr": (*loops[1:], loops[0])}
    orders = {
        (first, last): offsets(list(chain(*nests[last])), strides[first])
        for first, last in product(strides, nests)
    }
    first, last = min(orders, key=lambda modes: bool((np.diff(orders[modes]) != 1).any()))
    scale = tuple(math.prod(factor.size for factor in side) for side in loops[1:])
    step = picked(unshuffled(step, block, first, sizes), orders[first, last])
    return shuffled(step, scale, last)


def shuffled(step: Step, scale: tuple[int, ...], mode: str) -> Step:
    if max(scale) == 1:
        return step
    size = (side * factor for side, factor in zip(step.size, scale, strict=True))
    fields = {"scale": scale, "mode": mode}
    return step.then("pixel_shuffle", fields, size, step.channels // math.prod(scale))


def unshuffled(step: Step, scale: tuple[int, ...], mode: str, sizes: Sizes) -> Step:
    if max(scale) == 1:
        return step
    size: list[Size] = [side // factor for side, factor in zip(step.size, scale, strict=True)]
    for side, factor, blocks in zip(step.size, scale, size, strict=True):
        sizes.assume_zero(side - blocks * factor)
    fields = {"scale": scale, "mode": mode}
    return step.then("pixel_unshuffle", fields, size, step.channels * math.prod(scale))


def common_letters(views: Sequence[View]) -> tuple[str, ...]:
    """Of views that are broadcast against each other, and so end alike."""
    rank = max(len(view.axes) for view in views)
    columns = zip(*(spelling(with_rank(view, rank)) for view in views), strict=True)
    words = [set(column) - {""} for column in columns]
    joint = View(views[0].step, tuple(tuple(Factor(x, 2) for x in "".join(w)) for w in words))
    if any(len(word) > 1 for word in words) or not all(map(is_tidy, (joint, *views))):
        found = " and ".join(dict.fromkeys(map(described, views)))
        raise UnsupportedError(f"it can't join images that are arranged as {found}")
    return letters_of(joint)


def with_rank(view: View, rank: int) -> View:
    return View(view.step, ((),) * (rank - len(view.axes)) + view.axes)


def without_axes(view: View, axes: Sequence[int]) -> View:
    return View(view.step, tuple(each for axis, each in enumerate(view.axes) if axis not in axes))


def per_channel(view: View, operand: Array) -> Array | None:
    """The value that each channel meets, if that is the same at all its pixels."""
    if operand.ndim > len(view.axes):
        return None
    values = operand.reshape((1,) * (len(view.axes) - operand.ndim) + operand.shape)
    for axis, size in enumerate(view.shape):
        if values.shape[axis] == size and (values == values.take([0], axis)).all():
            values = values.take([0], axis)
    if values.size == 1:
        return values.ravel()
    channels, index = np.arange(view.step.channels), []
    for count, size, word, loops in zip(
        values.shape, view.shape, spelling(view), view.axes, strict=True
    ):
        if count > 1 and (word != "C" or count != size):
            return None
        place = np.zeros_like(channels)
        for factor in loops if count > 1 else ():
            place = place * factor.size + channels // factor.stride % factor.size
        index.append(place)
    return np.asarray(values[tuple(index)])
