"""NumPy in compiled code, where neither a Tensor's `__array_function__` nor a proxy's methods can help.

NumPy does not offer `np.array([s, t])`, `matrix.dot(t)` or `array[0] = t` to a tensor: it asks for the
numbers. The front end sees these coming, and makes a proxy in the graph (see `core/interop/arrays.py`).
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from msnb.core import storage, trees
from msnb.core.data import Array
from msnb.core.errors import NeedsValueError
from msnb.core.interop.arrays import (
    Arrays,
    as_array,
    drawn,
    is_in_place,
    is_numbers,
    is_numerical,
    view_like,
    whole_of,
)
from msnb.core.interop.draws import DISTRIBUTIONS, GENERATORS
from msnb.core.interop.proxies import ArrayProxy, Proxy, ScalarProxy, beside
from msnb.core.operands import Number, Opaque
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.objects.places import MISSING, Conflict
from msnb.frontend.paths import host
from msnb.frontend.paths.trace import Trace
from msnb.ir import dtypes

_ABOUT_MEMORY = ("base", "ctypes", "data", "flags", "strides", "resize", "setflags")


class InGraph(Arrays):
    """An array is a constant, and cannot hold what the graph computes."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    def varies(self, thing: Any) -> bool:
        """A number does not, while it may turn out to be known once a short loop is unrolled."""
        trace, kinds = self.trace, Tensor if self.trace.may_unroll_cheaply else Tensor | Number
        if not any(isinstance(leaf, kinds) for leaf in trees.leaves(trace.checked(thing))):
            return False
        for leaf in trees.leaves(thing):
            trace.checked(leaf)
        trace.watcher.saw_all_of(thing, trace.heap.original_attributes, True)
        return True

    def is_outside(self, array: Array) -> bool:
        watcher, whole = self.trace.watcher, whole_of(array)
        return (
            watcher.is_outside(array)
            or watcher.is_outside(whole)
            or id(whole) in self.trace.heap.outside_bases
        )

    def proxy_for(self, array: Array) -> Any:
        """The variables and attributes that hold the array are given the proxy, and `latest` finds it too."""
        trace, heap, whole = self.trace, self.trace.heap, whole_of(self.trace.checked(array))
        if self.is_outside(array):
            trace.before_writing_outside(whole)
            headline = "this writes what the graph computes into a NumPy array from outside the compiled code"
            raise trace.error(headline, "Pass the array as an argument, or make a new one: `a = a + t`.")
        heap.notice(array)
        heap.write(heap.successor(whole), heap.notice(as_array(whole)))
        for each in (whole, array):
            proxy = latest(trace, each)
            for place in [place for place in heap.holders[id(each)] if place.get() is each]:
                heap.write(place, proxy)
            heap.write(heap.spoilage(each), replaced(trace))
            heap.spoil_aliases(each, trace.source)
        return proxy


def latest(trace: Trace, value: Any) -> Any:
    """In place of an array that a tensor has been written into, or of a view of one: its proxy."""
    if (
        type(value) is np.ndarray
        and (proxy := trace.heap.successor(whole := whole_of(value)).get()) is not whole
    ):
        return trace.heap.notice(view_like(value, trace.checked(proxy)))
    return value


def all_latest(trace: Trace, things: Any) -> Any:
    """The same inside containers, which are copied only if they have such an array."""
    if not trace.heap.successors or not any(_is_replaced(trace, leaf) for leaf in trees.leaves(things)):
        return things
    for part in trees.children(things):
        trace.checked(part)
    return trees.map_leaves(functools.partial(latest, trace), things)


def _is_replaced(trace: Trace, leaf: Any) -> bool:
    return type(leaf) is np.ndarray and trace.heap.successor(whole_of(leaf)).get() is not whole_of(leaf)


def replaced(trace: Trace) -> Conflict:
    return Conflict(
        f"the array used here has had a tensor written into it by another name, on line {trace.source.line}",
        "Write it through its own variable, as in `a[i, j] = t`, or make it from a tensor.",
    )


def attribute(trace: Trace, proxy: Proxy, name: str) -> Any:
    """What the proxy's class does not define in NumPy's way is left to a real array, on every run."""
    if name == "dtype":
        return proxy._tensor_type.dtype
    if name in _ABOUT_MEMORY:
        raise trace.error(f"compiled code has only the values of an array argument, and not its `{name}`")
    if hasattr(type(proxy), name) or not hasattr(proxy.example(), name):
        return getattr(proxy, name)
    return functools.partial(host.call_method, proxy, name)


