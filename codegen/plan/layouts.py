"""Which tensors are planar, and which interleaved.

A convolution reads and writes either. Most other ops keep their sources' layout, so the tensors
that such ops join are a family with one layout: the caller's, if an input or output is among
them. Where two layouts meet, a copy changes one into the other.
"""

from dataclasses import dataclass, replace

from ..graph.nodes import Graph, Node, Tensor
from .move.copy import Copy

# With fewer channels a pixel fills little of a vector, and lanes go over pixels instead.
_LEAST_INTERLEAVED_CHANNELS = 8


@dataclass
class _Family:
    members: list[Tensor]
    planar: bool | None = None  # None while it is free to choose


@dataclass(frozen=True)
class Layouts:
    nodes: tuple[Node, ...]  # the graph's, with the copies
    outputs: tuple[Tensor, ...]
    planar: dict[str, bool]  # by a tensor's name; one channel is planar


def choose_layouts(graph: Graph) -> Layouts:
    inputs = {port.name for port in graph.inputs}
    read = inputs.union(source.name for node in graph.nodes for source in node.sources)
    families: dict[str, _Family] = {}
    nodes: list[Node] = []

    def found(tensor: Tensor, planar: bool | None = None) -> _Family:
        return families.setdefault(tensor.name, _Family([tensor], planar))

    def copied(source: Tensor, planar: bool, purpose: str) -> Tensor:
        copy = replace(source, name=f"{source.name} ({purpose})")
        if copy.name not in families:
            found(copy, planar)
            nodes.append(Copy(op="copy", sources=(source,), output=copy, origin=graph.origin))
        return copy

    def joined(source: Tensor, wanted: _Family) -> Tensor:
        own = families[source.name]
        if own is wanted or source.channels == 1:
            return source
        if own.planar is not None and wanted.planar == (not own.planar):
            return copied(source, wanted.planar, "planar" if wanted.planar else "interleaved")
        wanted.planar = own.planar if wanted.planar is None else wanted.planar
        wanted.members += own.members
        families.update(dict.fromkeys((member.name for member in own.members), wanted))
        return source

    for port in (*graph.inputs, *(port for port in graph.outputs if port.name not in read)):
        found(port.tensor, port.planar)
    for node in (part for whole in graph.nodes for part in whole.parts):
        swaps = {s: joined(s, _Family([], planar=False)) for s in node.interleaved}
        for source in node.same_layout:
            output = found(node.output) if node.output.channels > 1 else _Family([])
            swaps[source] = joined(source, output)
        found(node.output)
        nodes.append(replace(node, sources=tuple(swaps.get(s, s) for s in node.sources)))
    # An output that ops read lives inside the kernel too, in the layout that suits them.
    outputs = tuple(
        copied(port.tensor, port.planar, "output") if port.name in read else port.tensor
        for port in graph.outputs
    )
    planar: dict[str, bool] = {}
    for family in {id(family): family for family in families.values()}.values():
        choice = _suits_planes(family.members) if family.planar is None else family.planar
        planar |= {member.name: choice or member.channels == 1 for member in family.members}
    return Layouts(tuple(nodes), outputs, planar)


def _suits_planes(members: list[Tensor]) -> bool:
    few = max(member.channels for member in members) < _LEAST_INTERLEAVED_CHANNELS
    return few and not all(member.is_one_pixel for member in members)
