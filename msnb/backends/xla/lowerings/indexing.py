"""Subscripts, and the rows of tables. XLA would clamp an index that is out of range, so each is checked."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msnb.backends.lowering import Form, Sizes, has_run_time_bounds
from msnb.backends.xla.lowerings.elementwise import is_outside
from msnb.backends.xla.lowerings.table import Checked, Traced, form_of, lowers, not_on_bools
from msnb.core.subscripts import decode
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.primitives.accumulation import DOUBLE, LONG_RUN, SINGLES

Rows = tuple[Traced, Traced]
"""A RowTensor's indices and values."""


class Subscript:
    """With its index tensors counted from the start of their axes."""

    def __init__(self, shape: Sizes, items: Sequence[Any]) -> None:
        self.items = list(items)
        self.sizes: dict[int, int] = {}  # of the axis of each index tensor, by its position among the items
        self.doubts: list[Traced] = []
        spare, axis = len(shape) - sum(item is not None and item is not ... for item in items), 0
        for position, item in enumerate(items):
            if isinstance(item, jax.Array):
                size = self.sizes[position] = shape[axis]
                self.doubts.append(is_outside(item, -size, size).any())
                wide = item.astype(np.int64)
                self.items[position] = jnp.where(wide < 0, wide + size, wide)
            axis += spare if item is ... else item is not None

    def checked(self, result: Traced) -> Traced:
        return Checked(result, functools.reduce(operator.or_, self.doubts)) if self.doubts else result

    def into(self, x: Traced) -> Any:
        return x.at[tuple(self.items)]

    @property
    def picks(self) -> int:
        return math.prod(np.broadcast_shapes(*(self.items[position].shape for position in self.sizes)))

    def _places(self) -> tuple[Traced, Traced]:
        """One number for each combination of indices, and a zero for each such number."""
        places = 0
        for position, size in self.sizes.items():
            places = places * size + self.items[position]
        return places, jnp.zeros(math.prod(self.sizes.values()), np.int64)

    def most_repeats(self) -> Traced:
        places, zeros = self._places()
        return zeros.at[places].add(1).max()

    def without_repeats(self) -> Subscript:
        """Of several writes to one place the last stays, as in NumPy. On a GPU, any of them might."""
        if self.picks > 1:
            places, zeros = self._places()
            order = jnp.arange(places.size).reshape(places.shape)
            position, size = next(iter(self.sizes.items()))
            is_last = zeros.at[places].max(order)[places] == order
            self.items[position] = jnp.where(is_last, self.items[position], size)  # which is dropped
        return self


def _indices_of(node: Node) -> list[Form]:
    count = node.attrs["key"].count("?")
    return [form_of(value.type) for value in node.inputs[len(node.inputs) - count :]]


def _has_only_integers(node: Node) -> bool:
    """A mask, or a slice whose bounds only the run knows, selects an unknown number of elements."""
    return not has_run_time_bounds(node) and all(dtypes.is_integer(each.dtype) for each in _indices_of(node))


def _fills_a_mask(node: Node) -> bool:
    """As `x[x < 0] = 0` does. The number of elements does not matter, since each gets the same."""
    if node.attrs["key"] != "?":
        return False
    x, value, mask = (form_of(each.type) for each in node.inputs)
    return dtypes.is_bool(mask.dtype) and len(value.shape) <= len(x.shape) - len(mask.shape)


def _can_write(node: Node) -> bool:
    return _has_only_integers(node) or _fills_a_mask(node)


def _mask_in(indices: Sequence[Traced], x: Traced) -> Traced | None:
    if not indices or not dtypes.is_bool(indices[0].dtype):
        return None
    return indices[0].reshape(indices[0].shape + (1,) * (x.ndim - indices[0].ndim))


@lowers("getitem", _has_only_integers, any_dtype=True)
def _getitem(out: Form, x: Traced, *indices: Traced, key: str) -> Traced:
    subscript = Subscript(x.shape, decode(key, indices))
    return subscript.checked(subscript.into(x).get(mode="clip", wrap_negative_indices=True))


@lowers("setitem", _can_write, any_dtype=True)
def _setitem(out: Form, x: Traced, value: Traced, *indices: Traced, key: str) -> Traced:
    if (mask := _mask_in(indices, x)) is not None:
        return jnp.where(mask, value, x)
    subscript = Subscript(x.shape, decode(key, indices)).without_repeats()
    return subscript.checked(subscript.into(x).set(value, mode="drop"))


def _added(x: Traced, value: Traced, subscript: Subscript) -> Traced:
    """As in the kernel, a long run of terms for one place is added up in a wider dtype."""

    def add(dtype: np.dtype[Any]) -> Traced:
        return subscript.into(x.astype(dtype)).add(value.astype(dtype), mode="drop").astype(x.dtype)

    if x.dtype not in SINGLES or subscript.picks <= LONG_RUN:
        return add(x.dtype)
    wide = dtypes.promote([x.dtype, DOUBLE])
    return jax.lax.cond(subscript.most_repeats() > LONG_RUN, lambda: add(wide), lambda: add(x.dtype))


@lowers("add_at", lambda node: _can_write(node) and not_on_bools(node), takes_complex=True)
def _add_at(out: Form, x: Traced, value: Traced, *indices: Traced, key: str) -> Traced:
    if (mask := _mask_in(indices, x)) is not None:
        return jnp.where(mask, x + value, x)
    subscript = Subscript(x.shape, decode(key, indices))
    return subscript.checked(_added(x, value, subscript))


# Rows


@lowers("gather_rows LoadRows", any_dtype=True)
def _gather_rows(out: Form, table: Traced, indices: Traced) -> Checked:
    return Checked(table.at[indices.astype(np.int64)].get(mode="clip"), is_outside(indices, 0, len(table)))


def with_rows(table: Traced, indices: Traced, values: Traced) -> Checked:
    """Rows that are out of range are not written."""
    subscript = Subscript(table.shape, [indices]).without_repeats()
    return Checked(subscript.into(table).set(values, mode="drop"), is_outside(indices, 0, len(table)))


@lowers("make_rows", any_dtype=True)
def _make_rows(out: Form, indices: Traced, values: Traced, shape: Sizes) -> Checked:
    return Checked((indices, values), is_outside(indices, 0, shape[0]))


lowers("row_indices", any_dtype=True)(lambda out, rows: rows[0])
lowers("row_values", any_dtype=True)(lambda out, rows: rows[1])


@lowers("rows_to_dense", not_on_bools, takes_complex=True)
def _rows_to_dense(out: Form, rows: Rows) -> Traced:
    indices, values = rows
    return _added(jnp.zeros(out.shape, values.dtype), values, Subscript(out.shape, [indices]))


@lowers("distinct_rows", not_on_bools, takes_complex=True)
def _distinct_rows(out: Form, rows: Rows) -> Rows:
    """In the order in which they first appear, and then the first over and over."""
    indices, values = rows
    order, positions = jnp.argsort(indices, stable=True), jnp.arange(len(indices))
    firsts = order[jnp.searchsorted(indices[order], indices)]  # for each entry, the first with its index
    totals, is_first = jnp.zeros_like(values).at[firsts].add(values), firsts == positions
    [chosen] = jnp.nonzero(is_first, size=out.shape[0], fill_value=0)
    return indices[chosen], totals[chosen]
