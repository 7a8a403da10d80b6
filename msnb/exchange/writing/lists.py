"""Lists whose length a tensor decides.

A list may have gaps, and an ONNX sequence may not. So a list is the sequence of all that was ever put in it,
and a vector that says for each position which of those is there, or has -1.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from msnb.core.data import Array
from msnb.exchange.writing.elementwise import larger
from msnb.exchange.writing.table import lowers
from msnb.exchange.writing.writer import INT64, Operand, Size, Wire, Writer, element_type
from msnb.ir.dtypes import NumpyDtype
from msnb.ir.graph import Node

List = tuple[Wire, Wire]


def _empty(out: Writer, dtype: NumpyDtype) -> Wire:
    made = out.result("SequenceEmpty", dtype)
    made.is_sequence = True
    return out.add("SequenceEmpty", [], [made], dtype=element_type(dtype))[0]


def constant(out: Writer, items: Mapping[int, Array | float], dtype: NumpyDtype) -> List:
    places = np.full(max(items, default=0) + 1, -1)
    places[[*items]] = range(len(items))
    given = [out.constant(np.asarray(item, dtype)) for item in items.values()]
    return out.sequence("SequenceConstruct", *given) if given else _empty(out, dtype), out.constant(places)


def _places_up_to(places: Wire, at: Size) -> Wire:
    out = places.out
    return out.op("Pad", places, out.vector([0, larger(at + 1 - out.size(places), 0)]), -1)


def _with_place(places: Wire, at: Size, place: Size) -> Wire:
    return places.out.op(
        "ScatterElements", _places_up_to(places, at), *map(places.out.vector, ([at], [place]))
    )


def _place(items: List, at: Size) -> Wire:
    return _places_up_to(items[1], at)[at]


def _length(items: List) -> Wire:
    return items[0].out.op("SequenceLength", items[0], dtype=INT64)


@lowers("list_put")
def _put(out: Writer, node: Node, items: List, at: Size, item: Operand) -> List:
    longer = out.sequence("SequenceInsert", items[0], out.wire(item, items[0].dtype))
    return longer, _with_place(items[1], at, _length(items))


@lowers("list_get")
def _get(
    out: Writer, node: Node, items: List, at: Size, otherwise: Operand | None = None, error: str = ""
) -> Wire:
    place = _place(items, at)
    if otherwise is None:  # a gap is out of range, which is an error there too
        return out.op("SequenceAt", items[0], out.where(place < 0, _length(items), place))
    return out.op(
        "SequenceAt", out.sequence("SequenceInsert", items[0], out.wire(otherwise, items[0].dtype)), place
    )


lowers("list_drop")(lambda out, node, items, at: (items[0], _with_place(items[1], at, -1)))
lowers("list_has")(lambda out, node, items, at: _place(items, at) >= 0)


@lowers("list_join")
def _join(out: Writer, node: Node, items: List, count: Size, axis: int, new_axis: bool) -> Wire:
    def one_more(at: Wire, so_far: Wire) -> list[Wire]:
        return [out.sequence("SequenceInsert", so_far, _get(out, node, items, at))]

    [in_order] = out.loop(count, None, [_empty(out, items[0].dtype)], one_more)
    return out.op("ConcatFromSequence", in_order, axis=axis, new_axis=int(new_axis))


@lowers("list_split")
def _split(out: Writer, node: Node, x: Wire, like: List, count: Size, axis: int, new_axis: bool) -> List:
    if new_axis:
        parts = out.op("SplitToSequence", x, axis=axis, keepdims=0)
    else:
        equal = out.wire(x.sizes[axis], INT64) / count
        sizes = out.branch(
            _length(like) > 0,
            lambda: out.loop(count, None, [], lambda at: [out.dim(_get(out, node, like, at), axis)]),
            lambda: [out.op("Expand", equal, out.vector([count]))],
        )
        parts = out.op("SplitToSequence", x, *sizes, axis=axis)
    parts.is_sequence = True
    return parts, out.iota(count)


@lowers("list_add")
def _add(out: Writer, node: Node, a: List, b: List) -> List:
    def with_item(at: Wire, *total: Wire) -> list[Wire]:
        so_far = total[0], total[1]

        def added() -> List:
            item = _get(out, node, b, at)
            [both] = out.branch(
                _place(so_far, at) < 0, lambda: [item], lambda: [_get(out, node, so_far, at) + item]
            )
            return _put(out, node, so_far, at, both)

        return [*out.branch(_place(b, at) < 0, lambda: so_far, added)]

    items, places = out.loop(out.size(b[1]), None, a, with_item)
    return items, places
