"""The planner's passes, in order."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from ..expression import round_up
from ..graph.nodes import Graph
from ..graph.requirements import Requirement
from ..targets import CACHE_LINE, Target
from .faces import in_images, with_face
from .feeding import copied_sources, fuse_feeders
from .layouts import choose_layouts
from .lowering import Lowering
from .pooling import fuse_pools
from .prologue import fuse_prologues
from .pva import check_graph
from .schedule import Schedule, plan_schedule
from .sizes import Sizes, all_requirements, plan_sizes
from .stage import Stage
from .views import place


@dataclass(frozen=True)
class Plan:
    graph: Graph
    target: Target
    schedule: Schedule
    sizes: Sizes

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.schedule.stages

    @cached_property
    def requirements(self) -> list[Requirement]:
        """The distinct ones."""
        everything = all_requirements(self.graph, self.stages)
        return list({(r.left, r.relation, r.right): r for r in reversed(everything)}.values())

    @cached_property
    def packed_offsets(self) -> list[int]:
        """Of each stage's packed weights, and last of their end."""
        sizes = (round_up(stage.core.packed_bytes, CACHE_LINE) for stage in self.stages)
        return list(accumulate(sizes, initial=0))


def make_plan(graph: Graph, target: Target) -> Plan:
    if graph.backend == "pva":
        check_graph(graph)
    images = in_images(graph)
    layouts = choose_layouts(images)
    copied = copied_sources(layouts.nodes, layouts.planar, target) if graph.rank == 2 else {}
    while True:
        placement = place(images, layouts.nodes, layouts.outputs, layouts.planar, copied)
        lowered, views = Lowering(images, placement, target, graph.rank).stages(), placement.views
        stages = tuple(with_face(stage, graph.rank) for stage in lowered)
        for fuse in (fuse_pools, fuse_prologues, fuse_feeders):
            stages = fuse(stages, views, target)
        # Where no gather took a concatenation, its sources are better written in their places.
        stored = {views[stage.output.name].buffer.tensor.name for stage in stages}
        if not stored & copied.keys():
            break
        copied = {name: sources for name, sources in copied.items() if name not in stored}
    return Plan(graph, target, plan_schedule(stages, placement, target), plan_sizes(graph, stages))
