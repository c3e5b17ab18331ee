"""What the PVA's Conv2d can't do. Each error names the rule and a way out."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ...expression import Integer, greatest, round_up
from ...graph.nodes import Border, Graph, Pair
from ...graph.requirements import Requirement
from ..arithmetic import size_of
from .layout import KERNEL_SIZES, SUPERBANK_BYTES, Layout

if TYPE_CHECKING:
    from ...ops.filter import Filter

_OR_HOST = "or use `backend: openmp`"


def layout_of(node: "Filter", tile: Pair) -> Layout:
    return Layout(node.weight.shape[0], node.sources[0].element_bytes, tile)


def check_graph(graph: Graph) -> None:
    for node in graph.nodes:
        if node.op != "filter2d":
            raise node.origin.error(
                "op", f"the PVA back end runs only filter2d; take {node.op} out, {_OR_HOST}"
            )


def check_filter(node: "Filter", graph: Graph) -> None:
    _check_types(node)
    _check_window(node)
    if problem := _tile_problem(layout_of(node, graph.pva.tile), graph.pva.device):
        raise graph.origin.at("pva").error("tile", problem)


def size_rules(node: "Filter", layout: Layout) -> tuple[Requirement, ...]:
    height = node.output.extents[0]
    even = Requirement(
        height % 2,
        "==",
        0,
        "the PVA needs an even height, not an odd one, since even and odd rows travel as two "
        f"images of one size; add or drop a row, {_OR_HOST}",
    )
    rules = [even, *last_tiles_rule(height, layout.size, node.border, layout.tile[0])]
    for rule in rules:
        if isinstance(height, int) and not rule.holds({}):
            raise node.origin.error("", f"the height is {height}: {rule.message}")
    return tuple(replace(rule, message=f"{node.name}: {rule.message}") for rule in rules)


def last_tiles_rule(height: Integer, size: int, border: Border, rows: int) -> list[Requirement]:
    """Against the heights that tiles of this many rows get wrong, if there are any."""
    if size < 7 or border != "replicate":
        return []
    message = (
        "on the PVA, 7x7 with `border: replicate` can't take a height whose last row of tiles has "
        f"two rows (height mod {rows} = 2), since the tiles above would miss the padding copy; "
        f"change `pva.tile`, the height or the border, {_OR_HOST}"
    )
    return [Requirement(greatest((height - 2) % rows, 3 - height), ">=", 1, message)]


def _check_types(node: "Filter") -> None:
    image, weights = node.sources[0].dtype, node.weight.dtype
    if image.startswith("float"):
        raise node.origin.error(
            "", f"the PVA filters uint8, int8, uint16 or int16, not {image}; use one, {_OR_HOST}"
        )
    if size_of(weights) != size_of(image):
        bits = 8 * size_of(image)
        raise node.origin.error(
            "weight_dtype",
            f"the PVA needs weights of the image's width, and {weights} on {image} mixes widths; "
            f"use int{bits} or uint{bits} weights, {_OR_HOST}",
        )
    if node.output.dtype != image:
        raise node.origin.error(
            "output_dtype", f"the PVA's output has the input's type, {image}; drop this, {_OR_HOST}"
        )


def _check_window(node: "Filter") -> None:
    height, width = node.weight.shape
    if height != width or height not in KERNEL_SIZES:
        fitting = next((size for size in KERNEL_SIZES if size >= max(height, width)), None)
        way = f"pad it with zeros to {fitting}x{fitting}" if fitting else "chain smaller filters"
        raise node.origin.error(
            "kernel",
            f"the PVA takes a 3x3, 5x5 or 7x7 kernel, not {height}x{width}; {way}, {_OR_HOST}",
        )
    if node.stride != (1, 1):
        raise node.origin.error("stride", f"the PVA computes every pixel; drop this, {_OR_HOST}")
    if node.border not in ("constant", "replicate"):
        raise node.origin.error(
            "border",
            f"the PVA's DMA pads by constant or replicate, not {node.border}; use one, {_OR_HOST}",
        )


def _tile_problem(layout: Layout, device: str) -> str | None:
    (rows, columns), block = layout.tile, layout.block
    if block.rounds_down and rows % block.rows:
        return (
            f"a tile must be a whole number of blocks high, and 16-bit {layout.size}x{layout.size} "
            f"has blocks of {block.rows} rows; use a multiple of {block.rows}, such as "
            f"{round_up(rows, block.rows)}"
        )
    if rows % 2:
        return (
            "a tile's height must be even, since blocks are made of pairs of rows; "
            f"use {rows + 1}, or {round_up(rows, block.rows)} for a whole number of blocks"
        )
    if region := layout.overflow:
        smaller = layout
        while smaller.overflow:
            high, wide = smaller.tile
            halved = (round_up(high // 2, 4), wide) if high >= wide else (high, wide // 2)
            smaller = replace(smaller, tile=halved)
        return (
            f"a {rows}x{columns} tile overflows VMEM superbank {region.superbank} of {device}: it "
            f"needs {region.end} bytes of {SUPERBANK_BYTES}; use a smaller tile, such as "
            f"{list(smaller.tile)}"
        )
    return None
