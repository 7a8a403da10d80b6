"""NumPy in compiled code, where neither a Tensor's `__array_function__` nor a proxy's methods can help.

NumPy does not offer `np.array([s, t])`, `matrix.dot(t)` or `array[0] = t` to a tensor: it asks for the
numbers. The front end sees these coming, and makes a proxy in the graph for the array that NumPy would make.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from msnb.core import trees
from msnb.core.interop.proxies import OPERATORS, ArrayProxy, Proxy, ScalarProxy, beside
from msnb.core.operands import Number, Opaque, kind_of
from msnb.core.parameter import Parameter
from msnb.core.recording import invoke
from msnb.core.tensor import Tensor
from msnb.frontend.objects.places import MISSING, Conflict
from msnb.frontend.paths import host
from msnb.frontend.paths.trace import Trace
from msnb.ir import dtypes

_CONVERSIONS = np.array, np.asarray, np.asanyarray, np.ascontiguousarray
_TAKE_SEQUENCES = (
    np.concatenate, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack, np.block, np.select,
    np.lexsort, np.ravel_multi_index, np.histogramdd, np.linalg.multi_dot,
)  # fmt: skip
"""To these a list is several arrays. To the rest of NumPy's functions it is one."""
_WRITE_THE_FIRST = np.copyto, np.fill_diagonal, np.put
_METHODS = "clip", "dot", "searchsorted", "take"
"""Those of an array that can be given tensors."""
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


# Calls


def is_offered_to_tensors(function: Any) -> bool:
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    return is_ufunc or type(function) is type(np.sum)


def takes_a_sequence(function: Any) -> bool:
    return function in _TAKE_SEQUENCES


