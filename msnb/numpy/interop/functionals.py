"""NumPy's functions that call the user's, or go over elements one by one."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from msnb.core.recording import invoke
from msnb.numpy.interop.operands import OBJECTS, array, instead_of, require


def _gathered(results: list[Any], shape: tuple[int, ...]) -> Any:
    stacked = array(results)
    return stacked.reshape((*shape, *stacked.shape[1:]))


@instead_of(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    x = np.moveaxis(array(arr), axis, -1)
    rows = x.reshape(-1, x.shape[-1])
    found = _gathered([invoke(func1d, row, *args, **kwargs) for row in rows], x.shape[:-1])
    added, first = found.ndim - x.ndim + 1, axis % x.ndim
    return np.moveaxis(found, range(-added, 0), range(first, first + added))


@instead_of(np.apply_over_axes)
def apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    x = array(a)
    for axis in (int(each) % x.ndim for each in np.atleast_1d(axes)):
        found = invoke(func, x, axis)
        x = found if found.ndim == x.ndim else np.expand_dims(found, axis)
    return x


@instead_of(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    """A function is given only its own elements, so it makes no NaN of the others, nor of their gradients."""
    x, masks = array(x), array(condlist).astype(bool)
    conditions = [each.ravel() for each in (masks if masks.ndim > x.ndim else [masks])]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(operator.or_, conditions))
    found = np.zeros_like(x.ravel())
    for mask, piece in zip(conditions, funclist, strict=True):
        found[mask] = invoke(piece, x.ravel()[mask], *args, **kw) if callable(piece) else piece
    return found.reshape(x.shape)


def _vectorized(function: Any, *args: Any, **kwargs: Any) -> Any:
    """One call for each element, as in NumPy."""
    require(function.signature is None and not function.excluded)
    given = [array(each) for each in (*args, *kwargs.values())]
    shape = np.broadcast_shapes(*(each.shape for each in given))
    rows = zip(*(np.broadcast_to(each, shape).ravel() for each in given))
    found = [
        invoke(function.pyfunc, *row[: len(args)], **dict(zip(kwargs, row[len(args) :]))) for row in rows
    ]
    has_several = isinstance(found[0], tuple)
    columns = [_gathered(list(column), shape) for column in (zip(*found) if has_several else [found])]
    dtypes = function.otypes or [array(first).dtype for first in (found[0] if has_several else found[:1])]
    results = tuple(column.astype(dtype) for column, dtype in zip(columns, dtypes))
    return results if has_several else results[0]


OBJECTS[np.vectorize] = _vectorized
instead_of(np.ndenumerate)(lambda arr: zip(np.ndindex(np.shape(arr)), array(arr).ravel()))
