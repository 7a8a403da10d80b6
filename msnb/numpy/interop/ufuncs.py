"""NumPy's ufuncs on Tensors. NumPy says which dtypes a call works in, and an operation does the work."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb import ops
from msnb.core.operands import kind_of
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.numpy.interop import functions
from msnb.numpy.interop.operands import cast, dtype_of, is_weak, promoted, require, tensor
from msnb.numpy.interop.scipy_special import SCIPY_SPECIAL, TAKE_AN_ORDER
from msnb.numpy.overrides import OVERRIDES
from msnb.primitives.indexing import added_at

MAX_UNROLLED = 1000


def _zero_if_by_zero(divide: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """NumPy's answer for integers, where msnb's is an error."""

    def call(x: Tensor, y: Tensor) -> Tensor:
        if dtypes.is_float(x.dtype):
            return divide(x, y)
        return ops.where(y == 0, 0, divide(x, ops.where(y == 0, 1, y)))

    return call


_floor_divide, _remainder = map(_zero_if_by_zero, (ops.floor_divide, ops.remainder))

UFUNCS: dict[Any, Callable[..., Any]] = {
    **{theirs: ours for theirs, ours in OVERRIDES.items() if isinstance(theirs, np.ufunc)},
    np.conjugate: ops.conj,
    np.divmod: lambda x, y: (_floor_divide(x, y), _remainder(x, y)),
    np.floor_divide: _floor_divide,
    np.fmod: _zero_if_by_zero(ops.fmod),
    np.heaviside: lambda x, y: ops.where(ops.isnan(x), x, ops.heaviside(x, y)),
    np.ldexp: ops.ldexp,
    np.matvec: lambda x, y: (x @ y[..., None])[..., 0],
    np.modf: lambda x: (ops.where(ops.isinf(x), 0, ops.frac(x)), ops.trunc(x)),
    np.remainder: _remainder,
    np.vecmat: lambda x, y: (ops.conj(x)[..., None, :] @ y)[..., 0, :],
}
_FOR_BOOLEANS: dict[Any, Callable[..., Any]] = {
    np.add: ops.logical_or, np.multiply: ops.logical_and, np.absolute: Tensor, np.floor: Tensor,
    np.ceil: Tensor, np.trunc: Tensor,
}  # fmt: skip


def _operation_for(ufunc: Any) -> Callable[..., Any]:
    if ufunc in UFUNCS:
        return UFUNCS[ufunc]
    name = ufunc.__name__
    require(name in SCIPY_SPECIAL and getattr(sys.modules.get("scipy.special"), name, None) is ufunc)
    return SCIPY_SPECIAL[name]


def _resolvable(operand: Any) -> Any:
    return dtype_of(operand) if not is_weak(operand) or kind_of(operand) is bool else kind_of(operand)


def _call(ufunc: Any, *inputs: Any, dtype: Any = None, casting: str = "same_kind", **options: Any) -> Any:
    operation = _operation_for(ufunc)
    require(options.keys() <= ({"axis"} if ufunc is np.vecdot else set()))
    given = [each if is_weak(each) else tensor(each) for each in inputs]
    wanted = {} if dtype is None else {"signature": (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)}
    found = ufunc.resolve_dtypes((*map(_resolvable, given), *[None] * ufunc.nout), casting=casting, **wanted)
    if not all(map(dtypes.is_supported, found)):  # NumPy compares with a Python int of any size
        require(dtypes.is_bool(found[-1]))
        found = (*(each.dtype.dtype for each in promoted(given)), found[-1])
    function = _FOR_BOOLEANS.get(ufunc, operation) if dtypes.is_bool(found[0]) else operation
    operands = [*map(cast, given, found)]
    if ufunc not in UFUNCS:  # SciPy's
        require(all(not dtypes.is_complex(each) for each in found))
        operands[0] = inputs[0] if ufunc.__name__ in TAKE_AN_ORDER else operands[0]
    result = function(*operands, **options)
    return tuple(map(Tensor, result, found[ufunc.nin :])) if ufunc.nout > 1 else Tensor(result, found[-1])


def _outer(ufunc: Any, a: Any, b: Any, **options: Any) -> Any:
    a, b = tensor(a), tensor(b)
    return _call(ufunc, a[(..., *[None] * b.ndim)], b, **options)


def _logsumexp(a: Any, axis: Any, keepdims: bool = False) -> Tensor:
    x = tensor(a)
    require(dtypes.is_float(x.dtype) and axis != ())
    return ops.logsumexp(x, tuple(range(x.ndim)) if axis is None else axis, keepdims)


_REDUCTIONS: dict[Any, Callable[..., Tensor]] = {
    np.add: functions.sum, np.multiply: functions.prod, np.maximum: functions.max, np.minimum: functions.min,
    np.logical_and: functions.all, np.logical_or: functions.any, np.logaddexp: _logsumexp,
}  # fmt: skip


def _reduce(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Tensor:
    x = tensor(array) if dtype is None else cast(array, dtype)
    if ufunc in _REDUCTIONS:
        result = _REDUCTIONS[ufunc](x, axis=axis, **options)
        return result if dtype is None else cast(result, dtype)
    require(not options)
    return _running(ufunc, x, axis)[-1]


def _running(ufunc: Any, x: Tensor, axis: int) -> list[Tensor]:
    """One call for each element along the axis, for a ufunc that no single operation reduces by."""
    require(ufunc.nin == 2 and isinstance(x.shape[axis], int) and 1 < x.shape[axis] <= MAX_UNROLLED)
    parts = ops.unstack(cast(x, ufunc.accumulate(np.ones(2, dtype_of(x))).dtype), axis)
    return [*itertools.accumulate(parts, functools.partial(_call, ufunc))]


def _accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None) -> Tensor:
    if ufunc in (np.add, np.multiply):
        return (functions.cumsum if ufunc is np.add else functions.cumprod)(array, axis=axis, dtype=dtype)
    x = tensor(array) if dtype is None else cast(array, dtype)
    if ufunc in (np.maximum, np.minimum):
        return (ops.cummax if ufunc is np.maximum else ops.cummin)(x, axis)[0]
    return ops.stack(_running(ufunc, x, axis), axis)


def _at(ufunc: Any, a: Any, indices: Any, b: Any) -> None:
    require(ufunc in (np.add, np.subtract) and isinstance(a, Tensor))
    require(dtypes.holds(dtype_of(a), dtype_of(b)))
    change = cast(b, dtype_of(a))
    a[...] = added_at(tensor(a), indices, change if ufunc is np.add else -change)


METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _call, "outer": _outer, "reduce": _reduce, "accumulate": _accumulate, "at": _at,
}  # fmt: skip