def call(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """A call of NumPy's or SciPy's, if the graph can make it; or else MISSING."""
    if function is host.call_method and _is_a_generator(args[0]):
        return _draw(trace, function, args[:2], args[1], args[2:], kwargs)
    if not is_numerical(function):
        return MISSING
    if _is_a_generator(getattr(function, "__self__", None)):
        return _draw(trace, function, (), function.__name__, args, kwargs)
    args, kwargs = given = all_latest(trace, (args, dict(kwargs)))
    leaves = [*trees.leaves(given)]
    if args and (function is np.iscomplexobj or function is np.isrealobj):
        trace.eigenvalues.dtype_is_read(args[0])
    if any(isinstance(leaf, Opaque) for leaf in leaves):
        if not any(isinstance(leaf, Tensor | Number) for leaf in leaves):
            return MISSING
        args, kwargs = given = trees.map_leaves(taken_in, given)
        if any(isinstance(leaf, Opaque) for leaf in trees.leaves(given)):
            return MISSING
    if type(owner := getattr(function, "__self__", None)) is np.ndarray and InGraph(trace).varies(given):
        trace.watcher.saw_all_of(trace.checked(owner), trace.heap.original_attributes, True)
    try:
        return _or_missing(InGraph(trace).call(function, args, kwargs))
    except NeedsValueError:  # so it is left to a Python node
        return MISSING


def _is_a_generator(thing: Any) -> bool:
    """One that compiled code has made exists only when the graph runs."""
    return any(
        isinstance(each, GENERATORS) for each in (thing.examples if isinstance(thing, Opaque) else [thing])
    )


def _standard_draw(trace: Trace, owner: Any, method: str, shape: Any) -> Any:
    if isinstance(owner, Opaque):
        return host.defer(trace, host.call_method, (owner, method, shape), {})
    return host.defer(trace, getattr(owner, method), (shape,), {})


def _draw(
    trace: Trace,
    function: Any,
    first: tuple[Any, ...],
    name: str,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> Any:
    """Random numbers come from a Python node. An array of them is a proxy, which can be written."""
    if name in DISTRIBUTIONS and InGraph(trace).varies((args, dict(kwargs))):
        owner = first[0] if first else function.__self__
        return _or_missing(drawn(functools.partial(_standard_draw, trace, owner), name, args, kwargs))
    result = host.defer(trace, function, (*first, *args), kwargs)
    is_an_array = isinstance(result, Opaque) and all(type(each) is np.ndarray for each in result.examples)
    return taken_in(result) if is_an_array else result


def _or_missing(result: Any) -> Any:
    return MISSING if result is NotImplemented else result


def taken_in(leaf: Any) -> Any:
    """An array that a Python node gave, as a proxy."""
    example = leaf.examples[0] if isinstance(leaf, Opaque) and leaf.examples else None
    if not (type(example) is np.ndarray or isinstance(example, np.generic)):
        return leaf
    cls = ScalarProxy if isinstance(example, np.generic) else ArrayProxy
    return cls.of(Tensor(leaf)) if dtypes.is_supported(example.dtype) else leaf


def get_item(trace: Trace, owner: Any, key: Any) -> Any:
    """`np.r_[s, t]`, or an array at places that tensors choose; or else MISSING."""
    if type(owner) is np.ndarray and is_numbers(owner) and InGraph(trace).varies((key, owner)):
        part = as_array(owner).set_const_arg()[key]  # so a write through a view of it is refused
        if storage.is_view(part) and owner.flags.writeable and not InGraph(trace).is_outside(owner):
            return InGraph(trace).proxy_for(owner)[key]
        return part
    return _or_missing(InGraph(trace).joined(owner, key))


def binary(trace: Trace, function: Any, left: Any, right: Any) -> Any:
    """The operators that need the front end's help, or else MISSING."""
    if isinstance(left, Parameter) and isinstance(right, ScalarProxy):
        return function(left, beside(right, left))
    if isinstance(left, Proxy) and isinstance(right, Opaque):
        return MISSING if (array := taken_in(right)) is right else function(left, array)
    if isinstance(left, Opaque) and isinstance(right, Proxy) and not is_in_place(function):
        return MISSING if (array := taken_in(left)) is left else function(array, right)
    return _or_missing(InGraph(trace).binary(function, left, right))
