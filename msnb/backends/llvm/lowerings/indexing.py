"""Subscripts and rows. Indices become offsets in a loop of their own, which checks them first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msnb.backends.llvm.kernels.loops import copied, copy, filled, mapped, run_loop
from msnb.backends.llvm.kernels.nests import arguments
from msnb.backends.llvm.lowerings.shapes import order_wanted
from msnb.backends.llvm.lowerings.table import checked, form_of, lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import (
    Home,
    NotNativeError,
    Picked,
    View,
    common_order,
    constant_view,
    new_view,
)
from msnb.backends.llvm.registers.elements import Checked, add
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import INDEX, Index, Vars, as_var, repeat
from msnb.backends.lowering import Form, Sizes, has_run_time_bounds
from msnb.core.subscripts import decode
from msnb.ir import dtypes
from msnb.ir.graph import Node


class Selection(NamedTuple):
    """The part of a tensor that a subscript names."""

    part: View | Picked
    shape: Sizes
    picked_axes: Sequence[int] = ()


def _offsets(plan: Plan, picks: Sequence[tuple[View, int, int]], wraps: bool) -> View:
    """Each pick is some indices, with the size and the stride of their axis. With `wraps`, -1 is the last."""

    def offset(*indices: Var) -> Checked:
        total = indices[0].code.constant(0, INDEX, indices[0].lanes)
        is_wrong = total.ne(0)
        for index, (_, size, stride) in zip(indices, picks):
            index = index.to(INDEX)
            index = (index < 0).select(index + size, index) if wraps else index
            total, is_wrong = total + index * stride, is_wrong | (index < 0) | (index >= size)
        return Checked(total, is_wrong)

    views = [indices for indices, _, _ in picks]
    return checked(plan, offset, Form(INDEX, np.broadcast_shapes(*(view.shape for view in views))), *views)


def select(plan: Plan, x: View, items: Sequence[Any], wraps: bool = True) -> Selection:
    if not any(isinstance(item, View) for item in items):
        return Selection(part := x[tuple(items)], part.shape)
    plain = tuple(0 if isinstance(item, View) else item for item in items)
    spare = len(x.shape) - sum(item is not None and item is not Ellipsis for item in items)
    picks, places, axis, rank = [], [], 0, 0
    for position, item in enumerate(items):
        if isinstance(item, View):
            picks.append((item, x.shape[axis], x.strides[axis]))
        if isinstance(item, View | int):
            places.append((position, rank))
        else:
            rank += spare if item is Ellipsis else 1
        axis += spare if item is Ellipsis else item is not None
    offsets, rest = _offsets(plan, picks, wraps), x[plain]
    # NumPy's rule: picks side by side leave their axes in that place; otherwise those come first.
    at = places[0][1] if places[-1][0] - places[0][0] == len(places) - 1 else 0
    start = rest[(*[slice(None)] * at, *[None] * len(offsets.shape))]
    offsets_in_place = offsets[(..., *[None] * (len(rest.shape) - at))]
    shape = (*rest.shape[:at], *offsets.shape, *rest.shape[at:])
    return Selection(Picked(start, offsets_in_place), shape, range(at, at + len(offsets.shape)))


def select_rows(plan: Plan, table: View, indices: View) -> Selection:
    return select(plan, table, [indices], wraps=False)


def gather(plan: Plan, selection: Selection) -> View:
    if isinstance(selection.part, View):
        return selection.part
    result = new_view(selection.part.view.dtype, selection.shape)
    run_loop(plan, selection.shape, lambda value: [value], [selection.part], [result])
    return result


def scatter(plan: Plan, selection: Selection, values: View) -> None:
    part, shape, picked_axes = selection
    if isinstance(part, View):
        copy(plan, part, values)
    else:
        run_loop(plan, shape, lambda value: [value], [values], [part], serial=picked_axes)


def scatter_add(plan: Plan, selection: Selection, values: View) -> None:
    part, shape, picked_axes = selection
    run_loop(
        plan,
        shape,
        lambda old, new: [add(old, new.to(old.dtype))],
        [part, values],
        [part],
        serial=picked_axes,
    )


def _has_no_mask(node: Node, first_index: int = 2) -> bool:
    """Nor a slice with a bound that is found at run time: how much either takes is not known beforehand."""
    has_mask = any(dtypes.is_bool(form_of(index.type).dtype) for index in node.inputs[first_index:])
    return not has_mask and not has_run_time_bounds(node)


@lowers("getitem", when=lambda node: _has_no_mask(node, first_index=1), takes_halves=True)
def _getitem(plan: Plan, out: Form, x: View, *indices: View, key: str) -> View:
    return gather(plan, select(plan, x, decode(key, indices)))


@lowers("setitem", when=_has_no_mask, takes_halves=True)
def _setitem(plan: Plan, out: Form, x: View, values: View, *indices: View, key: str) -> View:
    """The copy is planned away if nothing needs `x` afterwards."""
    result = copied(plan, x, common_order(x.shape, [x, values]))
    scatter(plan, select(plan, result, decode(key, indices)), values)
    return result


MANY_PICKS = 1 << 14

MOST_PIECES = 8


class Piece(NamedTuple):
    items: tuple[Any, ...]
    values: View


def _pieces_after(plan: Plan, x: View, piece: Piece) -> tuple[Piece, ...]:
    """All that has been added, if `x` began as zeros and has had only a few plain parts. Else nothing."""
    earlier: tuple[Piece, ...] = plan.once(("pieces", x), tuple)
    lasts = piece.values.buffer.home is not Home.FRAME and piece.values.dtype == x.dtype
    return (*earlier, piece) if lasts and (x.literal == 0 or 0 < len(earlier) < MOST_PIECES) else ()


def _fill(pieces: Sequence[Piece], shape: Sizes) -> bool:
    """Whether each element is in just one of them."""
    ghost = np.broadcast_to(0, shape)
    if sum(ghost[items].size for items, _ in pieces) != ghost.size:
        return False
    is_covered = np.zeros(shape, bool)
    for items, _ in pieces:
        is_covered[items] = True
    return bool(is_covered.all())


def _can_add_at(node: Node) -> bool:
    """The whole of a 16-bit tensor is made float32 first, which a few additions would not repay."""
    x, values = (form_of(value.type) for value in node.inputs[:2])
    is_slight = dtypes.is_half(x.dtype) and math.prod(x.shape) > 16 * math.prod(values.shape) + 4096
    return _has_no_mask(node) and not is_slight


@lowers("add_at", when=_can_add_at)
def _add_at(plan: Plan, out: Form, x: View, values: View, *indices: View, key: str) -> View:
    """Where many additions share few elements, each may get a long run of them, and needs a wide total."""
    pieces = () if indices else _pieces_after(plan, x, Piece(decode(key, ()), values))
    if _fill(pieces, out.shape):  # the gradient of `split` or `unstack`. What was made so far goes unused
        result = new_view(*out, order_wanted(plan))
        for items, piece in pieces:
            part = result[items]
            run_loop(plan, part.shape, lambda *both: [add(*both)], [constant_view(0, x.dtype), piece], [part])
        return result
    picks = math.prod(np.broadcast_shapes(*(index.shape for index in indices)))
    if x.dtype == np.float32 and picks > MANY_PICKS and x.size <= max(picks, values.size):
        wide = mapped(plan, lambda each: each.to(np.float64), np.float64, x.shape, x)
        scatter_add(plan, select(plan, wide, decode(key, indices)), values)
        return mapped(plan, lambda each: each.to(x.dtype), *out, wide)
    order = common_order(x.shape, [x]) if x.literal is None else order_wanted(plan)
    result = copied(plan, x, order)
    plan.once(("pieces", result), lambda: pieces)
    scatter_add(plan, select(plan, result, decode(key, indices)), values)
    return result


# Rows


class Rows(NamedTuple):
    """The indices have been checked."""

    indices: View
    values: View
    shape: Sizes


@lowers("gather_rows", takes_halves=True)
def _gather_rows(plan: Plan, out: Form, table: View, indices: View) -> View:
    return gather(plan, select_rows(plan, table, indices))


@lowers("make_rows")
def _make_rows(plan: Plan, out: Form, indices: View, values: View, shape: Sizes) -> Rows:
    if shape[0] >= 1 << 31:
        raise NotNativeError
    _offsets(plan, [(indices, shape[0], 0)], wraps=False)
    return Rows(indices, values, shape)


lowers("row_indices")(lambda plan, out, rows: rows.indices)
lowers("row_values")(lambda plan, out, rows: rows.values)


@lowers("rows_to_dense")
def _to_dense(plan: Plan, out: Form, rows: Rows) -> View:
    result = filled(plan, 0, *out)
    scatter_add(plan, select_rows(plan, result, rows.indices), rows.values)
    return result


@lowers("distinct_rows")
def _distinct_rows(plan: Plan, out: Form, rows: Rows) -> tuple[View, View]:
    distinct, places, sources = _find_distinct(plan, rows, out.shape[0])
    totals = filled(plan, 0, rows.values.dtype, (out.shape[0], *rows.shape[1:]))
    scatter_add(plan, select_rows(plan, totals, places), rows.values)
    return distinct, gather(plan, select_rows(plan, totals, sources))


def _find_distinct(plan: Plan, rows: Rows, room: int) -> tuple[View, View, View]:
    """The distinct indices; the place among those of each index; and for each place, the one that it repeats.

    A table remembers each index's place. It is never cleared, so that its size costs nothing: an entry
    counts only if the place that it names names it back.
    """
    given = rows.indices
    results = new_view(given.dtype, (room,)), new_view(INDEX, given.shape), new_view(INDEX, (room,))
    writes = [*results, new_view(np.uint32, rows.shape[:1])]
    code = plan.emitter()
    _, (indices, distinct, places, sources, table) = arguments(code, [given, *writes])

    def take_in(position: Index, counts: Vars) -> Vars:
        [count], index = counts, indices.moved(position, given.strides[0]).load()
        entry = table.moved(index.to(INDEX))
        guess = entry.load().to(INDEX)
        is_used = guess < count
        is_known = is_used & distinct.moved(is_used.select(guess, 0)).load().eq(index)
        place = is_known.select(guess, count)
        entry.store(place.to(np.uint32))
        distinct.moved(place).store(index)
        places.moved(position).store(place)
        return [count + (~is_known).to(INDEX)]

    [count] = repeat(code, 0, given.size, take_in, [as_var(code, 0)])

    def pad(place: Index, _: Vars) -> Vars:
        source = (count > place).select(as_var(code, place), 0)
        sources.moved(place).store(source)
        distinct.moved(place).store(distinct.moved(source).load())
        return ()

    repeat(code, 0, room, pad, ())
    plan.launch(code, [given], writes, tasks=1, work=10 * given.size)
    return results
