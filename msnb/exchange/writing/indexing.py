"""NumPy's indexing, as Slice and the Gathers. A write finds its positions by reading them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import EllipsisType
from typing import TypeAlias

from msnb.core.subscripts import decode
from msnb.exchange.writing.elementwise import widened
from msnb.exchange.writing.table import lowers
from msnb.exchange.writing.writer import BOOL, INT64, Size, Wire, Writer
from msnb.ir.graph import Node
from msnb.ir.types import RowType, Shape

Item: TypeAlias = "int | Wire | slice | EllipsisType | None"
Rows = tuple[Wire, Wire]

WHOLE = slice(None)
FAR = 2**62
"""Beyond the end of any axis."""


def _is_mask(item: Item) -> bool:
    return isinstance(item, Wire) and item.dtype == BOOL


def _one_for_each_axis(x: Wire, items: Sequence[Item]) -> tuple[Wire, list[slice | Wire]]:
    """`x` with the axes that the subscript adds, and a slice or an index for each of its axes."""
    out, plain, added = x.out, list[slice | Wire](), []
    taken = sum(i.rank if isinstance(i, Wire) and _is_mask(i) else i not in (None, ...) for i in items)
    for item in items:
        if item is None or isinstance(item, Wire) and _is_mask(item) and not item.rank:
            added.append(len(plain))
        if item is None or item is Ellipsis:
            plain += [WHOLE] * (1 if item is None else x.rank - taken)
        elif isinstance(item, Wire) and _is_mask(item):
            found = out.op("NonZero", item if item.rank else item.reshape(1), dtype=INT64)
            plain += [found[axis].shaped((None,)) for axis in range(item.rank or 1)]
        else:
            plain.append(item if isinstance(item, slice) else out.wire(item, INT64).to(INT64))
    assert x.shape is not None
    shape = list(x.shape)
    for axis in added:
        shape.insert(axis, 1)
    x = out.op("Unsqueeze", x, out.vector(added)).shaped(tuple(shape)) if added else x
    return x, plain + [WHOLE] * (x.rank - len(plain))


def _bounds(x: Wire, axis: int, item: slice) -> tuple[Size, Size, Size]:
    out, step = x.out, 1 if item.step is None else item.step
    if isinstance(step, int) and step > 0:
        return item.start or 0, FAR if item.stop is None else item.stop, step
    goes_back = out.wire(step, INT64) < 0
    first, last = (
        (FAR, -FAR)
        if isinstance(step, int)
        else (out.where(goes_back, FAR, 0), out.where(goes_back, -FAR, FAR))
    )
    stop = last if item.stop is None else item.stop
    if item.start is None:
        return first, stop, step
    # Going back from before the first element gives nothing, where ONNX would start at the first.
    is_empty = goes_back & (out.wire(item.start, INT64) + x.sizes[axis] < 0)
    return item.start, out.where(is_empty, 0, stop), step


def _sliced(x: Wire, items: Sequence[slice | Wire]) -> Wire:
    cuts = {axis: _bounds(x, axis, i) for axis, i in enumerate(items) if isinstance(i, slice) and i != WHOLE}
    if not cuts:
        return x
    starts, stops, steps = map(x.out.vector, zip(*cuts.values()))
    return x.out.op("Slice", x, starts, stops, x.out.vector([*cuts]), steps)


def selected(x: Wire, subscript: Sequence[Item]) -> Wire:
    x, items = _one_for_each_axis(x, subscript)
    out, picks = x.out, {axis: item for axis, item in enumerate(items) if isinstance(item, Wire)}
    x, places = _sliced(x, items), [at for at, i in enumerate(subscript) if isinstance(i, int | Wire)]
    are_side_by_side = not places or places[-1] - places[0] == len(places) - 1
    count = sum(index.rank > 0 for index in picks.values())
    if count == 0 or count == 1 and are_side_by_side:
        for axis in reversed(picks):
            x = out.op("Gather", x, picks[axis], axis=axis)
        return x
    # GatherND picks along the first axes, and gives the indices' axes first. NumPy may want those later.
    others = [axis for axis in range(len(items)) if axis not in picks]
    shape, last = out.shape(functools.reduce(Wire.__add__, picks.values())), out.vector([-1])
    columns = [out.op("Unsqueeze", out.op("Expand", index, shape), last) for index in picks.values()]
    x = out.op("GatherND", x.transpose([*picks, *others]), out.concat(columns, -1))
    rank, at = max(index.rank for index in picks.values()), min(picks) if are_side_by_side else 0
    return x.transpose([*range(rank, rank + at), *range(rank), *range(rank + at, rank + len(others))])


lowers("getitem")(lambda out, node, x, *indices, key: selected(x, decode(key, indices)))


def scattered(x: Wire, positions: Wire, values: Wire, adds: bool) -> Wire:
    """`x` with the values at those positions of its flattened form."""
    out = x.out
    values = out.op("Expand", widened(values), out.shape(positions))
    flat = (each.reshape(-1) for each in (widened(x), positions, values))
    return out.op("ScatterElements", *flat, reduction="add" if adds else "none").reshape(*x.sizes)


def _padded(x: Wire, value: Wire, items: Sequence[Item], adds: bool) -> Wire | None:
    """Padding is written as a block that is put into a constant. It is worth a Pad."""
    if x.data is None or not x.data.size or value.rank != x.rank or len(items) > x.rank:
        return None
    fill, widths = x.data.flat[0], []
    for item, size, given in zip([*items, *[WHOLE] * x.rank], x.data.shape, value.shape or ()):
        if not isinstance(item, slice) or any(
            isinstance(n, Wire) for n in (item.start, item.stop, item.step)
        ):
            return None
        start, stop, step = item.indices(size)
        if step != 1 or stop - start != given:
            return None
        widths.append((start, size - stop))
    if not x.rank or (x.data != fill).any() or adds and fill != 0:
        return None
    befores, afters = zip(*widths)
    return x.out.op("Pad", widened(value), x.out.vector(befores + afters), fill.item())


@lowers("setitem", "add_at")
def _update(out: Writer, node: Node, x: Wire, value: Wire, *indices: Size, key: str) -> Wire:
    items, adds = decode(key, indices), node.op == "add_at"
    if padded := _padded(x, value, items, adds):
        return padded
    return scattered(x, selected(out.iota(out.size(x)).reshape(*x.sizes), items), value, adds)


# A RowTensor is its indices and its values.


def dense_rows(out: Writer, rows: Rows, shape: Sequence[Size | None]) -> Wire:
    indices, values = rows
    zeros = out.full(out.vector([size or 0 for size in shape]), 0, widened(values).dtype)
    places = out.op("Unsqueeze", indices.to(INT64), out.vector([1]))
    return out.op("ScatterND", zeros, places, widened(values), reduction="add").to(values.dtype)


def _dense_shape(node: Node) -> Shape:
    assert isinstance(type_ := node.inputs[0].type, RowType)
    return type_.shape


@lowers("merge_rows")
def _merge_rows(out: Writer, node: Node, rows: Rows) -> Rows:
    results = [out.result("Unique", INT64) for _ in range(3)]
    distinct, _, places = out.add("Unique", [rows[0].to(INT64)], results)
    return distinct, dense_rows(out, (places, rows[1]), [out.size(distinct), *_dense_shape(node)[1:]])


lowers("gather_rows", "LoadRows")(lambda out, node, table, indices: table[indices.to(INT64)])
lowers("make_rows")(lambda out, node, indices, values, shape: (indices, values))
lowers("row_indices")(lambda out, node, rows: rows[0])
lowers("row_values")(lambda out, node, rows: rows[1])
lowers("rows_to_dense")(lambda out, node, rows: dense_rows(out, rows, _dense_shape(node)))
