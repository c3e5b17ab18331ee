"""Which of the ops after a convolution happen in its store."""

from dataclasses import dataclass

from ...graph.nodes import Arithmetic, Conv, Node, Shuffle
from ..epilogue import Steps, can_follow
from .correlation import Correlation
from .filter_order import filter_digits, split_run


@dataclass(frozen=True)
class Fusion:
    chain: tuple[Node, ...]  # the convolution first
    front: Steps  # these need only a value and its filter
    shuffle: Shuffle | None
    back: Steps  # these come after the shuffle, or after another tensor is read


def fuse(node: Conv, pieces: list[Correlation], followers: list[Node], planar: bool) -> Fusion:
    real = pieces[0].real
    chain: list[Node] = [node]
    front = Steps().with_parameter("add", node.bias).with_activation(node.activation)
    back, shuffle = Steps(), None
    whole_rows = all(_writes_whole_rows(node, piece, planar) for piece in pieces)
    for follower in followers:
        value = chain[-1].output
        if isinstance(follower, Shuffle):
            if follower.inverse or shuffle or back.steps or node.transposed or node.groups > 1:
                break
            shuffle = follower
        elif not can_follow(follower, value, real):
            break
        elif shuffle or back.steps or isinstance(follower, Arithmetic):
            if not whole_rows:
                break
            back = back.with_node(follower, value)
        elif whole_rows or follower.output.dtype == real.dtype:
            front = front.with_node(follower, value)
        else:
            break
        chain.append(follower)
    return Fusion(tuple(chain), front, shuffle, back)


def _writes_whole_rows(node: Conv, piece: Correlation, planar: bool) -> bool:
    pixel_elements = 1 if planar else node.output.channels
    _, run = split_run(filter_digits(node, piece, None, planar), pixel_elements)
    return run == piece.columns.scale * pixel_elements
