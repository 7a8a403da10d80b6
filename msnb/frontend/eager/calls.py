"""What is called in place of NumPy's functions, Python's own, and any other that has no hooks."""

from __future__ import annotations

import bisect
import copy
import dataclasses
import functools
import heapq
import itertools
import math
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.core import trees
from msnb.core.interop import leaving
from msnb.core.interop.arrays import as_complex, is_numerical
from msnb.core.interop.proxies import FloatProxy, Proxy, as_float
from msnb.core.tensor import Tensor
from msnb.frontend.eager.arrays import OnTape, out_of_sight
from msnb.frontend.eager.reach import within_reach
from msnb.frontend.eager.runs import Run, borrowers, current, is_users, written_arrays
from msnb.frontend.eager.values import items, looked_into, seen
from msnb.frontend.objects import source
from msnb.frontend.objects.origins import origin_of
from msnb.ir.callers import Origin
from msnb.primitives.scalars import MATH, MATH_QUESTIONS


def callee(function: Any) -> Any:
    """What to call in its place. The user's frame makes the call, as `super` and `locals` need."""
    if (run := current.get()) is None or type(function) is types.FunctionType and function in borrowers:
        return function
    if (own := _BUILTINS.get(id(function))) is not None:
        return functools.partial(own, function)
    if type(function) is functools.partial:
        return functools.partial(callee(function.func), *map(seen, function.args), **function.keywords)
    if is_numerical(function):
        return functools.partial(_call_numpy, run.arrays, function)
    owner = getattr(function, "__self__", None) if isinstance(function, _BUILT_IN_METHODS) else None
    if owner is itertools.chain:  # its `from_iterable`
        return functools.partial(_over_items, function)
    if not run.arrays.proxies:
        return function
    if type(owner) is np.ndarray:  # a special method, such as `__gt__`
        return functools.partial(_call_numpy, run.arrays, function)
    if isinstance(function, _BUILT_IN_METHODS) and function.__name__ in _COMPARING_METHODS:
        return functools.partial(_asking, function)
    return function if _is_in_sight(function) else functools.partial(_without_hooks, function)


_BUILT_IN_METHODS = (
    types.BuiltinMethodType, types.MethodDescriptorType, types.MethodWrapperType, types.WrapperDescriptorType,
)  # fmt: skip
_COMPARING_METHODS = frozenset(
    """count format format_map index remove sort __contains__ __eq__ __ge__ __gt__ __le__ __lt__ __ne__
    __repr__ __str__""".split()
)


_SUMPROD = getattr(math, "sumprod", None)  # new in Python 3.12


def _is_in_sight(function: Any) -> bool:
    """It has hooks, or is one of Python's own that only hand arrays on. `_INSTEAD` has most of the others."""
    function = function.__func__ if isinstance(function, types.MethodType) else function
    if origin_of(function) is Origin.PURE or not callable(function):
        return getattr(function, "__module__", "") != "statistics" and function is not _SUMPROD
    if isinstance(function, types.FunctionType):
        return source.is_rewritten(function.__code__)
    return is_users(function if isinstance(function, type) else type(function))


