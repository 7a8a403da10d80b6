"""What a Tensor answers when NumPy offers it a call, by `__array_ufunc__` or `__array_function__`.

The result is made of Tensors; or of proxies, if all the tensors that went in stand for NumPy's arrays.
What msnb lacks is left to NumPy, unless that would lose a gradient.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

import numpy as np

from msnb import ops
from msnb.core import storage, trees
from msnb.core.data import Array
from msnb.core.errors import NeedsValueError, ShapeError
from msnb.core.interop import leaving
from msnb.core.interop.leaving import LostGradientError
from msnb.core.interop.proxies import OPERATORS, ArrayProxy, FloatProxy, Proxy, ScalarProxy, is_real_tensor
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.errors import CompileError
from msnb.numpy.interop import (  # noqa: F401, since these fill FUNCTIONS
    complex_order,
    fourier,
    functionals,
    functions,
    linalg,
    orders,
    polynomials,
    scipy_linalg,
    scipy_signal,
    scipy_special,
    scipy_stats,
    shapes,
    ufuncs,
)
from msnb.numpy.interop.operands import (
    FUNCTIONS,
    OBJECTS,
    Lacking,
    dtype_of,
    replacement_for,
    require,
    tensor,
)
from msnb.ops.arguments import known_shape

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_REFLECTED = {ufunc: f"__{_MIRRORED.get(name, f'r{name}')}__" for name, ufunc in OPERATORS.items()}
_KEEP_ARRAYS = {
    np.where, np.copy, np.reshape, np.squeeze, np.broadcast_to, np.zeros_like, np.ones_like, np.empty_like,
    np.full_like, np.tensordot, np.linalg.tensordot, np.cov,
}  # fmt: skip
"""These give a 0-d array where the others give a scalar."""
_PROMOTE_NUMBERS = np.where, np.clip, np.select
"""As in a ufunc, a Python float takes the dtype of the other operands. Elsewhere it is a float64."""
_MAKE_ANY_LAYOUT = (
    np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.zeros, np.ones, np.empty, np.full, np.einsum,
)  # fmt: skip

complex_order.extend(FUNCTIONS)
complex_order.extend(ufuncs.UFUNCS)


def call_ufunc(
    ufunc: Any, method: str, inputs: tuple[Any, ...], options: Mapping[str, Any], frame: FrameType
) -> Any:
    holders = sys.getrefcount(inputs[0])
    if method == "__call__" and not options and _is_an_operator(ufunc, inputs):
        return getattr(inputs[1], _REFLECTED[ufunc])(inputs[0])
    outs = options.get("out", ())
    if len(outs) == 1 and outs[0] is inputs[0] and _can_be_replaced(inputs, holders, frame):
        return ufunc(replacement := ArrayProxy.of(Tensor(inputs[0])), inputs[1], out=replacement)

    def ours() -> Any:
        require(method in ufuncs.METHODS and len(outs) <= 1)
        rest = {name: value for name, value in options.items() if name != "out"}
        where = rest.pop("where", True) if method == "__call__" and outs else True
        result = ufuncs.METHODS[method](ufunc, *inputs, **rest)
        return _into(outs[0], result, where, rest.get("casting", "same_kind")) if outs else result

    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return _answer(name, ours, getattr(ufunc, method), inputs, options)


def knows(function: Any) -> bool:
    return replacement_for(function) is not None


def call_function(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    def ours() -> Any:
        replacement = replacement_for(function)
        if replacement is None:
            raise Lacking
        if type(function) in OBJECTS:
            return replacement(*map(_as_float64, args), **kwargs)
        operands, options = _by_name(function, args, kwargs)
        if function not in _PROMOTE_NUMBERS:
            operands = [*map(_as_float64, operands)]
            options = {name: _as_float64(value) for name, value in options.items()}
        out = options.pop("out", None)
        for name in ("subok", "overwrite_input", *["order"] * (function in _MAKE_ANY_LAYOUT)):
            options.pop(name, None)  # these are only about memory
        result = replacement(*operands, **options)
        return result if out is None else _into(out, result)

    name = getattr(function, "__name__", type(function).__name__)
    return _answer(f"{getattr(function, '__module__', None) or 'numpy'}.{name}", ours, function, args, kwargs)


def _answer(name: str, ours: Callable[[], Any], theirs: Any, args: Any, kwargs: Mapping[str, Any]) -> Any:
    given = [*trees.leaves((args, dict(kwargs)))]
    try:
        result = ours()
    except (NeedsValueError, CompileError, ShapeError, LostGradientError):
        raise
    except (TypeError, ValueError, OverflowError):  # NumPy either can do it, or says best why not
        pass
    else:
        if any(map(is_real_tensor, given)):
            return trees.map_leaves(functools.partial(_as_tensor, given), result)
        return trees.map_leaves(functools.partial(_as_proxy, theirs, given), result)
    return _by_numpy(name, theirs, args, kwargs)


def _as_tensor(given: list[Any], leaf: Any) -> Any:
    """A replacement that is written in NumPy's own terms has worked on proxies."""
    return Tensor(leaf) if isinstance(leaf, Proxy) and not any(leaf is each for each in given) else leaf


