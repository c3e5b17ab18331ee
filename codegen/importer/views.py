"""Finds the pixel shuffles that are written as reshapes and a Transpose."""

import math
from collections.abc import Sequence
from itertools import product

from .facts import Facts
from .steps import Node, Parameter, Step, UnsupportedError, Value, View, as_step

Shape = tuple[int, ...]
Shuffle = tuple[str, tuple[int, int], str]  # op, scale, mode


def view(node: Node) -> Value:
    """Follows reshapes and a Transpose until the tensor is an image again."""
    before = node.values.get(node.inputs[0])
    if isinstance(before, Parameter) and node.kind == "Unsqueeze":
        return before
    chain = before if isinstance(before, View) else View(node.inputs[0])
    as_step(chain.source, node.values)  # refuses what is no image
    shapes = [node.shape(node.output, facts) for facts in node.facts]
    if node.kind == "Transpose":
        source = _unnamed_image(node, chain) if chain.transposed else chain.source
        reverse = range(len(shapes[0]))[::-1]
        chain = View(source, node.inputs[0], tuple(node.attribute("perm", reverse)))
    return (len(shapes[0]) == 4 and _as_image(node, chain, shapes)) or chain


def _unnamed_image(node: Node, chain: View) -> str:
    """Names the image between two shuffles, whose reshapes an optimiser has made into one."""
    befores = [node.shape(chain.source, facts) for facts in node.facts]
    sides = sorted({1, *node.shape(chain.transposed)})
    for rows, columns in product(sides, sides):
        larger = [(n, c // (rows * columns), h * rows, w * columns) for n, c, h, w in befores]
        smaller = [(n, c * rows * columns, h // rows, w // columns) for n, c, h, w in befores]
        for shapes in (larger, smaller):
            if step := _as_image(node, chain, shapes):
                name = f"{node.output} (before)"
                node.values[name] = step
                for facts, shape in zip(node.facts, shapes, strict=True):
                    facts.set_type(name, facts.dtype(chain.source), shape)
                return name
    raise UnsupportedError("it follows another Transpose that is no pixel shuffle")


def _as_image(node: Node, chain: View, shapes: Sequence[Shape]) -> Step | None:
    """The step that does what the chain does, given its result's shape at each input size."""
    first, *others = (
        _shuffles(node, chain, facts, shape)
        for facts, shape in zip(node.facts, shapes, strict=True)
    )
    for op, scale, mode in first:
        if all((op, scale, mode) in other for other in others):
            source = as_step(chain.source, node.values)
            return source if scale == (1, 1) else Step(op, [source], {"scale": scale, "mode": mode})
    return None


def _shuffles(node: Node, chain: View, facts: Facts, after: Shape) -> list[Shuffle]:
    """The shuffles that order the elements as the chain does."""
    before = node.shape(chain.source, facts)
    if math.prod(before) != math.prod(after):
        return []
    inverse = after[1] > before[1]
    small, large = (after, before) if inverse else (before, after)
    (batch, _, height, width), channels = small, large[1]
    rows, columns = large[2] // height, large[3] // width
    if large != (batch, channels, height * rows, width * columns):
        return []
    if chain.transposed:
        actual = _walk(node.shape(chain.transposed, facts), chain.permutation)
    else:
        actual = _walk(before, range(4))
    sizes = {"n": batch, "c": channels, "h": height, "w": width, "i": rows, "j": columns}
    found = []
    for mode, stacked in (("crd", "ncijhw"), ("dcr", "nijchw")):
        start, end = ("nchiwj", stacked) if inverse else (stacked, "nchiwj")
        if actual == _walk([sizes[axis] for axis in start], [start.index(axis) for axis in end]):
            found.append(("pixel_unshuffle" if inverse else "pixel_shuffle", (rows, columns), mode))
    return found


def _walk(shape: Sequence[int], permutation: Sequence[int]) -> list[tuple[int, int]]:
    """The fewest nested loops, as (count, stride), that read a transposed array in order."""
    loops: list[tuple[int, int]] = []
    for axis in permutation:
        count, stride = shape[axis], math.prod(shape[axis + 1 :])
        if count > 1:
            if loops and loops[-1][1] == count * stride:
                count *= loops.pop()[0]
            loops.append((count, stride))
    return loops
