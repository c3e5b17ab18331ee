"""From ops to stages: fuses what can be done in the store of the op before."""

from collections import defaultdict

from ..graph.nodes import Concat, Conv, Filter, Graph, Node, Shuffle, Upsample
from ..targets import Target
from .conv import lower_conv
from .elementwise import lower_elementwise
from .filter import lower_filter
from .integers import lower_integers, stays_integer
from .move import lower_move
from .pva import check_graph, lower_pva
from .stage import Stage

_MOST_FUSED = 8  # a store is unrolled many times over, so its length is compile time


def lower(graph: Graph, planar: dict[str, bool], target: Target) -> tuple[Stage, ...]:
    if graph.backend == "pva":
        check_graph(graph)
    readers: dict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for source in node.sources:
            readers[source.name].append(node)
    done: set[str] = set()

    def followers(node: Node) -> list[Node]:
        """The ops after `node` that could be fused with it: each the one reader of the last."""
        chain: list[Node] = []
        while len(after := readers[node.name]) == 1 and after[0].name not in done:
            node = after[0]
            chain.append(node)
            if len(chain) == _MOST_FUSED:
                break
        return chain

    def stages_of(node: Node) -> list[Stage]:
        in_planes = planar[node.name] or all(t.channels == 1 for t in (*node.sources, node.output))
        match node:
            case Conv():
                return lower_conv(node, followers(node), graph, planar, target)
            case Filter() if graph.backend == "pva":
                return [lower_pva(node, in_planes, graph.pva, target)]
            case Filter():
                return [lower_filter(node, in_planes, target)]
            case Shuffle() | Concat() | Upsample():
                return [lower_move(node, in_planes, target)]
        if stays_integer(node):
            return [lower_integers(node, in_planes, target)]
        return [lower_elementwise(node, followers(node), in_planes, target)]

    stages: list[Stage] = []
    for node in graph.nodes:
        if node.name not in done:
            stages += stages_of(node)
            done.update(stages[-1].ops)
    # A stage runs where its last op stood, when all that it reads is there.
    position = {node.name: index for index, node in enumerate(graph.nodes)}
    return tuple(sorted(stages, key=lambda stage: position[stage.output.name]))
