"""The heights and widths of a kernel's tensors, and the checks on them, as the C makes them.

Tensors whose size is got from the input's in the same way share one entry of the C's `size` array.
"""

from dataclasses import dataclass
from functools import cached_property

from ..graph.nodes import Graph, Node, Resize, Tensor
from .stage import SizeRule, Stage

MOST_ELEMENTS = 2**40
_TOO_MANY = "a tensor would have more than 2^40 elements"
_LARGEST_PRODUCT = 2**62  # leaves room in an int64_t for any padding
AXES = ("height", "width")


@dataclass(frozen=True)
class Assignment:
    index: int
    expression: str


@dataclass(frozen=True)
class Check:
    condition: str  # under which the call is refused
    message: str


@dataclass(frozen=True)
class Sizes:
    of: dict[str, tuple[int, int]]  # a tensor's entries, by its name
    count: int
    lines: tuple[Assignment | Check, ...]

    @cached_property
    def messages(self) -> list[str]:
        return list(dict.fromkeys(line.message for line in self.lines if isinstance(line, Check)))


def plan_sizes(graph: Graph, stages: tuple[Stage, ...]) -> Sizes:
    lines: list[Assignment | Check] = [*_input_checks(graph)]
    of = {graph.input.name: (0, 1)}
    entries: dict[tuple[int, Resize], int] = {}
    rules = {stage.ops[0]: stage.rules for stage in stages}

    def entry(node: Node, axis: int) -> int:
        before, resize = of[node.sources[0].name][axis], node.resize[axis]
        if resize == Resize():
            return before
        if (before, resize) not in entries:
            index = entries[before, resize] = len(entries) + 2
            if (most := _LARGEST_PRODUCT // resize.scale) < MOST_ELEMENTS:
                lines.append(Check(f"size[{before}] > {most}", _TOO_MANY))
            lines.append(Assignment(index, _resized(f"size[{before}]", resize)))
            least = -((resize.offset - resize.divisor) // resize.scale)
            if least > 1:
                needs = f"{node.name} needs a {AXES[axis]} of at least {least}"
                lines.append(Check(f"size[{index}] < 1", needs))
        return entries[before, resize]

    largest: dict[tuple[int, int], int] = {}

    def limit(tensor: Tensor) -> None:
        height, width = of[tensor.name]
        if tensor.channels > largest.get((height, width), 0):
            largest[height, width] = tensor.channels
            elements = f"(double)cg_max(batch, 1) * (double)size[{height}] * (double)size[{width}]"
            too_many = f"{elements} * {tensor.channels} > {MOST_ELEMENTS}.0"
            lines.append(Check(too_many, _TOO_MANY))

    limit(graph.input)
    for node in graph.nodes:
        first = of[node.sources[0].name]
        for rule in rules.get(node.name, ()):
            lines.append(_rule_check(node, rule, first[AXES.index(rule.axis)]))
        for other in node.sources[1:]:
            lines += [
                Check(
                    f"size[{mine}] != size[{theirs}]",
                    f"{node.name} needs {node.sources[0].name} and {other.name} of one {axis}",
                )
                for axis, mine, theirs in zip(AXES, first, of[other.name], strict=True)
                if mine != theirs
            ]
        of[node.name] = entry(node, 0), entry(node, 1)
        limit(node.output)
    return Sizes(of, len(entries) + 2, tuple(lines))


def _input_checks(graph: Graph) -> list[Check]:
    checks = []
    named: dict[str, str] = {}
    for axis, least, extent in zip(("batch", *AXES), (0, 1, 1), graph.extents, strict=True):
        if isinstance(extent, int):
            checks.append(Check(f"{axis} != {extent}", f"the {axis} must be {extent}"))
            continue
        checks.append(Check(f"{axis} < {least}", f"the {axis} must be at least {least}"))
        if extent is not None and (twin := named.setdefault(extent, axis)) != axis:
            both = f"the {twin} and the {axis} must be equal, as both are named {extent}"
            checks.append(Check(f"{axis} != {twin}", both))
    for axis, multiple in zip(AXES, graph.multiple_of, strict=True):
        if multiple > 1:
            message = f"the {axis} must be a multiple of {multiple}"
            checks.append(Check(f"{axis} % {multiple}", message))
    return checks


def _rule_check(node: Node, rule: SizeRule, index: int) -> Check:
    known = getattr(node.sources[0], rule.axis)
    if known is not None and rule.refuses(known):
        raise node.origin.error("", f"the {rule.axis} is {known}: {rule.message}")
    remainder = f"size[{index}] % {rule.modulus}"
    terms = [f"size[{index}] > {rule.above}"] if rule.above else []
    terms += [f"{remainder} >= {rule.remainders.start}", f"{remainder} < {rule.remainders.stop}"]
    return Check(" && ".join(terms), f"{node.name}: {rule.message}")


def _resized(size: str, resize: Resize) -> str:
    text = size if resize.scale == 1 else f"{size} * {resize.scale}"
    if resize.offset:
        text += f" {'+' if resize.offset > 0 else '-'} {abs(resize.offset)}"
    return text if resize.divisor == 1 else f"({text}) / {resize.divisor}"
