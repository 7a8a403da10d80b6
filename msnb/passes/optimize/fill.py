"""Fills a tensor in place of a list that is only appended to, and then joined at a known length.

Native code has no lists, so such a loop would go back to Python on each pass. On NumPy, though, each
`setitem` copies the whole tensor. So this is for small ones, which are also those that Python slows most.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from msnb.core import dispatch, recording
from msnb.core.rules.batching import moved
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.types import ListType, TensorType
from msnb.passes.optimize.dce import remove_dead_code
from msnb.primitives import OPS

MOST_BYTES = 1 << 17


def fill_tensors(graph: Graph) -> Graph:
    if not any(node.op == "list_join" for node in graph.nodes()):
        return graph
    live = remove_dead_code(graph)  # an item that is never joined may lie beyond the end
    tensors = {value: tensor for each in live.graphs() for value, tensor in _tensors_for(each)}
    return _Filler(tensors).run(live) if tensors else graph


def _tensors_for(graph: Graph) -> Iterator[tuple[Value, Value]]:
    """The lists that can go, each with the tensor to take its place."""
    groups: dict[Value, set[Value]] = {}  # the values that are one list, at one time or another
    counts: dict[Value, set[int | None]] = {value: {None} for value in graph.params}

    def link(*values: Value) -> None:
        if isinstance(values[0].type, ListType):
            group = max((groups.setdefault(value, {value}) for value in values), key=len)
            for other in [groups[value] for value in values if groups[value] is not group]:
                group |= other
                groups.update(dict.fromkeys(other, group))

    for node in graph.body.walk():
        if node.op in ("if", "loop"):
            for index, result in enumerate(node.outputs):
                params = [region.params[index] for region in node.regions if region.params]
                link(result, *params, *node.sources(index))
        elif node.op == "list_put":
            link(*node.outputs, node.inputs[0])
        elif node.op not in ("yield", "continue"):
            count = node.inputs[1].data if node.op == "list_join" and type(node.inputs[1]) is Const else None
            for value in (each for each in (*node.inputs, *node.outputs) if isinstance(each.type, ListType)):
                counts.setdefault(value, set()).add(count)
    for group in {id(group): group for group in groups.values()}.values():
        yield from _with_tensors(group, {count for value in group for count in counts.get(value, ())})


def _with_tensors(group: set[Value], counts: set[int | None]) -> Iterator[tuple[Value, Value]]:
    """`counts` are the lengths at which the list is joined, with None for any other use."""
    item, count = getattr(next(iter(group)).type, "item", None), counts.pop() if len(counts) == 1 else None
    if (
        isinstance(item, TensorType)
        and count
        and 0 < count * (item.size or 0) * item.dtype.itemsize <= MOST_BYTES
    ):
        type_ = TensorType(item.dtype, (count, *item.shape))
        zeros = Const(np.broadcast_to(np.zeros((), item.dtype), [size or 0 for size in type_.shape]))
        yield from (
            (value, zeros if isinstance(value, Const) else Value(type_, value.name)) for value in group
        )


class _Filler(Rewriter, recording.Recorder):
    def __init__(self, tensors: dict[Value, Value]) -> None:
        super().__init__()
        self.tensors = tensors

    def rewrite_graph(self, graph: Graph) -> Graph:
        self.replaced = dict(self.tensors)
        with recording.using(self):
            return Graph(graph.name, self.rewrite_region(graph.body), graph.result_types)

    def rewrite_region(self, region: Region) -> Region:
        new = super().rewrite_region(region)
        return Region(self.lookup(region.params), new.nodes, new.exit)

    def visit(self, node: Node) -> None:
        if node.op not in ("list_put", "list_join") or isinstance(node.inputs[0].type, ListType):
            self.keep(node.but(outputs=self.lookup(node.outputs)) if node.regions else node)
            return
        self.stand_in_for(node)
        if node.op == "list_put":
            whole, at, item = node.inputs
            self.add(self.node("setitem", [whole, item, at], self.lookup(node.outputs), {"key": "?"}))
            return
        rows, result = dispatch.wrap(node.inputs[0]), dispatch.wrap(node.outputs[0])
        joined = moved(rows, 0, result.ndim + node.attrs["axis"])
        joined = joined if node.attrs["new_axis"] else OPS["reshape"](joined, *result.shape)
        self.replace(node.outputs, [dispatch.value_of(joined)])
