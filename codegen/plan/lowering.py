"""From nodes to stages. Each node lowers itself, and may take the ops after it into its store."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

from ..graph.nodes import Graph, Node, Tensor, readers_of
from ..targets import Target
from .stage import Stage
from .views import Access, Buffer, Placement, View

_MOST_FUSED = 8  # a store is unrolled many times over, so its length is compile time
_MOST_JOINED = 32  # in a stage of their own


class Lowering:
    """What a node may ask about its surroundings."""

    def __init__(self, graph: Graph, placement: Placement, target: Target, rank: int) -> None:
        self.graph = graph  # in images
        self.rank = rank  # as the spec has it
        self.placement = placement
        self.target = target
        self._readers = readers_of(placement.nodes)
        self._writers = {node.name: node for node in placement.nodes}
        self._done: set[str] = set()
        self._most_fused = _MOST_FUSED

    def without_fusion(self) -> "Lowering":
        """It gives a node no followers."""
        apart = copy(self)
        apart._most_fused = 0
        return apart

    def view(self, tensor: Tensor) -> View:
        return self.placement.views[tensor.name]

    def access(self, tensor: Tensor, output: Tensor | None = None) -> Access:
        """With an `output`, as an operand that is broadcast to it."""
        return self.view(tensor).access(tensor, output or tensor)

    def values(self, tensor: Tensor) -> Access:
        """For a core that dequantises as it loads."""
        return replace(self.access(tensor), quantize=tensor.quantize)

    def slice_of(self, tensor: Tensor, channels: range) -> Tensor:
        """Some of its channels, as a tensor that lives in the same place."""
        whole = self.view(tensor)
        name = f"{tensor.name} ({channels.start} to {channels.stop})"
        self.placement.views[name] = View(
            whole.buffer, whole.channels[channels.start : channels.stop]
        )
        return replace(tensor, name=name, channels=len(channels))

    def add_interleaved(self, tensor: Tensor) -> None:
        """Makes room for a tensor that one of a node's stages hands to the next."""
        self.placement.views[tensor.name] = Buffer(tensor, planar=False).whole

    def has_one_reader(self, tensor: Tensor) -> bool:
        return len(self._readers[tensor.name]) == 1

    def leader(self, node: Node) -> Node | None:
        """The op before `node`, if nothing else reads it. The node's stages may replace its own."""
        source = node.sources[0]
        return self._writers.get(source.name) if self.has_one_reader(source) else None

    def is_only_one_of_its_kind(self, node: Node) -> bool:
        return sum(isinstance(each, type(node)) for each in self.graph.nodes) <= 1

    def followers(self, node: Node) -> list[Node]:
        """The ops after `node` that could be fused with it: each the one reader of the last."""
        chain: list[Node] = []
        while len(chain) < self._most_fused and len(after := self._readers[node.name]) == 1:
            node = after[0]
            if node.name in self._done:
                break
            chain.append(node)
        return chain

    def leading_to(self, last: Node, may_join: Callable[[Node], bool]) -> list[Node]:
        """`last`, after the ops that could be fused with it: nothing else reads their results."""
        names, nodes = {last.name}, [last]
        pending = {source.name for source in last.sources}
        for node in reversed(self.placement.nodes):
            if not pending or len(nodes) == _MOST_JOINED:
                break
            if node.name not in pending:
                continue
            pending.remove(node.name)
            is_private = all(reader.name in names for reader in self._readers[node.name])
            if is_private and node.name not in self._done and may_join(node):
                names.add(node.name)
                nodes.append(node)
                pending |= {source.name for source in node.sources}
        return nodes[::-1]

    def stages(self) -> tuple[Stage, ...]:
        stages: list[Stage] = []
        early = [node for node in self.placement.nodes if not node.takes_sources]
        late = [node for node in reversed(self.placement.nodes) if node.takes_sources]
        for node in (*early, *late):
            if node.name not in self._done:
                own = node.lower(self)
                if replaced := {stage.ops[0] for stage in own} & self._done:
                    stages = [stage for stage in stages if stage.ops[0] not in replaced]
                stages += own
                self._done.update(name for stage in own for name in stage.ops)
        # A stage runs where its last op stood, when all that it reads is there.
        position = {node.name: index for index, node in enumerate(self.placement.nodes)}
        return tuple(sorted(stages, key=lambda stage: position[stage.ops[-1]]))
