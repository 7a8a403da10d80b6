"""Subscripts and rows. Indices become offsets in a loop of their own, which checks them first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msnb.backends.llvm.kernels.loops import Loop, copied, copy, filled, mapped, run_loop
from msnb.backends.llvm.kernels.nests import arguments
from msnb.backends.llvm.kernels.terms import Term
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


def select(plan: Plan, x: View, items: Sequence[Any]) -> Selection:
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
    offsets, rest = _offsets(plan, picks, wraps=True), x[plain]
    # NumPy's rule: picks side by side leave their axes in that place; otherwise those come first.
    at = places[0][1] if places[-1][0] - places[0][0] == len(places) - 1 else 0
    start = rest[(*[slice(None)] * at, *[None] * len(offsets.shape))]
    offsets_in_place = offsets[(..., *[None] * (len(rest.shape) - at))]
    shape = (*rest.shape[:at], *offsets.shape, *rest.shape[at:])
    return Selection(Picked(start, offsets_in_place), shape, range(at, at + len(offsets.shape)))


def select_rows(plan: Plan, table: View, indices: View) -> Selection:
    """Tables of one shape share their offsets, so that the schedule can see that the rows are the same."""
    pick, first = (indices, table.shape[0], table.strides[0]), table[0]
    offsets = plan.once(("rows", pick), lambda: _offsets(plan, [pick], wraps=False))
    part = Picked(first[(None,) * len(offsets.shape)], _for_each_row(offsets, first))
    return Selection(part, (*offsets.shape, *first.shape), range(len(offsets.shape)))


def _for_each_row(view: View, row: View) -> View:
    return view[(..., *[None] * len(row.shape))]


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
    if max(shape[0], indices.size) >= 1 << 31:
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


def row_write(plan: Plan, table: View, indices: View, values: View) -> Loop:
    """If it is known which is the last write of each row, the others are skipped, and any order will do."""
    part, shape, picked_axes = select_rows(plan, table, indices)
    is_last = plan.last_of_each.get(indices)
    if is_last and indices.size > 1:
        where = _for_each_row(is_last, table[0])
        return Loop(shape=shape, node=plan.node, results=[values], outputs=[part], where=where)
    return Loop(shape=shape, node=plan.node, results=[values], outputs=[part], serial=picked_axes)


class _Repeats(NamedTuple):
    # For each index that is given:
    first: View  # where it first occurs
    is_repeat: View
    # For each row of the result:
    distinct: View  # its index
    source: View  # where that index first occurs
    is_last: View  # it does not come again in the result, as the first row does if it fills the spare room


@lowers("distinct_rows")
def _distinct_rows(plan: Plan, out: Form, rows: Rows) -> tuple[View, View]:
    """Each repeat is added to the row where its index first occurs, so the other rows cost nothing here."""
    if rows.indices.size == 1:
        return rows.indices, rows.values
    repeats, sums = _find_repeats(plan, rows, out.shape[0]), copied(plan, rows.values)
    first, where = select_rows(plan, sums, repeats.first).part, _for_each_row(repeats.is_repeat, sums[0])
    shape, total = sums.shape, Term(add, [first, sums])
    plan.add(Loop(shape=shape, node=plan.node, results=[total], outputs=[first], serial=[0], where=where))
    plan.last_of_each[repeats.distinct] = repeats.is_last
    return repeats.distinct, gather(plan, select_rows(plan, sums, repeats.source))


def _find_repeats(plan: Plan, rows: Rows, room: int) -> _Repeats:
    """A table remembers where each index first occurs.

    It is never cleared, so that its size costs nothing: an entry counts only if it names an earlier position
    that has this index.
    """
    given = rows.indices
    first, source = new_view(INDEX, given.shape), new_view(INDEX, (room + 1,))[:room]  # one more is written
    found = _Repeats(
        first, new_view(bool, given.shape), new_view(given.dtype, (room,)), source, new_view(bool, (room,))
    )
    writes = [*found, new_view(np.uint32, rows.shape[:1])]
    code = plan.emitter()
    _, (indices, firsts, are_repeats, distinct, sources, are_last, table) = arguments(code, [given, *writes])

    def index_at(position: Index) -> Var:
        return indices.moved(position, given.strides[0]).load()

    def take_in(position: Index, counts: Vars) -> Vars:
        [count], here, index = counts, as_var(code, position), index_at(position)
        entry = table.moved(index.to(INDEX))
        guess = code.intrinsic("smin", entry.load().to(INDEX), here)
        first = index_at(guess).eq(index).select(guess, here)
        entry.store(first.to(np.uint32))
        firsts.moved(here).store(first)
        are_repeats.moved(here).store(first < here)
        sources.moved(count).store(here)
        return [count + first.eq(here).to(INDEX)]

    [count] = repeat(code, 0, given.size, take_in, [as_var(code, 0)])

    def fill(place: Index, _: Vars) -> Vars:
        here = as_var(code, place)
        source = (here < count).select(sources.moved(here).load(), 0)
        sources.moved(here).store(source)
        distinct.moved(here).store(index_at(source))
        are_last.moved(here).store(source.ne(0) | count.eq(room) | here.eq(room - 1))
        return ()

    repeat(code, 0, room, fill, ())
    plan.launch(code, [given], writes, tasks=1, work=10 * given.size)
    return found
