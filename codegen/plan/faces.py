"""Signals and volumes as images, which are all that cores know; see templates/support/faces.h.

A signal is an image of one row. A volume's slices are images. What an op does to the depth, it does
sideways, where the images are depth x width; only a convolution gathers slices by itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..expression import Integer
from ..graph.nodes import Graph, ImageAxes, Node, Port, Tensor
from .lowering import Lowering
from .stage import Face, Stage

_ROW, _SLICES, _SIDEWAYS, _NEITHER = (None, 0), (1, 2), (0, None), (None, None)
_HALFWAY = " (halfway)"  # after an op's name: the tensor between its two stages


def in_images(graph: Graph) -> Graph:
    """The last two extents of each tensor are then those that its cores see."""
    if graph.rank == 2:
        return graph
    steps = _on_a_row if graph.rank == 1 else _on_faces
    parts = (part for node in graph.nodes for part in node.parts)
    return replace(
        graph,
        inputs=tuple(map(_port, graph.inputs)),
        outputs=tuple(map(_port, graph.outputs)),
        nodes=tuple(step for part in parts for step in steps(part)),
    )


def with_face(stage: Stage, rank: int) -> Stage:
    if rank == 2:
        return stage
    stage = replace(stage, ops=tuple(name.removesuffix(_HALFWAY) for name in stage.ops))
    if stage.face == "sideways":
        return stage
    is_whole = any(not s.deep.stride and not s.tensor.is_one_pixel for s in stage.sources)
    face: Face = "signals" if rank == 1 else "stacked" if is_whole else "slices"
    return replace(stage, face=face)


def _port(port: Port) -> Port:
    return replace(port, tensor=_as_row(port.tensor)) if port.tensor.rank == 1 else port


def _as_row(signal: Tensor) -> Tensor:
    return replace(signal, extents=(1, *signal.extents))


def _on_a_row(node: Node) -> Iterator[Node]:
    sources = tuple(map(_as_row, node.sources))
    yield replace(node.along(_ROW), sources=sources, output=_as_row(node.output))


def _on_faces(node: Node) -> Iterator[Node]:
    source, output = node.sources[0], node.output

    def leaves(axes: ImageAxes, extents: slice) -> bool:
        is_as_large = source.extents[extents] == output.extents[extents]
        return is_as_large and node.along(axes) == node.along(_NEITHER)

    if not node.is_separable or leaves(_SIDEWAYS, slice(1)):
        yield node.along(_SLICES)
    elif leaves(_SLICES, slice(1, None)):
        yield _sideways(node.along(_SIDEWAYS))
    elif node.takes_depth_first:
        first, second = _halves(node, _SIDEWAYS, _SLICES, (output.extents[0], *source.extents[1:]))
        yield from (_sideways(first), second)
    else:
        first, second = _halves(node, _SLICES, _SIDEWAYS, (source.extents[0], *output.extents[1:]))
        yield from (first, _sideways(second))


def _halves(
    node: Node, first: ImageAxes, second: ImageAxes, extents: tuple[Integer, ...]
) -> tuple[Node, Node]:
    """The op along some axes and then along the others, with a tensor of these extents between."""
    name, channels = node.name + _HALFWAY, node.channels_halfway
    between = replace(node.output, name=name, channels=channels, extents=extents)
    return (
        replace(node.along(first), output=between),
        replace(node.along(second).as_second_half(), sources=(between,)),
    )


def _sideways(node: Node) -> "Sideways":
    return Sideways(
        op=node.op, sources=node.sources, output=node.output, origin=node.origin, inner=node
    )


def _turned(volume: Tensor) -> Tensor:
    depth, height, width = volume.extents
    return replace(volume, extents=(height, depth, width))


@dataclass(frozen=True, kw_only=True)
class Sideways(Node):
    """An op whose rows are the slices of its volumes. Nothing is fused with it."""

    inner: Node

    @property
    def takes_views(self) -> bool:  # type: ignore[override]
        return self.inner.takes_views

    def lower(self, lowering: Lowering) -> list[Stage]:
        sources = tuple(map(_turned, self.sources))
        turned = replace(self.inner, sources=sources, output=_turned(self.output))
        return [
            replace(
                stage,
                sources=tuple(replace(s, tensor=_turned(s.tensor)) for s in stage.sources),
                output=_turned(stage.output),
                face="sideways",
            )
            for stage in turned.lower(lowering.without_fusion())
        ]
