"""Which of the ops after a convolution happen in its store."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...graph.nodes import Node
from ...runtime.weights import Weight
from ..chain import Chain
from ..digits import split_run
from ..move.shuffle import Shuffle
from ..pointwise import Pointwise
from ..steps import finished_sum
from .correlation import Correlation
from .filter_order import filter_digits

if TYPE_CHECKING:
    from ...ops.convolution import Conv


@dataclass(frozen=True)
class Fusion:
    nodes: tuple[Node, ...]  # the convolution first
    front: Chain  # these need only a value and its filter
    shuffle: Shuffle | None
    back: Chain  # these come after the shuffle, or after another tensor is read
    own_weights: tuple[Weight, ...]  # those that no chain numbers


def fuse(node: "Conv", pieces: list[Correlation], followers: list[Node], planar: bool) -> Fusion:
    real = pieces[0].real
    nodes: list[Node] = [node]
    if node.weight_scale:
        front = finished_sum(node.activation, node.output)
    elif node.fixed:
        front = node.activation.extend_chain(Chain()) if node.activation else Chain()
    else:
        front = node.chain
    back, shuffle = Chain(), None
    whole_rows = all(_writes_whole_rows(node, piece, planar) for piece in pieces)
    for follower in followers:
        value = nodes[-1].output
        if isinstance(follower, Shuffle) and follower.mode != "repeat":
            if follower.inverse or shuffle or back.vector_ops or node.transposed or node.groups > 1:
                break
            shuffle = follower
        elif not isinstance(follower, Pointwise) or not follower.follows(value, real):
            break
        elif shuffle or back.vector_ops or follower.sources[1:]:
            if not whole_rows:
                break
            back = follower.extend_chain(back, value)
        elif whole_rows or follower.output.dtype == real.dtype:
            front = follower.extend_chain(front, value)
        else:
            break
        nodes.append(follower)
    own = (node.weight, node.bias, node.weight_scale) if node.is_exact else (node.weight,)
    return Fusion(tuple(nodes), front, shuffle, back, tuple(filter(None, own)))


def _writes_whole_rows(node: "Conv", piece: Correlation, planar: bool) -> bool:
    pixel_elements = 1 if planar else node.output.channels
    _, run = split_run(filter_digits(node, piece, None, planar), planar, node.output.channels)
    return run == piece.columns.scale * pixel_elements
