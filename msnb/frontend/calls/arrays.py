"""NumPy in compiled code, where neither a Tensor's `__array_function__` nor a proxy's methods can help."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from msnb.core import trees
from msnb.core.interop.proxies import OPERATORS, ArrayProxy, Proxy, ScalarProxy, beside
from msnb.core.operands import Opaque
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.objects.places import MISSING, Conflict
from msnb.frontend.paths import host
from msnb.frontend.paths.trace import Trace
from msnb.ir import dtypes

_CONVERSIONS = np.array, np.asarray, np.asanyarray, np.ascontiguousarray
_ABOUT_MEMORY = ("base", "ctypes", "data", "flags", "strides", "resize", "setflags")


def attribute(trace: Trace, proxy: Proxy, name: str) -> Any:
    """What the proxy's class does not define in NumPy's way is left to a real array, on every run."""
    if name == "dtype":
        return proxy._tensor_type.dtype
    if name in _ABOUT_MEMORY:
        raise trace.error(f"compiled code has only the values of an array argument, and not its `{name}`")
    if hasattr(type(proxy), name) or not hasattr(proxy.example(), name):
        return getattr(proxy, name)
    if name == "flat":
        return host.defer(trace, getattr, (proxy, name), {})
    return functools.partial(host.call_method, proxy, name)


def is_offered_to_tensors(function: Any) -> bool:
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    return is_ufunc or type(function) is type(np.sum)


def with_arrays_taken_in(given: Any) -> Any:
    """Beside a tensor, an array that a Python node gave comes into the graph, and so the call can too."""
    if not any(isinstance(leaf, Tensor) for leaf in trees.leaves(given)):
        return given
    return trees.map_leaves(_taken_in, given) if Opaque in map(type, trees.leaves(given)) else given


def _taken_in(leaf: Any) -> Any:
    example = leaf.examples[0] if isinstance(leaf, Opaque) and leaf.examples else None
    if not (type(example) is np.ndarray or isinstance(example, np.generic)):
        return leaf
    cls = ScalarProxy if isinstance(example, np.generic) else ArrayProxy
    return cls.of(Tensor(leaf)) if dtypes.is_supported(example.dtype) else leaf


def converted(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """`np.asarray(a)` and `np.float32(a)` of proxies, or else MISSING. NumPy offers these to nobody."""
    is_type = isinstance(function, type) and issubclass(function, np.generic) and len(args) == 1
    if not (is_type or any(function is each for each in _CONVERSIONS)) or not args or len(args) > 2:
        return MISSING
    kinds = {isinstance(leaf, Proxy) for leaf in trees.leaves(args[0]) if isinstance(leaf, Tensor)}
    dtype = function if is_type else args[1] if args[1:] else kwargs.get("dtype")
    is_supported = dtype is None or dtypes.is_supported(np.dtype(dtype))
    if kinds != {True} or kwargs.keys() - {"dtype", "copy"} or not is_supported:
        return MISSING
    array: Any = args[0] if isinstance(args[0], Proxy) else np.stack([_part(each) for each in args[0]])
    array = np.atleast_1d(array) if function is np.ascontiguousarray else array
    if isinstance(array, ScalarProxy) or is_type and not array.ndim:
        return (ScalarProxy if is_type else ArrayProxy).of(Tensor(array, dtype and np.dtype(dtype)))
    return np.astype(
        array, dtype or array._tensor_type.dtype, copy=bool(kwargs.get("copy", function is np.array))
    )


def _part(item: Any) -> Any:
    made = converted(np.asarray, (item,), {})
    return item if made is MISSING else made


def binary(trace: Trace, function: Any, left: Any, right: Any) -> Any:
    """The operators that need the front end's help, or else MISSING."""
    if isinstance(left, Parameter) and isinstance(right, ScalarProxy):
        return function(left, beside(right, left))
    if isinstance(left, Proxy) and isinstance(right, Opaque):
        return MISSING if (array := _taken_in(right)) is right else function(left, array)
    if isinstance(left, Opaque) and isinstance(right, Proxy) and not _is_in_place(function):
        return MISSING if (array := _taken_in(left)) is left else function(array, right)
    if type(left) is np.ndarray and isinstance(right, Tensor) and _is_in_place(function):
        return _written_with_a_tensor(trace, function, left, right)
    return MISSING


def _is_in_place(function: Any) -> bool:
    return function.__name__.startswith("i") and function.__name__[1:] in OPERATORS


def _written_with_a_tensor(trace: Trace, function: Any, array: Any, tensor: Tensor) -> Any:
    """The array itself is a constant of the graph. So a proxy takes its place, under this one name."""
    advice = "It cannot hold values that the graph computes. Write `a = a + t`, or make it a Tensor."
    whole = array.base if isinstance(array.base, np.ndarray) else array
    if not trace.heap.born(array) or trace.watcher.is_outside(array) or trace.watcher.is_outside(whole):
        raise trace.error("this writes a tensor into a NumPy array from outside the compiled code", advice)
    result = function(ArrayProxy.of(Tensor(array)), tensor)
    headline = f"the array used here has had a tensor written into it, by line {trace.source.line}"
    for each in (array, whole):
        trace.heap.write(trace.heap.spoilage(each), Conflict(headline, advice))
        trace.heap.spoil_aliases(each, trace.source)
    return result
