"""A chain of elementwise ops that no convolution comes before, as one stage."""

from dataclasses import dataclass

from ..graph.nodes import Node
from ..targets import Target
from .epilogue import Finish, Steps, can_follow, step_cycles, working_type
from .stage import Core, Source, Stage


@dataclass(frozen=True)
class Elementwise(Core):
    template = "elementwise.c.j2"

    finish: Finish
    pixel_bytes: tuple[int, ...]  # in one plane: of each source, then of the output

    @property
    def headers(self) -> tuple[str, ...]:
        return ("simd/math.h.j2",)

    @property
    def packed_bytes(self) -> int:
        return self.finish.packed_bytes

    @property
    def cycles_per_pixel(self) -> float:
        return (2 + step_cycles(self.finish.steps)) * self.finish.channels / self.finish.lanes

    def describe(self) -> dict[str, object]:
        return {
            "core": "elementwise",
            "computes_in": self.finish.real.dtype,
            "steps": [step.function for step in self.finish.steps],
        }


def lower_elementwise(node: Node, followers: list[Node], planar: bool, target: Target) -> Stage:
    real, source = working_type(node), node.sources[0]
    steps, chain = Steps().with_node(node, source), [node]
    for follower in followers:
        if not can_follow(follower, chain[-1].output, real):
            break
        steps = steps.with_node(follower, chain[-1].output)
        chain.append(follower)
    output = chain[-1].output
    finish = Finish(
        real=real,
        source_dtype=source.dtype,
        output_dtype=output.dtype,
        steps=steps.steps,
        operand_dtypes=tuple(operand.dtype for operand in steps.operands),
        first_operand=1,
        channels=output.channels,
        planar=planar,
        lanes=target.lanes(real.bytes),
    )
    sources = (source, *steps.operands)
    pixel = 1 if planar else output.channels
    return Stage(
        ops=tuple(link.name for link in chain),
        core=Elementwise(finish, tuple(pixel * t.element_bytes for t in (*sources, output))),
        sources=tuple(Source(tensor) for tensor in sources),
        output=output,
        weights=steps.parameters,
    )
