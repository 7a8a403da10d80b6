"""Fills a tensor in place of a list that is only appended to, and then joined at a known length.

Native code has no lists, so such a loop would go back to Python on each pass. On NumPy, though, each
`setitem` copies the whole tensor. So this is for small ones, which are also those that Python slows most.

Such a list's gradient begins as the split of a tensor, and is then only read and given gaps. Its tensor has a
row for each item, flattened, with a last element that is 0 in a gap. One more row stands for all positions
beyond the end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from msnb.core import dispatch, recording
from msnb.core.broadcasting import full
from msnb.core.rules.batching import moved
from msnb.core.tensor import Tensor
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.types import ListType, TensorType
from msnb.passes.optimize.dce import remove_dead_code
from msnb.primitives import OPS

MOST_BYTES = 1 << 17

_COUNTED = "list_join", "list_split"
_OF_A_LIST = {"list_put", "list_join"}
_OF_A_GRADIENT = {"list_split", "list_has", "list_get", "list_drop", "list_add"}

Use = tuple[str, int | None]
"""An operation, with the length at which it joins or splits. "other" is one that needs a real list."""


def fill_tensors(graph: Graph) -> Graph:
    if not any(node.op in _COUNTED for node in graph.nodes()):
        return graph
    live = remove_dead_code(graph)  # an item that is never joined may lie beyond the end
    # A list may have to stay in one graph, and not in another that shares its nodes.
    tensors = {each: dict(_tensors_for(each)) for each in live.graphs()}
    return _Filler(tensors).run(live) if any(tensors.values()) else graph


def _tensors_for(graph: Graph) -> Iterator[tuple[Value, Value]]:
    """The lists that can go, each with the tensor to take its place."""
    groups: dict[Value, set[Value]] = {}  # the values that are one list, at one time or another
    uses: dict[Value, set[Use]] = {value: {("other", None)} for value in graph.params}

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
        elif node.op not in ("yield", "continue"):
            lists = [each for each in (*node.inputs, *node.outputs) if isinstance(each.type, ListType)]
            if node.op in ("list_put", "list_drop", "list_add", "list_split"):
                link(*node.outputs if node.op == "list_split" else lists)
            for value in lists:
                uses.setdefault(value, set()).add(_use(node, value))
    for group in {id(group): group for group in groups.values()}.values():
        yield from _with_tensors(group, {use for value in group for use in uses.get(value, ())})


def _use(node: Node, value: Value) -> Use:
    if node.op in _COUNTED:
        count, is_for_its_sizes = node.inputs[-1], node.op == "list_split" and value in node.inputs
        return (node.op, count.data) if type(count) is Const and not is_for_its_sizes else ("other", None)
    return "other" if node.op == "list_get" and len(node.inputs) < 3 else node.op, None  # a gap is an error


def _with_tensors(group: set[Value], uses: set[Use]) -> Iterator[tuple[Value, Value]]:
    item, ops = getattr(next(iter(group)).type, "item", None), {op for op, _ in uses}
    counts = [*{count for _, count in uses if count is not None}]
    if (
        not isinstance(item, TensorType)
        or len(counts) != 1
        or not (ops <= _OF_A_LIST or ops <= _OF_A_GRADIENT)
    ):
        return
    [count], size = counts, item.size or 0
    if 0 < count * size * item.dtype.itemsize <= MOST_BYTES:
        type_ = TensorType(item.dtype, (count, *item.shape) if ops <= _OF_A_LIST else (count + 1, size + 1))
        zeros = Const(np.broadcast_to(np.zeros((), item.dtype), [size or 0 for size in type_.shape]))
        yield from (
            (value, zeros if isinstance(value, Const) else Value(type_, value.name)) for value in group
        )


class _Filler(Rewriter, recording.Recorder):
    def __init__(self, tensors: dict[Graph, dict[Value, Value]]) -> None:
        super().__init__()
        self.tensors = tensors

    def rewrite_graph(self, graph: Graph) -> Graph:
        self.replaced = dict(self.tensors[graph])
        with recording.using(self):
            return Graph(graph.name, self.rewrite_region(graph.body), graph.result_types)

    def rewrite_region(self, region: Region) -> Region:
        new = super().rewrite_region(region)
        return Region(self.lookup(region.params), new.nodes, new.exit)

    def visit(self, node: Node) -> None:
        is_on_a_list = node.op in _OF_A_LIST or node.op in _OF_A_GRADIENT
        given = self.lookup(node.outputs) if node.op == "list_split" else node.inputs
        if not is_on_a_list or isinstance(given[0].type, ListType):
            self.keep(node.but(outputs=self.lookup(node.outputs)) if node.regions else node)
            return
        self.stand_in_for(node)
        operands, [like] = map(dispatch.wrap, node.inputs), map(dispatch.wrap, self.lookup(node.outputs))
        made = _INSTEAD[node.op](like, *operands, **node.attrs)
        self.replace(node.outputs, [dispatch.value_of(made)])


# Each of these is first given something of its result's type.


def _put(_: Tensor, rows: Tensor, at: Any, item: Tensor) -> Any:
    return OPS["setitem"](rows, item, at, key="?")


def _join(like: Tensor, rows: Tensor, count: int, *, axis: int, new_axis: bool) -> Any:
    joined = moved(rows, 0, like.ndim + axis)
    return joined if new_axis else OPS["reshape"](joined, *like.shape)


def _split(like: Tensor, x: Tensor, sizes: Any, count: int, *, axis: int, new_axis: bool) -> Any:
    axis += x.ndim
    parts = OPS["reshape"](x, *x.shape[:axis], count, x.shape[axis] // count, *x.shape[axis + 1 :])
    items = OPS["reshape"](moved(parts, axis, 0), count, like.shape[1] - 1)
    rows = OPS["concat"](items, full((count, 1), 1, x._tensor_type.dtype), axis=1)
    return OPS["concat"](rows, full((1, like.shape[1]), 0, x._tensor_type.dtype), axis=0)


def _row(rows: Tensor, at: Any) -> Any:
    last = rows.shape[0] - 1
    return at + (last - at) * (at > last)


def _has(_: Tensor, rows: Tensor, at: Any) -> Any:
    return rows[_row(rows, at), -1] != 0


def _get(like: Tensor, rows: Tensor, at: Any, otherwise: Tensor) -> Any:
    item = OPS["reshape"](rows[_row(rows, at), :-1], *like.shape)
    return OPS["where"](_has(like, rows, at), item, otherwise)


def _drop(like: Tensor, rows: Tensor, at: Any) -> Any:
    return _put(like, rows, _row(rows, at), full(rows.shape[1:], 0, rows._tensor_type.dtype))


_INSTEAD: dict[str, Callable[..., Any]] = {
    "list_put": _put, "list_join": _join, "list_split": _split, "list_has": _has, "list_get": _get,
    "list_drop": _drop, "list_add": lambda _, a, b: a + b,
}  # fmt: skip
