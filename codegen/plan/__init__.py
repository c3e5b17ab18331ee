"""The planner: from a graph and a target to everything that the templates need."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from ..graph.nodes import Graph
from ..targets import CACHE_LINE, Target
from .layouts import choose_layouts
from .lower import lower
from .schedule import Schedule, plan_schedule
from .sizes import Sizes, plan_sizes
from .stage import Stage, round_up
from .summary import describe, flops_per_pixel

__all__ = ["Plan", "describe", "make_plan"]


@dataclass(frozen=True)
class Plan:
    graph: Graph
    target: Target
    stages: tuple[Stage, ...]
    sizes: Sizes
    schedule: Schedule

    @cached_property
    def packed_offsets(self) -> list[int]:
        """Of each stage's packed weights, and last of their end."""
        sizes = (round_up(stage.core.packed_bytes, CACHE_LINE) for stage in self.stages)
        return list(accumulate(sizes, initial=0))

    @property
    def flops_per_pixel(self) -> float:
        """Of the direct algorithm, for each pixel of the input."""
        return flops_per_pixel(self.graph)


def make_plan(graph: Graph, target: Target) -> Plan:
    planar = choose_layouts(graph)
    stages = lower(graph, planar, target)
    schedule = plan_schedule(graph, stages, planar, target)
    return Plan(graph, target, stages, plan_sizes(graph, stages), schedule)
