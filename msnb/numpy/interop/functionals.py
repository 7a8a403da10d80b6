"""NumPy's functions that call the user's, or go over elements one by one."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.core.recording import invoke
from msnb.core.tensor import Tensor
from msnb.numpy import functional
from msnb.numpy.interop.operands import OBJECTS, array, instead_of, require, tensor


def _gathered(results: list[Any], shape: tuple[int, ...]) -> Any:
    stacked = array(results)
    return stacked.reshape((*shape, *stacked.shape[1:]))


def _on_arrays(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """`msnb.numpy` calls a function with a Tensor, and this one was written for an array."""
    return lambda x, /, *args, **kwargs: tensor(invoke(function, array(x), *args, **kwargs))


@instead_of(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Tensor:
    """NumPy converts every result to the dtype of the first."""
    results: list[Tensor] = []

    def like_the_first(row: Tensor) -> Tensor:
        results.append(_on_arrays(func1d)(row, *args, **kwargs))
        return Tensor(results[-1], results[0].dtype)

    return functional.apply_along_axis(like_the_first, axis, tensor(arr))


@instead_of(np.apply_over_axes)
def _apply_over_axes(func: Any, a: Any, axes: Any) -> Tensor:
    return functional.apply_over_axes(_on_arrays(func), tensor(a), np.ravel(axes).tolist())


@instead_of(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Tensor:
    pieces = [_on_arrays(piece) if callable(piece) else tensor(piece) for piece in funclist]
    return functional.piecewise(tensor(x), tensor(condlist), pieces, *args, **kw)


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
