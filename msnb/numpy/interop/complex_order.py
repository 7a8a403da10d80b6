"""NumPy orders complex numbers by their real parts, and then by their imaginary ones. `ops` refuses to.

It matters for eigenvalues, which in compiled code are complex even if they have no imaginary part.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb import ops
from msnb.core.tensor import Tensor
from msnb.numpy.interop.operands import cast, require, tensor

Function = Callable[..., Any]


def _along(z: Tensor, axis: int | None) -> tuple[Tensor, int]:
    require(not isinstance(axis, tuple))
    return (ops.ravel(z), 0) if axis is None else (z, axis)


def _argsort(z: Tensor, axis: int | None = -1, kind: str | None = None, stable: bool | None = None) -> Tensor:
    z, axis = _along(z, axis)
    by_imag = ops.argsort(ops.imag(z), axis)
    by_real = ops.argsort(ops.gather_elements(ops.real(z), axis, by_imag), axis)
    return cast(ops.gather_elements(by_imag, axis, by_real), np.intp)


def _sort(z: Tensor, axis: int | None = -1, **options: Any) -> Tensor:
    return ops.gather_elements(*_along(z, axis), _argsort(z, axis, **options))


def _argmax(z: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    is_furthest = ops.real(z) == ops.amax(ops.real(z), axis, True)
    return ops.argmax(
        ops.where(z.isnan(), math.nan, ops.where(is_furthest, ops.imag(z), -math.inf)), axis, keepdims
    )


def _extreme(sign: int, z: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    flat, along = _along(z, axis)
    found = ops.gather_elements(flat, along, _argmax(flat if sign > 0 else -flat, along, True))
    return found.reshape(ops.amax(ops.real(z), axis, keepdims).shape)


def _less(x: Tensor, y: Tensor) -> Tensor:
    is_before = (ops.real(x) < ops.real(y)) | (ops.real(x) == ops.real(y)) & (ops.imag(x) < ops.imag(y))
    return is_before & ~x.isnan() & ~y.isnan()


_IN_ORDER: dict[Any, Function] = {
    np.sort: _sort,
    np.argsort: _argsort,
    np.argmax: _argmax,
    np.argmin: lambda z, **options: _argmax(-z, **options),
    **dict.fromkeys([np.max, np.amax], functools.partial(_extreme, 1)),
    **dict.fromkeys([np.min, np.amin], functools.partial(_extreme, -1)),
    np.less: _less,
    np.greater: lambda x, y: _less(y, x),
    np.less_equal: lambda x, y: _less(x, y) | (x == y),
    np.greater_equal: lambda x, y: _less(y, x) | (x == y),
    np.maximum: lambda x, y: ops.where(_less(x, y) | y.isnan(), y, x),
    np.minimum: lambda x, y: ops.where(_less(y, x) | y.isnan(), y, x),
}


def _either(for_real: Function, for_complex: Function, first: Any, *rest: Any, **options: Any) -> Any:
    if ops.is_complex(x := tensor(first)):
        return for_complex(x, *rest, **options)
    return for_real(first, *rest, **options)


def extend(table: dict[Any, Function]) -> None:
    """Let the table's replacements for these functions take complex numbers too."""
    for function in table.keys() & _IN_ORDER.keys():
        table[function] = functools.partial(_either, table[function], _IN_ORDER[function])
