"""Puts a call in the place of each part of a graph."""

from collections.abc import Sequence
from operator import getitem

from torch import fx

from .part import Part
from .tracing import Traced


def with_parts(traced: Traced, parts: Sequence[Part]) -> fx.GraphModule:
    """Each part runs where its first node stood. Only nodes without effects move ahead of it."""
    graph, owners = fx.Graph(), {node: part for part in parts for node in part.nodes}
    copies: dict[fx.Node, fx.Node] = {}
    for first in traced.module.graph.nodes:
        waiting = [first]
        while waiting:
            node = waiting.pop()
            part = owners.get(node)
            if node in copies:
                continue
            if absent := [
                each
                for each in (part.inputs if part else node.all_input_nodes)
                if each not in copies
            ]:
                waiting += [node, *absent]
            elif part:
                call = graph.call_function(part.run, tuple(copies[each] for each in part.inputs))
                copies |= dict.fromkeys(part.nodes, call)
                for index, output in enumerate(part.outputs):
                    copies[output] = graph.call_function(getitem, (call, index))
            else:
                copies[node] = graph.node_copy(node, copies.__getitem__)
    for node in reversed(traced.module.graph.nodes):  # what only the parts' weights needed
        if node in traced.fixed and node.op != "placeholder" and not copies[node].users:
            graph.erase_node(copies[node])
    module = fx.GraphModule(traced.module, graph)
    # A module finds its parameters slowly, and each call reads all that Dynamo has frozen.
    vars(module).update(module.named_parameters(recurse=False, remove_duplicate=False))
    vars(module).update(module.named_buffers(recurse=False, remove_duplicate=False))
    return module
