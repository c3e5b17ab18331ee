"""Stages that only move data: pixel shuffles, concat and upsample."""

from ...graph.nodes import Concat, Shuffle, Upsample
from ...targets import Target
from ..stage import Stage
from .concat import lower_concat
from .shuffle import lower_shuffle


def lower_move(node: Shuffle | Concat | Upsample, planar: bool, target: Target) -> Stage:
    """`planar` holds for all of the node's sources and its output alike."""
    if isinstance(node, Concat):
        return lower_concat(node, planar, target)
    return lower_shuffle(node, planar, target)