def _as_proxy(function: Any, given: list[Any], leaf: Any) -> Any:
    if not isinstance(leaf, Tensor) or isinstance(leaf, Proxy):
        return leaf
    if function in (np.real, np.imag) and isinstance(given[0], ScalarProxy):
        return ScalarProxy.of(Tensor(leaf))
    keeps_class = function is np.astype and isinstance(given[0], ArrayProxy)
    if leaf.ndim or function in _KEEP_ARRAYS or keeps_class or storage.is_view(leaf):
        return ArrayProxy.of(leaf)
    return ScalarProxy.of(leaf)


# Arguments


@functools.lru_cache(maxsize=1024)
def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # before NumPy 2.4, those written in C have none
        return None


def _by_name(function: Any, args: Any, kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments that have no default; and by name, the others that differ from their defaults."""
    if (signature := _signature(function)) is None:
        return list(args), dict(kwargs)
    operands, options = list[Any](), dict[str, Any]()
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            operands += value
        elif parameter.kind is parameter.VAR_KEYWORD:
            options |= value
        elif parameter.default is parameter.empty or parameter.kind is parameter.POSITIONAL_ONLY:
            operands.append(value)
        elif value is not parameter.default and not (isinstance(value, str) and value == parameter.default):
            options[name] = value
    return operands, options


def _as_float64(argument: Any) -> Any:
    if isinstance(argument, FloatProxy):
        return ScalarProxy.of(tensor(argument))
    has_floats = type(argument) in (tuple, list) and FloatProxy in map(type, trees.leaves(argument))
    return trees.map_leaves(_as_float64, argument) if has_floats else argument


def _is_an_operator(ufunc: Any, inputs: tuple[Any, ...]) -> bool:
    """`array * tensor` comes here as `np.multiply(array, tensor)`, and must equal `tensor * array`."""
    is_numpys = type(inputs[0]) is np.ndarray or isinstance(inputs[0], np.generic)
    if not is_numpys or not is_real_tensor(inputs[-1]) or not dtypes.is_supported(inputs[0].dtype):
        return False
    return hasattr(Tensor, _REFLECTED.get(ufunc, ""))


# `out=`, and `array += tensor`


def _into(out: Any, result: Tensor, where: Any = True, casting: Any = "same_kind") -> Any:
    require(isinstance(out, Tensor) and np.can_cast(dtype_of(result), dtype_of(out), casting))
    require(result.ndim <= out.ndim and known_shape(ops.broadcast_to(result, out.shape)) == known_shape(out))
    out[...] = result if where is True else ops.where(tensor(where), Tensor(result, out.dtype), tensor(out))
    return out


class _Counter:
    """Counts the references to the array in `array += ...`, at the same depth as `call_ufunc` does."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> int:
        return sys.getrefcount(inputs[0])


@functools.cache
def _holders_of_one_variable() -> int:
    array: Any = np.zeros(1)
    array += _Counter()
    return int(array)


def _can_be_replaced(inputs: tuple[Any, ...], holders: int, frame: FrameType) -> bool:
    """An array cannot hold a gradient. But in `total += tensor`, the name can be given something that can.

    Nobody can tell, if nothing but that name holds the array.
    """
    array = inputs[0]
    if type(array) is not np.ndarray or not isinstance(inputs[-1], Tensor):
        return False
    is_alone = array.flags.owndata and array.flags.writeable and holders <= _holders_of_one_variable()
    if not is_alone or not dtypes.is_supported(array.dtype) or not leaving.is_differentiated(inputs[-1]):
        return False
    return (leaving.operator_running_in(frame) or "").endswith("=")


# What msnb lacks


def _by_numpy(name: str, function: Any, args: Any, kwargs: Mapping[str, Any]) -> Any:
    """NumPy works on copies. What it writes to one is written to the tensor."""
    tensors, refill = trees.select((args, dict(kwargs)), lambda leaf: isinstance(leaf, Tensor))
    if not tensors:  # they are in a container of some other kind, where NumPy will ask them for arrays
        return getattr(function, "__wrapped__", function)(*args, **kwargs)
    copies = {id(each): each.asnumpy() for each in tensors}
    before = {key: array.tobytes() for key, array in copies.items()}
    differentiated = [each for each in tensors if leaving.is_differentiated(each)]
    if differentiated and any(isinstance(each, np.ndarray) for each in trees.leaves(kwargs.get("out"))):
        raise LostGradientError("writing into a NumPy array, as `array += tensor` does,", can_be_carried=True)
    args, kwargs = refill([_as_numpy_sees(each, copies[id(each)]) for each in tensors])
    result = function(*args, **kwargs)
    if differentiated and not all(_loses_nothing(leaf, differentiated) for leaf in trees.leaves(result)):
        raise LostGradientError(f"`{name}`, for which msnb has no operation with these arguments,")
    written = {
        id(copies[id(each)]): each for each in tensors if copies[id(each)].tobytes() != before[id(each)]
    }
    for each in written.values():
        each[...] = copies[id(each)]
    return written.get(id(result), result)


def _as_numpy_sees(given: Tensor, array: Array) -> Any:
    return given.example_with(array) if isinstance(given, Proxy) else array


def _loses_nothing(result: Any, differentiated: list[Tensor]) -> bool:
    """Truths, text, and integers made from floats, do not change smoothly with anything."""
    if isinstance(result, str | np.dtype | type):
        return True
    if not isinstance(result, int | np.ndarray | np.generic):
        return False
    dtype = np.asarray(result).dtype
    are_floats = all(dtypes.is_inexact(each.dtype) for each in differentiated)
    return dtypes.is_bool(dtype) or dtypes.is_integer(dtype) and are_floats
