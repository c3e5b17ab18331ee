"""The field `quantize`, and the ways in which ops work on quantised tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ..graph.nodes import Footprint, Node, Tensor
from ..graph.resolving import Site
from ..plan.lowering import Lowering
from ..plan.stage import Stage
from ..plan.steps import Stepwise
from ..runtime.weights import Weight
from ..spec.models import FLOATS, Op, Quantize


@dataclass(frozen=True, kw_only=True)
class Converted(Node):
    """An op, with the conversions of its sources and of its result."""

    nodes: tuple[Node, ...]
    inner: Node

    @property
    def parts(self) -> tuple[Node, ...]:
        return self.nodes

    @property
    def weights(self) -> tuple[Weight, ...]:
        return tuple(weight for node in self.nodes for weight in node.weights)

    @property
    def products(self) -> tuple[int, Tensor]:
        return self.inner.products

    def footprint(self, axis: int, sizes: Mapping[str, int]) -> Footprint | None:
        return self.inner.footprint(axis, sizes)

    def lower(self, lowering: Lowering) -> list[Stage]:
        raise AssertionError("the planner lowers its parts")


def stored_as(tensor: Tensor, form: Quantize | str | None) -> Tensor:
    """Quantised so, or else as floats, by default float32."""
    if isinstance(form, Quantize):
        return replace(tensor, dtype=form.dtype, quantize=form)
    return replace(tensor, dtype=form or "float32", quantize=None)


def conversion(source: Tensor, output: Tensor, site: Site) -> Node:
    return Stepwise(op="cast", sources=(source,), output=output, origin=site.origin)


def renamed(node: Node, note: str) -> Node:
    return replace(node, output=replace(node.output, name=f"{node.name} ({note})"))


def joined(site: Site, nodes: Sequence[Node], inner: Node) -> Node:
    if len(nodes) == 1:
        return nodes[0]
    return Converted(
        op=site.op.op,
        sources=site.sources,
        output=nodes[-1].output,
        requirements=inner.requirements,
        origin=site.origin,
        nodes=tuple(nodes),
        inner=inner,
    )


def converting(
    site: Site, form: Quantize | str | None, needs_it: Callable[[Tensor], bool]
) -> tuple[list[Node], Site]:
    """Nodes that bring some of the sources into a form, and the site at which an op reads those."""
    nodes, earlier = [], dict(site.earlier)
    for source in filter(needs_it, dict.fromkeys(site.sources)):
        wanted = stored_as(source, form)
        if wanted != source:
            earlier[source.name] = replace(wanted, name=f"{source.name} (for {site.op.name})")
            nodes.append(conversion(source, earlier[source.name], site))
    return nodes, replace(site, earlier=earlier)


class Quantizable(Op):
    # Its sources may be quantised. Its result is a float32 one, unless it has `quantize`.
    quantize: Quantize | None = None
    dequantizes: ClassVar[bool] = False  # its core can load a quantised source as doubles

    def node_at(self, site: Site) -> Node:
        if self.quantize or any(source.quantize for source in site.sources):
            for source in site.sources:
                if not source.quantize and source.dtype not in FLOATS:
                    raise site.origin.error(
                        "quantize" if self.quantize else "from",
                        f"{source.name} is {source.dtype} with no scale; give it `quantize` too, "
                        "or cast it to float32",
                    )
            return self.resolve_quantized(site)
        return self.resolve(site)

    def resolve_quantized(self, site: Site) -> Node:
        return self.through_floats(site)

    def through_floats(self, site: Site) -> Node:
        """Between quantised tensors those are doubles, whose last bits may differ among targets,
        but are too fine to change a result."""
        is_exact = self.quantize and all(source.quantize for source in site.sources)
        dtypes = [source.dtype for source in site.sources]
        wide = "float64" if is_exact or "float64" in dtypes else "float32"
        nodes, inner_site = converting(site, wide, lambda source: source.quantize is not None)
        inner = self.resolve(inner_site)
        if not self.quantize:
            return joined(site, [*nodes, inner], inner)
        output, inner = stored_as(inner.output, self.quantize), renamed(inner, "unrounded")
        if is_exact and self.dequantizes:
            nodes, inner = [], replace(inner, sources=site.sources)
        return joined(site, [*nodes, inner, conversion(inner.output, output, site)], inner)

    def stepwise(self, site: Site, **fields: Any) -> Node | None:
        """As one chain in float32, unless a source is wider."""
        if any(source.dtype == "float64" for source in site.sources):
            return None
        plain = self.resolve(converting(site, None, lambda _: True)[1])
        output = stored_as(plain.output, self.quantize)
        return site.node(Stepwise, output, requirements=plain.requirements, **fields)


class Moving(Quantizable):
    # It only picks values. Without `quantize` it keeps that of its sources, if they agree.

    def resolve_quantized(self, site: Site) -> Node:
        own = {source.quantize for source in site.sources}
        form = self.quantize or (own.pop() if len(own) == 1 else None)
        nodes, inner_site = converting(site, form, lambda _: True)
        inner = self.on_integers(form).resolve(inner_site) if form else self.resolve(inner_site)
        inner = replace(inner, output=stored_as(inner.output, form))
        return joined(site, [*nodes, inner], inner)

    def on_integers(self, quantize: Quantize) -> Op:
        """The same op, with its values as they are stored."""
        return self