def _without_hooks(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """If it could read an array that is out of date, the user's code in it gets hooks, or it is refused."""
    if (run := current.get()) is None:
        return function(*args, **kwargs)
    origin = origin_of(getattr(function, "__func__", function))
    if origin is Origin.LIBRARY or function is copy.deepcopy:
        given = run.arrays.all_latest if function is copy.deepcopy else looked_into
        args, kwargs = tuple(map(given, args)), {name: given(value) for name, value in kwargs.items()}
    reach = within_reach(function, (*args, *kwargs.values())) if run.arrays.proxies else []
    if any(map(run.arrays.is_out_of_date, reach)):
        if origin not in (Origin.USER, Origin.LIBRARY) or not all([_can_follow(run, each) for each in reach]):
            raise out_of_sight()
    return function(*args, **kwargs)


def _can_follow(run: Run, thing: Any) -> bool:
    if isinstance(thing, types.FunctionType) and origin_of(thing) is Origin.USER:
        run.follow(thing)
        return source.is_rewritten(thing.__code__)
    return not (origin_of(type(thing)) is Origin.LIBRARY and getattr(thing, "compiles", False))


def _call_numpy(arrays: OnTape, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(owner := getattr(function, "__self__", None)) is np.ndarray:
        function = getattr(looked_into(owner), function.__name__)
    if getattr(function, "__name__", "") != "shuffle":  # which has to get the user's own list
        args, kwargs = looked_into((args, kwargs))
    result = arrays.call(function, args, kwargs)
    return function(*args, **kwargs) if result is NotImplemented else result


# Python's own functions


def _asking(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For one that compares what is in containers, or makes text of it. Neither has a gradient."""
    if (arrays := written_arrays()) is None:
        return function(*args, **kwargs)
    with arrays.showing_values():
        return function(*args, **kwargs)


def _is_differentiated(value: Any) -> bool:
    return isinstance(value, Tensor) and leaving.is_differentiated(value)


def _float(function: Any, *args: Any) -> Any:
    return as_float(*args) if len(args) == 1 and _is_differentiated(args[0]) else function(*args)


def _complex(function: Any, *args: Any, **kwargs: Any) -> Any:
    return (as_complex if any(map(_is_differentiated, args)) else function)(*args, **kwargs)


def _math(function: Any, *args: Any, **kwargs: Any) -> Any:
    if not any(map(_is_differentiated, (*args, *kwargs.values()))):
        return function(*args, **kwargs)
    numbers, named = trees.map_leaves(
        lambda x: Tensor.item(x) if isinstance(x, Tensor) else x, (args, kwargs)
    )
    answer = function(*numbers, **named)  # which raises Python's own errors
    if (on_tensors := MATH.get(f"math.{function.__name__}")) is None:
        return answer
    return FloatProxy.of(Tensor(on_tensors(*(Tensor(_float(float, each), np.float64) for each in args))))


def _fsum(function: Any, terms: Any) -> Any:
    terms = list(items(terms))
    return (
        sum(_float(float, each) for each in terms) if any(map(_is_differentiated, terms)) else function(terms)
    )


def _dist(function: Any, p: Any, q: Any) -> Any:
    p, q = list(items(p)), list(items(q))
    offsets = [a - b for a, b in zip(p, q, strict=True)]
    return _math(math.hypot, *offsets) if any(map(_is_differentiated, offsets)) else function(p, q)


def _by_class(function: Any, *args: Any, **kwargs: Any) -> Any:
    """A proxy answers as what it stands for."""
    if function is type and len(args) == 3:  # a new class belongs to the module of the frame that makes it
        args = *args[:2], {"__module__": sys._getframe(1).f_globals.get("__name__"), **args[2]}
    return function(*(each.example() if isinstance(each, Proxy) else each for each in args), **kwargs)


def _followed(function: Any) -> Any:
    """A function that Python's own code is to call, as rewritten code would call it."""
    if not callable(function):
        return function
    return lambda *args: seen(callee(seen(function))(*map(seen, args)))


def _over_items(function: Any, *args: Any, **kwargs: Any) -> Any:
    return function(*map(items, args), **kwargs)


def _iter(function: Any, *args: Any) -> Any:
    """Whatever takes the items of any other iterator sees them."""
    return function(*(items(each) if type(each) is np.ndarray else each for each in args))


def _applying(function: Any, applied: Any, *args: Any, **kwargs: Any) -> Any:
    """Such as `map`. The third argument of `reduce` is no iterable."""
    count = len(args) if function is map else 1
    return function(_followed(applied), *map(items, args[:count]), *args[count:], **kwargs)


def _accumulate(function: Any, iterable: Any, func: Any = None, **kwargs: Any) -> Any:
    return function(items(iterable), _followed(func), **kwargs)


def _ordering(function: Any, *args: Any, key: Any = None, **kwargs: Any) -> Any:
    """The items that it gives are the user's own. Only what is compared has proxies put in."""
    given = _followed(key)

    def compared(item: Any) -> Any:
        return looked_into(item if key is None else given(item))

    return function(*map(items, args) if len(args) == 1 else args, key=compared, **kwargs)


def _group(function: Any, iterable: Any, key: Any = None) -> Any:
    return _ordering(function, iterable, key=key)


def _some_of(function: Any, n: Any, iterable: Any, key: Any = None) -> Any:
    return _ordering(functools.partial(function, n), iterable, key=key)


def _sum(function: Any, terms: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(items(terms), *args, **kwargs)


def _arithmetic(function: Any, left: Any, right: Any) -> Any:
    """As `operator.add`. A tensor or an array takes a sequence beside it for an array."""
    if any(isinstance(side, Tensor | np.ndarray | np.generic | str) for side in (left, right)):
        left, right = looked_into(left), looked_into(right)
    return function(left, right)


def _named(module: types.ModuleType, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


_INSTEAD: dict[Callable[..., Any], list[Any]] = {
    _float: [float],
    _complex: [complex],
    _math: [getattr(math, label.removeprefix("math.")) for label in (*MATH, *MATH_QUESTIONS)],
    _fsum: [math.fsum],
    _dist: [math.dist],
    _by_class: [isinstance, np.isscalar, type],
    _over_items: [all, any, enumerate, zip, itertools.compress, math.prod],
    _iter: [iter],
    _applying: [
        filter, map, functools.reduce,
        *_named(itertools, "dropwhile filterfalse starmap takewhile"),
    ],
    _accumulate: [itertools.accumulate],
    _ordering: [min, max, sorted],
    _group: [itertools.groupby],
    _some_of: [heapq.nlargest, heapq.nsmallest],
    _sum: [sum],
    _asking: [
        ascii, format, print, repr, str,
        *_named(operator, "contains countOf eq ge gt indexOf le lt ne"),
        *_named(heapq, "heapify heappop heappush heappushpop heapreplace"),
        *_named(bisect, "bisect_left bisect_right insort_left insort_right"),
    ],
    _arithmetic: _named(operator, "add floordiv iadd imul isub itruediv matmul mod mul pow sub truediv"),
    _without_hooks: [copy.deepcopy, dataclasses.asdict, dataclasses.astuple, heapq.merge],
}  # fmt: skip
_BUILTINS = {id(function): own for own, functions in _INSTEAD.items() for function in functions}
