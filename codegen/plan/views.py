"""Where each tensor lives. A view is some channels of a buffer, so that slices and concatenations
of channels are other names for memory that is already written, and copy nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..expression import Integer
from ..graph.nodes import Graph, Node, Tensor, readers_of
from ..spec.models import Quantize


@dataclass(frozen=True)
class Access:
    """How a core finds a tensor's elements in a row. A step of 0 broadcasts."""

    dtype: str
    pixel_step: int
    channel_step: int | None  # None where channels are planes, whose pitch comes with the call
    quantize: Quantize | None = None  # if the core is to load the values that they stand for

    @property
    def planar(self) -> bool:
        return self.channel_step is None

    @property
    def pixel_bytes(self) -> int:
        return self.pixel_step * np.dtype(self.dtype).itemsize

    def is_dense(self, channels: int) -> bool:
        """Whether each element of a row follows the one before."""
        return self.planar or (self.pixel_step, self.channel_step) == (channels, 1)


@dataclass(frozen=True)
class Buffer:
    tensor: Tensor  # the one that is all of it
    planar: bool
    port: int | None = None  # among the inputs and then the outputs, if it is the caller's

    @property
    def whole(self) -> "View":
        return View(self, range(self.tensor.channels))

    @property
    def extents(self) -> tuple[Integer, ...]:
        """Its depth, height and width."""
        return (1, *self.tensor.extents)[-3:]

    @property
    def planes(self) -> int:
        return self.tensor.channels if self.planar else 1

    @property
    def pixel_bytes(self) -> int:
        return self.tensor.channels // self.planes * self.tensor.element_bytes


@dataclass(frozen=True)
class View:
    buffer: Buffer
    channels: range

    @property
    def planar(self) -> bool:
        return self.buffer.planar

    @property
    def is_all(self) -> bool:
        return len(self.channels) == self.buffer.tensor.channels

    @property
    def first_plane(self) -> int:
        return self.channels.start if self.planar else 0

    @property
    def first_byte(self) -> int:
        return 0 if self.planar else self.channels.start * self.buffer.tensor.element_bytes

    def overlaps(self, other: "View") -> bool:
        mine, theirs = self.channels, other.channels
        meet = mine.start < theirs.stop and theirs.start < mine.stop
        return meet and self.buffer == other.buffer

    def access(self, tensor: Tensor, output: Tensor) -> Access:
        pixel_step = 1 if self.planar else self.buffer.tensor.channels
        channel_step = None if self.planar else 1
        return Access(
            tensor.dtype,
            0 if tensor.is_one_pixel and not output.is_one_pixel else pixel_step,
            0 if tensor.channels < output.channels else channel_step,
        )


@dataclass(frozen=True)
class Placement:
    nodes: tuple[Node, ...]  # the graph's, and the copies that layouts and outputs need
    ports: tuple[Tensor, ...]  # the caller's: the inputs, then the outputs
    views: dict[str, View]


def place(
    graph: Graph,
    nodes: tuple[Node, ...],
    outputs: Sequence[Tensor],
    planar: Mapping[str, bool],
    copied: Mapping[str, Collection[str]],
) -> Placement:
    """`copied` are, for some concatenations, the sources that are to stay where they are."""
    ports = (*(port.tensor for port in graph.inputs), *outputs)
    placer = _Placer(nodes, planar)
    for number, tensor in enumerate(ports):
        placer.own_buffer(tensor, number)
    for node in nodes:
        if node.name not in placer.views:
            placer.own_buffer(node.output)
        if node.first_channels is not None:
            placer.alias(node, node.first_channels, copied.get(node.name, ()))
    return Placement(nodes, ports, placer.views)


class _Placer:
    def __init__(self, nodes: Sequence[Node], planar: Mapping[str, bool]) -> None:
        self.planar = planar
        self.views: dict[str, View] = {}
        self.members: dict[Buffer, list[str]] = defaultdict(list)
        self.writer = {node.name: node for node in nodes}
        self.readers = readers_of(nodes)

    def own_buffer(self, tensor: Tensor, port: int | None = None) -> None:
        self._put(tensor.name, Buffer(tensor, self.planar[tensor.name], port).whole)

    def alias(self, node: Node, first_channels: Sequence[int], copied: Collection[str]) -> None:
        own = self.views[node.name]
        for buffer, start, covered in self._stretches(node, first_channels):
            is_all = covered == buffer.tensor.channels
            if covered >= node.output.channels and own.buffer.port is None:
                # The output is a part of a buffer that is there.
                view = View(buffer, range(-start, node.output.channels - start))
                if self._may_live_in(node.name, view):
                    self._put(node.name, view)
            elif any(name in copied for name in self.members[buffer]):
                continue
            elif is_all and 0 <= start <= node.output.channels - covered:
                self._move_into(own.buffer, start, buffer, node)

    def _stretches(
        self, node: Node, first_channels: Sequence[int]
    ) -> Iterator[tuple[Buffer, int, int]]:
        """Sources that lie side by side already: their buffer, its start in the output, and how
        many channels they have."""
        stretches: list[tuple[Buffer, int, int]] = []
        for source, first in zip(node.sources, first_channels, strict=True):
            view = self.views[source.name]
            place, covered = (view.buffer, first - view.channels.start), source.channels
            if stretches and stretches[-1][:2] == place:
                covered += stretches.pop()[2]
            stretches.append((*place, covered))
        # A source that is listed twice has moved by its second turn, and is copied there.
        return (stretch for stretch in stretches if self.members[stretch[0]])

    def _move_into(self, outer: Buffer, start: int, inner: Buffer, node: Node) -> None:
        moved = {
            name: View(outer, range(view.channels.start + start, view.channels.stop + start))
            for name in self.members[inner]
            for view in [self.views[name]]
        }
        # No stage reads the caller's output, since a range of rows writes only its own.
        is_read = any(
            reader is not node and reader.name not in moved
            for name in moved
            for reader in self.readers[name]
        )
        if inner.port is not None or (outer.port is not None and is_read):
            return
        if all(self._may_live_in(name, view) for name, view in moved.items()):
            for name, view in moved.items():
                self._put(name, view)

    def _may_live_in(self, name: str, view: View) -> bool:
        users = (self.writer[name], *self.readers[name])
        if len(view.channels) > 1 and view.planar != self.planar[name]:
            return False
        if view.planar or view.is_all:
            return True
        if len(view.channels) == 1:
            # Elsewhere one channel counts as planar too, which these pixels, far apart, are not.
            return all(u.first_channels is not None or not u.same_layout for u in users)
        return all(user.takes_views for user in users)

    def _put(self, name: str, view: View) -> None:
        if name in self.views:
            self.members[self.views[name].buffer].remove(name)
        self.views[name] = view
        self.members[view.buffer].append(name)