def with_arrays_taken_in(
    trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Any:
    """The arguments of one of NumPy's functions, such that the call can come into the graph."""
    if args and isinstance(args[0], list | tuple) and function not in _TAKE_SEQUENCES:
        args = (_as_array(args[0]) if _needs_the_graph(trace, args[0]) else args[0]), *args[1:]
    writes_first = function in _WRITE_THE_FIRST or function.__name__ == "at"
    if type(array := args[0] if args and writes_first else kwargs.get("out")) is np.ndarray:
        target = to_be_written(trace, array, args)
        args, kwargs = trees.map_leaves(lambda leaf: target if leaf is array else leaf, (args, dict(kwargs)))
    kinds = {type(leaf) for leaf in trees.leaves((args, dict(kwargs)))}
    if Opaque in kinds and any(issubclass(kind, Tensor) for kind in kinds):
        return trees.map_leaves(_taken_in, (args, dict(kwargs)))
    return args, kwargs


def _taken_in(leaf: Any) -> Any:
    """An array that a Python node gave, as a proxy."""
    example = leaf.examples[0] if isinstance(leaf, Opaque) and leaf.examples else None
    if not (type(example) is np.ndarray or isinstance(example, np.generic)):
        return leaf
    cls = ScalarProxy if isinstance(example, np.generic) else ArrayProxy
    return cls.of(Tensor(leaf)) if dtypes.is_supported(example.dtype) else leaf


def _is_numbers(thing: Any) -> bool:
    if type(thing) in (list, tuple):
        return all(map(_is_numbers, thing))
    if type(thing) is np.ndarray or isinstance(thing, np.generic):
        return dtypes.is_supported(thing.dtype)
    return isinstance(thing, Tensor | Number | int | float | complex)


def _is_from_the_graph(trace: Trace, leaf: Any) -> bool:
    """A number is not, while it may turn out to be known once its loop is unrolled."""
    return isinstance(leaf, Tensor) or isinstance(leaf, Number) and not trace.may_unroll


def _needs_the_graph(trace: Trace, thing: Any) -> bool:
    leaves = [*map(trace.checked, trees.leaves(trace.checked(thing)))]
    if not any(_is_from_the_graph(trace, leaf) for leaf in leaves) or not _is_numbers(thing):
        return False
    trace.watcher.saw_all_of(thing, trace.heap.original_attributes, True)
    return True


def _as_array(thing: Any) -> Any:
    """`np.asarray(thing)`, as a proxy."""
    if isinstance(thing, list | tuple) and thing:
        return np.stack([*map(_as_array, thing)])
    if isinstance(thing, Number):
        return ArrayProxy.of(Tensor(thing, np.dtype(thing.kind)))
    if isinstance(thing, ArrayProxy):
        return thing
    return ArrayProxy.of(Tensor(thing if isinstance(thing, Tensor) else np.asarray(thing)))


def call(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """A call that NumPy offers to nobody, if the graph has to make it; or else MISSING."""
    owner = getattr(function, "__self__", None)
    if type(owner) is np.ndarray and function.__name__ in _METHODS:
        if kwargs.keys() <= {"axis", "side"} and _needs_the_graph(trace, (owner, *args)):
            given = (_as_array(each) if isinstance(each, Tensor) else each for each in args)
            return invoke(getattr(np, function.__name__), _as_array(owner), *given, **kwargs)
    elif type(owner) is np.ndarray and function.__name__ == "fill":
        if (target := to_be_written(trace, owner, args)) is not owner:
            return target.fill(*args)
    elif function is np.full and len(args) in (2, 3) and _needs_the_graph(trace, args[1]):
        if (fill := _converted(trace, np.asarray, args[1:], kwargs)) is not MISSING:
            return invoke(np.copy, invoke(np.broadcast_to, fill, args[0]))
    elif args and (any(function is each for each in _CONVERSIONS) or _is_a_scalar_type(function)):
        return _converted(trace, function, args, kwargs)
    return MISSING


def _is_a_scalar_type(function: Any) -> bool:
    return isinstance(function, type) and issubclass(function, np.number | np.bool_)


def _converted(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Such as `np.array([s, t], float)` or `np.float32(t)`."""
    if len(args) > 2 or kwargs.keys() - {"dtype", "copy"} or not _needs_the_graph(trace, args[0]):
        return MISSING
    is_type = _is_a_scalar_type(function)
    dtype = function if is_type else args[1] if args[1:] else kwargs.get("dtype")
    if dtype is not None and not dtypes.is_supported(np.dtype(dtype)):
        return MISSING
    array = _as_array(args[0])
    if function is np.ascontiguousarray:
        array = invoke(np.atleast_1d, array)
    copy = bool(kwargs.get("copy", function is np.array))
    array = np.astype(array, array._tensor_type.dtype if dtype is None else dtype, copy=copy)
    return array[()] if is_type and not array.ndim else array


def joined(trace: Trace, owner: Any, key: Any) -> Any:
    """`np.r_[s, t]` or `np.c_[s, t]`, or else MISSING."""
    parts: Any = key if isinstance(key, tuple) else (key,)
    if not (owner is np.r_ or owner is np.c_) or not _needs_the_graph(trace, parts):
        return MISSING
    parts = [each if isinstance(each, Number | int | float | complex) else _as_array(each) for each in parts]
    examples = (each.example() if isinstance(each, Proxy) else kind_of(each)() for each in parts)
    dtype = np.result_type(*examples)
    arrays = [np.atleast_1d(np.astype(_as_array(each), dtype)) for each in parts]
    if owner is np.r_:
        return np.concatenate(arrays)
    return np.concatenate([each[:, None] if each.ndim == 1 else each for each in arrays], -1)


# Operators


def binary(trace: Trace, function: Any, left: Any, right: Any) -> Any:
    """The operators that need the front end's help, or else MISSING."""
    if isinstance(left, Parameter) and isinstance(right, ScalarProxy):
        return function(left, beside(right, left))
    if isinstance(left, Proxy) and isinstance(right, Opaque):
        return MISSING if (array := _taken_in(right)) is right else function(left, array)
    if isinstance(left, Opaque) and isinstance(right, Proxy) and not _is_in_place(function):
        return MISSING if (array := _taken_in(left)) is left else function(array, right)
    if type(left) is np.ndarray and _is_in_place(function):
        target = to_be_written(trace, left, right)
        return MISSING if target is left else function(target, right)
    if {type(left), type(right)} == {np.ndarray, Number} and _needs_the_graph(trace, (left, right)):
        return function(*(each if isinstance(each, Number) else _as_array(each) for each in (left, right)))
    return MISSING


def _is_in_place(function: Any) -> bool:
    return bool(function.__name__.startswith("i") and function.__name__[1:] in OPERATORS)


# Writes


def part_to_update(trace: Trace, part: Any, change: Any) -> Any:
    """For `array[key] += change`. The array is written only afterwards, when the result is assigned."""
    return _as_array(part) if type(part) is np.ndarray and _needs_the_graph(trace, (part, change)) else part


def to_be_written(trace: Trace, array: Any, given: Any) -> Any:
    """An array is a constant, and cannot hold what the graph computes. So a proxy takes its place.

    Each variable and attribute that holds the array is given the proxy. Any other use of it is an error.
    """
    leaves = [leaf for leaf in trees.leaves(given) if _is_from_the_graph(trace, leaf)]
    if not leaves or not _is_numbers(trace.checked(array)) or not array.flags.writeable:
        return array
    heap, whole = trace.heap, array.base if isinstance(array.base, np.ndarray) else array
    if trace.watcher.is_outside(array) or trace.watcher.is_outside(whole):
        trace.before_writing_outside(array)
        headline = "this writes what the graph computes into a NumPy array from outside the compiled code"
        raise trace.error(headline, "Pass the array as an argument, or make a new one: `a = a + t`.")
    proxy = heap.notice(_as_array(array))
    for place in [place for place in heap.holders[id(array)] if place.get() is array]:
        heap.write(place, proxy)
    for each in (array, whole):
        heap.write(heap.spoilage(each), replaced(trace))
        heap.spoil_aliases(each, trace.source)
    return proxy


def replaced(trace: Trace) -> Conflict:
    return Conflict(
        f"the array used here has had a tensor written into it by another name, on line {trace.source.line}",
        "Write it through its own variable, as in `a[i, j] = t`, or make it from a tensor.",
    )
