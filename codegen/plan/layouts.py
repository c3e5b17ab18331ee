"""Which tensors are planar, and which interleaved.

A convolution reads and writes either. Every other op keeps its sources' layout, so the tensors
that such ops join have one layout, which is the caller's if the input or output is among them.
"""

from ..graph.nodes import Conv, Graph

# With fewer channels a pixel fills little of a vector, and lanes go over pixels instead.
_LEAST_INTERLEAVED_CHANNELS = 8


def choose_layouts(graph: Graph) -> dict[str, bool]:
    """Whether each tensor is planar, by name."""
    families = {graph.input.name: [graph.input]}
    for node in graph.nodes:
        family = families[node.name] = [node.output]
        if isinstance(node, Conv):
            continue
        for source in node.sources:
            other = families[source.name]
            if other is not family:
                other += family
                families.update(dict.fromkeys((member.name for member in family), other))
                family = other

    planar: dict[str, bool] = {}
    for family in {id(family): family for family in families.values()}.values():
        channels = max(member.channels for member in family)
        if channels > 1 and (graph.input in family or graph.output in family):
            choice = graph.layout.endswith("CHW")
        else:
            choice = channels < _LEAST_INTERLEAVED_CHANNELS
        planar |= dict.fromkeys((member.name for member in family), choice)
    return planar
