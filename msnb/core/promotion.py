"""The ways in which a primitive prepares its operands. Each conversion is a `cast` node of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from msnb.core.errors import DtypeError
from msnb.core.operands import Number, Opaque, kind_of
from msnb.core.registry import OPS
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir import dtypes

P = ParamSpec("P")

_HALVES, _SINGLE = dtypes.HALVES, dtypes.float32.dtype
_LEAST_HALF, _MOST_HALF = 2.0**-14, 65504.0  # of the numbers that float16 holds with all its digits


def is_number(operand: Any) -> bool:
    return isinstance(operand, int | float | complex | Number)


def converted(operand: Any, dtype: dtypes.NumpyDtype) -> Tensor:
    """A tensor or a number as a tensor of `dtype`."""
    if isinstance(operand, int | float | complex):
        return Tensor._of(np.array(operand, dtype))
    if isinstance(operand, Tensor) and operand._tensor_type.dtype == dtype:
        return operand
    result: Tensor = OPS["cast"](operand, dtype=dtype.name)
    return result


def common_dtype(*operands: Any) -> dtypes.NumpyDtype:
    for index, operand in enumerate(operands):
        if isinstance(operand, RowTensor):
            raise DtypeError(f"this operation needs a dense tensor, not {{{index}}}", "Use `.to_dense()`.")
    tensors = [operand._tensor_type.dtype for operand in operands if isinstance(operand, Tensor)]
    return dtypes.promote(tensors, [kind_of(operand) for operand in operands if is_number(operand)])


def unchanged(*operands: Any) -> list[Any]:
    return list(operands)


def first_as_tensor(first: Any, *rest: Any) -> list[Any]:
    """For a primitive of one tensor, whose other operands are sizes or indices."""
    return [as_tensor(first), *rest]


def common(*operands: Any) -> list[Any]:
    """All as tensors of one dtype."""
    typed = [Tensor(operand) if isinstance(operand, Opaque) else operand for operand in operands]
    dtype = common_dtype(*typed)
    return [converted(operand, dtype) for operand in typed]


def floating(*operands: Any) -> list[Any]:
    """All as tensors of one floating-point dtype, which is complex if one of them is."""
    return common(*operands, 0.0)[:-1]


def boolean(*operands: Any) -> list[Any]:
    return [converted(as_tensor(operand), dtypes.bool_.dtype) for operand in operands]


# Scaling. As in MindSpore, a 0-d tensor does not widen a tensor with axes that it multiplies or divides.


def scaled(x: Any, y: Any) -> list[Any]:
    """Like `common`, but a 0-d tensor takes the dtype of a tensor with axes, if both are of one sort."""
    x, y = (Tensor(operand) if isinstance(operand, Opaque) else operand for operand in (x, y))
    if isinstance(x, Tensor) and isinstance(y, Tensor) and bool(x.ndim) != bool(y.ndim):
        own, scale = (each._tensor_type.dtype for each in ((x, y) if x.ndim else (y, x)))
        if dtypes.holds(own, scale) and dtypes.holds(scale, own):
            return [converted(x, own), converted(y, own)]
    return common(x, y)


def scaled_floats(x: Any, y: Any) -> list[Any]:
    """Like `floating`, with the rule of `scaled`. An integer scale is not narrowed on its way to a float."""
    x, y = (Tensor(operand) if isinstance(operand, Opaque) else operand for operand in (x, y))
    return scaled(x, y) if dtypes.is_inexact(common_dtype(x, y)) else floating(x, y)


# float16 ends at 65504, and has three digits. bfloat16 has hardly more than two. These halves are for storing
# numbers, and not for working on them.


def is_half(operand: Any) -> bool:
    """Whether it holds float16 or bfloat16. Each product asks, so a tensor with data takes few steps."""
    if isinstance(operand, Tensor):
        data = operand._data
        return (data.dtype if type(data) is np.ndarray else operand._tensor_type.dtype) in _HALVES
    if isinstance(operand, Opaque):
        return any(map(is_half, operand.examples))
    return isinstance(operand, np.ndarray) and operand.dtype in _HALVES


def may_not_fit_half(scale: Any, half: Any) -> bool:
    """Whether `scale` is to take the dtype of the tensor `half`, which might make it inf or 0."""
    if isinstance(scale, Opaque) and scale.examples and isinstance(scale.examples[0], np.generic):
        return not np.iscomplexobj(scale.examples[0])
    if isinstance(scale, int | float | np.number) and not isinstance(scale, np.complexfloating):
        size = abs(float(scale))
        return 0 < size < _LEAST_HALF or _MOST_HALF < size < np.inf
    if isinstance(scale, Tensor | np.ndarray | Opaque):
        scale = as_tensor(scale)
        is_wide_float = dtypes.is_float(scale.dtype) and scale.dtype != as_tensor(half).dtype
        return dtypes.is_integer(scale.dtype) or is_wide_float and not scale.ndim and as_tensor(half).ndim > 0
    return isinstance(scale, Number) and scale.kind is not complex


def widened(operand: Any) -> Any:
    """A half as float32, and anything else as it is."""
    return converted(as_tensor(operand), _SINGLE) if is_half(operand) else operand


def in_float32(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`. If they meet in a half, it works in float32 and its result is rounded."""
    if not any(map(is_half, operands)):
        return function(*operands)
    dtype = common_dtype(*(each if is_number(each) else as_tensor(each) for each in operands))
    result = function(*map(widened, operands))
    return converted(result, dtype) if dtype in _HALVES else result


def works_in_float32(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """`in_float32` as a decorator. The operands are those of the arguments that are tensors or arrays."""

    @functools.wraps(function)
    def careful(*args: Any, **kwargs: Any) -> Tensor:
        given = [*args, *kwargs.values()]
        if not any(map(is_half, given)):
            return function(*args, **kwargs)
        dtype = common_dtype(*(as_tensor(x) for x in given if isinstance(x, Tensor | np.ndarray | Opaque)))
        result = function(*map(widened, args), **{name: widened(x) for name, x in kwargs.items()})
        return converted(result, dtype) if dtype in _HALVES else result

    return careful
